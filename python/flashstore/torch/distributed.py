"""A writer and a reader for torch.distributed.checkpoint.

The ranks' shards become one generation, or none does. It has one rank more than the job: the last
holds the metadata, which is known only once the others have written.
"""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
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
    WriteItem,
)
from torch.distributed.checkpoint.staging import AsyncStager
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from flashstore._convert import Location
from flashstore._errors import (
    ConflictError,
    Error,
    InvalidError,
    NoSpaceError,
    NotFoundError,
    UnsupportedError,
)
from flashstore._labels import Labels, labels_as_text
from flashstore._lineage import Lineage
from flashstore._options import StoreOptions
from flashstore._store import Store, using
from flashstore.torch._history import MAX_ATTEMPTS, History, hand_off, take_over
from flashstore.torch._mismatches import raise_mismatches
from flashstore.torch._regions import Regions, Tensors
from flashstore.torch._shards import (
    BLOB,
    KnownModels,
    Reads,
    Shard,
    Shards,
    encode_metadata,
    region_name,
)
from flashstore.torch._staging import Staging, buffers_to_hold
from flashstore.torch._steps import StepHold, find_stepped, wait_for_reads
from flashstore.torch._tensors import dtype_name, is_expanded, require_memory, version_of

__all__ = ["Reader", "Writer"]

Value = TypeVar("Value")


def _done(value: Value) -> Future[Value]:
    future: Future[Value] = Future()
    future.set_result(value)
    return future


class _WithoutCheckpointIds:
    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id is not None:
            raise InvalidError(
                "checkpoint_id is not used: a lineage and a generation name a snapshot"
            )

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return False


@dataclass(frozen=True)
class _Part:
    receipt: bytes


def _resolve(item: WriteItem, planner: SavePlanner) -> torch.Tensor | io.BytesIO:
    """A planner may cast a tensor. Any other change would belie the metadata."""
    data, name = planner.resolve_data(item), item.index.fqn
    planned = "bytes" if item.tensor_data is None else list(item.tensor_data.chunk.sizes)
    given = "bytes" if isinstance(data, io.BytesIO) else list(data.shape)
    if given != planned:
        raise InvalidError(f"the planner planned {name!r} as {planned}, but gave {given}")
    if isinstance(data, torch.Tensor):
        require_memory(data, name)
    return data


