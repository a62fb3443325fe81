"""HiCache's controller, which starts the transfers and attaches the storage."""

from typing import Any

import torch
from sglang.srt.mem_cache.hybrid_cache.hybrid_cache_controller import HybridCacheController

from flashstore._errors import UnsupportedError
from flashstore.sglang._storage import SealedStorage

_OUR_BACKEND = {
    "backend_name": "flashstore",
    "module_path": SealedStorage.__module__,
    "class_name": SealedStorage.__name__,
    "interface_v1": 1,
}


def check_backend(name: str, config: dict[str, Any]) -> None:
    if name == "dynamic" and config.get("module_path") in (None, SealedStorage.__module__):
        return
    raise UnsupportedError(
        f"the storage backend {config.get('module_path', name)!r} takes plaintext, which "
        "flashstore's host pool does not have: use 'dynamic', with the setting 'store'"
    )


class Controller(HybridCacheController):
    def attach_storage_backend(
        self,
        storage_backend: str,
        storage_backend_extra_config: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        config = storage_backend_extra_config or {}
        check_backend(storage_backend, config)
        super().attach_storage_backend(
            storage_backend, storage_backend_extra_config=config | _OUR_BACKEND, **options
        )

    def register_host_pool_entry(self, entry: Any) -> None:
        raise UnsupportedError(f"flashstore does not support the host pool {entry.name!r}")

    def move_indices(
        self, host_indices: torch.Tensor, device_indices: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The indices are needed on the host, whatever --hicache-io-backend says."""
        return host_indices, device_indices

    def _l2_load_transfers(self, *arguments: Any) -> list[Any]:
        """Windows and states go first, or the first layer would wait behind all of the KV."""
        return list(reversed(super()._l2_load_transfers(*arguments)))

    def run_and_check(self, run_batch: Any, scheduler: Any, *arguments: Any, **options: Any) -> Any:
        """Wraps the scheduler's run_batch(). A batch's tokens leave only after that has returned,
        so its layers may run while its pages are loaded and checked."""
        shared = self.storage_host_pool.shared
        # Only now is it sure that batches come this way. SGLang does not make the layers of an
        # embedding or reward model wait for their loads.
        shared.slots.loads_overlap = scheduler.is_generation
        result = run_batch(scheduler, *arguments, **options)
        shared.slots.check_loads()
        # The rank that sends the tokens must not be ahead of one that finds a bad tag.
        if shared.has_loaded and torch.distributed.get_world_size(self.tp_group) > 1:
            torch.distributed.barrier(self.tp_group)
        shared.has_loaded = False
        return result
