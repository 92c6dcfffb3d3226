"""`check` on the folder of scripts, configs and plans that a team has."""

import json
import os

import pytest
from scripts import H100, MEGATRON, SGLANG, TITAN, TITAN_CONFIG

PLAN = "layout: {dp: 2}\n"


@pytest.fixture
def check(meshwright, tmp_path):
    """Writes `files`, and gives the rules of each checked file's errors, and standard error."""

    def check(files, *flags, status=0, folders=("jobs",)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        call = ("check", *folders, "--numeric", "off", "--format", "json", *flags)
        result = meshwright(*call, status=status)
        reports = [json.loads(line) for line in result.stdout.splitlines()]
        errors = {
            each["file"]: [d["rule"] for d in each["diagnostics"] if d["severity"] == "error"]
            for each in reports
        }
        assert len(errors) == len(reports)
        return errors, result.stderr

    (tmp_path / "jobs").mkdir()
    return check


def test_links_are_followed_and_nothing_is_checked_twice(check, tmp_path):
    (tmp_path / "other").mkdir()
    links = {
        "jobs/team": "../other",
        "jobs/team2": "../other",
        "other/back": "../jobs",
        "jobs/self": ".",
        "jobs/knot": "knot",
        "jobs/a-link.yaml": "good.yaml",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    files = {"jobs/good.yaml": PLAN, "other/bad.yaml": "layout: {tpp: 3}"}
    expected = {"jobs/good.yaml": [], "jobs/team/bad.yaml": ["input.unknown_key"]}
    assert check(files, status=2)[0] == expected
    assert check({}, status=2, folders=("jobs", "other"))[0] == expected


def test_scripts_and_configs_are_checked_with_what_is_set(check):
    files = {
        "jobs/8b.toml": TITAN_CONFIG,
        "jobs/launch": MEGATRON,
        "jobs/odd.sbatch": MEGATRON.replace("heads 16", "heads 1"),
        "jobs/run.sh": TITAN,
    }
    eight = ("--set", "cluster.gpus=8")
    errors, _ = check(files, *H100, *eight, status=1)
    assert errors == {name: [] for name in files} | {"jobs/odd.sbatch": ["shape.heads"]}
    errors, _ = check({}, *H100, *eight, "--set", "workload.seq_len=1048576", status=1)
    assert errors["jobs/run.sh"] == errors["jobs/8b.toml"] == ["memory.does_not_fit"]


def test_a_foreign_framework_is_refused_by_name(meshwright, check):
    errors, _ = check({"jobs/a.yaml": PLAN, "jobs/serve.sh": SGLANG}, status=2)
    assert errors == {"jobs/a.yaml": [], "jobs/serve.sh": ["input.unsupported"]}
    assert "sglang" in meshwright("check", "jobs", status=2).stderr.lower()


def test_what_is_unrelated_is_skipped_with_a_word(check, tmp_path):
    unrelated = {
        "jobs/clean.sh": "#!/bin/sh\nrm -r logs\n",
        "jobs/compose.yaml": "services:\n  db: {image: postgres}\n",
        "jobs/kube.yaml": "kind: Job\n---\nkind: Service\n",
        "jobs/labels.json": "[1, 2, 3]",
        "jobs/plot.py": "import sys\n\nprint(sys.argv)\n",
        "jobs/pyproject.toml": '[project]\nname = "ours"\n',
        "jobs/report.json": '{"ok": true, "layout": {"dp": 2}, "diagnostics": []}',
        "jobs/rows.json": '{"text": "a"}\n{"text": "b"}\n',
    }
    os.mkfifo(tmp_path / "jobs/pipe.yaml")
    errors, said = check(unrelated | {"jobs/a.yaml": PLAN, "jobs/README.md": "Ours."})
    assert errors == {"jobs/a.yaml": []}
    assert all(f"skipped {name}: " in said for name in unrelated)
    assert "skipped 2 files of other types in jobs" in said


@pytest.mark.parametrize(
    "text",
    ["", "layout: {dp: 2", "layuot: {dp: 2}", f"{PLAN}---\n{PLAN}", PLAN + "#" * 2**20],
    ids=["empty", "unclosed", "misspelt", "two plans", "too large"],
)
def test_a_broken_plan_is_not_taken_for_unrelated(check, text):
    errors, _ = check({"jobs/a.yaml": PLAN, "jobs/b.yaml": text}, status=2)
    assert errors["jobs/b.yaml"]


def test_a_link_to_nothing_fails(check, tmp_path):
    (tmp_path / "jobs/gone.yaml").symlink_to("nowhere")
    assert check({"jobs/a.yaml": PLAN}, status=2)[0]["jobs/gone.yaml"] == ["input.file"]


def test_a_large_data_file_is_not_read(check, tmp_path):
    # All but its start is a hole, at which a parser would stop and call it a broken plan.
    with (tmp_path / "jobs/data.json").open("w") as data:
        data.write('{"rows": [' + '{"layout": "two columns"}, ' * 10_000)
        data.truncate(2**31)
    errors, said = check({"jobs/a.yaml": PLAN})
    assert errors == {"jobs/a.yaml": []}
    assert "skipped jobs/data.json: it is 2.00 GiB of data" in said
