"""A writer and a reader for torch.distributed.checkpoint.

The ranks' shards become one generation, or none does. It has one rank more than the job: the last
holds the metadata, which is known only once the others have written.
"""

import io
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch.distributed.checkpoint.metadata import (
    Metadata,
    MetadataIndex,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import (
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from flashstore._convert import Location
from flashstore._errors import ConflictError, InvalidError, UnsupportedError
from flashstore._lineage import Lineage
from flashstore._store import Store
from flashstore.torch._loading import Loader
from flashstore.torch._matching import raise_mismatches
from flashstore.torch._regions import Regions
from flashstore.torch._shards import BLOB, decode_metadata, encode_metadata, read_part, region_name
from flashstore.torch._tensors import dtype_name, require_memory

__all__ = ["Reader", "Writer"]

Value = TypeVar("Value")


def _done(value: Value) -> Future[Value]:
    future: Future[Value] = Future()
    future.set_result(value)
    return future


def _refuse_checkpoint_id(checkpoint_id: object) -> None:
    if checkpoint_id is not None:
        raise InvalidError("checkpoint_id is not used: a lineage and a generation name a snapshot")


@dataclass(frozen=True)
class _Part:
    receipt: bytes


class Writer(StorageWriter):
    """Each save is the lineage's next generation. Keep the writer, and it keeps its buffers."""

    generation: int | None  # of the last save, on the coordinator

    def __init__(
        self, store: Store | Location, lineage: str, *, keep_last: int | None = None
    ) -> None:
        self._given, self._lineage, self._keep_last = store, lineage, keep_last
        self._store: Store | None = None
        self.generation = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_store": None}

    def _open(self) -> Store:
        if self._store is None:
            self._store = self._given if isinstance(self._given, Store) else Store(self._given)
        return self._store

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        _refuse_checkpoint_id(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return False

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise UnsupportedError("the ranks commit together, so use_collectives must be True")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        self._open()  # so that one rank alone creates the store
        return [replace(plan, storage_data=(i, len(plans) + 1)) for i, plan in enumerate(plans)]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        rank, rank_count = plan.storage_data
        tensors, results = {}, []
        with self._open().lineage(self._lineage, rank=rank, rank_count=rank_count) as lineage:
            for item in plan.items:
                name, data = region_name(item.index), planner.resolve_data(item)
                if isinstance(data, io.BytesIO):
                    lineage.set_blob(name, data.getvalue())
                    size = len(data.getvalue())
                else:
                    require_memory(data, name)
                    tensors[name], size = data, data.nbytes
                results.append(WriteResult(item.index, size, rank))
            regions = Regions(lineage)
            regions.bind(tensors)
            regions.fill_copies(tensors)
            return _done([*results, WriteResult(MetadataIndex(""), 0, _Part(lineage.save_part()))])

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        parts = [of_rank[-1].storage_data.receipt for of_rank in results]
        ranks = {each.index: each.storage_data for of_rank in results for each in of_rank[:-1]}
        store, last = self._open(), len(results)
        with store.lineage(self._lineage, rank=last, rank_count=last + 1) as lineage:
            lineage.set_blob(BLOB, encode_metadata(metadata, ranks))
            parts.append(lineage.save_part())
        self.generation = store.commit_group(self._lineage, parts, keep_last=self._keep_last)


class Reader(StorageReader):
    """Reads a generation, by default the newest when it is made, into any number of ranks.

    If `strict`, it refuses a snapshot with keys that no rank asks for, or with other dtypes."""

    generation: int

    def __init__(
        self,
        store: Store | Location,
        lineage: str,
        generation: int | None = None,
        *,
        strict: bool = True,
    ) -> None:
        self._store = store if isinstance(store, Store) else Store(store, "read_only")
        self._lineage, self._strict = lineage, strict
        with self._store.snapshot(lineage, generation, rank=0) as first:
            self.generation, self._rank_count = first.info.generation, first.info.rank_count
            self._name = str(first)
        with self._open_rank(self._rank_count - 1) as last:
            self._metadata = decode_metadata(last, self.generation)

    def _open_rank(self, rank: int) -> Lineage:
        return self._store.lineage(self._lineage, rank=rank, rank_count=self._rank_count)

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        _refuse_checkpoint_id(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return False

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        return self._metadata

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        pass

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return replace(plan, storage_data=self.generation)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        generations = sorted({plan.storage_data for plan in plans})
        if len(generations) > 1:
            raise ConflictError(
                f"the ranks chose the generations {generations} of {self._lineage!r}: name one"
            )
        if self._strict:
            asked = {item.storage_index.fqn for plan in plans for item in plan.items}
            extra = [
                f"{key!r} is in the snapshot, but not in the state"
                for key, saved in self._metadata.state_dict_metadata.items()
                if key not in asked
                and not (isinstance(saved, TensorStorageMetadata) and 0 in saved.size)
            ]
            raise_mismatches(self._name, extra)
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        by_rank: dict[int, list[tuple[ReadItem, torch.Tensor | None]]] = defaultdict(list)
        mismatches = {}
        for item in plan.items:
            key, tensor = item.storage_index.fqn, None
            saved = self._metadata.state_dict_metadata[key]
            if isinstance(saved, TensorStorageMetadata):
                tensor = planner.resolve_tensor(item).detach()
                require_memory(tensor, key)
                if self._strict and tensor.dtype != saved.properties.dtype:
                    own, other = dtype_name(tensor.dtype), dtype_name(saved.properties.dtype)
                    mismatches[key] = f"{key!r} is {own}, but was saved as {other}"
            by_rank[self._metadata.storage_data[item.storage_index].rank].append((item, tensor))
        raise_mismatches(self._name, list(mismatches.values()))
        for rank, items in by_rank.items():
            with self._open_rank(rank) as lineage:
                self._read_values(lineage, [item for item, t in items if t is None], planner)
                self._read_tensors(lineage, [(item, t) for item, t in items if t is not None])
            for item, tensor in items:
                if tensor is not None:
                    planner.commit_tensor(item, tensor)
        return _done(None)

    def _read_values(self, lineage: Lineage, items: list[ReadItem], planner: LoadPlanner) -> None:
        names = [region_name(item.storage_index) for item in items]
        lineage.restore(self.generation, names=names)
        for item, name in zip(items, names, strict=True):
            planner.load_bytes(item, io.BytesIO(lineage.get_blob(name)))

    def _read_tensors(self, lineage: Lineage, items: list[tuple[ReadItem, torch.Tensor]]) -> None:
        loader, partial = Loader(self.generation), []
        for item, tensor in items:
            shard = self._metadata.storage_data[item.storage_index]
            if (tensor.shape, tensor.dtype) == (shard.shape, shard.dtype):
                loader.fill(tensor, region_name(item.storage_index))
            else:
                partial.append((item, tensor))
        loader.run(Regions(lineage), overwrite=False)
        if partial:
            with self._store.snapshot(self._lineage, self.generation, rank=lineage.rank) as source:
                for item, tensor in partial:
                    read_part(source, self._metadata.storage_data[item.storage_index], item, tensor)
