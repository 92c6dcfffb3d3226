"""What `plan` says when no layout fits, and how it keeps to the host's memory."""

import re

import pytest
import yaml

WORKLOAD = {"seq_len": 4096, "global_batch": 64}


@pytest.fixture
def plan(meshwright, write_plan):
    def plan(model, cluster, status, **sections):
        path = write_plan(model=model, cluster=cluster, workload=WORKLOAD, **sections)
        report = meshwright.json("plan", path, "--top", 3, status=status)
        if status == 0:
            return report["plans"]
        [found] = report["diagnostics"]
        assert found["rule"] == "memory.nothing_fits"
        return found

    return plan


def test_offload_is_offered_only_where_the_host_holds_it(plan):
    def on(host_memory, status):
        return plan("llama3-8b", {"gpu": "h100", "gpus": 1, "host_memory": host_memory}, status)

    assert all(100 * 2**30 < each["host_bytes"] <= 256 * 2**30 for each in on("256GiB", 0))
    [enough] = re.findall(r"`host_memory: (\w+)`", on("64GiB", 1)["help"])
    assert on(enough, 0)


def test_a_fixed_offload_that_overfills_the_host_says_so(plan):
    cluster = {"gpu": "h100", "gpus": 1, "host_memory": "64GiB"}
    found = plan("llama3-8b", cluster, 1, layout={"offload": "layerwise"})
    assert "on a host, which is more than the 64" in found["message"]


def test_remedies_keep_to_the_framework_and_work(plan):
    cluster = {"gpu": "l4", "gpus": 1, "host_memory": "16GiB"}
    sections = {"framework": "megatron", "layout": {"sp": 1, "pp": 1}}
    help_text = plan("llama3-8b", cluster, 1, **sections)["help"]
    assert not re.search("zero|offload|torch", help_text)
    [gpus] = re.findall(r"use (\d+) GPUs", help_text)
    assert plan("llama3-8b", cluster | {"gpus": int(gpus)}, 0, **sections)


def test_the_cpu_offload_of_fsdp_is_named_and_works(plan):
    cluster = {"gpu": "a100-40gb", "gpus": 2, "host_memory": "64GiB"}
    help_text = plan("llama3-8b", cluster, 1, framework="transformers")["help"]
    keys, host = re.findall(r"`(\w+: .*?)`", help_text)
    layout = yaml.safe_load(f"{{{keys}}}")
    assert plan(
        "llama3-8b", cluster | yaml.safe_load(host), 0, framework="transformers", layout=layout
    )


def test_a_fixed_share_of_layers_is_named_as_the_cause(plan):
    layout = {"recompute": "full", "recompute_layers": "1/32", "offload": "layerwise"}
    layout |= {"offload_activations": False}
    cluster = {"gpu": {"from": "h100", "memory": "60GiB"}, "gpus": 1, "host_memory": "1TiB"}
    assert "leave `recompute_layers` open" in plan("llama3-8b", cluster, 1, layout=layout)["help"]
