import dataclasses
import gc
import hashlib
import pickle
import select
import threading
import weakref

import numpy
import pytest
from helpers import flip_a_bit_in_the_largest_file

import flashstore
from flashstore import InvalidError, kv
from flashstore.kv import Batch, Outcome, Place

BLOCKS, LAYERS, MIB = 64, 4, 1 << 20
SPACE = kv.Namespace("model", dtype="uint16")


def hashes(count, start=0):
    return [hashlib.sha256(b"%d" % i).digest() for i in range(start, start + count)]


@pytest.fixture
def memory():
    """By layer, keys or values, block, token and channel."""
    return numpy.random.default_rng(1).integers(
        1 << 16, size=(LAYERS, 2, BLOCKS, 16, 32), dtype="u2"
    )


def options(memory, **more):
    arrays = [half for layer in memory for half in layer]
    return kv.Options([kv.Group.of(arrays, bands=2)], 8 * MIB, **more)


def test_pages_come_back_into_other_blocks(memory):
    expected = memory.copy()
    expected[:, :, 20:23] = memory[:, :, 5:8]
    with kv.Cache(options(memory)) as cache:
        cache.put(Batch.chain(SPACE, hashes(3), [5, 6, 7])).wait()
        wanted = Batch(SPACE, hashes(5), range(20, 25))
        assert cache.lookup(wanted) == 3
        assert wanted.places == [Place.IN_POOL] * 3 + [Place.NOWHERE] * 2
        assert (cache.lookup(wanted[[4, 1]]), cache.lookup(wanted[[4, 1]], "each")) == (0, 1)
        assert cache.lookup(Batch(kv.Namespace("model", tenant="other"), hashes(3))) == 0
        request = cache.get(wanted)
        with pytest.raises(flashstore.NotFoundError):
            request.wait(10)
        assert request.outcomes() == [Outcome.DONE] * 3 + [Outcome.MISSING] * 2
        assert (request.poll(), request.failures()) == (0, [3, 4])
        assert select.select([request], [], [], 0)[0]
    assert numpy.array_equal(memory, expected)


@pytest.mark.parametrize("axes", [(2, 0, 1, 3, 4), (0, 2, 1, 3, 4), (0, 1, 2, 4, 3)])
def test_any_layout_whose_blocks_are_runs_will_do(memory, axes):
    laid_out = numpy.ascontiguousarray(memory.transpose(axes)).transpose(numpy.argsort(axes))
    cache = kv.Cache(options(laid_out))
    cache.put(Batch(SPACE, hashes(1), [3])).wait()
    cache.get(Batch(SPACE, hashes(1), [BLOCKS - 1])).order()
    memory[:, :, -1] = memory[:, :, 3]
    assert numpy.array_equal(laid_out, memory)


def test_an_unsupported_layout_is_named(memory):
    keys = memory[0, 0]
    for arrays, words in [
        ([keys, keys[:, :, :5]], r"array 1, of shape \[64, 16, 5\] .* has gaps"),
        ([keys[::-1]], "run backwards"),
        ([keys, keys[:9]], r"as many blocks each, not \[9, 64\]"),
        ([keys[:0]], "no blocks"),
    ]:
        with pytest.raises(InvalidError, match=words):
            kv.Group.of(arrays)
    short = kv.Fragment(1024, flashstore.Memory.of(keys))
    with pytest.raises(InvalidError, match=r"fragment 0 of group 0 .* 65 blocks need"):
        kv.Cache(kv.Options([kv.Group([short], BLOCKS + 1)], MIB))
    keys.flags.writeable = False
    with pytest.raises(InvalidError, match="read-only"):
        kv.Cache(kv.Options([kv.Group.of([keys])], MIB))


def test_a_batch_is_sliced_joined_and_pickled():
    batch = Batch.chain(SPACE, [b"a", b"b", b"c"], numpy.arange(3), groups=7)
    batch.versions = [1, 2, 1 << 63]
    assert SPACE.id != kv.Namespace("other").id
    copy = pickle.loads(pickle.dumps(Batch.join([batch[1:], batch[:0], batch[5:], batch[::-2]])))
    assert (copy.namespace, copy.blocks, copy.groups) == (SPACE, [1, 2, 2, 0], [7] * 4)
    assert (copy.versions[1], copy.hashes[0]) == (1 << 63, b"b".ljust(32, b"\0"))
    assert Batch.chain(SPACE, [], []).blocks == []


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (([bytes(33)],), InvalidError),
        ((["text"],), TypeError),
        (([b"a"], [1, 2]), InvalidError),
        (([b"a"], [-1]), InvalidError),
        (([b"a"], [1 << 32]), InvalidError),
    ],
)
def test_a_bad_page_is_refused_and_never_cut_to_fit(arguments, error):
    with pytest.raises(error):
        Batch(SPACE, *arguments)


