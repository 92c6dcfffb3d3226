"""Files as people save and type them: read like a clean one, or refused with line and cause."""

import json
import resource

import pytest
import yaml

CLEAN = """\
model: llama3-8b
cluster:
  gpu: h100
  nodes: 2
  network: 3200Gb/s
workload:
  seq_len: 8192
  global_batch: 32
  dtype: bf16
  extra_memory: 2GiB
layout:
  pp: 2
  dp: 4
  tp: 2
  schedule: gpipe
  tp_sequence_parallel: false
"""

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 96,
    "vocab_size": 100,
    "rope_scaling": None,
    "eos_token_id": [1, 2],
}
# Embedding and head; attention, MLP and two norms in each layer; the last norm.
CONFIG_PARAMETERS = 2 * 100 * 64 + 2 * (2 * 64 * 64 + 2 * 64 * 16 + 3 * 64 * 96 + 2 * 64) + 64
JOB = "cluster: {gpu: h100, gpus: 1}\nworkload: {seq_len: 16, global_batch: 1}\n"


def cases(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table.keys())


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def explain(meshwright, tmp_path):
    def report(content, status=0):
        save(tmp_path / "plan.yaml", content)
        return meshwright.json("explain", "plan.yaml", status=status)

    return report


@pytest.fixture
def refusal(explain):
    """The one diagnostic of an unusable file, as its rule, its line, and its message and help."""

    def only_fault(content):
        (fault,) = explain(content, status=2)["diagnostics"]
        assert fault["help"]
        return fault["rule"], fault["line"], f"{fault['message']}; {fault['help']}"

    return only_fault


