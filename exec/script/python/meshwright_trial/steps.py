"""Times the optimizer's steps. On a GPU it does so by events, so that the host is never held up."""

from __future__ import annotations

import resource
import time
from collections import deque
from typing import Any

from meshwright_trial import link

# After its last step a rank waits this long to be ended. Then it takes another step, in case a
# peer counts from one step later and needs it.
LEAST_WAIT_SECONDS = 5


def _only_makes_state(tensors: list[Any]) -> bool:
    """Checkpointers and DeepSpeed step with zeros first."""
    gradients = [each.grad for each in tensors if each.grad is not None]
    return bool(gradients) and not any(
        getattr(each, "_local_tensor", each).any() for each in gradients
    )


class StepTimer:
    """A job may have several optimizers, or step one for each part of its weights. So a step lasts
    from one update of some tensor until its next, whatever is updated in between."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.seen = 0
        self.timed = 0
        self._torch: Any = None
        self._marker: object = None
        self._gpu: Any = None
        self._began: Any = None
        self._after_save = False
        self._pending: deque[tuple[Any, Any, bool]] = deque()
        self._result: link.Json = {"allocated_bytes": 0, "reserved_bytes": 0}
        self._last_seconds = 0.0

    def watch(self, torch: Any) -> None:
        from torch.optim.optimizer import register_optimizer_step_post_hook

        self._torch = torch
        # The wrapper keeps state on what it wraps, which a bound method has no room for.
        register_optimizer_step_post_hook(
            torch._disable_dynamo(lambda optimizer, *_: self._after_update(optimizer))
        )

    def restart_after_save(self) -> None:
        if self.seen:
            self._began, self._after_save = self._mark(), True

    def report(self, *, wait: bool) -> None:
        """Sends the steps that the device has finished."""
        while self._pending:
            began, ended, after_save = self._pending[0]
            if self._on_gpu and wait:
                ended.synchronize()
            elif self._on_gpu and not ended.query():
                return
            self._last_seconds = began.elapsed_time(ended) / 1000 if self._on_gpu else ended - began
            self._pending.popleft()
            self.timed += 1
            step = {"total": self._last_seconds, "after_save": after_save}
            link.say({"step": step, "so_far": self._result})

    def _mark(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = self._torch.cuda.Event(enable_timing=True)
        event.record(self._torch.cuda.current_stream(self._gpu))
        return event

    @property
    def _on_gpu(self) -> bool:
        return self._gpu is not None

    def _begin(self, weight: Any) -> None:
        cuda = self._torch.cuda
        # A script may never choose a current device, and its optimizer may be on the host.
        if getattr(weight, "is_cuda", False):
            self._gpu = weight.device
        elif cuda.is_initialized():
            self._gpu = cuda.current_device()
        self._result |= {
            "device": "cuda" if self._on_gpu else "cpu",
            "device_name": cuda.get_device_name(self._gpu) if self._on_gpu else "cpu",
            "threads": self._torch.get_num_threads(),
        }
        if self._on_gpu:
            cuda.reset_peak_memory_stats(self._gpu)

    def _note_memory(self) -> None:
        """At each step, since scripts reset the peaks for their own logs."""
        if self._on_gpu:
            stats = self._torch.cuda.memory_stats_as_nested_dict(self._gpu)
            peaks = {
                key: stats[key]["all"]["peak"] for key in ("allocated_bytes", "reserved_bytes")
            }
        else:
            resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peaks = {"allocated_bytes": resident, "reserved_bytes": resident}
        for key, peak in peaks.items():
            self._result[key] = max(self._result[key], peak)

    def _after_update(self, optimizer: Any) -> None:
        cuda = self._torch.cuda
        if not link.is_open() or (cuda.is_initialized() and cuda.is_current_stream_capturing()):
            return
        groups = optimizer.param_groups
        first = next((group["params"][0] for group in groups if group["params"]), optimizer)
        if self._marker is None:
            if _only_makes_state([each for group in groups for each in group["params"]]):
                return
            self._marker = first
            self._begin(first)
        elif first is not self._marker:
            return

        now = self._mark()
        if 0 < self.seen <= self.wanted:
            self._pending.append((self._began, now, self._after_save))
            self._note_memory()
        self._began, self._after_save = now, False
        self.seen += 1
        self.report(wait=self.seen > self.wanted)
        if self.seen > self.wanted:
            link.say({"result": self._result})
            link.await_hang_up(max(LEAST_WAIT_SECONDS, 2 * self._last_seconds))
