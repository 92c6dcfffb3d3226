"""The keys of `layout`: what they come to, and which of them cannot work together."""

import pytest
import yaml

SIZES = "layers: 4, hidden: 32, heads: 8, kv_heads: 4, ffn: 48, vocab: 64"
TRAIN = "seq_len: 32, global_batch: 12"
SAMPLE = "kind: denoise, guidance: true, global_batch: 4"
JOBS = {
    "llama": (f"{{family: llama, {SIZES}}}", TRAIN),
    "odd": (f"{{family: llama, {SIZES}}}", "seq_len: 34, global_batch: 5"),
    "moe": (f"{{family: llama, {SIZES}, experts: 4, top_k: 2, expert_ffn: 6}}", TRAIN),
    "pair": (f"{{family: llama, {SIZES}}}", "seq_len: 32, global_batch: 2"),
    "wan": ("wan-tiny", f"{SAMPLE}, latent: [3, 6, 6], text_len: 8"),
    "magi2": ("magi2-tiny", f"{SAMPLE}, latent: [2, 1, 3], audio_len: 5, text_len: 4"),
}


@pytest.fixture
def plan(tmp_path):
    def write(job, layout):
        model, workload = JOBS[job]
        path = tmp_path / "plan.yaml"
        path.write_text(f"model: {model}\nworkload: {{{workload}}}\nlayout: {{{layout}}}\n")
        return path

    return write


def listed(second):
    return f"pp: 2, schedule: [[F0, F1, B0, B1], [{second}]]"


def grouped(groups):
    return f"dp: 2, tp: 2, groups: {{{groups}}}"


TP_OF = "tp: [[0, 1], [2, 3]]"

# The job, a layout that is refused, the rule, words of its message, and the nearest that works.
REFUSED = [
    ("llama", "ulysses: 16", "shape.ulysses_heads", "8 heads", "ulysses: 16, sp_mode: uaa"),
    ("odd", "ulysses: 4", "shape.tokens", "34 tokens", "ulysses: 4, sp_mode: pad"),
    ("odd", "ring: 2, sp_mode: uaa", "shape.ring_tokens", "two equal pieces", "ulysses: 2"),
    ("wan", "ring: 2, sp_mode: uaa", "shape.ring_tokens", "different lengths", "ring: 3"),
    ("wan", "cp: 3, sp: 6, sp_mode: pad", "shape.tokens", "padding", "cp: 3, sp: 6, sp_mode: uaa"),
    ("wan", "ulysses: 28, sp_mode: uaa", "shape.tokens", "without one", "sp: 27, sp_mode: uaa"),
    ("wan", "tp: 2, tp_sequence_parallel: true", "shape.tokens", "tp 2", "tp: 2"),
    ("moe", "dp: 3, ep: 3", "shape.experts", "4 experts", "dp: 4, ep: 4"),
    ("moe", "dp: 4, etp: 4", "shape.experts", "width 6", "dp: 4, etp: 2"),
    ("moe", "dp: 4, ep: 4, etp: 2", "mesh.experts", "4 ranks", "dp: 4, tp: 2, ep: 4, etp: 2"),
    ("moe", "tp: 2, tp_sequence_parallel: false", "shape.experts", "same tokens", "tp: 2"),
    ("llama", "dp: 2, ep: 2", "shape.experts", "no experts", "dp: 2"),
    ("magi2", "dp: 2, ep: 2", "shape.experts", "by head", "ulysses: 2"),
    ("llama", "cfg: 2", "mesh.cfg", "only one", "dp: 2"),
    ("llama", "dp: 4, hsdp: {replicate: 3, shard: 2}", "mesh.hsdp", "4 ranks", "hsdp: {shard: 2}"),
    ("llama", "tp: 2, hsdp: {shard: 2}", "mesh.hsdp", "tp 2", "sp: 2, hsdp: {shard: 2}"),
    ("llama", "pp: 2, hsdp: {shard: 2}", "mesh.hsdp", "pp 2", "pp: 2, dp_shard: 2"),
    ("magi2", "sp: 2, hsdp: {}, hsdp_ignore: []", "mesh.hsdp", "experts", "sp: 2, hsdp: {}"),
    (
        "wan",
        "dp_shard: 2, offload: layerwise_allgather",
        "mesh.offload",
        "zero 3",
        "dp_shard: 2, offload: layerwise",
    ),
    ("llama", "offload: layerwise_allgather", "mesh.offload", "training", "offload: layerwise"),
    (
        "magi2",
        "ulysses: 2, offload: layerwise_allgather",
        "mesh.offload",
        "different experts",
        "dp: 2, ulysses: 2, offload: layerwise_allgather",
    ),
    ("llama", "virtual_stages: 2", "schedule.virtual_stages", "is 1", "pp: 2, virtual_stages: 2"),
    (
        "llama",
        "pp: 2, virtual_stages: 2, schedule: 1f1b",
        "schedule.virtual_stages",
        "one chunk",
        "pp: 2, virtual_stages: 2, schedule: gpipe",
    ),
    ("odd", "pp: 2, virtual_stages: 2", "schedule.micro_batches", "2 rounds", "pp: 2"),
    ("llama", "pp: 2, virtual_stages: 3", "shape.stages", "6 virtual", "pp: 2, virtual_stages: 2"),
    ("pair", listed("F0, B0, F1"), "schedule.actions", "lacks `B1`", listed("F0, B0, F1, B1")),
    ("pair", listed("B0"), "schedule.actions", "before any `F0`", listed("1F0, 1B0, 1F1, 1B1")),
    ("pair", listed("F0, W0"), "schedule.actions", "any `I0`", listed("F0, I0, F1, W0, B1")),
    ("pair", listed("F0, B0, I0"), "schedule.actions", "repeats", listed("f0, b0, f1, b1")),
    ("pair", listed("F2"), "schedule.actions", "2 micro-batches", listed("F1, F0, B1, B0")),
    ("pair", listed("0F0"), "schedule.actions", "stage 0", listed("1F0, F1, B0, B1")),
    ("pair", "pp: 2, schedule: [[F0]]", "schedule.actions", "1 list", "pp: 2"),
    ("llama", grouped("tp: [[0, 1], [1, 2]]"), "mesh.groups", "rank 1 twice", grouped(TP_OF)),
    ("llama", grouped("tp: [[0, 1]]"), "mesh.groups", "leave out rank 2", grouped(TP_OF)),
    ("llama", grouped("tp: [[0, 1], [2, 4]]"), "mesh.groups", "not exist", grouped(TP_OF)),
    ("llama", grouped("tp: [[0, 1, 2, 3]]"), "mesh.groups", "degree is 2", grouped(TP_OF)),
    (
        "llama",
        grouped("tp: [[0, 2], [1, 3]]"),
        "mesh.groups",
        "ranks 0 and 2 share both",
        grouped("tp: [[0, 2], [1, 3]], dp: [[0, 1], [2, 3]]"),
    ),
    (
        "llama",
        "dp: 4, tp: 2, groups: {tp: [[0, 1], [2, 3], [4, 5], [6, 7]],"
        " dp: [[0, 2, 4, 6], [1, 3, 5, 7]], dp_shard: [[0, 2, 4, 7], [1, 3, 5, 6]]}",
        "mesh.groups",
        "not made of",
        "dp: 4, tp: 2, groups: {dp: [[0, 2, 4, 7], [1, 3, 5, 6]]}",
    ),
    (
        "llama",
        "pp: 2, dp: 2, tp: 2, groups: {pp: [[0, 4], [1, 5], [2, 7], [3, 6]]}",
        "mesh.groups",
        "one grid",
        "pp: 2, dp: 2, tp: 2, groups: {pp: [[0, 5], [1, 4], [2, 7], [3, 6]]}",
    ),
]


