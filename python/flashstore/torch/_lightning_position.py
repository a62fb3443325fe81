"""Where a Lightning job is in its loops, its data and its random numbers.

Lightning's own checkpoints lack the last two. Its own restart also skips what was left of the step,
such as a validation, or a step of ReduceLROnPlateau. This makes the loops go on where they were.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from lightning.fabric.utilities.data import sized_len
from torch.utils.data import IterableDataset

from flashstore.torch._generators import capture_generators, restore_generators
from flashstore.torch._lightning_loaders import Loaders
from flashstore.torch._steps import wait_for_reads
from flashstore.torch._training import wrap

Method = Callable[..., Any]


class Position:
    """One rank's. An epoch's order follows from the generators as they were when its iterator was
    made, before its first batch, and where the shorter of two loaders began again. If a loader has
    no length, Lightning holds a batch that it made at the last fetch. A resumed job goes through
    them all again."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._epochs = trainer, trainer.fit_loop
        self._batches = self._epochs.epoch_loop
        self._at_iterator: Any = None
        self._at_first_batch: Any = None
        self._at_last_fetch: Any = None
        self._at_cycles: dict[int, Any] = {}  # each loader's last: its batch, generators, workers
        self._at_validation: Any = None  # during one that must not move the generators
        self._training, self._validation = Loaders(self._epochs), Loaders(self._batches.val_loop)
        self._resumed: dict[str, Any] | None = None  # until the loops have caught up
        # The first epoch's iterator is made right after this call.
        wrap(self._epochs, "_load_combined_loader_states", self._before_first_iterator)
        wrap(self._epochs, "reset", self._reset_epochs)
        wrap(self._batches, "reset", self._reset_batches)
        wrap(self._batches, "on_run_start", self._start_epoch)
        wrap(self._batches, "advance", self._advance)
        wrap(self._batches.val_loop, "setup_data", self._set_up_validation)
        wrap(self._batches.val_loop, "run", self._validate)

    def _holders(self) -> list[Any]:
        return self._training.listed() + self._validation.listed()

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

    def _is_between_epochs(self) -> bool:
        epochs = self._epochs.epoch_progress.total
        return bool(epochs.started == epochs.processed)

    def state_dict(self) -> dict[str, Any]:
        metrics = self._trainer.callback_metrics.items()
        is_over = self._batches._num_ready_batches_reached() or self._is_between_epochs()
        return {
            "finished": self._last_finished(),
            "metrics": {name: each.cpu() for name, each in metrics if torch.is_tensor(each)},
            "iterator": self._at_iterator,
            "first_batch": self._at_first_batch,
            "fetch": self._at_last_fetch,
            "cycles": dict(self._at_cycles),
            "now": self._capture(),
            "before_validation": self._at_validation,
            "loaded_in_epoch": self._epochs._last_train_dl_reload_epoch,
            "workers_at_epoch": self._training.at_epoch(),
            "workers_after": self._training.after_epoch() if is_over else {},
            "validation": self._validation_state() if self._validation.listed() else None,
        }

    def _validation_state(self) -> dict[str, Any]:
        return {
            "loaded_in_epoch": self._batches.val_loop._last_val_dl_reload_epoch,
            "workers": self._validation.after_epoch(),
        }

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self._resumed = state
        self._training.follow([])
        self._validation.follow([])

    def _before_first_iterator(self, method: Method) -> None:
        method()
        self._at_iterator = self._capture()
        self._training.follow(self._training.listed())

    def _set_up_validation(self, set_up: Method) -> None:
        set_up()
        self._validation.follow(self._validation.listed())

    def _resume_loaders(self, resumed: dict[str, Any]) -> None:
        """A reload draws random numbers, so it must come when it would have come."""
        self._epochs._last_train_dl_reload_epoch = resumed["loaded_in_epoch"]
        if self._is_between_epochs():
            self._training.restart(resumed["workers_after"])
        if (validation := resumed["validation"]) and self._trainer.enable_validation:
            self._trainer.validating = True
            self._batches.val_loop.setup_data()
            self._trainer.training = True
            self._batches.val_loop._last_val_dl_reload_epoch = validation["loaded_in_epoch"]
            self._validation.restart(validation["workers"])

    def _reset_epochs(self, reset: Method) -> None:
        if self._resumed:
            self._trainer.callback_metrics.update(self._resumed["metrics"])
            self._resume_loaders(self._resumed)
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
        resumed, self._at_cycles = self._resumed, {}
        if resumed or self._trainer.current_epoch > 0:
            self._at_iterator = self._capture()
            self._training.begin_epoch()
        start(fetcher)
        if resumed and self._batches.batch_progress.current.ready:
            self._skip_batches(fetcher, resumed)
            return
        if resumed:
            iter(fetcher)  # the one that Lightning has made knows neither the epoch nor the seed
        self._at_first_batch = self._capture()

    def _skip_batches(self, fetcher: Any, resumed: dict[str, Any]) -> None:
        self._at_iterator, self._at_first_batch = resumed["iterator"], resumed["first_batch"]
        self._at_last_fetch, self._at_cycles = resumed["fetch"], dict(resumed["cycles"])
        # Lightning has given their state to loaders that keep their own.
        has_state = any(hasattr(each, "load_state_dict") for each in self._training.listed())
        if self._batches._num_ready_batches_reached():
            self._training.restart(resumed["workers_after"])
        elif not has_state:
            self._training.restart(resumed["workers_at_epoch"])
            self._go_to(self._at_iterator)
            iter(fetcher)
            self._go_to(self._at_first_batch)
            for batch in range(done := self._batches.batch_progress.current.ready):
                if batch == done - 1:
                    self._go_to(self._at_last_fetch)
                for number, (at_batch, generators, workers) in self._at_cycles.items():
                    if at_batch == batch:
                        self._go_to(generators)
                        self._training.restart_cycle(number, workers)
                next(fetcher, None)
        self._go_to(resumed["now"])
        self._go_to(resumed["before_validation"])

    def _advance(self, advance: Method, fetcher: Any) -> None:
        """The batch of the checkpoint is not run again, but what follows each batch is."""
        resumed, self._resumed = self._resumed, None
        if resumed and resumed["finished"] in ("batch", "validation"):
            self._end_restart()
            self._batches._skip_next_val = resumed["finished"] == "validation"
        else:
            self._at_last_fetch = self._capture() if fetcher.length is None else None
            self._note_cycles(self._batches.batch_progress.current.ready, fetcher.fetched)
            advance(fetcher)

    def _note_cycles(self, batch: int, fetched: int) -> None:
        loaders = self._training.listed()
        for number, loader in enumerate(loaders if len(loaders) > 1 else []):
            if fetched and (length := sized_len(loader)) and fetched % length == 0:
                workers = self._training.after_cycle(number)
                self._at_cycles[number] = batch, self._capture(), workers

    def _validate(self, run: Method) -> Any:
        """A resumed job reads a stream again without the validations that came between its
        batches. So those may not move the generators that the stream may shuffle with."""
        wait_for_reads()  # a callback may swap in an average of the weights
        if not self._batches._num_ready_batches_reached() and any(
            isinstance(getattr(each, "dataset", None), IterableDataset)
            and not getattr(each, "num_workers", 0)
            for each in self._training.listed()
        ):
            self._at_validation = capture_generators([])
        try:
            return run()
        finally:
            self._go_to(self._at_validation)
            self._at_validation = None