def test_pins_keep_pages_until_they_are_closed(memory):
    settings = options(memory)
    cache, first = kv.Cache(settings), Batch(SPACE, hashes(1), [0])

    def flood(start):
        for at in range(start, start + 2 * settings.slot_count(), 32):
            cache.put(Batch(SPACE, hashes(32, at), range(32))).wait()

    cache.put(first).wait()
    with cache.pin(first) as pins:
        flood(1)
        assert pins.hits == cache.lookup(first) == 1
    flood(100_000)
    assert cache.lookup(first) == 0


def test_handles_may_be_closed_in_any_order_and_keep_the_memory_alive(memory, store):
    copy = memory.copy()
    alive = weakref.ref(copy)
    cache = kv.Cache(options(copy, store=store, tier_bytes=64 * MIB))
    del copy
    store.close()
    batch = Batch(SPACE, hashes(8), range(8))
    request = cache.put(batch)
    cache.flush()
    pins = cache.pin(batch)
    waiter = threading.Thread(target=cache.get(batch).poll)
    gc.collect()
    assert alive() is not None
    waiter.start()
    cache.close()
    waiter.join()
    pins.close()
    assert request.failures() == [] and alive() is None
    with pytest.raises(InvalidError, match="the KV cache is closed"):
        cache.lookup(batch)


def test_the_tier_outlives_the_cache_and_damage_in_it_is_reported(memory, store):
    original, batch = memory.copy(), Batch.chain(SPACE, hashes(BLOCKS), range(BLOCKS))
    settings = options(memory, store=store, tier_bytes=64 * MIB)
    with kv.Cache(settings) as cache:
        cache.put(batch)
        cache.flush(60)
    memory[...] = 0
    with kv.Cache(settings) as cache:
        assert cache.lookup(batch) == BLOCKS and set(batch.places) == {Place.IN_TIER}
        cache.prefetch(batch).wait()
        cache.get(batch).wait()
    assert numpy.array_equal(memory, original)
    flip_a_bit_in_the_largest_file("store")
    with kv.Cache(settings) as cache:
        request = cache.get(batch)
        with pytest.raises(flashstore.DamagedError):
            request.wait()
        assert len(request.failures()) == cache.stat().failed_tags == 1
        cache.clear()
        assert cache.lookup(batch, "each") == 0


def test_stats_and_events(memory):
    cache = kv.Cache(options(memory, event_capacity=100))
    batch = Batch.chain(SPACE, hashes(2), [0, 1])
    cache.put(batch).wait()
    cache.remove(batch[1:])
    cache.lookup(batch)
    first, second = hashes(2)
    assert list(map(dataclasses.astuple, cache.events())) == [
        (first, bytes(32), SPACE.id, 0, kv.EventKind.STORED, Place.IN_POOL),
        (second, first, SPACE.id, 0, kv.EventKind.STORED, Place.IN_POOL),
        (second, first, SPACE.id, 0, kv.EventKind.EVICTED, Place.IN_POOL),
    ]
    stats = cache.stat()
    assert (stats.pool_hits, stats.misses, sum(stats.put_latency.buckets)) == (1, 1, 1)
    assert 'model="é"' in cache.metrics({"model": "é"})


def test_the_parts_work_apart(memory, store):
    settings = options(memory, store=store, tier_bytes=64 * MIB)
    elsewhere = pickle.loads(pickle.dumps([each.without_memory() for each in settings.groups]))
    directory = kv.Directory(kv.Options(elsewhere, settings.pool_bytes))
    pool, tier = kv.Pool(settings), kv.Tier(settings)
    batch = Batch.chain(SPACE, hashes(4), range(4))
    directory.reserve(batch)
    assert batch.places == [Place.RESERVED] * 4
    pool.put(batch).wait()
    tier.write(pool, batch).wait()
    directory.commit(batch)
    directory.release(batch)

    found = Batch(SPACE, hashes(5), range(10, 15))
    assert directory.lookup(found, pin=True) == tier.lookup(found[:]) == 4
    pool.get(found[:4]).wait()
    assert numpy.array_equal(memory[:, :, 10:14], memory[:, :, :4])

    batch.slots, batch.versions = range(30, 34), 99
    tier.read(pool, batch).wait()
    pool.get(Batch.of_slots(range(30, 34), 99, range(40, 44))).wait()
    assert numpy.array_equal(memory[:, :, 40:44], memory[:, :, :4])
    pool.close()
    with pytest.raises(InvalidError, match="the KV pool is closed"):
        tier.read(pool, batch)


def test_a_batch_is_taken_apart_and_mended_by_runs():
    batch = Batch(None, [bytes([number]) for number in range(6)], range(6))
    batch.places = [1, 1, 0, 3, 0, 0]
    assert batch.runs(Place.NOWHERE) == [range(2, 3), range(4, 6)]
    assert batch.at(Place.NOWHERE).blocks == [2, 4, 5]
    assert (batch.runs(Place.IN_TIER), len(batch.at(Place.IN_TIER))) == ([], 0)
    batch[range(4, 6)] = batch[:2]
    assert batch.blocks == [0, 1, 2, 3, 0, 1]
    with pytest.raises(InvalidError, match="1 pages cannot replace 2"):
        batch[range(2)] = batch[:1]
    with pytest.raises(IndexError):
        batch[range(5, 7)] = batch[:2]
