"""What offload keeps on the hosts, and the commands that respect `cluster.host_memory`."""

import os

import pytest

GIB = 2**30
# The parameters of a layer of llama3-8b.
LAYER = 2 * 4096**2 + 2 * 4096 * 1024 + 3 * 4096 * 14336 + 2 * 4096
TRAINING = {"seq_len": 1024, "global_batch": 16}
FROZEN = TRAINING | {"lora": {"rank": 8}}


@pytest.fixture
def plan(write_plan):
    def plan(layout, workload=TRAINING, model="llama3-8b", **cluster):
        cluster = {"gpu": "h100"} | cluster
        return write_plan(model=model, cluster=cluster, workload=workload, layout=layout)

    return plan


@pytest.fixture
def host_bytes(meshwright, plan):
    return lambda *args, **keys: meshwright.json("explain", plan(*args, **keys))["host_bytes"]


def test_nothing_is_on_the_host_without_offload(host_bytes):
    assert host_bytes({"dp": 8, "zero": 3}) == 0


def test_each_rank_pins_its_own_layers_in_blocks_of_a_power_of_two(host_bytes):
    assert 2**28 < 2 * LAYER < 2**29
    assert host_bytes({"offload": "layerwise"}, FROZEN, gpus=1) == 32 * 2**29
    assert host_bytes({"dp": 16, "offload": "layerwise"}, FROZEN, nodes=2) == 8 * 32 * 2**29


def test_a_trained_layer_also_keeps_its_optimizer_and_gradient_there(host_bytes):
    pinned = 2**29 + 2**30
    assert host_bytes({"offload": "layerwise"}, gpus=1) == 32 * (12 * LAYER + pinned)


def test_gathering_divides_the_layers_among_the_ranks(host_bytes):
    def sampling(offload):
        workload = {"kind": "denoise", "seq_len": 4096, "global_batch": 1}
        return host_bytes({"ulysses": 8, "offload": offload}, workload, "wan2.1-14b")

    assert sampling("layerwise") == 8 * sampling("layerwise_allgather") > 8 * 26 * GIB


def test_an_offloaded_optimizer_is_divided_by_zero(host_bytes):
    whole, sharded = (host_bytes({"dp": 8, "zero": z, "offload_optimizer": True}) for z in (0, 1))
    assert whole == 8 * sharded
    assert 18 < sharded / 8.03e9 < 24


def test_the_fullest_node_depends_on_which_stages_share_it(host_bytes):
    def ordered(*order):
        layout = {"pp": 2, "dp": 8, "stage_layers": [24, 8], "offload": "layerwise", "order": order}
        return host_bytes(layout, FROZEN, nodes=2) / 2**29

    assert ordered("pp", "dp") == 8 * 24
    assert ordered("dp", "pp") == 4 * 24 + 4 * 8


def test_explain_says_when_the_memory_is_assumed(meshwright, plan):
    job = (
        {"offload": "layerwise", "recompute": "full"},
        FROZEN | {"global_batch": 1},
        "llama3-405b",
    )
    assumed = plan(*job, gpu="l40s", gpus=1)
    report = meshwright.json("explain", assumed)
    assert report["reserved_bytes"] < report["available_bytes"]
    assert (report["fits"], report["host_memory_assumed"]) == (False, True)
    assert "192 GiB (assumed" in meshwright("explain", assumed).stdout

    written = plan(*job, gpu="l40s", gpus=1, host_memory="2TiB")
    report = meshwright.json("explain", written)
    assert (report["fits"], report["host_available_bytes"]) == (True, 2**41)
    assert "assumed" not in meshwright("explain", written).stdout


def test_check_holds_offload_against_the_host(meshwright, plan):
    def check(size, status):
        path = plan({"offload": "layerwise"}, FROZEN, gpus=1, host_memory=size)
        return meshwright.json("check", path, "--numeric", "off", status=status)["diagnostics"]

    assert check("16GiB", 0) == []
    (found,) = check("15GiB", 1)
    assert (found["rule"], found["line"]) == ("memory.does_not_fit", 2)
    assert "host memory" in found["message"]


def test_run_holds_offload_against_this_machine(meshwright, write_plan):
    here = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    model = {"from": "llama3-405b", "layers": min(4096, 1 + here // (32 * GIB))}
    path = write_plan(model=model, workload=TRAINING, layout={"offload": "layerwise"})
    (found,) = meshwright.json("run", path, "--device", "cpu", status=1)["diagnostics"]
    assert found["rule"] == "memory.out_of_memory"
    assert "but this machine has" in found["message"]


@pytest.mark.parametrize(
    ("framework", "layout", "tokens", "named", "unnamed"),
    [
        ("torch", {"dp": 8, "zero": 1}, 1024, "`zero`", "`recompute`"),
        ("megatron", {"dp": 8, "zero": 1}, 1024, "`tp`", "`zero`"),
        ("torch", {"tp": 8}, 2**17, "`ulysses`", "`zero`"),
        ("nanotron", {"tp": 8}, 2**17, "`recompute`", "`ulysses`"),
    ],
)
def test_remedies_name_only_what_the_framework_has(
    meshwright, write_plan, framework, layout, tokens, named, unnamed
):
    path = write_plan(
        framework=framework,
        model="llama3-70b",
        cluster={"gpu": "h100"},
        workload={"seq_len": tokens, "global_batch": 8},
        layout=layout,
    )
    report = meshwright.json("check", path, "--numeric", "off", status=1)
    (found,) = (each for each in report["diagnostics"] if each["rule"] == "memory.does_not_fit")
    assert named in found["help"]
    assert unnamed not in found["help"]
