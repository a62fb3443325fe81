"""Where a job of Hugging Face's Trainer is in its random numbers.

The Trainer's own resume restores the generators only after it has fetched the next step's batches.
And its loader works one batch ahead, so that the first of those was made before the checkpoint.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from accelerate import skip_first_batches
from transformers.trainer_utils import has_length

from flashstore.torch._generators import capture_generators, restore_generators
from flashstore.torch._training import wrap
from flashstore.torch._workers import Workers

Method = Callable[..., Any]


class Position:
    """One rank's. An epoch's order follows from the generators as they were at its start, and the
    batch ahead from how they were at the last fetch. A resumed job goes through both again."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._at_epoch: Any = None
        self._at_last_fetch: Any = None
        self._fetched = 0  # of this epoch's batches
        self._pass: int | None = None  # the epoch, if the loader has no length
        self._workers = Workers([])
        self._resumed: dict[str, Any] | None = None
        self._resumed_batches: Iterator[Any] | None = None  # in place of the Trainer's own
        wrap(trainer, "_init_training_state", self._find_start)
        wrap(trainer, "_run_epoch", self._run_epoch)
        wrap(trainer, "get_batch_samples", self._fetch_step)
        wrap(trainer, "_evaluate", self._evaluate)

    def _holders(self) -> list[Any]:
        collator = self._trainer.data_collator
        # One with a seed would make its generator only at its first call. Workers make their own.
        is_due = getattr(collator, "seed", None) and getattr(collator, "generator", True) is None
        if is_due and not self._trainer.args.dataloader_num_workers:
            getattr(collator, "create_rng", tuple)()
        return [collator, self._trainer.train_dataset]

    def _capture(self) -> list[Any]:
        return capture_generators(self._holders())

    def _go_to(self, captured: list[Any] | None) -> None:
        restore_generators(self._holders(), captured)

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self._at_epoch,
            "fetch": self._at_last_fetch,
            "now": self._capture(),
            "stream": None if self._pass is None else (self._pass, self._fetched),
            "workers_at_epoch": self._workers.at_epoch,
            # The first fetch makes two batches, so the one that is to be repeated must follow it.
            "workers_within": self._workers.within_epoch(max(self._fetched - 2, 0)),
            "workers_after": self._workers.for_next_epoch(),
        }

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self._resumed, self._workers = state, Workers([self._trainer.data_collator])

    def stop_workers(self) -> None:
        self._workers.stop()

    def _find_start(self, find: Method, *arguments: Any) -> Any:
        """Returns the epoch, and how many of its batches are done. The Trainer takes a stream that
        has no length to be still in its first epoch."""
        epoch, done = find(*arguments)
        if self._resumed and self._resumed["stream"] and done:
            return self._resumed["stream"]
        return epoch, done

    def _run_epoch(self, run: Method, **options: Any) -> None:
        resumed = self._resumed if options["epoch"] == options["epochs_trained"] else None
        loader = options["train_dataloader"]
        self._pass = None if has_length(loader) else options["epoch"]
        self._fetched = options["steps_trained_in_current_epoch"] if resumed else 0
        self._workers.watch(getattr(loader, "base_dataloader", loader))
        if resumed and self._fetched:
            self._catch_up(loader, options["epoch"], self._fetched, resumed)
        else:
            if resumed:
                self._go_to(resumed["now"])
                self._workers.restart(resumed["workers_after"], bool(resumed["workers_after"]))
            self._workers.begin_epoch()
            self._at_epoch = self._capture()
        try:
            run(**options)
        finally:
            self._resumed_batches = None

    def _catch_up(self, loader: Any, epoch: int, done: int, resumed: dict[str, Any]) -> None:
        skipped, states = resumed["workers_within"]
        skipped = min(skipped, max(done - 2, 0))  # the size of a step may have changed
        self._workers.at_epoch = resumed["workers_at_epoch"]

        def batches() -> Iterator[Any]:
            rest = skip_first_batches(loader, skipped)
            self._workers.watch(getattr(rest, "base_dataloader", rest))
            self._workers.restart(states, bool(self._workers.at_epoch), skipped)
            if hasattr(rest, "set_epoch"):
                rest.set_epoch(epoch)
            self._go_to(resumed["epoch"])
            iterator = iter(rest)
            for _ in range(done - skipped - 1):
                next(iterator, None)
            self._go_to(resumed["fetch"])
            next(iterator, None)
            self._go_to(resumed["now"])
            self._at_last_fetch = resumed["now"]  # for the fetch that is under way
            yield from iterator

        self._at_epoch, self._resumed_batches = resumed["epoch"], batches()

    def _fetch_step(self, fetch: Method, iterator: Any, wanted: int, *arguments: Any) -> Any:
        def batches() -> Iterator[Any]:
            for number in count(1):
                if number >= wanted:
                    self._at_last_fetch = self._capture()
                try:
                    batch = next(self._resumed_batches or iterator)
                except StopIteration:
                    return
                self._fetched += 1
                yield batch

        return fetch(batches(), wanted, *arguments)

    def _evaluate(self, evaluate: Method, *arguments: Any, **options: Any) -> Any:
        """A resumed job skips an evaluation that came just after its checkpoint, and may add one at
        its start. So none may move the generators."""
        before = self._capture()
        try:
            return evaluate(*arguments, **options)
        finally:
            self._go_to(before)
