"""`recompute` by module and per op, and `recompute_layers`: read, costed, run and searched."""

from fractions import Fraction

import pytest

TOKENS, LAYERS, HIDDEN, FFN = 4096, 8, 4096, 14336
LLAMA = {"from": "llama3-8b", "layers": LAYERS}
MIXTRAL = {"from": "mixtral-8x7b", "layers": 2}
DEEPSEEK = {"from": "deepseek-v3", "layers": 4, "experts": 16}


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(recompute, model=LLAMA, layout=None, **sections):
        plan = write_plan(
            model=model,
            cluster={"gpu": "h200", "gpus": 1},
            workload={"seq_len": TOKENS, "global_batch": 2},
            layout={"recompute": recompute} | (layout or {}),
            **sections,
        )
        return meshwright.json("explain", plan)

    return explain


@pytest.fixture
def saving(explain):
    """The bytes that a value of `recompute` takes off the peak."""

    def saving(recompute, *args, **sections):
        plain = explain("none", *args, **sections)
        return plain["memory_bytes"] - explain(recompute, *args, **sections)["memory_bytes"]

    return saving


@pytest.mark.parametrize(
    ("recompute", "features"),
    [
        (["norms"], 2 * HIDDEN),
        (["mlp_activation"], FFN),
        (["mlp"], 3 * FFN),
        (["attention"], 2 * HIDDEN + 2 * 1024),  # Queries, the output, keys and values.
        (["norms", "mlp"], 2 * HIDDEN + 3 * FFN),
        (["moe", "moe_activation", "moe_up", "mla_up"], 0),
        # All goes but the input, the raw queries and values, attention, gate and the last product.
        ("per_op", 2 * HIDDEN + 1024 + 2 * FFN),
    ],
)
def test_a_module_saves_its_own_activations(saving, recompute, features):
    assert saving(recompute) == pytest.approx(2 * TOKENS * LAYERS * features, rel=0.01)


@pytest.mark.parametrize(
    ("model", "less", "more"),
    [
        (MIXTRAL, ["moe_activation"], ["moe_activation", "moe_up"]),
        (MIXTRAL, ["moe_activation", "moe_up"], ["moe"]),
        (DEEPSEEK, ["mla_up"], ["attention"]),
    ],
)
def test_a_part_saves_less_than_what_holds_it(saving, model, less, more):
    assert 0 < saving(less, model) < saving(more, model)


def test_selective_under_megatron_only_costs_time_with_a_fused_kernel(explain, saving):
    assert saving("selective", framework="megatron") < 0.01 * saving("selective")
    times = [explain(each, framework="megatron")["step_time_s"] for each in ("none", "selective")]
    assert times[1] > 1.01 * times[0]
    standard = {"framework": "megatron", "runtime": {"attention": "standard"}}
    assert saving("selective", **standard) == saving(["core_attention"], **standard) > 2**30


def test_megatron_cannot_recompute_the_norms_that_its_linears_hold(saving):
    assert saving(["norms"], framework="megatron") == 0
    assert saving(["mlp"], framework="megatron") > saving(["mlp"])
    assert saving(["norms"], MIXTRAL, framework="megatron") > 0


@pytest.mark.parametrize(("share", "layers"), [(0.5, 4), ("1/3", 3), (0.125, 1), (0, 0)])
def test_a_share_covers_that_many_layers_rounded_up(saving, share, layers):
    some = saving(["mlp"], layout={"recompute_layers": share})
    assert some == pytest.approx(saving(["mlp"]) * layers / LAYERS)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"recompute": ["norms", "MLP"]}, (["mlp", "norms"], 1)),
        ({"recompute": [], "recompute_layers": 0.5}, ("none", 1)),
        ({"recompute": "per_op", "recompute_layers": "2/8"}, ("per_op", 0.25)),
        ({"recompute": "full", "recompute_layers": 2 / 3}, ("full", "2/3")),
    ],
)
def test_the_keys_come_back_in_one_spelling(meshwright, write_plan, written, read):
    layout = meshwright.json("ranks", write_plan(layout=written))["layout"]
    assert (layout["recompute"], layout["recompute_layers"]) == read
    assert meshwright.json("ranks", write_plan(layout=layout))["layout"] == layout


