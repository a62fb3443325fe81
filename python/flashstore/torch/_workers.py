"""Where a DataLoader's workers are in their random numbers.

Workers run ahead of the job, so each notes its generators after every batch, in memory that it
shares with the job. A checkpoint takes the notes of the batches that the job has come to.
"""

import ctypes
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.data import IterableDataset

from flashstore.torch._generators import (
    GeneratorState,
    RandomGenerators,
    SavedGenerator,
    generator_kind,
)
from flashstore.torch._training import wrap

States = list[str | None]
"""Each worker's generators, or None for one that has made no batch."""

_NOTE_BYTES = 128 << 10  # a generator takes at most 8 KiB
_MOST_OWN_GENERATORS = 12
_NOTES_BEHIND = 6  # beside those of the batches that were prefetched


class _Notes:
    """Stands in for the `collate_fn` and the `worker_init_fn` of one set of workers."""

    def __init__(self, loader: Any, holders: list[Any], first: States) -> None:
        self._collate, self._initialize = loader.collate_fn, loader.worker_init_fn
        self._holders, self._first, self._worker = [loader.dataset, *holders], first, 0
        shape = len(first), loader.prefetch_factor + _NOTES_BEHIND, _NOTE_BYTES
        self._notes = torch.zeros(shape, dtype=torch.uint8, device="cpu")
        self.counts = torch.zeros(len(first), dtype=torch.int64, device="cpu")
        for each in (self._notes, self.counts):
            each.share_memory_()  # type: ignore[no-untyped-call]

    def initialize(self, worker: int) -> None:
        self._worker = worker
        if self._initialize:
            self._initialize(worker)
        if text := self._first[worker]:
            of_process, own = json.loads(text)
            RandomGenerators().load_state_dict(of_process)
            for index, name, kind, state in own:
                attributes = vars(self._holders[index])
                if generator_kind(attributes.get(name)) == kind:
                    GeneratorState(attributes[name]).load_state_dict(state)
                else:  # a collator may make its generator only at its first call
                    attributes[name] = SavedGenerator(kind, state).make()

    def collate(self, samples: Any) -> Any:
        batch = self._collate(samples)
        own = [
            (index, name, kind, GeneratorState(value).state_dict())
            for index, holder in enumerate(self._holders)
            for name, value in getattr(holder, "__dict__", {}).items()
            if (kind := generator_kind(value)) and kind != "torch cuda"
        ]
        note = json.dumps([RandomGenerators().state_dict(), own[:_MOST_OWN_GENERATORS]]) + "\0"
        count = int(self.counts[self._worker]) + 1
        place = self._notes[self._worker, count % self._notes.size(1), : len(note)]
        place.copy_(torch.frombuffer(bytearray(note.encode()), dtype=torch.uint8))
        self.counts[self._worker] = count
        return batch

    def after(self, counts: list[int]) -> States:
        """The states once each worker had made so many batches."""
        notes = (each[count % len(each)] for each, count in zip(self._notes, counts, strict=True))
        return [
            ctypes.string_at(note.data_ptr()).decode() if count else first
            for note, count, first in zip(notes, counts, self._first, strict=True)
        ]


class Workers:
    """Those of one loader, and of the loaders that take its place. Beside the process's generators
    it follows those that are attributes of the data set or of one of the `holders`."""

    def __init__(self, holders: list[Any]) -> None:
        self._holders = holders
        self._loader: Any = None
        self._iterator: Any = None
        self._notes: _Notes | None = None
        self._counts_at_epoch: list[int] = []
        self._next: tuple[int, States | None, bool] = 0, None, False  # see restart()
        self.at_epoch: States | None = None  # None if the epoch had new workers

    def watch(self, loader: Any) -> None:
        """Follows this loader in place of the last."""
        getattr(self._loader, "__dict__", {}).pop("_get_iterator", None)
        self._loader = loader
        if getattr(loader, "num_workers", 0):
            wrap(loader, "_get_iterator", partial(self._start, loader))

    def _start(self, loader: Any, start: Callable[[], Any]) -> Any:
        (batches, first, were_running), self._next = self._next, (0, None, False)
        if not first or len(first) != loader.num_workers:
            first = [None] * loader.num_workers
        notes = self._notes = _Notes(loader, self._holders, first)
        self._counts_at_epoch = [-(batches // len(first))] * len(first)
        given = loader.collate_fn, loader.worker_init_fn, loader.generator
        loader.collate_fn, loader.worker_init_fn = notes.collate, notes.initialize
        if were_running:  # only new workers draw a seed
            loader.generator = (loader.generator or torch.default_generator).clone_state()
        try:
            self._iterator = start()
            return self._iterator
        finally:
            loader.collate_fn, loader.worker_init_fn, loader.generator = given

    def stop(self) -> None:
        """The garbage collector would close their queues first, and then wait 5 s for each."""
        if self._iterator is not None:
            self._iterator._shutdown_workers()
            self._iterator = self._loader._iterator = None

    def restart(self, states: States | None, were_running: bool, batches: int = 0) -> None:
        """Makes the next iteration start workers, with their states after `batches` of an epoch."""
        self._next = batches, states, were_running
        if getattr(self._loader, "persistent_workers", False):
            self._loader._iterator = None

    def for_next_epoch(self) -> States | None:
        """At the end of an epoch, the states of the workers that persist."""
        if not getattr(self._loader, "persistent_workers", False):
            return None
        if self._next[2] or not self._notes:
            return self._next[1]
        return self._notes.after(self._notes.counts.tolist())

    def begin_epoch(self) -> None:
        self.at_epoch = self.for_next_epoch()
        if self.at_epoch and self._loader._iterator is None:
            self.restart(self.at_epoch, were_running=True)
        elif self._notes:
            self._counts_at_epoch = self._notes.counts.tolist()

    def within_epoch(self, batches: int) -> tuple[int, States | None]:
        """Returns a number of the epoch's batches, at most `batches`, at which new workers can take
        over, and their states. Workers take turns, so it is a whole number of rounds."""
        if not self._notes:
            return batches, None
        if isinstance(self._loader.dataset, IterableDataset):
            return 0, self.at_epoch
        rounds = batches // len(self._counts_at_epoch)
        states = self._notes.after([count + rounds for count in self._counts_at_epoch])
        return rounds * len(states), states
