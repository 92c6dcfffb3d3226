"""Runs the fuzzers side by side. Status 1 if one finds something, which it saves in the build."""

import argparse
import json
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[2]


def plans() -> list[str]:
    """The examples, and both sides of each example among the rules."""
    texts = [path.read_text() for path in ROOT.glob("configs/examples/*.yaml")]
    for diff in re.findall(r"```diff\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL):
        lines = diff.splitlines()
        texts += ["\n".join(line[1:] for line in lines if line[0] != sign) for sign in "+-"]
    return [*texts, '{"model": {"from": "llama3-8b", "name": "\\ud83e\\udd99"}}']


def dump(rank: int, ops: list[str], backend: str = "nccl", first: int = 0) -> dict[str, object]:
    """A flight-recorder dump of one of three ranks, in which only the first op has finished."""
    entries = [
        {"record_id": first + at, "pg_id": 0, "process_group": ("0", "default_pg")}
        | {"collective_seq_id": 1 + at * (" " not in op and op != "coalesced")}
        | {"p2p_seq_id": int(" " in op or op == "coalesced")}
        | {"profiling_name": f"{backend}:{op}", "retired": at == 0}
        | {"state": "scheduled" if at else "completed", "input_dtypes": ["Float"]}
        | {"input_sizes": [[4]], "output_sizes": [[4]]}
        | {"frames": [{"filename": "a.py", "line": at + 1}]}
        for at, op in enumerate(["all_reduce", *ops])
    ]
    configs = {"0": {"desc": "default_pg", "ranks": "[0, 1, 2]"}}
    configs["1"] = {"desc": "tp", "ranks": f"[{rank}]"}
    status = {"last_enqueued_collective": 2, "last_completed_collective": 1}
    top = {"version": "2.10", "pg_config": configs, "pg_status": {"0": status, "1": status}}
    return top | {"entries": entries}


def dumped_jobs() -> list[bytes]:
    """The dumps of each job, joined as dumps.cpp splits them."""
    jobs = [
        [dump(0, ["all_reduce"]), dump(1, ["broadcast"]), dump(2, [])],
        [dump(0, ["send 0->1", "recv 0<-2", "coalesced"]), dump(1, ["recv 1<-0"])],
        [dump(0, ["all_to_all"], first=7), dump(1, ["all_to_all"], first=9)],
        [dump(0, ["barrier"], "gloo"), dump(1, [], "gloo")],
    ]
    forms: list[Callable[[object], bytes]] = [
        partial(pickle.dumps, protocol=2),
        partial(pickle.dumps, protocol=4),
        lambda value: json.dumps(value).encode(),
    ]
    return [b"@@".join(map(form, job)) for job in jobs for form in forms]


SEEDS: dict[str, Sequence[str | bytes]] = {
    "dumps": dumped_jobs(),
    "plan": [*plans(), "layout: &a {<<: [{dp: &n 2}, {tp: *n}]}\r\n---\n"],
    "expression": ["(rank // 2) % -b + 0x1F * 1_0", "least - most ** a"],
    "import": [
        (ROOT / "configs/examples/megatron-launch.sh").read_text(),
        '#SBATCH -N2 --gres=gpu:4\nf() { local n=$1; (vllm serve m -tp $n "$@"); }\nX=1 f 2',
        '{"train_batch_size": 8, "zero_optimization": {"stage": 3}}',
        "[parallelism]\npipeline_parallel_degree = 2\n[model]\nname = 'llama3'\nflavor = '8B'",
        "def a() -> Config:\n    return Config(tensor_parallel_degree=2)",
    ],
    "nccl_log": [(ROOT / "tests/e2e/saved/all-reduce.log").read_text()],
    "profile": [(ROOT / "tests/e2e/saved/profile-v1.json").read_text()],
    "program": re.findall(r"```text\n(.*?)```", (ROOT / "docs/program.md").read_text(), re.DOTALL),
    "topology": [
        "\tGPU0 GPU1 GPU2 NIC0\nGPU0 X NV4 SYS PIX\nGPU1 NV4 X PHB SYS\nGPU2 SYS PHB X SYS"
    ],
    "quantity": ["75GiB", "3_200 Gb/s", "9.89e2TFLOP/s", "20ms"],
    "schedule": ["F0 F1 B0 B1\nF0 B0 F1 B1", "0F0 2F0 2I0 2W0 0B0\n1F0 3F0 3B0 1B0"],
}


def fuzz(name: str, build: Path, seconds: int, timeout: int) -> bool:
    corpus = build / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    flags = [f"-max_total_time={seconds}", f"-timeout={timeout}", "-rss_limit_mb=2048"]
    command = [f"{build}/bin/fuzz_{name}", str(corpus), f"-artifact_prefix={build}/{name}-", *flags]
    done = subprocess.run(command, input=b"", capture_output=True, check=False)
    log = done.stderr.decode(errors="replace").splitlines()
    shown = log[-40:] if done.returncode else [line for line in log if line.startswith("Done")]
    print(f"{name}:", "\n".join(shown), flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=600)
    parser.add_argument("--timeout", type=int, default=5, help="wall-clock seconds for one input")
    options = parser.parse_args()
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        clean = list(pool.map(partial(fuzz, **vars(options)), SEEDS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
