"""`check` in a pipeline: many files, each format, `--strict`, and the plan's own assertions."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

SOUND = {"layout": {"dp": 2, "tp": 2}}
FAULTY = SOUND | {"wiring": {"data_rank": "rank % 2"}}
WARNED = {"cluster": {"gpu": "h100", "nodes": 2}, "layout": {"tp": 16}}
ODD_NAME = 'a,b: <&"50%>\n::error::模型.yaml'


def test_a_diagnostic_quotes_its_line_and_gives_example_effect_and_fix(meshwright, tmp_path):
    (tmp_path / "plan.yaml").write_text(
        "layout: {dp: 2, tp: 2}\nwiring: {data_world: 2, data_rank: rank % 2}\n"
    )
    assert meshwright("check", "plan.yaml", status=1).stderr.splitlines() == [
        "error[data.peers_differ]: ranks 0 and 1 share their `tp` group but read shards 0 and 1",
        " --> plan.yaml:2",
        "2 | wiring: {data_world: 2, data_rank: rank % 2}",
        "  |                         ^^^^^^^^^",
        "  = on a cluster: the loss still falls, but activations of different samples are mixed, "
        "or meet the wrong labels",
        "  = help: give the sampler `dp_rank`, which here is `rank // 2 % 2`",
        "",
    ]


@pytest.mark.parametrize("name", ["模型", "x" * 500])
def test_carets_stand_under_the_key_after_wide_or_long_text(meshwright, tmp_path, name):
    plan = {"model": {"from": "llama3-8b", "name": name}, "layout": {"tp": 64}}
    (tmp_path / "plan.json").write_text(json.dumps(plan, ensure_ascii=False))
    line, carets = meshwright("check", "plan.json", status=1).stderr.splitlines()[2:4]
    assert line.replace("模型", "wide")[carets.index("^") :].startswith("tp")


def test_all_faults_come_at_once_and_each_cause_once(meshwright, write_plan):
    plan = write_plan(
        model="llama3-8b",
        layout={"dp": 2, "tp": 64},
        wiring={"data_rank": "rank", "loss_scale": "dp_size", "init_seed": "1 // rank"},
    )
    assert meshwright.faults("check", plan, status=2) == [
        ("shape.heads", 2),
        ("input.expression", 3),
        ("data.peers_differ", 3),
        ("gradient.scale", 3),
    ]


def test_a_wrong_constant_is_named_as_a_degree(meshwright, write_plan):
    wiring = {"loss": "local_mean", "grad_divisor": "dp_size"}
    plan = write_plan(layout={"dp": 2, "ring": 4}, wiring=wiring)
    (fault,) = meshwright.json("check", plan, status=1)["diagnostics"]
    assert (
        "4 times too large; that factor equals each of `sp_size`, `ring_size`" in fault["message"]
    )


def test_a_folder_gives_its_plans_in_order(meshwright, write_plan, llama_config, tmp_path):
    for folder in ("plans/b", "plans/.hidden"):
        (tmp_path / folder).mkdir(parents=True)
    write_plan("plans/b/one.yml", **FAULTY)
    write_plan("plans/a.yaml", model="config.json")
    write_plan("plans/.hidden/no.yaml", **FAULTY)
    write_plan("plans/notes.txt", **FAULTY)
    (tmp_path / "plans/c.json").write_text(json.dumps(SOUND))
    (tmp_path / "plans/d.json").write_text(json.dumps(SOUND)[:-1])
    (tmp_path / "plans/config.json").write_text(json.dumps(llama_config))
    result = meshwright("check", "plans", "--format", "json", status=2)
    reports = map(json.loads, result.stdout.splitlines())
    assert [(report["file"], report["ok"]) for report in reports] == [
        ("plans/a.yaml", True),
        ("plans/b/one.yml", False),
        ("plans/c.json", True),
        ("plans/d.json", False),
    ]
    assert "skipped plans/config.json" in result.stderr
    assert "2 of 4 files failed" in meshwright("check", "plans", status=2).stderr


def test_a_folder_without_plans_does_not_pass(meshwright):
    assert meshwright.faults("check", ".", status=2) == [("input.file", None)]


def test_strict_fails_on_a_warning(meshwright, write_plan):
    plan = write_plan(**WARNED)
    assert meshwright.json("check", plan)["ok"]
    assert not meshwright.json("check", plan, "--strict", status=1)["ok"]
    assert meshwright("check", plan, "--strict", status=1).stdout.startswith("failed: 1 warning")


def test_junit_has_a_case_for_each_area_of_each_file(meshwright, write_plan):
    write_plan(ODD_NAME, layout={"<b>&\x1b": 1})
    write_plan("faulty.yaml", **FAULTY)
    write_plan("warned.yaml", **WARNED)
    files = [ODD_NAME, "faulty.yaml", "warned.yaml"]

    def failures(*flags: str) -> list[tuple[str, str]]:
        root = ElementTree.fromstring(
            meshwright("check", *files, "--format", "junit", *flags, status=2).stdout
        )
        for element in (root, *root):
            for count, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped",) * 2):
                assert int(element.get(count)) == len(element.findall(f".//{tag}"))
        assert "<b>&" in root[0].find(".//failure").get("message")
        assert "no `cluster`" in root[1].find("*[@name='placement']/skipped").get("message")
        return [(case.get("name"), case[0].get("type")) for case in root.findall(".//failure/..")]

    errors = [("input", "input.unknown_key"), ("data", "data.peers_differ")]
    assert failures() == errors
    assert failures("--strict") == [*errors, ("placement", "placement.tp_spans_nodes")]


def test_github_annotates_the_line_and_a_name_cannot_start_a_command(meshwright, write_plan):
    write_plan(ODD_NAME, **FAULTY)
    write_plan("warned.yaml", **WARNED)
    lines = meshwright("check", ODD_NAME, "warned.yaml", "--format", "github", status=1).stdout
    commands = [re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line) for line in lines.splitlines()]
    assert [command[1] for command in commands] == ["error", "notice", "warning", "notice"]
    properties = dict(pair.split("=") for pair in commands[0][2].split(","))
    assert (properties["line"], properties["title"]) == ("2", "data.peers_differ")
    assert properties["file"].startswith("a%2Cb%3A <&")
    assert "%0Ahelp: give the sampler `dp_rank`, which here is `rank // 2 %25 2`" in commands[0][3]


@pytest.mark.parametrize("name", ["data.peers_differ", "data"])
def test_an_ignored_rule_passes_and_is_listed(meshwright, write_plan, name):
    report = meshwright.json("check", write_plan(**FAULTY, expect={"ignore": [name]}))
    assert (report["diagnostics"], report["ignored"]) == ([], ["data.peers_differ"])


@pytest.mark.parametrize(("name", "words"), [("data.rnage", "`data.range`?"), ("input", "cannot")])
def test_ignore_takes_only_what_can_be_ignored(meshwright, write_plan, name, words):
    (fault,) = meshwright.json("check", write_plan(expect={"ignore": name}), status=2)[
        "diagnostics"
    ]
    assert words in fault["message"] + fault["help"]


def test_what_leaves_no_program_is_not_ignored(meshwright, write_plan):
    plan = write_plan(model="llama3-8b", layout={"tp": 64}, expect={"ignore": ["shape"]})
    assert meshwright.faults("check", plan, status=1) == [("shape.heads", 2)]


@pytest.mark.parametrize(
    ("sections", "area"),
    [
        ({"wiring": {"device": "rank"}}, "device"),
        ({"wiring": {"grad_sum": "dp"}}, "gradient"),
    ],
)
def test_a_key_that_cannot_be_checked_is_listed_as_skipped(meshwright, write_plan, sections, area):
    assert area not in meshwright.json("check", write_plan(**SOUND))["skipped"]
    assert meshwright.json("check", write_plan(**SOUND, **sections))["why_skipped"][area]


def test_the_manuals_workflow_annotates_a_faulty_plan(meshwright, write_plan, tmp_path):
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text()
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    _, *arguments = workflow["jobs"]["check"]["steps"][-1]["run"].split()
    (tmp_path / "plans").mkdir()
    write_plan("plans/job.yaml", **WARNED)
    assert meshwright(*arguments, status=1).stdout.startswith("::error file=plans/job.yaml,line=2,")