class Writer(_WithoutCheckpointIds, StorageWriter, AsyncStager):
    """Each save is the lineage's next generation. Keep the writer, and it keeps its buffers.

    A save raises ConflictError if another job or Writer has saved since this one last saved or
    loaded.

    async_save() returns once the state is encrypted. With `overlap` it returns sooner, and treats
    the optimizers' tensors as Checkpointer.save_async() does.

    `compress` and `deltas` are those of Lineage.encode(). For deltas each rank reads its part of
    the last generation from the store. With `model`, the snapshots have the settings of the model
    of transformers that it is or holds, for `flashstore export` and from_pretrained()."""

    generation: int | None  # of the last save, on the coordinator

    def __init__(
        self,
        store: Store | Location,
        lineage: str,
        *,
        keep_last: int | None = None,
        overlap: bool = False,
        compress: bool = False,
        deltas: bool = False,
        model: torch.nn.Module | None = None,
    ) -> None:
        self._given, self._lineage, self._keep_last = store, lineage, keep_last
        self._history: History | None = None
        self._overlap, self._compress, self._deltas = overlap, compress, deltas
        self._options: StoreOptions = {}
        self._staging: Staging | None = None  # of the last async_save()
        self._models = None if model is None else KnownModels(model)
        self._labels: tuple[Labels, bool] = {}, False
        self.generation = None

    def label(self, labels: Labels | None = None, *, pinned: bool = False) -> None:
        """Gives this writer's next snapshot these labels, and maybe a pin. Only the coordinator's
        count. It first waits for the last async_save()."""
        if self._staging:
            self._staging.wait_for_save()
        self._labels = labels_as_text(labels), pinned

    def __getstate__(self) -> dict[str, object]:
        """async_save() may send the writer to a process that saves for this one."""
        if self._history:
            self._history.own_newest = 0
        sent = vars(self) | {"_history": None, "_staging": None, "_seen": hand_off(self._lineage)}
        self._labels = {}, False
        return sent

    def __setstate__(self, state: dict[str, Any]) -> None:
        take_over(state.pop("_seen"))
        vars(self).update(state)

    def _open(self) -> History:
        if self._history is None:
            with using(self._given, "open_or_create", **self._options) as store:
                self._history = History(store, self._lineage)
        return self._history

    def _open_rank(self, rank: int, rank_count: int) -> Lineage:
        lineage = self._open().store.lineage(self._lineage, rank=rank, rank_count=rank_count)
        lineage.retain(keep_last=self._keep_last)
        lineage.encode(compress=self._compress, deltas=self._deltas, bases_from_store=True)
        return lineage

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """async_save() calls this. It copies nothing."""
        if self._staging:
            self._staging.wait_for_save()
        if self._history is None and not isinstance(self._given, Store):
            self._options = buffers_to_hold(state_dict)
        self._staging = Staging()
        return self._staging.lend(state_dict)

    def synchronize_staging(self) -> None:
        """async_save() calls this before it returns."""
        if self._staging:
            self._staging.wait_for_cut()

    def close(self) -> None:
        """Optional: waits for the last async_save(), and frees the buffers until the next save."""
        if self._staging:
            self._staging.wait_for_save()
        self._history = None

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise UnsupportedError("the ranks commit together, so use_collectives must be True")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        self._open().require_up_to_date()  # this also makes one rank alone create the store
        return [replace(plan, storage_data=(i, len(plans) + 1)) for i, plan in enumerate(plans)]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        rank, rank_count = plan.storage_data
        tensors, versions, results = {}, {}, []
        with self._open_rank(rank, rank_count) as lineage:
            for item in plan.items:
                name, data = region_name(item.index), _resolve(item, planner)
                if isinstance(data, io.BytesIO):
                    lineage.set_blob(name, data.getvalue())
                    results.append(WriteResult(item.index, len(data.getvalue()), Shard(rank)))
                else:
                    tensors[name], versions[name] = data, version_of(data)
                    results.append(WriteResult(item.index, data.nbytes, Shard(rank, data.dtype)))
            for name, tensor in tensors.items():
                if version_of(tensor) != versions[name]:
                    raise InvalidError(f"{name!r} changed after the planner gave it: give a copy")
            receipt = self._save_part(lineage, tensors)
        return _done([*results, WriteResult(MetadataIndex(""), 0, _Part(receipt))])

    def _save_part(self, lineage: Lineage, tensors: Tensors) -> bytes:
        staging = self._staging if self._staging and self._staging.claim() else None
        stepped = find_stepped(tensors) if staging and self._overlap else {}
        regions = Regions(lineage)
        regions.bind(tensors, stepped=stepped)
        regions.fill_copies(tensors)
        if staging is None:
            return lineage.save_part()
        with StepHold(stepped) as hold, lineage.checkpoint(seal_in_place=True) as checkpoint:
            try:
                checkpoint.cut()
            except NoSpaceError:
                # The caller still waits, so a plain save can make room and start again.
                receipt = lineage.save_part()
                staging.note_cut()
                return receipt
            staging.note_cut()
            hold.release_after_reads(checkpoint)
            return checkpoint.part()

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        parts = [of_rank[-1].storage_data.receipt for of_rank in results]
        written = {each.index: each.storage_data for of_rank in results for each in of_rank[:-1]}
        history, last = self._open(), len(results)
        with self._open_rank(last, last + 1) as lineage:
            lineage.set_blob(BLOB, encode_metadata(metadata, written, self._models))
            lineage.label(self._labels[0], pinned=self._labels[1])
            parts.append(lineage.save_part())
        # The commit itself fails if another has come since the parts were begun.
        history.require_up_to_date()
        self.generation = history.commit(
            partial(history.store.commit_group, self._lineage, parts, keep_last=self._keep_last)
        )
        self._labels = {}, False


