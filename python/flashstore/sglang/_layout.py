"""SGLang's device pools as groups of pages.

Whatever goes by the same rows is one page, so attention's KV never comes without its sparse
attention's indices or its drafter's KV.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from sglang.srt.mem_cache import memory_pool
from sglang.srt.mem_cache.device_pool_info import IndexKeyBufferInfo, MHABufferInfo, MLABufferInfo
from sglang.srt.mem_cache.hicache_storage import PoolName
from sglang.srt.mem_cache.swa_memory_pool import SWAKVPool

from flashstore._errors import UnsupportedError
from flashstore.sglang._slots import paged

# Their subclasses keep scales, indices or shards elsewhere.
_PLAIN = ("MHATokenToKVPool", "MLATokenToKVPool", "DSATokenToKVPool")


@dataclass
class Kind:
    """What one of HiCache's host pools holds. The first axis of each tensor counts pages."""

    name: str
    device_pool: Any
    page_size: int
    tensors: list[tuple[int, torch.Tensor]] = field(default_factory=list)  # by layer of the stage
    formats: list[object] = field(default_factory=list)  # what their bytes mean
    is_replicated: bool = True  # every rank has the same bytes

    def add(self, layer: int, tensor: torch.Tensor) -> None:
        # Beyond its size, a pool may have addresses with no memory behind them.
        count = self.device_pool.size // self.page_size + 1
        if len(tensor) < count:
            _refuse(f"with {len(tensor)} pages in one tensor and {count} in another")
        if tensor.device.type not in ("cuda", "cpu") or torch.version.hip:
            _refuse(f"on {'ROCm' if torch.version.hip else tensor.device.type}")
        self.tensors.append((layer, tensor[:count]))
        self.formats.append((str(tensor.dtype), list(tensor.shape[1:])))


def kinds_of(params: Any, has_state: bool) -> list[Kind]:
    """Takes SGLang's parameters for a cache. Full attention comes first."""
    allocator = params.token_to_kv_pool_allocator
    kinds = {}
    for name, pool, layers in _parts(allocator.get_kvcache()):
        kinds[name] = Kind(name, pool, params.page_size)
        _add_attention(kinds[name], pool, layers)
    for draft in (*params.mtp_draft_device_pools, *params.sidecar_draft_device_pools):
        for name, pool, layers in _parts(draft):
            if not layers:
                continue
            if name != PoolName.KV or draft.follows_target_swa_ids:
                _refuse("of a drafter with sliding windows")
            # The drafter waits for no layer, so its KV comes with the first.
            _add_attention(kinds[name], pool, [0] * len(layers))
    if params.mtp_draft_mamba_pools:
        _refuse("of a drafter with recurrent state of its own")
    return [*kinds.values(), *([_state(allocator.state.pool)] if has_state else [])]


def _parts(whole: Any) -> Iterator[tuple[str, Any, list[int]]]:
    """Yields each pool of attention within a model's, with the layers of this stage that use it."""
    if type(whole) is SWAKVPool:
        places = {layer - whole.start_layer: each for layer, each in whole.layers_mapping.items()}
        for name, pool in ((PoolName.KV, whole.full_kv_pool), (PoolName.SWA, whole.swa_kv_pool)):
            is_window = name == PoolName.SWA
            yield name, pool, [layer for layer, (_, kind) in places.items() if kind == is_window]
    elif type(whole) is memory_pool.HybridLinearKVPool:
        layers = whole.full_attention_layer_id_mapping
        yield PoolName.KV, whole.full_kv_pool, [layer - whole.start_layer for layer in layers]
    else:
        yield PoolName.KV, whole, list(range(whole.layer_num))


def _add_attention(kind: Kind, pool: Any, layers: list[int]) -> None:
    name = type(pool).__name__
    if name not in _PLAIN:
        _refuse(name)
    if pool.layer_shard_enabled or not layers:
        _refuse(f"{name} without layers of its own, as the pool {kind.name}")
    if pool.page_size != kind.page_size:
        _refuse(f"{name} with pages of {pool.page_size} beside pages of {kind.page_size}")
    infos = pool.get_device_pool_infos()
    stage_layers = dict(zip(infos[0].layer_ids, layers, strict=True))
    for info in infos:
        buffers = info.buffer_info
        if getattr(buffers, "scales", None) is not None:
            _refuse(f"{name} with scales")
        if isinstance(buffers, IndexKeyBufferInfo):
            order, runs = buffers.key_layout.value, [buffers.page_views()]
        elif isinstance(buffers, MLABufferInfo):
            order, runs = "mla", [paged(buffers.buffers, kind.page_size)]
        elif isinstance(buffers, MHABufferInfo) and buffers.buffers.layout.value in ("nhd", "hnd"):
            order, runs = buffers.buffers.layout.value, [buffers.buffers.k, buffers.buffers.v]
            runs = [paged(run, kind.page_size) for run in runs] if order == "nhd" else runs
        else:
            _refuse(f"{name} in this order of axes")
        kind.formats.append((order, str(pool.dtype)))
        for run in runs:
            for layer, tensor in zip(info.layer_ids, run, strict=True):
                kind.add(stage_layers[layer], tensor)
    kind.is_replicated &= getattr(pool, "storage_rank_replicated", False)


def _state(pool: Any) -> Kind:
    """A page is one request's state, of all layers."""
    if type(pool) is not memory_pool.MambaPool:
        _refuse(type(pool).__name__)
    (info,) = pool.get_device_pool_infos()
    kind, buffers = Kind(PoolName.MAMBA, pool, 1, is_replicated=False), info.buffer_info
    by_layer = (tensor for layers in (buffers.temporal, *buffers.conv) for tensor in layers)
    for tensor in (*by_layer, *buffers.extra_checkpoint_buffers):
        if tensor.numel():
            kind.add(0, tensor)
    if not kind.tensors:
        _refuse("MambaPool without layers of its own")
    return kind


def _refuse(layout: str) -> NoReturn:
    raise UnsupportedError(f"flashstore does not support the KV layout {layout}")
