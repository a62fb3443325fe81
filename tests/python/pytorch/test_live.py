import time

import pytest
import torch
from states import frozen, train, training_state

from flashstore import InvalidError
from flashstore.torch import Checkpointer, load, save


def test_holds_the_state_at_the_cut_while_training_goes_on(store, device):
    state = train(training_state(1, device))
    checkpointer = Checkpointer(state, store, "run")
    for generation in (1, 2):
        with checkpointer.checkpoint() as checkpoint:
            while not checkpoint.ready:
                train(state)
            state["generator"] = torch.rand(5) if generation == 1 else state["generator"] + 1
            at_the_cut = frozen(train(state))
            checkpoint.cut()
            train(state, 2)
            assert checkpoint.commit() == generation
        assert frozen(load(store, "run")) == at_the_cut != frozen(state)


def test_what_an_optimizer_rewrites_is_stored_once(store, device):
    state = train(training_state(1, device), 2)
    checkpointer = Checkpointer(state, store, "run")
    with checkpointer.checkpoint() as checkpoint:
        while not checkpoint.ready:
            time.sleep(0.001)
        train(state)
        checkpoint.cut()
        checkpoint.commit()
    stats = checkpointer.lineage.stats
    assert stats.moved_bytes < 1.05 * stats.logical_bytes


def test_replacing_a_small_tensor_keeps_what_was_copied_ahead(store, device):
    state = {"weights": torch.rand(1 << 20, device=device), "count": torch.ones(1, device=device)}
    checkpointer = Checkpointer(state, store, "run")
    with checkpointer.checkpoint() as checkpoint:
        while not checkpoint.ready:
            state["count"] = state["count"] + 1
        state["count"] = state["count"] + 1
        checkpoint.cut()
        checkpoint.commit()
    assert checkpointer.lineage.stats.rounds >= 1
    assert checkpointer.lineage.stats.precopy_bytes >= 4 << 20
    assert frozen(load(store, "run")) == frozen(state)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.update(big=state["big"] + 1),
        lambda state: state.update(big=state["big"].T),
        lambda state: state.update(small=torch.cat([state["small"], state["small"]])),
        lambda state: state.update(new=state["big"] * 2),
        lambda state: state.pop("big"),
    ],
)
def test_tensors_may_come_go_and_move_before_the_cut(store, device, change):
    state = {"big": torch.rand(300, 300, device=device), "small": torch.rand(3, device=device)}
    with Checkpointer(state, store, "run").checkpoint() as checkpoint:
        change(state)
        checkpoint.cut()
        checkpoint.commit()
    assert frozen(load(store, "run")) == frozen(state)


def test_a_step_out_of_order_changes_nothing(store):
    state = {"weights": torch.rand(5), "step": 1}
    checkpointer = Checkpointer(state, store, "run")
    with checkpointer.checkpoint() as checkpoint:
        for step in (checkpoint.commit, checkpointer.save, checkpointer.load):
            with pytest.raises(InvalidError):
                step()
        checkpoint.cut()
        at_the_cut = frozen(state)
        state["weights"] += 1
        with pytest.raises(InvalidError, match="cut already"):
            checkpoint.cut()
        checkpoint.commit()
    assert frozen(load(store, "run")) == at_the_cut


def test_an_exception_in_the_block_aborts_it(store):
    checkpointer = Checkpointer({"weights": torch.rand(5)}, store, "run")
    with pytest.raises(KeyError), checkpointer.checkpoint() as checkpoint:
        checkpoint.cut()
        raise KeyError
    assert checkpointer.save() == 1


def test_each_kind_of_save_takes_labels_for_that_snapshot_alone(store):
    state = {"weights": torch.ones(4)}
    save(state, store, "run", labels={"loss": torch.tensor(0.5)}, pinned=True)
    with Checkpointer(state, store, "run") as checkpointer:
        checkpointer.save(labels={"step": 2})
        checkpointer.save_async(labels={"step": 3}, pinned=True)
        with checkpointer.checkpoint() as checkpoint:
            checkpoint.cut(labels={"step": 4})
            checkpoint.commit()
        with checkpointer.checkpoint() as aborted:
            aborted.cut(labels={"step": 5}, pinned=True)
        checkpointer.save()
    assert [(each.labels, each.is_pinned) for each in store.snapshots()] == [
        ({"loss": "0.5"}, True),
        ({"step": "2"}, False),
        ({"step": "3"}, True),
        ({"step": "4"}, False),
        ({}, False),
    ]
