import threading
from contextlib import contextmanager

import pytest
import torch
import torch.distributed.checkpoint as dcp
from states import frozen

import flashstore.torch
from flashstore.torch import Checkpointer, Subscriber
from flashstore.torch.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

SIZE = 2 * (512 * 1024 + 300 * 200)


def weights(device, seed=1):
    generator = torch.Generator().manual_seed(seed)
    matrix, turned = (
        torch.randn(shape, generator=generator) for shape in [(512, 1024), (300, 200)]
    )
    matrix = matrix.to(device, torch.bfloat16)
    return {"matrix": matrix, "tied": matrix, "turned": turned.to(device, torch.bfloat16).T}


def step(state, seed):
    state["matrix"].view(-1)[seed::200] += 1
    state["turned"][seed] += 1


def added_bytes(store):
    return store.snapshots("run")[-1].added_bytes


def save_by_function(state, store):
    return lambda: flashstore.torch.save(state, store, "run", compress=True, deltas=True)


def save_by_checkpointer(state, store, **options):
    checkpointer = Checkpointer(state, store, "run", compress=True, deltas=True, **options)
    return lambda: checkpointer.save_async().result()


def save_with_bases_on_gpu(state, store):
    return save_by_checkpointer(state, store, bases_on_gpu=True)


def save_distributed(state, store):
    writer = Writer(store, "run", compress=True, deltas=True)
    return lambda: dcp.save(state, storage_writer=writer)


@pytest.mark.parametrize(
    "saver", [save_by_function, save_by_checkpointer, save_with_bases_on_gpu, save_distributed]
)
def test_every_way_of_saving_compresses_and_then_stores_deltas(store, device, saver):
    state, loaded = weights(device), weights(device, seed=2)
    save = saver(state, store)
    save()
    assert added_bytes(store) < 0.715 * SIZE
    for seed in range(2):
        step(state, seed)
        save()
        assert added_bytes(store) < SIZE / 50
    if saver is save_distributed:
        dcp.load(loaded, storage_reader=Reader(store, "run"))
    else:
        flashstore.torch.load_into(loaded, store, "run")
    assert frozen(loaded) == frozen(state)


def test_a_subscriber_fetches_the_deltas_that_it_lacks_and_writes_within_its_pause(store, device):
    state, served, seen = weights(device), weights(device, seed=2), []

    @contextmanager
    def pause():
        seen.append(frozen(served))
        yield
        seen.append(frozen(served))

    with (
        Checkpointer(state, store, "run", keep_last=1, deltas=True) as publisher,
        Subscriber(served, "store", "run") as subscriber,
    ):
        assert not subscriber.update()
        for steps in (1, 1, 3):
            before, published = frozen(served), 0
            for seed in range(steps):
                step(state, seed)
                generation = publisher.save()
                published += added_bytes(store)
            assert subscriber.update(pause=pause())
            assert seen[-2:] == [before, frozen(state)]
            assert subscriber.generation == generation
            assert subscriber.lineage.stats.storage_bytes < published
            assert not subscriber.update(pause=pause())
    assert len(seen) == 6 and published < SIZE / 20


def test_a_server_sees_only_whole_generations_beside_a_trainer_that_never_rests(store):
    state = {name: torch.zeros(200_000) + 0.5 for name in "ab"}
    served, lock = {name: torch.zeros(200_000) for name in "ab"}, threading.Lock()

    def train():
        with Checkpointer(state, "store", "run", keep_last=2, deltas=True) as publisher:
            for generation in range(1, 41):
                for tensor in state.values():
                    tensor[::1000] = generation
                publisher.save()

    def follow():
        while trainer.is_alive():
            subscriber.update(pause=lock)
        subscriber.update(pause=lock)

    with Subscriber(served, store, "run") as subscriber:
        trainer, follower = threading.Thread(target=train), threading.Thread(target=follow)
        trainer.start()
        follower.start()
        while follower.is_alive():
            follower.join(0.001)
            with lock:
                marks = torch.cat([tensor[::1000] for tensor in served.values()])
                assert (marks == (subscriber.generation or 0)).all()
        assert subscriber.generation == 40


def test_a_subscriber_refuses_other_tensors_and_a_generation_that_is_not_there(store):
    flashstore.torch.save(weights("cpu"), store, "run")
    served = weights("cpu", seed=2) | {"turned": torch.ones(200, 300), "more": torch.ones(1)}
    before = frozen(served)
    with Subscriber(served, store, "run") as subscriber:
        with pytest.raises(
            flashstore.MismatchError, match=r"(?s)'more' was not.*'turned' is float32"
        ):
            subscriber.update()
        with pytest.raises(flashstore.NotFoundError):
            subscriber.update(2)
        assert (frozen(served), subscriber.generation) == (before, None)
