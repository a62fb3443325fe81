"""Where a Lightning job is in its loops, its data and its random numbers.

Lightning's own checkpoints lack the last two. Its own restart also skips what was left of the step,
such as a validation, or a step of ReduceLROnPlateau. This makes the loops go on where they were.
"""

import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any

import torch

from flashstore.torch._generators import capture_generators, restore_generators
from flashstore.torch._steps import wait_for_reads
from flashstore.torch._training import wrap
from flashstore.torch._workers import Workers

Method = Callable[..., Any]


class Position:
    """One rank's. An epoch's order follows from the generators as they were when its iterator was
    made, and before its first batch. A resumed job goes through both again."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._epochs = trainer, trainer.fit_loop
        self._batches = self._epochs.epoch_loop
        self._at_iterator: Any = None
        self._at_first_batch: Any = None
        self._workers: dict[int, Workers] = {}  # by the number of a loader whose workers persist
        self._resumed: dict[str, Any] | None = None  # until the loops have caught up
        # The first epoch's iterator is made right after this call.
        wrap(self._epochs, "_load_combined_loader_states", self._before_first_iterator)
        wrap(self._epochs, "reset", self._reset_epochs)
        wrap(self._batches, "reset", self._reset_batches)
        wrap(self._batches, "on_run_start", self._start_epoch)
        wrap(self._batches, "advance", self._advance)
        wrap(self._batches.val_loop, "run", self._validate)

    def _loaders(self) -> list[Any]:
        return list(getattr(self._epochs._combined_loader, "flattened", ()))

    def _holders(self) -> list[Any]:
        return [*self._loaders(), *(getattr(each, "sampler", None) for each in self._loaders())]

    def _capture(self) -> list[Any]:
        return capture_generators(self._holders())

    def _go_to(self, captured: list[Any] | None) -> None:
        restore_generators(self._holders(), captured)

    def _last_finished(self) -> str | None:
        """What the checkpoint is being taken at the end of, if it is one of these."""
        epochs, batches = self._epochs.epoch_progress.total, self._batches.batch_progress.total
        if epochs.processed > epochs.completed:
            return "epoch" if self._batches._num_ready_batches_reached() else None
        if batches.processed > batches.completed:
            return "batch"
        return (
            "validation" if self._trainer.validating and self._trainer.state.fn == "fit" else None
        )

    def state_dict(self) -> dict[str, Any]:
        metrics = self._trainer.callback_metrics.items()
        return {
            "finished": self._last_finished(),
            "metrics": {name: each.cpu() for name, each in metrics if torch.is_tensor(each)},
            "iterator": self._at_iterator,
            "first_batch": self._at_first_batch,
            "now": self._capture(),
            "workers_at_epoch": {at: each.at_epoch for at, each in self._workers.items()},
            "workers_after": {at: each.for_next_epoch() for at, each in self._workers.items()},
        }

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self._resumed = state

    def _before_first_iterator(self, method: Method) -> None:
        method()
        for each in self._workers.values():
            each.watch(None)  # so that a loader that was replaced ends its workers at once
        self._at_iterator, self._workers = self._capture(), {}
        for number, loader in enumerate(self._loaders()):
            if getattr(loader, "persistent_workers", False):
                self._workers[number] = Workers([loader.collate_fn])
                self._workers[number].watch(loader)

    def _restart_workers(self, saved: dict[int, Any]) -> None:
        for number, each in self._workers.items():
            each.at_epoch = saved.get(number)
            each.restart(each.at_epoch, were_running=bool(each.at_epoch))

    def _reset_epochs(self, reset: Method) -> None:
        if self._resumed:
            self._trainer.callback_metrics.update(self._resumed["metrics"])
            if self._resumed["finished"] == "batch":
                self._batches.batch_progress.increment_completed()
            elif self._resumed["finished"] == "epoch":
                self._batches.update_lr_schedulers("epoch", update_plateau_schedulers=True)
                self._epochs.epoch_progress.increment_completed()
                self._epochs._loaded_from_state_dict = False
                self._end_restart()
        reset()

    def _end_restart(self) -> None:
        self._epochs._restarting = self._batches.restarting = False

    def start_training(self) -> None:
        if self._resumed:
            self._go_to(self._resumed["now"])

    def _reset_batches(self, reset: Method) -> None:
        with warnings.catch_warnings():
            if self._resumed:
                warnings.filterwarnings("ignore", ".*your dataloader is not resumable")
            reset()

    def _start_epoch(self, start: Method, fetcher: Any) -> None:
        resumed = self._resumed
        if resumed or self._trainer.current_epoch > 0:
            self._at_iterator = self._capture()
            for each in self._workers.values():
                each.begin_epoch()
        start(fetcher)
        if resumed and self._batches.batch_progress.current.ready:
            self._skip_batches(fetcher, resumed)
            return
        if resumed:
            self._restart_workers(resumed["workers_after"])
            iter(fetcher)  # the one that Lightning has made knows neither the epoch nor the seed
        self._at_first_batch = self._capture()

    def _skip_batches(self, fetcher: Any, resumed: dict[str, Any]) -> None:
        self._at_iterator, self._at_first_batch = resumed["iterator"], resumed["first_batch"]
        # Lightning has given their state to loaders that keep their own.
        has_state = any(hasattr(each, "load_state_dict") for each in self._loaders())
        if self._batches._num_ready_batches_reached():
            self._restart_workers(resumed["workers_after"])
        elif not has_state:
            self._restart_workers(resumed["workers_at_epoch"])
            self._go_to(self._at_iterator)
            iter(fetcher)
            self._go_to(self._at_first_batch)
            # A for loop over the fetcher itself would make it start again.
            count = self._batches.batch_progress.current.ready
            for _ in islice(iter(fetcher.__next__, None), count):
                pass
        self._go_to(resumed["now"])

    def _advance(self, advance: Method, fetcher: Any) -> None:
        """The batch of the checkpoint is not run again, but what follows each batch is."""
        resumed, self._resumed = self._resumed, None
        if resumed and resumed["finished"] in ("batch", "validation"):
            self._end_restart()
            self._batches._skip_next_val = resumed["finished"] == "validation"
        else:
            advance(fetcher)

    def _validate(self, run: Method) -> Any:
        wait_for_reads()  # a callback may swap in an average of the weights
        return run()
