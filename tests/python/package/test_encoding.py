import threading

import numpy as np
import pytest
from helpers import flip_a_bit_in_the_largest_file

import flashstore


def weights(dtype):
    return np.random.default_rng(1).normal(0, 0.02, 300_000).astype(dtype)


@pytest.mark.parametrize(("dtype", "most"), [("float16", 0.9), ("float32", 0.86), (">f4", 1.01)])
def test_an_array_tells_its_dtype(store, dtype, most):
    array, lineage = weights(dtype), store.lineage("model")
    lineage.encode(compress=True)
    lineage.add("weights", array)
    lineage.save()
    assert (most - 0.03) * array.nbytes < lineage.stats.storage_bytes < most * array.nbytes
    assert store.snapshot("model").read("weights") == array.tobytes()


def test_bytes_can_be_given_a_dtype(store):
    data, lineage = weights("float32").tobytes(), store.lineage("model")
    lineage.encode(compress=True)
    lineage.add("weights", data, dtype=np.float32)
    lineage.save()
    usage = store.encoded_usage()
    assert usage.compressed_plain_bytes == len(data) > usage.compressed_bytes


def publish_two(store):
    array, lineage = weights("float32"), store.lineage("model")
    lineage.encode(deltas=True)
    lineage.add("weights", array)
    lineage.save()
    first = array.copy()
    array[::200] += 1
    lineage.save()
    assert lineage.stats.storage_bytes < array.nbytes / 80
    reader = store.lineage("model")
    reader.add("weights", first)
    return reader, first, array


def test_a_restore_writes_only_within_its_pause_and_leaves_it_on_the_same_thread(store):
    reader, held, newest = publish_two(store)
    lock, seen = threading.RLock(), []

    class Pause:
        def __enter__(self):
            lock.acquire()
            seen.append(np.array_equal(held, weights("float32")))

        def __exit__(self, *_):
            seen.append(np.array_equal(held, newest))
            lock.release()

    assert reader.restore(pause=Pause()) == 2
    assert seen == [True, True]


def test_a_pause_that_raises_or_a_damaged_base_leaves_the_memory_as_it_was(store):
    reader, held, _ = publish_two(store)

    class Refusal:
        def __enter__(self):
            raise TimeoutError

        def __exit__(self, *_):
            pass

    with pytest.raises(TimeoutError):
        reader.restore(pause=Refusal())
    assert np.array_equal(held, weights("float32"))

    held[:] = 7
    flip_a_bit_in_the_largest_file("store")
    with pytest.raises(flashstore.DamagedError, match="fails authentication"):
        reader.restore(pause=Refusal())
    assert (held == 7).all()
