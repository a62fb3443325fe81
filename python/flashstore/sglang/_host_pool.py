"""HiCache's host pools, one for each kind of cache. SGLang's base class sizes each and hands out
its rows."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from sglang.srt.mem_cache.pool_host.base import HostKVCache
from sglang.srt.runtime_context import get_memory

from flashstore._errors import UnsupportedError
from flashstore.sglang._identity import Identity
from flashstore.sglang._layout import Kind
from flashstore.sglang._settings import Settings
from flashstore.sglang._slots import Rows, Slots


class HostPools:
    """A rank's host pools. They are groups of one pool of ours, and so share the GPU's buffers."""

    def __init__(self, kinds: Sequence[Kind], settings: Settings, identity: Identity) -> None:
        self.kinds, self.identity = kinds, identity
        self.has_loaded = False  # since the last batch
        sizes = [sum(tensor.nbytes for _, tensor in kind.tensors) for kind in kinds]
        self.pools = [
            SealedHostPool(self, group, get_memory().hicache_size * size / sum(sizes))
            for group, size in enumerate(sizes)
        ]
        self.slots = Slots(
            [pool.rows for pool in self.pools],
            gpu_buffer_bytes=settings.gpu_buffer_bytes,
            threads=settings.threads,
            require_confidential=settings.require_confidential,
        )


class SealedHostPool(HostKVCache):
    def __init__(self, shared: HostPools, group: int, gigabytes: float) -> None:
        self.shared, self._group, self.kind = shared, group, shared.kinds[group]
        self.device_pool, (_, tensor) = self.kind.device_pool, self.kind.tensors[0]
        self._transfer_device = tensor.device
        self.layer_num = self.target_layer_num = len({layer for layer, _ in self.kind.tensors})
        super().__init__(
            dtype=tensor.dtype,
            device_capacity_tokens=self.device_pool.size,
            size_per_token=self.get_size_per_token(),
            start_layer=0,
            end_layer=self.layer_num,
            host_to_device_ratio=get_memory().hicache_ratio,
            host_size=gigabytes,
            page_size=self.kind.page_size,
            layout="page_first",
            pin_memory=False,
            device="cpu",
            pool_label=str(self.kind.name),
        )
        # Windows and states are small, and are loaded first and whole.
        tensors = [(0 if group else layer, each) for layer, each in self.kind.tensors]
        self.rows = Rows(tensors, self.page_size, self.size)

    def get_size_per_token(self) -> int:
        return sum(each[0].nbytes for _, each in self.kind.tensors) // self.kind.page_size

    def init_kv_buffer(self) -> None:
        """SGLang gets no buffer to look into."""

    def backup_from_device_all_layer(
        self, device_pool: Any, host_indices: torch.Tensor, device_indices: torch.Tensor, _: str
    ) -> None:
        self._check_is_ours(device_pool)
        self.shared.slots.back_up(host_indices, device_indices, self._group)

    def load_to_device_per_layer(
        self,
        device_pool: Any,
        host_indices: torch.Tensor,
        device_indices: torch.Tensor,
        band: int,
        io_backend: str,
        *,
        is_draft: bool = False,
    ) -> None:
        """SGLang calls this at the first layer of each band, and then marks the layer as loaded."""
        self._check_is_ours(device_pool)
        if band == 0:
            self.shared.has_loaded = True
            self.shared.slots.load(host_indices, device_indices, self._group)
        self.shared.slots.await_band(band, self._group)

    def prepare_transfer_indices(
        self, host_indices: torch.Tensor, device_indices: torch.Tensor, io_backend: str
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """This runs on a stream where no transfer is in the way."""
        return host_indices.cpu(), device_indices.cpu()

    def free(self, indices: torch.Tensor) -> int:
        self.shared.slots.forget(indices.cpu(), self._group)
        return int(super().free(indices))

    def clear(self) -> None:
        if hasattr(self.shared, "slots"):  # the base class also calls this while it is built
            self.shared.slots.forget(group=self._group)
            self.shared.identity.note_flush()
        super().clear()

    def destroy(self) -> None:
        self.shared.slots.close()

    def _check_is_ours(self, device_pool: Any) -> None:
        if device_pool is not self.device_pool:
            raise UnsupportedError(f"flashstore was given a second {type(device_pool).__name__}")

    def _refuse_plaintext(self, *arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError("flashstore's host pool holds no plaintext to hand to a backend")

    get_data_page = get_dummy_flat_data_page = set_from_flat_data_page = _refuse_plaintext
    get_page_buffer_meta = _refuse_plaintext
