import pytest
from helpers import PAGE, flip_a_bit_in_the_largest_file, noise

import flashstore
from flashstore import Follower, Store

SIZE = 10 * PAGE


def save(store, seed):
    with store.lineage("run") as lineage:
        lineage.add("data", noise(SIZE, seed))
        return lineage.save()


def test_ranks_commit_together(store):
    data = [noise(SIZE, rank) for rank in range(2)]
    ranks = [store.lineage("run", rank=rank, rank_count=2) for rank in range(2)]
    for lineage, memory in zip(ranks, data, strict=True):
        lineage.add("data", memory)
    with ranks[1].checkpoint() as checkpoint:
        checkpoint.cut()
        parts = [checkpoint.part(), ranks[0].save_part()]
    with pytest.raises(flashstore.InvalidError):
        store.commit_group("run", parts[:1])
    assert store.snapshots() == []
    assert store.commit_group("run", parts) == store.latest_generation("run") == 1
    assert store.snapshots()[0].rank_count == 2
    data[1][:] = bytes(SIZE)
    ranks[1].restore(1)
    assert data[1] == store.snapshot("run", rank=1).read("data") == noise(SIZE, 1)


@pytest.mark.parametrize("is_replica", [True, False])
def test_a_copy_sends_what_the_target_lacks(store, is_replica):
    target = Store("target", replica_of=store if is_replica else None)
    save(store, 1)
    first = flashstore.copy(store, target, "run")
    assert first.sent_bytes > SIZE and first.was_resealed != is_replica
    save(store, 1)
    assert flashstore.copy(store, target, "run", keep_last=1).sent_bytes < PAGE
    assert [each.generation for each in target.snapshots()] == [2]
    assert target.snapshot("run").read("data") == noise(SIZE, 1)


def test_a_follower_copies_and_reports_in_the_background(store):
    target, reports = Store("target"), []
    save(store, 1)
    flip_a_bit_in_the_largest_file("store")
    with Follower(store, target, report=lambda *report: reports.append(report)) as follower:
        follower.wait("run", save(store, 2), timeout=60)
    assert target.snapshot("run").read("data") == noise(SIZE, 2)
    assert isinstance(reports[0][1], flashstore.DamagedError)
    assert (reports[-1][0], reports[-1][1].source_generation) == ("run", 2)
