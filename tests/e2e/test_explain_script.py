"""`explain PLAN -- SCRIPT`. The expected figures are worked out from the scripts' sizes."""

import json
import shutil
from pathlib import Path

import pytest
from script_checks import PYTHON

SCRIPTS = Path(__file__).parents[1] / "scripts/explain"
MIB = 2**20
# Of mlp.py, in fp32.
LAYERS, WIDTH, INNER, ROWS = 8, 4096, 16384, 8192
PARAMETERS = LAYERS * 2 * WIDTH * INNER
WEIGHTS = 4 * PARAMETERS
NARROW, WIDE = 4 * ROWS * WIDTH, 4 * ROWS * INNER


@pytest.fixture
def command(write_plan, tmp_path):
    def command(layout, gpus, script, *arguments, flags=()):
        shutil.copy(SCRIPTS / script, tmp_path)
        plan = write_plan(cluster={"gpu": "h100", "gpus": gpus}, layout=layout)
        return ("explain", plan, "--python", PYTHON, *flags, "--", script, *arguments)

    return command


@pytest.fixture
def explain(meshwright, command):
    def explain(*words, flags=(), status=0, **options):
        words = command(*words, flags=("--format", "json", *flags))
        return json.loads(meshwright(*words, status=status, **options).stdout)

    return explain


def line_of(script, text):
    lines = (SCRIPTS / script).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def held_by(report, script, text):
    place = script, line_of(script, text)
    lines = report["peak_lines"]
    return sum(each["bytes"] for each in lines if (each["file"], each["line"]) == place)


def sent(report):
    return {name: group["sent_bytes"] for name, group in report["time"]["groups"].items()}