@pytest.mark.parametrize(("job", "layout", "rule", "words", "nearest"), REFUSED)
def test_what_cannot_work_is_refused(meshwright, plan, job, layout, rule, words, nearest):
    [found] = meshwright.json("ranks", plan(job, layout), status=1)["diagnostics"]
    assert found["rule"] == rule
    assert words in found["message"]

    # What works is written out in a form that reads back as itself.
    keys = meshwright.json("ranks", plan(job, nearest))["layout"]
    again = yaml.safe_dump(keys, default_flow_style=True).strip()[1:-1]
    assert meshwright.json("ranks", plan(job, again))["layout"] == keys


@pytest.mark.parametrize(
    "layout",
    [
        "schedule: listed",
        "schedule: [[0SEND_F0]]",
        "schedule: [[F-1]]",
        "schedule: [F0, B0]",
        "ring: 2, cp: 4",
        "hsdp: 4",
        "groups: {ep: [[0]]}",
        "groups: {tp: [0, 1]}",
    ],
)
def test_a_malformed_key_is_a_fault_of_the_input(meshwright, plan, layout):
    [(rule, line)] = meshwright.faults("ranks", plan("llama", layout), status=2)
    assert (rule.split(".")[0], line) == ("input", 3)


@pytest.mark.parametrize(
    ("job", "layout", "implied"),
    [
        ("llama", "sp: 4, ulysses: 2", {"ring": 2}),
        ("llama", "cp: 2", {"ring": 2, "cp": 2, "sp": 2}),
        ("llama", "hsdp: {replicate: 2, shard: 2}", {"dp": 4, "zero": 3}),
        ("llama", "dp: 6, hsdp: {shard: 2}", {"hsdp": {"replicate": 3, "shard": 2}}),
        ("llama", "pp: 2, virtual_stages: 2", {"schedule": "interleaved"}),
        ("odd", "ulysses: 4, tp: 2, sp_mode: uaa", {"tp_sequence_parallel": False}),
        ("magi2", "", {"hsdp_ignore": ["experts"]}),
    ],
)
def test_defaults_follow_from_what_is_written(meshwright, plan, job, layout, implied):
    assert meshwright.json("ranks", plan(job, layout))["layout"].items() >= implied.items()


def test_lists_in_pytorchs_spelling_imply_their_chunks(meshwright, write_plan):
    lists = [["0F0", "2F0", "2I0", "0B0", "2W0"], ["1F0", "3F0", "3B0", "1B0"]]
    keys = meshwright.json("ranks", write_plan(layout={"pp": 2, "schedule": lists}))["layout"]
    assert (keys["virtual_stages"], keys["num_micro_batches"], keys["schedule"]) == (2, 1, lists)


def test_listed_groups_need_not_be_strides(meshwright, write_plan):
    groups = {"tp": [[0, 3], [1, 2]], "dp": [[0, 1], [2, 3]]}
    report = meshwright.json("ranks", write_plan(layout={"dp": 2, "tp": 2, "groups": groups}))
    assert report["groups"].items() >= groups.items()
    assert report["data_rank"] == [0, 1, 1, 0]
