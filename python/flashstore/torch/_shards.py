"""torch.distributed.checkpoint's metadata as plain values, and its shards as regions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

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

from flashstore._lineage import Lineage
from flashstore._snapshot import Snapshot
from flashstore.torch._description import Description, read_description
from flashstore.torch._tensors import memory_of

BLOB = "/flashstore/torch-distributed"


@dataclass(frozen=True)
class Shard:
    rank: int
    dtype: torch.dtype = torch.uint8
    shape: tuple[int, ...] = ()


def region_name(index: MetadataIndex) -> str:
    return f"{index.fqn}@{','.join(map(str, index.offset or ()))}"


def encode_metadata(metadata: Metadata, ranks: Mapping[MetadataIndex, int]) -> bytes:
    items: dict[str, object] = {}
    for key, item in metadata.state_dict_metadata.items():
        if isinstance(item, BytesStorageMetadata):
            items[key] = ranks[MetadataIndex(key)]
            continue
        shards = [
            (each.offsets, each.sizes, ranks[MetadataIndex(key, each.offsets)])
            for each in item.chunks
        ]
        items[key] = item.properties.dtype, item.properties.requires_grad, item.size, shards
    return Description({"items": items, "planner_data": metadata.planner_data}).blob


def decode_metadata(lineage: Lineage, generation: int) -> Metadata:
    """Its `storage_data` gives the Shard of each index."""
    saved = read_description(lineage, generation, BLOB).state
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


def read_part(source: Snapshot, shard: Shard, item: ReadItem, tensor: torch.Tensor) -> None:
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
