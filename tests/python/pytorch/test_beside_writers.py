"""Loads beside a writer that forgets snapshots, and saves of a job that was replaced."""

import os
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from states import any_size, frozen  # noqa: F401

import flashstore
from flashstore import ConflictError, MismatchError
from flashstore.torch import Checkpointer, _history, load, load_into, save
from flashstore.torch.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def state(step, size=3):
    return {"step": step, "weights": torch.full((size,), float(step))}


def unwrapped(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except dcp.CheckpointException as error:
        raise error.failures[0][0] from None


def save_sharded(state, store, lineage, **options):
    unwrapped(dcp.save, state, storage_writer=Writer(store, lineage, **options))


def load_sharded(state, store, lineage, generation=None):
    unwrapped(dcp.load, state, storage_reader=Reader(store, lineage, generation))


def load_anew(state, store, lineage, generation=None):
    state.update(load(store, lineage, generation))


def as_another_process(call):
    """A simulation: the call runs here, without what this process remembers of its lineages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_history, "_seen", {})
        call()


def before_restore(monkeypatch, number, action):
    """Acts once, ahead of the restore of that number, from 0."""
    restore, calls = flashstore.Lineage.restore, iter(range(1000))

    def interrupted(*arguments, **options):
        if next(calls) == number:
            as_another_process(action)
        return restore(*arguments, **options)

    monkeypatch.setattr(flashstore.Lineage, "restore", interrupted)


WAYS = {
    "load": (save, load_anew, 2),
    "load_into": (save, load_into, 2),
    "distributed": (save_sharded, load_sharded, 3),
}
STEPS = [(way, number) for way, (_, _, restores) in WAYS.items() for number in range(restores)]


@pytest.mark.parametrize(("way", "number"), STEPS)
def test_a_load_of_the_newest_goes_on_to_the_new_newest(store, monkeypatch, way, number):
    write, read, _ = WAYS[way]
    write(state(1), store, "run")
    before_restore(monkeypatch, number, lambda: write(state(2), store, "run", keep_last=1))
    own = state(0)
    read(own, store, "run")
    assert frozen(own) == frozen(state(2))


@pytest.mark.parametrize(("way", "number"), STEPS)
def test_a_named_generation_that_is_forgotten_midway_is_a_conflict(store, monkeypatch, way, number):
    write, read, _ = WAYS[way]
    write(state(1), store, "run")
    before_restore(monkeypatch, number, lambda: write(state(2), store, "run", keep_last=1))
    with pytest.raises(ConflictError, match="run@1 was forgotten"):
        read(state(0), store, "run", 1)
    with pytest.raises(flashstore.NotFoundError):
        read(state(0), store, "run", 1)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("second", [state(2, size=4), {"step": 2}])
def test_half_of_one_generation_is_never_passed_off_as_loaded(store, monkeypatch, second):
    save(state(1), store, "run")
    restore, own = flashstore.Lineage.restore, state(0)

    def overtaken(lineage, generation=None, **options):
        restore(lineage, generation, **options)
        if generation == 1 and "weights" in options["names"]:
            save(second, store, "run", keep_last=1)
            raise ConflictError("simulated: the last page was collected")

    monkeypatch.setattr(flashstore.Lineage, "restore", overtaken)
    try:
        load_into(own, store, "run", strict=False)
    except ConflictError:
        assert own["weights"].tolist() == [1, 1, 1]
    except MismatchError:
        assert frozen(own) == frozen(state(0))
    else:
        assert frozen(own) == frozen(state(0) | second)


def test_a_reader_follows_to_another_layout_only_before_it_has_planned(store, monkeypatch):
    save_sharded(state(1), store, "run")
    reader, own = Reader(store, "run"), state(0, size=4)
    save_sharded(state(2, size=4), store, "run", keep_last=1)
    dcp.load(own, storage_reader=reader)
    assert frozen(own) == frozen(state(2, size=4)) and reader.generation == 2
    before_restore(monkeypatch, 0, lambda: save_sharded(state(3), store, "run", keep_last=1))
    with pytest.raises(ConflictError, match="run@2 was forgotten"):
        unwrapped(dcp.load, own, storage_reader=reader)


class Functions:
    def __init__(self):
        self.state = state(0)

    def save(self):
        save(self.state, "store", "run", keep_last=1)

    def load(self):
        load_into(self.state, "store", "run")


class NewTensors(Functions):
    def load(self):
        load_anew(self.state, "store", "run")


class Kept(Functions):
    def __init__(self):
        super().__init__()
        self.checkpointer = Checkpointer(self.state, "store", "run", keep_last=1)
        self.load = self.checkpointer.load

    def save(self):
        self.checkpointer.save()


class Live(Kept):
    def save(self):
        with self.checkpointer.checkpoint() as checkpoint:
            checkpoint.cut()
            checkpoint.commit()


class Sharded(Functions):
    def save(self):
        save_sharded(self.state, "store", "run", keep_last=1)

    def load(self):
        load_sharded(self.state, "store", "run")


class KeptWriter(Sharded):
    def __init__(self):
        super().__init__()
        self.writer = Writer("store", "run", keep_last=1)

    def save(self):
        unwrapped(dcp.save, self.state, storage_writer=self.writer)


def generations():
    with flashstore.Store("store") as store:
        return [each.generation for each in store.snapshots("run")]


@pytest.mark.parametrize("kind", [Functions, NewTensors, Kept, Live, Sharded, KeptWriter])
def test_a_replaced_job_cannot_save_until_it_loads(kind):
    old = kind()
    old.save(), old.save()
    for newest in (3, 5):
        as_another_process(lambda: kind().save())
        for _ in range(2):
            with pytest.raises(ConflictError):
                old.save()
        with pytest.raises(ConflictError):
            kind().save()
        assert generations() == [newest]
        old.load(), old.save()
    old.load()
    as_another_process(lambda: kind().save())
    with pytest.raises(ConflictError):
        old.save()


@pytest.mark.parametrize("kind", [Kept, Live, KeptWriter])
def test_a_writer_is_replaced_by_another_in_its_own_process(kind):
    old, new = kind(), kind()
    old.save(), new.load(), new.save()
    with pytest.raises(ConflictError):
        old.save()
    old.load(), old.save()


@pytest.mark.parametrize("kind", [Functions, Kept, Sharded])
def test_a_successor_that_commits_during_a_save_is_not_evicted(monkeypatch, kind):
    old, set_blob, waiting = kind(), flashstore.Lineage.set_blob, [lambda: kind().save()]
    old.save()

    def overtaken(*arguments):
        if waiting:
            as_another_process(waiting.pop())
        set_blob(*arguments)

    monkeypatch.setattr(flashstore.Lineage, "set_blob", overtaken)
    with pytest.raises(ConflictError):
        old.save()
    assert generations() == [2]


@pytest.mark.parametrize("kind", [Functions, Kept])
def test_a_job_that_found_nothing_to_load_is_replaced_too(kind):
    flashstore.Store("store").close()
    old = kind()
    with pytest.raises(flashstore.NotFoundError):
        old.load()
    as_another_process(lambda: kind().save())
    with pytest.raises(ConflictError):
        old.save()


def test_a_load_that_is_refused_does_not_end_the_conflict():
    old = Kept()
    old.save()
    as_another_process(lambda: save(state(1, size=4), "store", "run"))
    with pytest.raises(MismatchError):
        old.load()
    with pytest.raises(ConflictError):
        old.save()


def test_one_process_may_mix_the_ways_and_go_on_from_an_older_generation():
    functions, live = Functions(), Live()
    for step in (live.save, functions.save, live.save, functions.load, live.save, functions.save):
        step()
    save(state(1), "./store/", "run"), live.checkpointer.save(), save(state(2), "store", "run")
    assert live.checkpointer.load(7) == 7
    assert live.checkpointer.save() == 9


def test_a_checkpointer_outlives_its_store(store):
    checkpointer = Checkpointer(state(1), store, "run")
    store.close()
    assert [checkpointer.save(), checkpointer.load(), checkpointer.save()] == [1, 1, 2]


def test_a_lineage_that_was_forgotten_starts_again(store):
    save(state(1), store, "run")
    store.forget_lineage("run")
    save(state(2), store, "run")
    assert load(store, "run")["step"] == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_children_may_save_for_their_parent():
    save({"step": 1}, "store", "run")
    for step in (2, 3):
        if not (child := os.fork()):
            try:
                save({"step": step}, "store", "run")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    assert generations() == [1, 2, 3]


def test_a_writer_that_is_sent_to_another_process_takes_its_turn_along():
    job = KeptWriter()
    job.save()

    def save_there(sent):
        as_another_process(
            lambda: unwrapped(dcp.save, job.state, storage_writer=pickle.loads(sent))
        )

    save_there(pickle.dumps(job.writer))
    job.save()
    as_another_process(lambda: Sharded().save())
    with pytest.raises(ConflictError):
        save_there(pickle.dumps(job.writer))
