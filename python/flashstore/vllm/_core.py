"""Reaches into vLLM's engine core for what the connector's interface lacks: the calls that go to
the ranks, and a way to wait without spinning."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

from vllm.v1.engine import EngineCoreRequestType
from vllm.v1.engine.core import EngineCore, EngineCoreProc
from vllm.v1.executor.uniproc_executor import UniProcExecutor

from flashstore._errors import UnsupportedError

POLL_SECONDS = 0.1

# Any other call may change the weights, or unmap the blocks.
_HARMLESS = {
    *("execute_model", "sample_tokens", "take_draft_token_ids", "execute_dummy_batch"),
    *("check_health", "synchronize_device", "profile", "shutdown", "reset_mm_cache"),
    *("release_late_interaction_query_cache", "list_loras", "pin_lora", "get_supported_tasks"),
    *("supports_draft_weight_updates", "get_model_inspection", "compute_weight_checksums"),
    *("get_kv_connector_handshake_metadata", "notify_kv_cache_ready", "probe_forward"),
}

Watcher = Callable[[str, list[Any], Callable[[], Any]], Any]
"""A watcher gets the method's name ("" for a function), its arguments, and the call itself, which
the watcher must make."""


def _find() -> Any:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "__init__" and isinstance(
            frame.f_locals.get("self"), EngineCore
        ):
            return frame.f_locals["self"]
    raise UnsupportedError(
        "flashstore's connector was not made by vLLM's EngineCore, so it cannot watch the weights"
    )


class Core:
    """It must be created during the engine core's __init__(), whose frame it searches for."""

    def __init__(self) -> None:
        self._core = _find()
        self.config = self._core.vllm_config
        self.call_ranks = self._core.model_executor.collective_rpc  # bypasses the watcher
        self.has_own_loop = isinstance(self._core, EngineCoreProc)
        self.holds_the_rank = isinstance(self._core.model_executor, UniProcExecutor)
        self._timer: threading.Timer | None = None
        self._timer_has_fired = False

    def watch_calls(self, watcher: Watcher) -> None:
        call_ranks = self.call_ranks

        def collective_rpc(method: Any, *rest: Any, **more: Any) -> Any:
            name = method if isinstance(method, str) else ""
            if name in _HARMLESS:
                return call_ranks(method, *rest, **more)
            given = dict(zip(("timeout", "args", "kwargs"), rest, strict=False)) | more
            arguments = [*(given.get("args") or ()), *(given.get("kwargs") or {}).values()]
            return watcher(name, arguments, lambda: call_ranks(method, *rest, **more))

        self._core.model_executor.collective_rpc = collective_rpc

    def free_deferred_blocks(self) -> None:
        """Where a connector loads blocks, vLLM frees those of an ended request only when it takes
        the output of the request's last step. That step may still be in flight when generate()
        returns, and the blocks would then fail a reset of the prefix cache, and with it a sleep."""
        scheduler = self._core.scheduler
        if scheduler.deferred_frees:
            self.call_ranks("synchronize_device")
            processed = scheduler.processed_step_seq
            scheduler.processed_step_seq = scheduler.sched_step_seq
            scheduler._drain_deferred_frees()
            scheduler.processed_step_seq = processed

    def callers_model(self) -> Any:
        """The model, if it is in the process of the program that uses vLLM."""
        worker = getattr(self._core.model_executor, "driver_worker", None)
        return worker.get_model() if worker and not self.has_own_loop else None

    def encoded_media(self) -> set[str]:
        return set(self._core.scheduler.encoder_cache_manager.cached)

    @property
    def replayed_tokens(self) -> int:
        return int(self._core.scheduler.prefix_replay_tokens)

    @property
    def is_paused(self) -> bool:
        return bool(self._core.is_sleeping())

    def is_poll_due(self) -> bool:
        """Whether an otherwise idle loop should take a step. If it is too early, a timer wakes the
        loop when it is time, so that the loop need not spin."""
        if not self._timer:
            self._timer = threading.Timer(POLL_SECONDS, self._wake_loop)
            self._timer.daemon = True
            self._timer.start()
        return self._timer_has_fired

    def _wake_loop(self) -> None:
        self._timer_has_fired = True
        self._core.input_queue.put_nowait((EngineCoreRequestType.WAKEUP, None))

    def note_step(self) -> None:
        if self._timer_has_fired:
            self._timer, self._timer_has_fired = None, False
