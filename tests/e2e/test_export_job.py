"""An export is the job that was costed, or an error."""

import pytest

JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 8192, "global_batch": 8},
    "layout": {"dp": 4, "tp": 2, "zero": 1},
}


@pytest.mark.parametrize("target", ["megatron", "slurm"])
def test_adapters_are_not_dropped(meshwright, write_plan, target):
    job = JOB | {"workload": JOB["workload"] | {"lora": {"rank": 8}}}
    report = meshwright.json(
        "export", write_plan(framework="megatron", **job), "--to", target, status=1
    )
    assert any("lora" in each["message"] for each in report["diagnostics"])


def test_a_saving_that_the_target_does_not_make_is_an_error_if_the_job_needs_it(
    meshwright, write_plan
):
    """Megatron always has master weights, and its `selective` frees nothing beside flash."""

    def plan(memory, **more):
        cluster = {"gpu": {"from": "h100", "memory": memory, "context_memory": 0}}
        layout = JOB["layout"] | {"recompute": "selective"}
        return write_plan(**JOB | {"cluster": cluster, "layout": layout} | more)

    lean = {"master_weights": False, "optimizer_in_backward": True}
    ours = meshwright.json("explain", plan("1TB", runtime=lean))["memory_range_bytes"][0]
    theirs = meshwright.json("explain", plan("1TB", framework="megatron"))["memory_range_bytes"][0]
    assert theirs > 1.02 * ours
    enough = plan(f"{int(ours + theirs) // 2}B", runtime=lean)
    [fault] = meshwright.json("export", enough, "--to", "megatron", status=1)["diagnostics"]
    assert (fault["rule"], "does not fit" in fault["message"]) == ("mesh.export", True)
    [warning] = meshwright.json("export", plan("1TB"), "--to", "megatron")["diagnostics"]
    assert warning["rule"] == "mesh.export_differs"


@pytest.mark.parametrize("framework", ["megatron", "nanotron"])
def test_slurms_script_has_the_nodes_resources_and_the_frameworks_variables(
    meshwright, write_plan, framework
):
    job = JOB | {"layout": {"dp": 4, "tp": 2}}
    script = meshwright("export", write_plan(framework=framework, **job), "--to", "slurm").stdout
    for needed in [
        "#SBATCH --mem=0\n",
        "--cpus-per-task=",
        "\nexport CUDA_DEVICE_MAX_CONNECTIONS=1\n",
    ]:
        assert needed in script


def test_a_fork_may_allow_what_its_framework_refuses(meshwright, write_plan):
    job = JOB | {"framework": "nanotron", "layout": {"dp": 4, "ring": 2}}
    meshwright("export", write_plan(**job), "--to", "nanotron", status=1)
    waived = write_plan(**job, expect={"ignore": ["mesh.framework"]})
    assert "context_parallel_size: 2" in meshwright("export", waived, "--to", "nanotron").stdout