class Reader(_WithoutCheckpointIds, StorageReader):
    """Reads a generation into any number of ranks. By default that is the newest when the reader is
    made or, once that is forgotten, the newest then.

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
        with using(store, "read_only") as opened:
            self._history = History(opened, lineage)
        self._lineage, self._asked_for, self._strict = lineage, generation, strict
        self._choose()

    def _choose(self) -> None:
        describe = partial(Shards.of, self._history.store, self._lineage)
        self._shards, self._newest = self._history.read(self._asked_for, describe)
        self.generation = self._shards.generation

    @property
    def _name(self) -> str:
        return f"{self._lineage}@{self.generation}"

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        # PyTorch hides what this raises, and read_data() will meet the same.
        with suppress(Error):
            if self._asked_for is None and self.generation not in self._history.generations():
                self._choose()
        return self._shards.metadata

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
        asked = {item.storage_index.fqn for plan in plans for item in plan.items}
        extra = [
            f"{key!r} is in the snapshot, but not in the state"
            for key, saved in self._shards.metadata.state_dict_metadata.items()
            if key not in asked
            and not (isinstance(saved, TensorStorageMetadata) and 0 in saved.size)
        ]
        if self._strict or not asked:
            raise_mismatches(self._name, extra)
        return [replace(plan, storage_data=len(plans)) for plan in plans]

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        wait_for_reads()
        kinds = self._shards.metadata.state_dict_metadata
        values, reads = [], []
        for item in plan.items:
            if isinstance(kinds[item.storage_index.fqn], TensorStorageMetadata):
                reads.append((item, planner.resolve_tensor(item).detach()))
            else:
                values.append(item)
        raise_mismatches(self._name, [m for read in reads for m in self._mismatches(*read)])
        blobs = self._read_one_generation(values, reads, is_alone=plan.storage_data == 1)
        for item, blob in zip(values, blobs, strict=True):
            planner.load_bytes(item, io.BytesIO(blob))
        for item, tensor in reads:
            planner.commit_tensor(item, tensor)
        self._history.note_load(self._newest)
        self._history.seen.by_long_lived_writer = 0  # a Writer has no load of its own
        return _done(None)

    def _mismatches(self, item: ReadItem, tensor: torch.Tensor) -> Iterator[str]:
        key = item.storage_index.fqn
        saved = self._shards.metadata.storage_data[item.storage_index].dtype
        require_memory(tensor, key)
        if self._strict and tensor.dtype != saved:
            yield f"{key!r} is {dtype_name(tensor.dtype)}, but was saved as {dtype_name(saved)}"
        if tensor.shape != item.lengths:
            yield f"the planner gave {list(tensor.shape)} for {list(item.lengths)} of {key!r}"
        if is_expanded(tensor):
            yield f"{key!r} is expanded, so it cannot be written to"

    def _read_one_generation(
        self, values: list[ReadItem], reads: Reads, is_alone: bool
    ) -> list[bytes]:
        """One rank of several cannot start again, since the others may have finished."""
        planned = self._shards.metadata
        for attempts_left in reversed(range(MAX_ATTEMPTS)):
            shards = self._shards
            try:
                blobs = shards.read_values(values)
                raise_mismatches(self._name, shards.find_clashes(reads))
                shards.read_tensors(reads)
                return blobs
            except Error as error:
                if not self._history.is_forgotten(self.generation, error):
                    raise
            if not (attempts_left and is_alone and self._asked_for is None):
                break
            with suppress(NotFoundError):
                self._choose()
            if self._shards.metadata != planned:
                break
        raise self._history.forgotten(shards.generation)