@pytest.mark.parametrize(
    "layout",
    [{"recompute": "modules"}, {"recompute": ["layernorm"]}]
    + [{"recompute_layers": share} for share in (4, -0.5, "1/0", "half", "1/2/3")],
)
def test_a_bad_value_is_refused(meshwright, write_plan, layout):
    assert meshwright.faults("ranks", write_plan(layout=layout), status=2) == [("input.value", 1)]


@pytest.mark.parametrize("recompute", ["per_op", ["core_attention", "mlp", "norms"]])
def test_ranks_that_recompute_some_layers_keep_their_numbers(
    meshwright, write_plan, tiny, recompute
):
    layout = {"tp": 2, "ring": 2, "recompute": recompute, "recompute_layers": 0.5}
    runtime = {"recompute_whole_layer": True, "regather_tp": True}
    plan = write_plan(**tiny, layout=layout, runtime=runtime)
    assert meshwright.json("check", plan)["parity"]["ok"]
    assert (
        meshwright.json("run", plan, "--device", "cpu", "--steps", 1)["layout"].items()
        >= layout.items()
    )


@pytest.fixture
def search(meshwright, write_plan):
    def search(model, gib, layout=None):
        plan = write_plan(
            framework="megatron",
            model=model,
            cluster={"gpu": "h200", "gpus": 1},
            workload={"seq_len": 4 * TOKENS, "global_batch": 1},
            layout={"offload_optimizer": False} | (layout or {}),
            expect={"max_memory": f"{gib}GiB"},
        )
        return [each["layout"] for each in meshwright.json("plan", plan, "--top", 50)["plans"]]

    return search


def test_the_search_tries_only_what_saves_memory_under_the_framework(search):
    assert [each["recompute"] for each in search(LLAMA, 130)] == ["none", ["mlp"], "full"]
    assert [each["recompute"] for each in search(MIXTRAL, 130)] == [
        "none",
        ["norms", "moe_activation"],
        ["norms", "moe"],
        "full",
    ]


def test_the_search_recomputes_as_few_layers_as_fit(meshwright, write_plan, search):
    best = search(LLAMA, 80)[0]
    assert best["recompute"] == "full"
    layers = round(LAYERS * float(Fraction(best["recompute_layers"])))
    assert 1 < layers < LAYERS

    def fits(count):
        fixed = {"recompute": "full", "recompute_layers": f"{count}/{LAYERS}"}
        plan = write_plan(
            framework="megatron",
            model=LLAMA,
            cluster={"gpu": "h200", "gpus": 1},
            workload={"seq_len": 4 * TOKENS, "global_batch": 1},
            layout=fixed,
        )
        return meshwright.json("explain", plan)["reserved_bytes"] <= 80 * 2**30

    assert fits(layers)
    assert not fits(layers - 1)


def test_the_search_keeps_what_the_file_fixes(search):
    assert {each["recompute_layers"] for each in search(LLAMA, 80, {"recompute": "full"})} == {1}
    halves = search(LLAMA, 130, {"recompute_layers": 0.5})
    assert {(each["recompute"], each["recompute_layers"]) for each in halves} == {("full", 0.5)}


def test_megatron_recomputes_as_many_layers_in_a_short_stage(meshwright, write_plan):
    def first_stage(share):
        layout = {"pp": 4, "stage_layers": [4, 12, 12, 4], "recompute": "full"}
        plan = write_plan(
            framework="megatron",
            model="llama3-8b",
            cluster={"gpu": "h100", "gpus": 4},
            workload={"seq_len": 4096, "global_batch": 8},
            layout=layout | {"recompute_layers": share},
        )
        return meshwright.json("explain", plan)["stages"][0]["activations_bytes"]

    assert first_stage("1/4") > first_stage("1/3") == first_stage(1)
