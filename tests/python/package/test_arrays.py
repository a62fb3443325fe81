"""Each way of handing memory over reaches the memory itself. NumPy is the real exporter; the CUDA
array interface is given host addresses here, and a GPU's in tests/python/pytorch."""

import array
import gc
import mmap
import weakref

import numpy
import pytest
from helpers import PAGE, noise

from flashstore import InvalidError, Memory


class DLPack:
    def __init__(self, held):
        self.__dlpack__ = held.__dlpack__


class OldDLPack:
    def __init__(self, held):
        self.__dlpack__ = lambda stream=None: held.__dlpack__()


class CudaArray:
    def __init__(self, held):
        self.held, self.__cuda_array_interface__ = held, held.__array_interface__


WRAPPERS = [lambda held: held, memoryview, DLPack, OldDLPack, CudaArray]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7, 1, 9000)])
def test_saves_from_and_restores_to_the_array_itself(store, wrap, shape):
    values = numpy.array(numpy.random.default_rng(1).random(shape))
    expected = values.copy()
    lineage = store.lineage("run")
    lineage.add("values", wrap(values))
    lineage.save()
    values[...] = 0
    lineage.restore()
    assert numpy.array_equal(values, expected)
    assert store.snapshot("run").read("values") == expected.tobytes()


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_slice_starts_at_its_own_first_item(wrap):
    values = numpy.arange(100, dtype=numpy.int16).reshape(10, 10)
    assert Memory.of(wrap(values[3:5])) == Memory(values.ctypes.data + 60, 40)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("view", [lambda a: a.T, lambda a: a[::2], lambda a: a[::-1]])
def test_refuses_what_is_not_contiguous(store, wrap, view):
    with pytest.raises(InvalidError, match="region 'odd' is not contiguous"):
        store.lineage("run").add("odd", wrap(view(numpy.ones((4, 4)))))


@pytest.mark.parametrize("wrap", [memoryview, DLPack, CudaArray])
def test_never_restores_to_what_is_read_only(store, wrap):
    frozen, other = numpy.frombuffer(bytes(noise(PAGE)), numpy.uint8), noise(10)
    lineage = store.lineage("run")
    lineage.add("frozen", wrap(frozen))
    lineage.add("other", other)
    lineage.save()
    other[:] = bytes(10)
    with pytest.raises(InvalidError, match="region 'frozen' is read-only"):
        lineage.restore()
    assert other == bytes(10)
    with pytest.raises(InvalidError, match="read-only"):
        store.snapshot("run").read_into("frozen", wrap(frozen))
    lineage.restore(names=["other"])
    assert other == noise(10)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_keeps_an_array_alive_until_it_is_removed(store, wrap):
    values = numpy.ones(1000)
    alive = weakref.ref(values)
    lineage = store.lineage("run")
    lineage.add("values", wrap(values))
    del values
    gc.collect()
    assert alive() is not None
    lineage.remove("values")
    gc.collect()
    assert alive() is None


def test_a_buffer_cannot_move_while_it_is_a_region(store):
    data = noise(100)
    with store.lineage("run") as lineage:
        lineage.add("data", data)
        with pytest.raises(BufferError):
            data.extend(bytes(PAGE))
    data.extend(bytes(PAGE))


def test_takes_other_buffers_and_dtypes():
    assert Memory.of(array.array("d", [1, 2])).size == 16
    assert Memory.of(mmap.mmap(-1, PAGE)).size == PAGE
    assert Memory.of(numpy.zeros(3, "datetime64[s]")).size == 24
    assert Memory.of(numpy.zeros(3, [("Offset", "i4"), ("b", "f8")])).size == 36


def test_refuses_what_is_not_plain_memory(store):
    lineage = store.lineage("run")
    with pytest.raises(InvalidError, match=r"region 'objects'.*Python objects"):
        lineage.add("objects", numpy.array([{}, []], dtype=object))
    with pytest.raises(TypeError, match=r"region 'list' must be .* not list"):
        lineage.add("list", [1, 2])
