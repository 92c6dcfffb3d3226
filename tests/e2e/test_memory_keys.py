"""What each key about memory adds or saves, and what the allocator and NCCL take."""

import pytest

HIDDEN, VOCAB, TOKENS = 4096, 128256, 8192
MODEL = {"from": "llama3-8b", "layers": 4}
LOGITS = TOKENS * VOCAB
FSDP = {"dp": 8, "zero": 3}


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(layout, passes=1, gpu="h200", framework="transformers", **runtime):
        ranks = layout.get("dp", 1)
        plan = write_plan(
            framework=framework,
            model=MODEL,
            cluster={"gpu": gpu, "gpus": ranks * layout.get("ulysses", 1)},
            workload={"seq_len": TOKENS, "global_batch": ranks * passes},
            layout=layout,
            runtime=runtime,
        )
        return meshwright.json("explain", plan)

    return explain


def test_the_trainer_keeps_whole_gradients_while_it_accumulates(explain):
    kept, synced = (explain(FSDP, 2, sync_each_batch=each) for each in (False, True))
    whole, shard = 2 * kept["parameters"], 4 * kept["parameters"] / 8
    assert kept["memory_bytes"] - synced["memory_bytes"] == pytest.approx(whole - shard, rel=0.01)


def test_a_16_bit_model_with_master_weights_is_not_accelerates(explain):
    plain = {"autocast": False, "fsdp_root": False, "sync_each_batch": True}
    ours, theirs = (explain(FSDP, 2, grad_dtype="bf16", **keys) for keys in ({}, plain))
    assert ours["memory_bytes"] == theirs["memory_bytes"]


def test_the_root_keeps_the_embedding_and_the_last_layer(explain):
    more = explain(FSDP)["memory_bytes"] - explain(FSDP, fsdp_root=False)["memory_bytes"]
    layer = HIDDEN * (2 * HIDDEN + 2 * 1024 + 3 * 14336)
    assert more == pytest.approx(2 * (VOCAB * HIDDEN + layer), rel=0.01)


def test_autocast_saves_a_wider_stream_and_a_cast_for_each_product(explain):
    def activations(**keys):
        return explain({}, **keys)["stages"][0]["activations_bytes"]

    more = MODEL["layers"] * TOKENS * HIDDEN * (2 * 2 + 3 * 2)
    assert activations() - activations(autocast=False) == pytest.approx(more, rel=0.01)


def test_more_chunks_of_the_loss_take_less(explain):
    eight, two = (explain(FSDP, framework="torchtitan", loss_chunks=each) for each in (8, 2))
    assert eight["memory_bytes"] < two["memory_bytes"]


def test_the_allocator_keeps_a_hole_for_the_logits_unless_the_gpu_is_full(explain):
    roomy = explain({})
    assert 4 * LOGITS < roomy["reserved_bytes"] - roomy["memory_bytes"] < 6 * LOGITS

    free = roomy["reserved_bytes"] - 2 * LOGITS
    full = explain({}, gpu={"from": "h200", "memory": f"{free + 2**30}B", "context_memory": "1GiB"})
    assert (full["reserved_bytes"], full["verdict"]) == (pytest.approx(free), "tight")


def test_an_all_to_all_takes_more_of_the_gpu_than_a_ring(explain):
    alone, ring, pairs = (
        explain(layout)["available_bytes"] for layout in ({}, {"dp": 8}, {"ulysses": 8})
    )
    assert alone > ring > pairs + 2**31


def test_an_engine_holds_one_branch_of_guidance_at_a_time(meshwright, write_plan):
    def activations(framework):
        video = {"frames": 81, "height": 480, "width": 832}
        plan = write_plan(
            framework=framework,
            model={"from": "wan2.1-1.3b", "parts": ["transformer"]},
            cluster={"gpu": "h100", "gpus": 1},
            workload={"kind": "denoise", "guidance": True, "global_batch": 1, "video": video},
        )
        return meshwright.json("explain", plan)["stages"][0]["activations_bytes"]

    assert activations("xdit") == pytest.approx(activations("torch") / 2, rel=0.01)


@pytest.mark.parametrize("micro_batches", [1, 2])
@pytest.mark.parametrize("zero", [0, 2, 3])
def test_check_proves_the_trainers_program(meshwright, write_plan, tiny, zero, micro_batches):
    plan = write_plan(
        framework="transformers",
        model=tiny["model"] | {"tied_embeddings": True},
        workload=tiny["workload"] | {"global_batch": 2 * micro_batches},
        layout={"dp": 2, "zero": zero, "micro_batch_size": 1},
        runtime={"fp32_logit_copies": 0, "loss_chunks": 2},
    )
    assert meshwright.json("check", plan)["parity"]["ok"]
