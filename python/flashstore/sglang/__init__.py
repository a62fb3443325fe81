"""SGLang's HiCache with a host pool and a storage tier of ciphertext; see docs/sglang.md.

_release, _assembly        check SGLang, and build its cache around ours or refuse to
_layout                    finds the tensors that make up a page
_host_pool, _controller    HiCache's host pool, and what drives it
_storage, _identity        HiCache's storage backend, and the namespace of its pages
_slots, _pages             move pages; need PyTorch, but no SGLang
"""

from typing import Any

BACKEND = "flashstore"


def register() -> None:
    """The entry point. SGLang behaves as ever until --radix-cache-backend names it."""
    from sglang.srt.mem_cache.registry import register_radix_cache_backend
    from sglang.srt.plugins.hook_registry import HookRegistry

    register_radix_cache_backend(BACKEND, _create_cache)
    planning = "sglang.srt.speculative.base_spec_worker.BaseSpecWorker.init_hicache_draft_plan"
    HookRegistry.register(planning, _note_drafter)


def _note_drafter(_: None, drafter: Any) -> None:
    """A cache is given the drafter's KV, but not the models that compute it."""
    drafter.target_worker.flashstore_drafter = drafter


def _create_cache(context: Any) -> Any:
    """SGLang only logs a plug-in's errors, so all that can fail happens here, where it stops."""
    from flashstore.sglang import _release

    _release.require()
    from flashstore.sglang._assembly import create_cache

    return create_cache(context)
