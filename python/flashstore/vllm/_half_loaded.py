"""Keeps vLLM from computing with a model that a failed update has left half loaded.

A rank can refuse a step only by ending the server. So the engine's core fails each request before
it is scheduled, and stays up for the update that mends the model.
"""

import logging
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, FinishReason
from vllm.v1.engine.core import EngineCore
from vllm.v1.request import RequestStatus

from flashstore._errors import Error

HALF_LOADED = "a failed update has left the model half loaded"

logger = logging.getLogger("vllm.flashstore")


def _is_half_loaded(worker: Any) -> bool:
    """Runs in a rank."""
    return bool(worker.weight_transfer_engine.is_half_loaded)


class _RefusingStep:
    """Takes the place of the core's step."""

    def __init__(self, core: EngineCore) -> None:
        self._scheduler, self.original = core.scheduler, core.step_fn

    def __call__(self) -> tuple[dict[int, EngineCoreOutputs], bool]:
        refused = []
        if self._scheduler.has_unfinished_requests():  # those that a pause holds do not count
            refused = self._scheduler.finish_requests(None, RequestStatus.FINISHED_ERROR)
            logger.error("flashstore: %d requests fail, since %s", len(refused), HALF_LOADED)
        outputs, has_executed = self.original()
        outputs = outputs or {}
        for request in refused:
            failure = EngineCoreOutput(request.request_id, [], finish_reason=FinishReason.ERROR)
            outputs.setdefault(request.client_index, EngineCoreOutputs()).outputs.append(failure)
        return outputs, has_executed


def _refuse_other_engines() -> None:
    """An idle data-parallel engine runs its experts on the tokens of the others, whose requests it
    cannot fail."""
    raise Error(f"{HALF_LOADED}, and other engines use its experts: restart the server")


def _refuse_requests(core: EngineCore) -> None:
    if not isinstance(core.step_fn, _RefusingStep):
        core.step_fn, core.execute_dummy_batch = _RefusingStep(core), _refuse_other_engines


def _serve_requests(core: EngineCore) -> None:
    if isinstance(core.step_fn, _RefusingStep):
        core.step_fn = core.step_fn.original
        del core.execute_dummy_batch


@cache
def watch_updates() -> None:
    call_ranks: Callable[..., Any] = EngineCore.collective_rpc

    @wraps(call_ranks)
    def collective_rpc(core: EngineCore, method: Any, *rest: Any, **more: Any) -> Any:
        transfer = core.vllm_config.weight_transfer_config
        if method != "finish_weight_update" or not transfer or transfer.backend != "flashstore":
            return call_ranks(core, method, *rest, **more)
        _refuse_requests(core)
        try:
            replies = call_ranks(core, method, *rest, **more)
        except Exception:
            if not any(call_ranks(core, _is_half_loaded)):
                _serve_requests(core)
            raise
        _serve_requests(core)
        return replies

    EngineCore.collective_rpc = collective_rpc
