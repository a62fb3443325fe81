"""Where a DataLoader's workers are in their random numbers.

Workers run ahead of the job, so each notes its generators after every batch, in memory that it
shares with the job. A checkpoint takes the notes of the batches that the job has come to. A note
is pickled, as all that workers send is, and only those of a checkpoint are turned into text.
"""

import json
import os
import pickle
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info
from torch.utils.data._utils.fetch import _IterableDatasetFetcher, _MapDatasetFetcher
from torch.utils.data._utils.worker import _IterableDatasetStopIteration
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from flashstore.torch._generators import RawState, capture_generators, restore_generators
from flashstore.torch._training import file_in_memory, wrap

States = list[str | None]
"""Each worker's seed and generators, or None for one that has made no batch."""

_NOTE_SPACING = 1 << 30  # the file is sparse, so a note takes only its own size
_NOTES_BEHIND = 6  # beside those of the batches that were prefetched


class _Notes:
    """Stands in for the `worker_init_fn` of one set of workers."""

    def __init__(self, loader: Any, holders: list[Any], first: States) -> None:
        self._initialize, self._first = loader.worker_init_fn, first
        self._holders = [loader.dataset, *holders]
        self._depth: int = loader.prefetch_factor + _NOTES_BEHIND
        # A Connection closes its descriptor, and passes it to a worker that is spawned.
        self._file = Connection(file_in_memory())
        self.counts = torch.zeros(len(first), dtype=torch.int64, device="cpu")
        self.counts.share_memory_()  # type: ignore[no-untyped-call]

    def initialize(self, worker: int) -> None:
        info: Any = get_worker_info()
        seed, generators = json.loads(self._first[worker] or "[null, null]")
        if generators:
            object.__setattr__(info, "seed", seed)  # it is frozen
            torch.default_generator.manual_seed(seed)
        if self._initialize:
            self._initialize(worker)
        restore_generators(self._holders, generators)
        for fetcher in (_IterableDatasetFetcher, _MapDatasetFetcher):
            wrap(fetcher, "fetch", self._fetch)  # in this worker's process alone

    def _offset(self, worker: int, count: int) -> int:
        return (worker * self._depth + count % self._depth) * _NOTE_SPACING

    def _fetch(self, fetch: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return fetch(*arguments)
        finally:  # a stream may also draw on its way to its end, as for a batch that is dropped
            info: Any = get_worker_info()
            note = pickle.dumps([info.seed, capture_generators(self._holders, lambda raw: raw)])
            count = int(self.counts[info.id]) + 1
            sized = len(note).to_bytes(8) + note
            os.pwrite(self._file.fileno(), sized, self._offset(info.id, count))
            self.counts[info.id] = count

    def _text(self, worker: int, count: int) -> str:
        file, offset = self._file.fileno(), self._offset(worker, count)
        note = os.pread(file, int.from_bytes(os.pread(file, 8, offset)), offset + 8)
        return json.dumps(pickle.loads(note), default=RawState.text)

    def after(self, counts: list[int]) -> States:
        """The states once each worker had made so many batches."""
        return [
            self._text(worker, count) if count else self._first[worker]
            for worker, count in enumerate(counts)
        ]


class Workers:
    """Those of one loader, and of the loaders that take its place. Beside the process's generators
    it follows those that are attributes of the data set or of one of the `holders`."""

    def __init__(self, holders: list[Any]) -> None:
        self._holders = holders
        self.loader: Any = None
        self._iterator: Any = None
        self._notes: _Notes | None = None
        self._counts_at_epoch: list[int] = []
        self._next: tuple[int, States | None, bool] = 0, None, False  # see restart()
        self.at_epoch: States | None = None  # None if the epoch had new workers

    def watch(self, loader: Any) -> None:
        """Follows this loader in place of the last."""
        getattr(self.loader, "__dict__", {}).pop("_get_iterator", None)
        self.loader = loader
        if getattr(loader, "num_workers", 0):
            wrap(loader, "_get_iterator", partial(self._start, loader))

    def _start(self, loader: Any, start: Callable[[], Any]) -> Any:
        (batches, first, were_running), self._next = self._next, (0, None, False)
        if not first or len(first) != loader.num_workers:
            first = [None] * loader.num_workers
        notes = self._notes = _Notes(loader, self._holders, first)
        self._counts_at_epoch = [-(batches // len(first))] * len(first)
        given = loader.worker_init_fn, loader.generator
        loader.worker_init_fn = notes.initialize
        if were_running:  # only new workers draw a seed
            loader.generator = (loader.generator or torch.default_generator).clone_state()
        try:
            self._iterator = start()
            return self._iterator
        finally:
            loader.worker_init_fn, loader.generator = given

    def stop(self) -> None:
        """The garbage collector would close their queues first, and then wait 5 s for each."""
        if self._iterator is not None:
            self._iterator._shutdown_workers()
            self._iterator = self.loader._iterator = None

    def restart(self, states: States | None, were_running: bool, batches: int = 0) -> None:
        """Makes the next iteration start workers, with their states after `batches` of an epoch."""
        self._next = batches, states, were_running
        if getattr(self.loader, "persistent_workers", False):
            self._notes = self.loader._iterator = None

    def wait_for_prefetched(self) -> None:
        """Persistent workers make every batch that was asked for, also if the epoch is cut short.
        This receives those batches as the iterator does when they come out of order."""
        iterator = getattr(self.loader, "_iterator", None)
        if not isinstance(iterator, _MultiProcessingDataLoaderIter):
            return
        tasks, is_active = iterator._task_info, iterator._workers_status
        while any(len(task) == 1 and is_active[task[0]] for task in tasks.values()):
            index, batch = iterator._get_data()  # type: ignore[no-untyped-call]
            iterator._tasks_outstanding -= 1
            if isinstance(batch, _IterableDatasetStopIteration):
                is_active[batch.worker_id] = False
            else:
                tasks[index] += (batch,)

    def for_next_epoch(self) -> States | None:
        """At the end of an epoch, the states of the workers that persist."""
        if not getattr(self.loader, "persistent_workers", False):
            return None
        if not self._notes:
            return self._next[1]
        return self._notes.after(self._notes.counts.tolist())

    def begin_epoch(self) -> None:
        self.wait_for_prefetched()
        self.at_epoch = self.for_next_epoch()
        if self.at_epoch and self.loader._iterator is None:
            self.restart(self.at_epoch, were_running=True)
        elif self._notes:
            self._counts_at_epoch = self._notes.counts.tolist()

    def within_epoch(self, batches: int) -> tuple[int, States | None]:
        """Returns a number of the epoch's batches, at most `batches`, at which new workers can take
        over, and their states. Workers take turns, so it is a whole number of rounds."""
        if not self._notes:
            return batches, None
        if isinstance(self.loader.dataset, IterableDataset):
            return 0, self.at_epoch
        rounds = batches // len(self._counts_at_epoch)
        states = self._notes.after([count + rounds for count in self._counts_at_epoch])
        return rounds * len(states), states
