"""What the commands return: the objects of `--format json`. These list the keys to count on."""

from typing import Any, Literal, NotRequired, TypedDict


class Site(TypedDict):
    file: str
    line: int
    ranks: list[int]


class Diagnostic(TypedDict):
    rule: str
    severity: Literal["error", "warning"]
    message: str
    effect: str
    help: str
    line: int | None
    ranks: list[int]
    sites: list[Site]
    file: NotRequired[str]


class Report(TypedDict):
    ok: bool
    diagnostics: list[Diagnostic]


class Serving(TypedDict, total=False):
    """Only for `kind: generate`."""

    prefill_s: float
    tpot_s: float
    decode_s: float
    kv_cache_bytes: int
    max_requests: int
    tokens_per_s_per_gpu: float


class RankedLayout(Serving):
    layout: dict[str, Any]
    step_time_s: float
    memory_bytes: int
    reserved_bytes: int
    mfu: float
    tokens_per_s: float


class PlanReport(Report):
    candidates: int
    costed: int
    plans: list[RankedLayout]


class RanksReport(Report):
    world_size: int
    layout: dict[str, Any]
    groups: dict[str, list[list[int]]]
    data_rank: list[int]
    node: list[int]
    gpu: list[int]
    samples: NotRequired[list[list[int]]]


class ExplainReport(Report, Serving):
    parameters: int
    step_time_s: float
    mfu: float
    memory_bytes: int
    reserved_bytes: int
    fits: bool


class Parity(TypedDict):
    ran: bool
    ok: bool
    ranks: int
    tensors: int
    max_abs_diff: float
    mismatched: list[str]
    missing: list[str]
    simulate_s: float


class CheckReport(Report):
    layout: dict[str, Any]
    skipped: list[str]
    parity: Parity
    collectives: NotRequired[int]


class ExportReport(Report):
    text: str
    not_exported: list[str]
    notes: list[str]
    diff: NotRequired[str]
