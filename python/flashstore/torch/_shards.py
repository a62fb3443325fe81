"""torch.distributed.checkpoint's metadata as plain values, and its shards as regions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import ReadItem

from flashstore._errors import InvalidError
from flashstore._lineage import Lineage
from flashstore._snapshot import Snapshot
from flashstore._store import Store
from flashstore.torch._description import Description, read_description
from flashstore.torch._loading import Loader, Target
from flashstore.torch._modules import dotted
from flashstore.torch._overlaps import can_hold, describe_clash, overlapping
from flashstore.torch._pretrained import Models, models_in
from flashstore.torch._regions import Regions
from flashstore.torch._selection import name_within
from flashstore.torch._tensors import memory_of, row_major_like

BLOB = "/flashstore/torch-distributed"

Reads = list[tuple[ReadItem, torch.Tensor]]


@dataclass(frozen=True)
class Shard:
    rank: int
    dtype: torch.dtype = torch.uint8
    shape: tuple[int, ...] = ()


def region_name(index: MetadataIndex) -> str:
    return f"{index.fqn}@{','.join(map(str, index.offset or ()))}"


class KnownModels:
    """The models of transformers in a module, of which a writer sees only the state dict."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._models = []
        for path, model in models_in(module).items():
            names = (dotted([name]) for name, _ in module.named_parameters())
            inside = {within for name in names if (within := name_within(name, path))}
            self._models.append((inside, model))

    def found_in(self, keys: Iterable[str]) -> Models:
        """Each model, under any path below which the state has all its parameters."""
        names, found = {dotted([key]) for key in keys}, {}
        for inside, model in self._models:
            sample = min(inside, default="")
            for name in (each for each in names if f".{each}".endswith(f".{sample}")):
                path = dotted([name.removesuffix(sample)])
                if all(dotted([path, each]) in names for each in inside):
                    found[path] = model
        return found


def encode_metadata(
    metadata: Metadata, written: Mapping[MetadataIndex, Shard], models: KnownModels | None
) -> bytes:
    """Encodes the metadata with the dtypes that were written, since a planner may have cast the
    tensors."""
    items: dict[str, object] = {}
    for key, item in metadata.state_dict_metadata.items():
        if isinstance(item, BytesStorageMetadata):
            items[key] = written[MetadataIndex(key)].rank
            continue
        chunks = [(each, written[MetadataIndex(key, each.offsets)]) for each in item.chunks]
        dtype, *others = {shard.dtype for _, shard in chunks} or {item.properties.dtype}
        if others:
            raise InvalidError(f"the planner gave the shards of {key!r} different dtypes")
        shards = [(each.offsets, each.sizes, shard.rank) for each, shard in chunks]
        items[key] = dtype, item.properties.requires_grad, item.size, shards
    state = {"items": items, "planner_data": metadata.planner_data}
    return Description(state, models.found_in(items) if models else None).blob


def _decode_metadata(saved: dict[str, Any]) -> Metadata:
    """Returns the saved metadata. Its `storage_data` has the Shard of each index."""
    metadata = Metadata({}, saved["planner_data"], storage_data={})
    for key, item in saved["items"].items():
        if isinstance(item, int):
            metadata.state_dict_metadata[key] = BytesStorageMetadata()
            metadata.storage_data[MetadataIndex(key)] = Shard(item)
            continue
        dtype, requires_grad, size, shards = item
        chunks = [ChunkStorageMetadata(offsets, sizes) for offsets, sizes, _ in shards]
        properties = TensorProperties(dtype, requires_grad=requires_grad)
        metadata.state_dict_metadata[key] = TensorStorageMetadata(properties, size, chunks)
        for offsets, sizes, rank in shards:
            metadata.storage_data[MetadataIndex(key, offsets)] = Shard(rank, dtype, sizes)
    return metadata


def _read_part(source: Snapshot, shard: Shard, item: ReadItem, tensor: torch.Tensor) -> None:
    """Reads the rows of a shard that hold the item, and copies it out of them."""
    shape, offsets, lengths = (
        shard.shape or (1,),
        item.storage_offsets or (0,),
        item.lengths or (1,),
    )
    rows = torch.empty((lengths[0], *shape[1:]), dtype=shard.dtype, device=tensor.device)
    row_bytes = math.prod(shape[1:]) * shard.dtype.itemsize
    source.read_into(region_name(item.storage_index), memory_of(rows), offsets[0] * row_bytes)
    for axis in range(1, len(shape)):
        rows = rows.narrow(axis, offsets[axis], lengths[axis])
    tensor.copy_(rows.view(tensor.shape))


@dataclass(frozen=True)
class Shards:
    """The shards of one generation."""

    store: Store
    lineage: str
    generation: int
    rank_count: int
    metadata: Metadata
    models: Models

    @staticmethod
    def of(store: Store, lineage: str, generation: int) -> "Shards":
        """Reads the metadata, which the last rank has."""
        with store.snapshot(lineage, generation, rank=0) as first:
            count = first.info.rank_count
        with store.lineage(lineage, rank=count - 1, rank_count=count) as last:
            saved = read_description(last, generation, BLOB)
        metadata = _decode_metadata(saved.state)
        return Shards(store, lineage, generation, count, metadata, saved.models)

    def _shard(self, item: ReadItem) -> Shard:
        shard: Shard = self.metadata.storage_data[item.storage_index]
        return shard

    def _by_rank(self, items: list[ReadItem]) -> Iterator[tuple[Lineage, list[int]]]:
        """Each rank that wrote some of the items, and their positions."""
        positions = defaultdict(list)
        for position, item in enumerate(items):
            positions[self._shard(item).rank].append(position)
        for rank, chosen in positions.items():
            with self.store.lineage(self.lineage, rank=rank, rank_count=self.rank_count) as lineage:
                yield lineage, chosen

    def read_values(self, items: list[ReadItem]) -> list[bytes]:
        names, blobs = [region_name(item.storage_index) for item in items], {}
        for lineage, chosen in self._by_rank(items):
            lineage.restore(self.generation, names=[names[i] for i in chosen])
            blobs.update({names[i]: lineage.get_blob(names[i]) for i in chosen})
        return [blobs[name] for name in names]

    def read_tensors(self, reads: Reads) -> None:
        for lineage, chosen in self._by_rank([item for item, _ in reads]):
            loader, parts = Loader(partial(Regions(lineage).restore, self.generation)), []
            for item, tensor in (reads[i] for i in chosen):
                shard = self._shard(item)
                if (tensor.shape, tensor.dtype) == (shard.shape, shard.dtype):
                    loader.add(Target(tensor, region_name(item.storage_index)))
                else:
                    parts.append((shard, item, tensor))
            loader.run()
            if parts:
                with self.store.snapshot(
                    self.lineage, self.generation, rank=lineage.rank
                ) as source:
                    for part in parts:
                        _read_part(source, *part)

    def find_clashes(self, reads: Reads) -> list[str]:
        """Names the keys that share memory in the state, and whose saved values disagree."""
        clashes = []
        for group in overlapping(reads, lambda read: read[1]):
            keys = [item.dest_index.fqn for item, _ in group]
            if len(group) > 1 and len(set(keys)) == 1:
                continue  # the parts of one tensor
            fetched = [(item, row_major_like(tensor)) for item, tensor in group]
            self.read_tensors(fetched)
            if not can_hold([tensor for _, tensor in group], [value for _, value in fetched]):
                clashes.append(describe_clash(keys))
        return clashes
