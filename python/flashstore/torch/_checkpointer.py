"""Saving one state again and again, also while it is being trained or served."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Self

import torch

from flashstore._checkpoint import Checkpoint
from flashstore._convert import Location
from flashstore._errors import ConflictError, Error, InvalidError, MismatchError
from flashstore._labels import Labels
from flashstore._lineage import Lineage
from flashstore._store import Store, using
from flashstore._waiting import Progress, interruptibly
from flashstore.torch._applying import Load
from flashstore.torch._async_save import AsyncSave, finish_async_save
from flashstore.torch._description import BLOB, Description, read_description
from flashstore.torch._history import History
from flashstore.torch._matching import plan_load
from flashstore.torch._regions import Regions, Tensors
from flashstore.torch._steps import StepHold, find_stepped, wait_for_reads

# Programs update weights in place, but replace small tensors such as counters and generators'
# states.
REPLACEABLE_BYTES = 64 << 10


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A description is thousands of short-lived containers. Collections would count them as old,
    and every few saves start a full one, which takes longer than the whole call."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class LiveCheckpoint:
    """The result of `Checkpointer.checkpoint()`. Leaving a `with` block aborts it, unless it was
    committed."""

    def __init__(
        self, state: object, regions: Regions, begin: Callable[[], Checkpoint], history: History
    ) -> None:
        self._state, self._regions, self._begin_in_c = state, regions, begin
        self._history = history
        self._can_cut, self._is_over = True, False
        self._begin(Description(state))

    def _begin(self, description: Description) -> None:
        stepped = find_stepped(description.tensors)
        self._regions.bind(description.tensors, REPLACEABLE_BYTES, stepped)
        self._regions.fill_copies(description.tensors)
        self._checkpoint = self._begin_in_c()

    @property
    def ready(self) -> bool:
        """Whether the next step, the cut or the commit, would not have to wait."""
        return self._checkpoint.ready

    def cut(
        self, *streams: torch.cuda.Stream, labels: Labels | None = None, pinned: bool = False
    ) -> None:
        """The pause: captures the state as it is once these streams, or all, are idle. If large
        tensors were added, removed or replaced since the beginning, it takes as long as a save."""
        if not self._can_cut:
            raise InvalidError("this checkpoint was cut already, or is over")
        self._regions.lineage.label(labels, pinned=pinned)
        description = Description(self._state)
        self._can_cut = False
        if not self._regions.still_fit(description.tensors):
            self._checkpoint.abort()
            self._begin(description)
        copying = self._regions.fill_copies(description.tensors, streams)
        self._regions.lineage.set_blob(BLOB, description.blob)
        self._checkpoint.cut(*((*streams, *copying) if streams else ()))

    def commit(self) -> int:
        """Waits for the background, makes the snapshot durable, and returns its generation."""
        if self._can_cut:
            raise InvalidError("this checkpoint was not cut yet: cut it first")
        try:
            return self._history.commit(self._checkpoint.commit)
        finally:
            self.abort()

    def abort(self) -> None:
        if not self._is_over:
            self._checkpoint.abort()
            self._regions.drop_copies()
            self._can_cut, self._is_over = False, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()


class Checkpointer:
    """Ties a state to a lineage, and keeps the buffers between saves. It looks at the state afresh
    each time, so tensors and values may come and go. For one thread at a time."""

    lineage: Lineage

    def __init__(
        self,
        state: object,
        store: Store | Location,
        lineage: str,
        *,
        keep_last: int | None = None,
        compress: bool = False,
        deltas: bool = False,
        bases_on_gpu: bool = False,
    ) -> None:
        """`compress`, `deltas` and `bases_on_gpu` are those of Lineage.encode()."""
        self._state = state
        with using(store, "open_or_create") as opened:
            self.lineage = opened.lineage(lineage)
            self._history = History(opened, lineage)
        self.lineage.retain(keep_last=keep_last)
        self.lineage.encode(compress=compress, deltas=deltas, bases_on_gpu=bases_on_gpu)
        self._regions = Regions(self.lineage)
        self._live: LiveCheckpoint | None = None

    def _require_idle(self) -> None:
        finish_async_save(self._history)
        if self._live and not self._live._is_over:
            raise InvalidError(
                f"lineage {self.lineage.name!r} has a checkpoint under way: commit or abort it"
            )

    def _require_up_to_date(self) -> None:
        history = self._history
        if history.last_saved == history.seen.newest:
            return  # the library's own check suffices
        if history.own_newest != history.seen.newest:
            # The handle catches up with this process, and from then on notices any other commit.
            with suppress(Error):
                self.lineage.restore(names=[])
        history.require_up_to_date()

    def prepare(self) -> None:
        """Optional: makes the buffers now, so that the first save or load runs at full speed."""
        self._require_idle()
        tensors = Description(self._state).tensors
        self._regions.bind(tensors, stepped=find_stepped(tensors))
        self.lineage.prepare()
        self._regions.drop_copies()

    def save(
        self,
        *,
        progress: Progress | None = None,
        labels: Labels | None = None,
        pinned: bool = False,
    ) -> int:
        """Returns the new generation once it is durable. The state must not change meanwhile.

        It raises ConflictError if another process or Checkpointer has saved to the lineage since
        this one last saved or loaded."""
        return self._save(progress, labels, pinned, is_long_lived=True)

    @_without_garbage_collection()
    def _bind_state(self) -> Tensors:
        """Gives the lineage the state as it is now, and returns the tensors that only an
        optimizer's step writes."""
        description = Description(self._state)
        self._require_up_to_date()
        stepped = find_stepped(description.tensors)
        self._regions.bind(description.tensors, stepped=stepped)
        self._regions.fill_copies(description.tensors)
        self.lineage.set_blob(BLOB, description.blob)
        return stepped

    def _save(
        self, progress: Progress | None, labels: Labels | None, pinned: bool, is_long_lived: bool
    ) -> int:
        self._require_idle()
        self.lineage.label(labels, pinned=pinned)
        try:
            self._bind_state()
            return self._history.commit(
                partial(self.lineage.save, progress=progress), is_long_lived
            )
        finally:
            self._regions.drop_copies()

    def save_async(
        self,
        *,
        background_bytes_per_second: int | None = None,
        background_multiprocessors: int | None = None,
        labels: Labels | None = None,
        pinned: bool = False,
    ) -> AsyncSave:
        """Saves the state as it is now, while training goes on. The optimizers' parameters and
        state are read in the background, and the next step waits until they have been. If anything
        else writes them before that, the save fails with ConflictError.

        It first waits for the lineage's last such save, and raises that one's error if result()
        has not."""
        self._require_idle()
        self.lineage.label(labels, pinned=pinned)
        with ExitStack() as cleanup:
            cleanup.callback(self._regions.drop_copies)
            hold = cleanup.enter_context(StepHold(self._bind_state()))
            checkpoint = self.lineage.checkpoint(
                background_bytes_per_second=background_bytes_per_second,
                background_multiprocessors=background_multiprocessors,
                seal_in_place=True,
            )
            # It stores what does not fit in staging memory, which can take long.
            interruptibly(cleanup.enter_context(checkpoint).cut, checkpoint._switch)
            return AsyncSave(checkpoint, hold, self._history, cleanup.pop_all())

    def load(self, generation: int | None = None, *, strict: bool = True) -> int:
        """Loads a generation, by default the newest, into the state's own tensors, arrays and
        containers, fetching only what differs. Returns the generation.

        What the state cannot hold raises MismatchError and leaves it as it was. If `strict`, so
        does a key that only one side has."""
        self._require_idle()
        wait_for_reads()
        overwritten: set[str] = set()

        def attempt(number: int) -> int:
            saved = read_description(self.lineage, number)
            restore = partial(self._regions.restore, number)
            Load(plan_load(self._state, saved, restore, strict)).run(overwritten)
            return number

        self._history.last_saved = None  # the handle moves on even if the load is refused
        try:
            loaded, newest = self._history.read(generation, attempt)
        except MismatchError as error:
            if not overwritten:
                raise
            raise ConflictError(
                f"a snapshot of {self.lineage.name!r} was forgotten when it was half loaded, and "
                "the one after it does not fit the state"
            ) from error
        self._history.note_load(newest)
        return loaded

    def resume(self, *, strict: bool = True) -> int | None:
        """Loads the newest snapshot and returns its generation, or returns None if the lineage has
        none yet. Any other failure raises, so that a job never starts afresh by mistake."""
        self._require_idle()
        return self.load(strict=strict) if self._history.has_snapshot() else None

    def checkpoint(
        self,
        *,
        background_bytes_per_second: int | None = None,
        background_multiprocessors: int | None = None,
        max_rounds: int | None = None,
    ) -> LiveCheckpoint:
        """Begins a checkpoint: changed pages are stored in the background while writes go on."""
        self._require_idle()
        self._require_up_to_date()
        begin = partial(
            self.lineage.checkpoint,
            background_bytes_per_second=background_bytes_per_second,
            background_multiprocessors=background_multiprocessors,
            max_rounds=max_rounds,
        )
        self._live = LiveCheckpoint(self._state, self._regions, begin, self._history)
        return self._live

    def close(self) -> None:
        """Waits for the commit of save_async(), and raises its error if result() has not. An
        interruption cancels that save."""
        with self._history, self.lineage:
            finish_async_save(self._history, cancels=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
