"""Plug-ins for vLLM: a KV connector, and ways to load, keep and update weights. See docs/vllm.md.

_connector, _core, _blocks, _identity            speak to vLLM for the connector
_events, _metrics                                report to routers and to monitoring
_release, _support                               refuse what it cannot work with
_tracker                                         follows the weights, in the scheduler
_weights, _versions, _ages                       name weights, and find stale blocks; need no vLLM
_planner, _spans, _renewals                      decide, in the scheduler; need no vLLM
_mover, _layout                                  move blocks, in each rank; need no vLLM
_loader, _file_tensors                           restore weights at the start
_sleep                                           seals them for a sleep
_updates, _weight_copies                         follow a trainer's
_rehearsal, _half_loaded                         keep a mixture of weights out of service
"""

import contextlib
import os

SLEEP_STORE = "FLASHSTORE_SLEEP_STORE"
_CONNECTOR = "FlashstoreConnector"


def register() -> None:
    """vLLM calls this in each of its processes, whether or not they are to use flashstore."""
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
    from vllm.model_executor.model_loader import register_model_loader

    from flashstore.vllm._loader import FlashstoreLoader

    register_model_loader("flashstore")(FlashstoreLoader)
    # MultiConnector finds the stats of its connectors by this name.
    with contextlib.suppress(ValueError):  # it is registered already
        KVConnectorFactory.register_connector(_CONNECTOR, __name__, _CONNECTOR)
    _register_sleep_backend()
    with contextlib.suppress(ImportError, ValueError):  # vLLM has none, or has this one already
        from vllm.distributed.weight_transfer import WeightTransferEngineFactory as Factory

        from flashstore.vllm._half_loaded import watch_updates

        watch_updates()
        Factory.register_engine("flashstore", f"{__name__}._updates", "FlashstoreWeightEngine")


def _register_sleep_backend() -> None:
    # Not every release has an option that names a backend. So with a store, this one also takes the
    # place of the default.
    is_wanted = bool(os.environ.get(SLEEP_STORE))
    try:
        from vllm.device_allocator.sleep_mode_backend import SleepModeBackendFactory as Factory
    except ImportError:
        if is_wanted:
            raise
        return
    if is_wanted:
        del Factory._registry["cumem"]
    for name in ("flashstore", "cumem"):
        with contextlib.suppress(ValueError):  # it is taken
            Factory.register_backend(name, f"{__name__}._sleep", "FlashstoreSleepBackend")


def __getattr__(name: str) -> type:
    if name != _CONNECTOR:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from flashstore.vllm import _release

    _release.require(_release.FOR_CONNECTOR)
    from flashstore.vllm._connector import FlashstoreConnector

    return FlashstoreConnector