SAME_AS_CLEAN = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "lines of tabs": CLEAN.replace("\n", "\n\t\n \t# a comment\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "latin-1 comment": f"# für München\n{CLEAN}".encode("latin-1"),
    "no last line break": CLEAN.rstrip(),
    "tabs after colons": CLEAN.replace(": ", ":\t"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "document markers": f"%YAML 1.2\n---\n{CLEAN}...\n",
    "empty last document": f"---\n{CLEAN}---\n",
    "empty sections": f"{CLEAN}runtime:\nwiring: {{}}\nmeasured: []\n",
    "json": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")),
    "json with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "quoted number": CLEAN.replace("8192", '"8192"'),
    "grouped digits": CLEAN.replace("8192", "8_192"),
    "whole float": CLEAN.replace("8192", "8192.0"),
    "leading zero": CLEAN.replace("batch: 32", "batch: 032"),
    "case of values": CLEAN.replace("h100", "H100").replace("llama3-8b", "Llama3-8B"),
    "python's false": CLEAN.replace("false", "False"),
    "pytorch's dtype": CLEAN.replace("bf16", "bfloat16"),
    "case of a size": CLEAN.replace("2GiB", "2 gib"),
    "bytes a second": CLEAN.replace("3200Gb/s", "400 GBps"),
    "nics": CLEAN.replace("3200Gb/s", "{nics: 8, each: 400Gbps}"),
    "anchor": CLEAN.replace("nodes: 2", "nodes: &two 2").replace("tp: 2", "tp: *two"),
    "merge": CLEAN.replace("  pp: 2", "  <<: {pp: 2, tp: 8}"),
    "first merge wins": CLEAN.replace("  pp: 2", "  <<: [{<<: {pp: 2}}, {pp: 4}]"),
    "merge of itself": CLEAN.replace("layout:", "layout: &self\n  <<: *self"),
    "defaults spelled out": f"version: 1\nframework: torch\n{CLEAN}",
}


@cases("content", SAME_AS_CLEAN)
def test_reads_like_the_clean_file(explain, content):
    assert explain(content) == explain(CLEAN)


def test_json_escapes_are_read_as_json_means_them(meshwright, tmp_path):
    name = "\U0001f999 \\ud83d \u00e9"
    plan = yaml.safe_load(CLEAN) | {"model": {"from": "llama3-8b", "name": name}}
    save(tmp_path / "plan.json", json.dumps(plan))
    assert meshwright("explain", "plan.json").stdout.startswith(name)


# The file; the rule and the line; words that name the cause or the way out.
REFUSED = {
    "empty": ("", "empty", None, "layout:"),
    "only comments": ("# a plan\n---\n", "empty", None, "empty"),
    "a list": ("- dp: 2\n", "type", 1, "mapping"),
    "two plans": (f"{CLEAN}---\n{CLEAN}", "syntax", 18, "more than one"),
    "tab indentation": ("layout:\n\tdp: 2\n", "syntax", 2, "tabs"),
    "fault after cr line ends": ("layout:\r  dp: 2\r  zeor: 2\r", "unknown_key", 3, "`zero`?"),
    "markdown fence": (f"```yaml\n{CLEAN}```\n", "syntax", 1, "fence"),
    "no-break space after key": (CLEAN.replace("l: ", "l:\xa0"), "syntax", 2, "no-break"),
    "stray comma": (", layout: {dp: 2}\n", "syntax", 1, "comma"),
    "zero byte after json": ('[1]\0"\\ud83e\\u0041"', "syntax", None, "UTF-8"),
    "open brace": ("layout: {dp: 2", "syntax", 1, "brackets"),
    "open quote": ('model:\n  from: llama3-8b\n  name: "a\nlayout: {dp: 2}\n', "value", 3, "quote"),
    "list as key": ("[dp]: 2\n", "type", 1, "key"),
    "duplicate": ("cluster:\n  nodes: 1\n  nodes: 2\n  gpu: h100\n", "duplicate_key", 3, "twice"),
    "slip": ("layout: {shedule: gpipe}", "unknown_key", 1, "`schedule`?"),
    "case of a key": ("Layout: {dp: 2}", "unknown_key", 1, "`layout`?"),
    "no space": ("layout: {tp:2}", "unknown_key", 1, "space after"),
    "no-break space": ("layout:\n\xa0dp: 2\n", "unknown_key", 2, r"\xa0"),
    "not indented": ("layout:\ndp: 2\n", "unknown_key", 2, "under `layout`"),
    "indented": ("layout:\n  model: llama3-8b\n", "unknown_key", 2, "top level"),
    "wrong section": ("workload: {micro_batch_size: 2}", "unknown_key", 1, "under `layout`"),
    "thousands comma": ("workload: {seq_len: 8,192}", "unknown_key", 1, "comma"),
    "thousands point": ("workload: {seq_len: 4.000}", "type", 1, "digits"),
    "suffix": ("workload: {seq_len: 8k}", "type", 1, "`8k`"),
    "fraction": ("layout: {dp: 2.5}", "type", 1, "whole number"),
    "zero": ("layout: {dp: 0}", "range", 1, "from 1"),
    "overflow": ("layout: {dp: 18446744073709551618}", "range", 1, "1,048,576"),
    "not a number": ("workload: {clip_norm: .nan}", "type", 1, "number"),
    "no unit": ("cluster: {gpu: h100, network: 400}", "type", 1, "(bits)"),
    "bits or bytes": ("cluster: {gpu: h100, network: 400gb/s}", "type", 1, "(bytes)"),
    "vast quantity": ("workload: {extra_memory: 1e290GB}", "range", 1, "unit"),
    "which a100": ("cluster: {gpu: a100}", "value", 1, "`a100-40gb` or `a100-80gb`"),
    "too many gpus": ("cluster: {gpu: h100, nodes: 1000000}", "limit", 1, "1,048,576"),
    "empty model": ('model: ""', "value", 1, "empty"),
    "hub name": ("model: meta-llama/Llama-3.1-8B", "file", 1, "download"),
    "home folder": ("model: ~/llama", "file", 1, "not expanded"),
    "windows path": (r"model: C:\llama", "file", 1, "`/`"),
    "model of itself": ("model: &self {from: *self}", "type", 1, "single value"),
    "no rotary band": (
        "model: {from: llama3-8b, rope_scaling: {factor: 8, low_freq_factor: 5}}",
        "value",
        1,
        "low_freq_factor",
    ),
    "newer version": ("version: 2\nnew_key: 1\n", "version", 1, "newer"),
    "config as plan": (json.dumps(CONFIG), "type", 1, "model: config.json"),
}


@cases("case", REFUSED)
def test_refusal_gives_line_and_cause(refusal, case):
    content, name, line, words = case
    rule, found_line, text = refusal(content)
    assert (rule, found_line) == (f"input.{name}", line)
    assert words in text


def test_reports_all_faults_in_order(explain):
    report = explain("layout: {dp: x}\nmodel: {from: lama3-8b,\n  layer: 2}\nworkload: 3", status=2)
    assert [fault["line"] for fault in report["diagnostics"]] == [1, 2, 3, 4]


def alias_bomb(opening, closing):
    levels = (f"&a{n} {opening}{', '.join([f'*a{n - 1}'] * 9)}{closing}" for n in range(1, 99))
    return f"[&a0 {{dp: 2}}, {', '.join(levels)}]"


PAST_A_LIMIT = {
    "size": "#" * 2**20 + "\n",
    "nested lists": "layout: " + "[" * 500_000,
    "nested JSON": '{"a":' + "[" * 100_000 + "]" * 100_000 + ',"b":1,"c":2}',
    "nested JSON, marked twice": '\ufeff\ufeff{"a":'
    + "[" * 100_000
    + "]" * 100_000
    + ',"b":1,"c":2}',
    "nested blocks": "- " * 500_000,
    "bad items": "layout: {order: [" + "x," * 100_000 + "]}",
    "unknown keys": "".join(f"key{n}: 1\n" for n in range(50_000)),
    "duplicate keys": "model: a\n" * 50_000,
    "aliases of lists": f"layout: {{order: {alias_bomb('[', ']')}}}",
    "aliases of text": f"layout: {{hsdp_ignore: [&a {'x' * 500_000}{', *a' * 100_000}]}}",
    "aliases of ranks": f"expect: {{groups: {{dp: [&a [{'0,' * 100_000}]{', *a' * 100_000}]}}}}",
    "aliases of merges": f"layout: {{<<: {alias_bomb('{<<: [', ']}')}}}",
}


@cases("content", PAST_A_LIMIT)
def test_refuses_vast_input_quickly_and_briefly(explain, content):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert len(explain(content, status=2)["diagnostics"]) <= 51
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 3


PRETTY_CONFIG = json.dumps(CONFIG, indent=2)
SAVED_CONFIGS = {
    "one line": json.dumps(CONFIG, separators=(",", ":")),
    "windows": PRETTY_CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": PRETTY_CONFIG.encode("utf-16"),
    "tabs": json.dumps(CONFIG, indent="\t"),
    "python's infinity": json.dumps(CONFIG | {"time_step_limit": [0.0, float("inf")]}),
}


@cases("content", SAVED_CONFIGS)
def test_reads_config(explain, tmp_path, content):
    save(tmp_path / "config.json", content)
    report = explain(f"model: config.json\n{JOB}")
    assert (report["parameters"], report["diagnostics"]) == (CONFIG_PARAMETERS, [])


@pytest.mark.parametrize("model", ["../模型 v1.0", "../模型 v1.0/", "../模型 v1.0/config.json"])
def test_path_is_relative_to_the_plan(meshwright, tmp_path, model):
    save(tmp_path / "模型 v1.0/config.json", PRETTY_CONFIG)
    save(tmp_path / "my plans/a.yaml", f"model: {model}\n{JOB}")
    assert meshwright.json("explain", "my plans/a.yaml")["parameters"] == CONFIG_PARAMETERS


BAD_CONFIGS = {
    "empty": ("", "empty", "as transformers saved it"),
    "cut short": (PRETTY_CONFIG[:100], "syntax", "as transformers saved it"),
    "git lfs pointer": ("version 1\noid sha256:0\nsize 9\n", "type", "as transformers saved it"),
    "params.json": ('{"dim": 4096, "n_layers": 32}', "missing_key", "params.json"),
    "null size": (json.dumps(CONFIG | {"vocab_size": None}), "missing_key", "vocab_size"),
    "bad size": (PRETTY_CONFIG.replace("96", "-96"), "range", "line 10"),
    "other family": (
        json.dumps(CONFIG | {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}),
        "unsupported",
        "`mamba`",
    ),
}


@cases("case", BAD_CONFIGS)
def test_bad_config_is_blamed_on_the_line_that_names_it(refusal, tmp_path, case):
    content, name, words = case
    save(tmp_path / "config.json", content)
    rule, line, text = refusal(f"{JOB}model: config.json\n")
    assert (rule, line) == (f"input.{name}", 3)
    assert words in text


@pytest.mark.parametrize(
    "part",
    [
        {"architectures": ["LlamaForSequenceClassification"]},
        {"hidden_act": "gelu"},
        {"attention_dropout": 0.1},
        {"quantization_config": {"quant_method": "gptq", "bits": 3}},
        {"rope_scaling": {"type": "dynamic", "factor": 4}},
    ],
    ids=lambda part: next(iter(part)),
)
def test_warns_of_what_a_config_has_beyond_the_model(explain, tmp_path, part):
    save(tmp_path / "config.json", json.dumps(CONFIG | part))
    (warning,) = explain(f"model: config.json\n{JOB}")["diagnostics"]
    assert (warning["rule"], warning["severity"]) == ("shape.not_modelled", "warning")
    assert next(iter(part)) in warning["message"]


@pytest.mark.parametrize("path", ["missing.yaml", "."])
def test_unreadable_plan(meshwright, path):
    assert meshwright.faults("ranks", path, status=2) == [("input.file", None)]


def test_plan_from_a_pipe(meshwright):
    assert meshwright.json("ranks", "/dev/stdin", input="layout: {dp: 3}")["world_size"] == 3