def test_ddp_keeps_buckets_and_hides_their_all_reduces(explain, tmp_path):
    flags = ("--trace", "trace.json", "--html", "page.html")
    report = explain({"dp": 8}, 8, "mlp.py", "ddp", flags=flags)
    assert (report["world_size"], report["parameters"]) == (8, PARAMETERS)
    assert sent(report) == {"dp": 2 * WEIGHTS * 7 / 8}
    dp = report["time"]["groups"]["dp"]
    assert 0 < dp["exposed_s"] < dp["busy_s"] / 3

    (stage,) = report["stages"]
    assert stage["weights_bytes"] == WEIGHTS
    assert stage["optimizer_bytes"] == pytest.approx(2 * WEIGHTS, abs=MIB)
    assert stage["gradients_bytes"] == pytest.approx(WEIGHTS, rel=0.1)
    assert held_by(report, "mlp.py", "inner = self.up(x)") == LAYERS * WIDE
    assert held_by(report, "mlp.py", "data = torch.randn") == 0
    assert sum(each["bytes"] for each in report["peak_lines"]) == report["memory_bytes"]

    # Each weight is in three products, but the first layer's input needs no gradient.
    flops = 2 * ROWS * (3 * PARAMETERS - WIDTH * INNER)
    assert report["mfu"] * report["step_time_s"] * 989e12 == pytest.approx(flops, rel=0.01)
    assert flops / 67e12 < report["step_time_s"] < 2 * flops / 67e12

    spans = {
        each["name"] for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    assert {"forward 0", "backward 0", "finish", "relu", "linear", "all_reduce dp"} <= spans
    assert (
        f"mlp.py:{line_of('mlp.py', 'inner = self.up(x)')}" in (tmp_path / "page.html").read_text()
    )


def test_fsdp_over_tp_prefetches_and_recomputes(explain):
    report = explain(
        {"dp_shard": 64, "tp": 2}, 128, "mlp.py", "fsdp", "--tp", "{tp}", "--recompute"
    )
    assert report["parameters"] == PARAMETERS
    # Two gathers and a reduction of each weight; a sum in each pass of each layer but one.
    assert sent(report)["dp_shard"] == 3 * WEIGHTS / 2 * 63 / 64
    assert sent(report)["tp"] == (2 * LAYERS - 1) * NARROW
    shard = report["time"]["groups"]["dp_shard"]
    assert shard["exposed_s"] < shard["busy_s"] / 3
    assert report["stages"][0]["optimizer_bytes"] == pytest.approx(2 * WEIGHTS / 128, abs=MIB)
    assert held_by(report, "mlp.py", "inner = self.up(x)") == WIDE / 2


def test_each_stage_of_a_pipeline_has_its_micro_batches_in_flight(explain):
    report = explain({"pp": 4, "dp": 2}, 8, "mlp.py", "pipeline", "--pp", "{pp}")
    assert report["parameters"] == PARAMETERS
    # The first stage has no buffers to receive activations in.
    _, second, third, last = (stage["activations_bytes"] for stage in report["stages"])
    assert second > third > last
    assert held_by(report, "mlp.py", "inner = self.up(x)") >= 3 * 2 * WIDE / 4
    # 1F1B idles for pp - 1 of its micro-batches + pp - 1 turns.
    assert report["time"]["bubble_s"] / report["step_time_s"] == pytest.approx(3 / 7, abs=0.04)
    assert sent(report)["pp"] in (NARROW, 2 * NARROW)


def test_experts_are_balanced_and_the_program_costs_the_same(
    explain, meshwright, command, tmp_path
):
    layout = {"dp": 4, "tp": 2, "ep": 8}
    report = explain(layout, 8, "experts.py")
    tokens = 4096 * 1024 * 4
    assert sent(report) == {"tp": 2 * tokens, "ep": (4 * 2 * tokens + 16 * 8) * 7 / 8}
    assert any("balanced" in each for each in report["stand_ins"])
    assert report["parameters"] is None

    program = meshwright(*command(layout, 8, "experts.py", flags=["--program"])).stdout
    (tmp_path / "step.txt").write_text(program)
    again = meshwright.json("explain", "step.txt", "--set", "cluster.gpu=h100")
    assert again["memory_bytes"] == report["memory_bytes"]
    assert again["step_time_s"] == pytest.approx(report["step_time_s"])


def test_a_group_that_the_plan_lacks_is_costed_under_a_name_of_its_own(explain, tmp_path):
    report = explain({"dp_shard": 8}, 8, "experts.py", flags=("--html", "page.html"))
    assert sent(report)["dp_shard_part"] == 2 * 4096 * 1024 * 4
    assert [each["rule"] for each in report["diagnostics"]] == ["mesh.script_group"]
    assert "waiting for dp_shard_part" in (tmp_path / "page.html").read_text()


def test_ops_keep_what_they_would_on_a_gpu(explain, tmp_path):
    report = explain({}, 1, "kernels.py", flags=("--trace", "trace.json"))
    elements, rows = 64 * MIB, 64 * MIB // 128
    expected = {
        "rms_norm(": 4 * rows,  # Dropout does not keep the result.
        "functional.dropout(": (2 + 1) * elements,
        "scaled_dot_product_attention(": 2 * elements + 4 * rows,
        "flash_attn_func(": 2 * elements + 4 * rows,
        "softmax(": 4 * elements,
    }
    held = {text: held_by(report, "kernels.py", text) for text in expected}
    assert held == pytest.approx(expected, abs=2048)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    causal, windowed = [each["dur"] for each in events if each["name"] == "attention"]
    assert windowed < causal / 4
    assert "_foreach_lerp_" in {each["name"] for each in events}


def test_the_text_names_the_lines(meshwright, command):
    text = meshwright(*command({"dp_shard": 8}, 8, "mlp.py", "fsdp")).stdout
    assert text.startswith("mlp.py (1.07 B parameters)")
    largest = text.partition("The lines that hold most at the peak:\n")[2].splitlines()[1].split()
    assert largest[0] == f"mlp.py:{line_of('mlp.py', 'inner = self.up(x)')}"
    assert largest[-1] == "activations"


@pytest.mark.parametrize(
    ("case", "status", "rule", "named", "at"),
    [
        ("scan", 2, "input.unsupported", "slow_forward", "cumsum"),
        ("compile", 2, "input.unsupported", "torch.compile", "super().forward"),
        ("threshold", 2, "input.unsupported", "tensor[mask]", "x[x > 0]"),
        ("count", 2, "input.unsupported", "`item`", "x.sum(1) > 0"),
        ("pipeline", 1, "mesh.script_group", "pipeline", "dist.send"),
        ("one_step", 2, "input.no_step", "second optimizer step", None),
    ],
)
def test_what_cannot_be_costed_is_refused_by_name(explain, case, status, rule, named, at):
    report = explain({"dp": 2}, 2, "refused.py", case, status=status)
    (fault,) = report["diagnostics"]
    assert (fault["rule"], report["memory_bytes"]) == (rule, None)
    assert named in fault["message"]
    if at:
        assert [site["line"] for site in fault["sites"]] == [line_of("refused.py", at)]


def test_a_plan_without_a_cluster_is_refused_before_the_script_runs(meshwright, write_plan):
    plan = write_plan(layout={"dp": 2})
    result = meshwright("explain", plan, "--python", "absent", "--", SCRIPTS / "mlp.py", status=2)
    assert "input.missing_key" in result.stdout + result.stderr
