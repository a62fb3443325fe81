"""SGLang's HiCache with a host pool and a storage tier of ciphertext; see docs/sglang.md.

The modules `_slots` and `_pages` need PyTorch, but not SGLang.
"""

from typing import Any

from flashstore._errors import UnsupportedError

BACKEND = "flashstore"
RELEASES = ("1.0",)


def register() -> None:
    """The entry point. It changes nothing until --radix-cache-backend names it."""
    from sglang.srt.mem_cache.registry import register_radix_cache_backend

    register_radix_cache_backend(BACKEND, _create_cache)


def _create_cache(context: Any) -> Any:
    """SGLang only logs a plug-in's errors, so all that can fail happens here, where it stops."""
    import sglang

    if ".".join(sglang.__version__.split(".")[:2]) not in RELEASES:
        raise UnsupportedError(
            f"flashstore supports SGLang {', '.join(RELEASES)}, not {sglang.__version__}"
        )
    from flashstore.sglang._assembly import create_cache

    return create_cache(context)
