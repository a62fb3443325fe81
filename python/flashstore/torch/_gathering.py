"""Reads a distributed snapshot in one process, with each tensor whole."""

import io
import pickle
from typing import Any

import torch
from torch.distributed.checkpoint._nested_dict import unflatten_state_dict
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorStorageMetadata
from torch.distributed.checkpoint.planner import LoadItemType, ReadItem

from flashstore._errors import InvalidError
from flashstore._store import Store
from flashstore.torch._description import SavedTensor
from flashstore.torch._regions import Tensors
from flashstore.torch._shards import Shards
from flashstore.torch._values import rebuilt, walk


class _StoredValue:
    """Stands for what PyTorch's planner has pickled."""

    def __init__(self, key: str) -> None:
        self.key = key


def _all_of(index: MetadataIndex, kind: LoadItemType, sizes: torch.Size) -> ReadItem:
    start = torch.Size([0] * len(sizes))
    return ReadItem(kind, index, start, index, start, sizes)


class Gathered:
    def __init__(self, store: Store, lineage: str, generation: int) -> None:
        self._name, self._shards = f"{lineage}@{generation}", Shards.of(store, lineage, generation)
        metadata, self.models = self._shards.metadata, self._shards.models
        self._items = metadata.state_dict_metadata
        cpu = torch.device("cpu")
        flat = {
            key: SavedTensor(key, item.properties.dtype, item.size, None, cpu, False)
            if isinstance(item, TensorStorageMetadata)
            else _StoredValue(key)
            for key, item in self._items.items()
        }
        paths = metadata.planner_data
        is_flattened = isinstance(paths, dict) and paths.keys() >= flat.keys()
        self.state = unflatten_state_dict(flat, paths) if is_flattened else flat

    def _unpickle(self, key: str, blob: bytes) -> Any:
        try:
            return torch.load(io.BytesIO(blob), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InvalidError(
                f"{key!r} of {self._name} is a pickle that names a class or a function: leave it "
                "out with `keys`"
            ) from error

    def with_values(self, part: object) -> Any:
        keys = [each.key for each in walk(part) if isinstance(each, _StoredValue)]
        items = [_all_of(MetadataIndex(key), LoadItemType.BYTE_IO, torch.Size()) for key in keys]
        values = dict(
            zip(keys, map(self._unpickle, keys, self._shards.read_values(items)), strict=True)
        )
        return rebuilt(
            part, lambda leaf: values[leaf.key] if isinstance(leaf, _StoredValue) else leaf
        )

    def restore(self, tensors: Tensors) -> None:
        reads = []
        for key, tensor in tensors.items():
            item = self._items[key]
            assert isinstance(item, TensorStorageMetadata)
            for chunk in (each for each in item.chunks if each.sizes.numel()):
                part = tensor
                for axis, start in enumerate(chunk.offsets):
                    part = part.narrow(axis, start, chunk.sizes[axis])
                index = MetadataIndex(key, chunk.offsets)
                reads.append((_all_of(index, LoadItemType.TENSOR, chunk.sizes), part))
        self._shards.read_tensors(reads)
