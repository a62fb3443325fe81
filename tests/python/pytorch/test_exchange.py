"""PyTorch's and CuPy's arrays and streams, given to the package's core as they are."""

import pytest
import torch
from states import frozen, queue_a_slow_write

import flashstore
from flashstore import InvalidError, Memory, kv
from flashstore.torch import Checkpointer, load, save


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.bool])
def test_a_tensor_is_a_region_through_dlpack(store, device, dtype):
    tensor = torch.rand(100, 999, device=device).to(dtype)[3:]
    assert Memory.of(tensor) == Memory(tensor.data_ptr(), tensor.nbytes)
    expected, lineage = frozen(tensor), store.lineage("run")
    lineage.add("tensor", tensor)
    lineage.save()
    tensor.view(torch.uint8).zero_()
    lineage.restore()
    assert frozen(tensor) == expected
    kind = store.snapshot("run").regions["tensor"].kind
    assert kind.name == {"cpu": "HOST", "cuda": "GPU"}[device]


def test_pytorchs_own_refusal_is_passed_on(store, device):
    with pytest.raises(InvalidError, match=r"region 'weight'.*detach"):
        store.lineage("run").add("weight", torch.ones(2, device=device, requires_grad=True))


@pytest.mark.gpu
def test_cupy_arrays_streams_and_the_cuda_array_interface(store):
    cupy = pytest.importorskip("cupy")
    tensor = torch.rand(100_000, device="cuda")
    array, lineage = cupy.from_dlpack(tensor), store.lineage("run")
    interface_alone = type(
        "Array", (), {"__cuda_array_interface__": array.__cuda_array_interface__}
    )
    assert Memory.of(interface_alone()) == Memory.of(array) == Memory.of(tensor)
    lineage.add("array", array, tracking="marks")
    lineage.save()
    stream = cupy.cuda.ExternalStream(queue_a_slow_write(tensor[:10], 7).cuda_stream)
    flashstore.mark(array[:10], stream=stream)
    with lineage.checkpoint() as checkpoint:
        checkpoint.cut(stream)
        checkpoint.commit()
    assert store.snapshot("run").read("array") == tensor.cpu().numpy().tobytes()


WRITTEN = {
    "plain": lambda: torch.zeros(300, 300, device="cuda"),
    "transposed": lambda: torch.zeros(300, 300, device="cuda").T,
    "small": lambda: torch.zeros(3, device="cuda"),
    "pinned": lambda: torch.zeros(300, 300).pin_memory(),
}


@pytest.mark.gpu
@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize("way", ["save", "cut", "cut on its stream"])
def test_a_write_that_is_queued_on_another_stream_is_waited_for(store, kind, way):
    tensor = WRITTEN[kind]()
    checkpointer = Checkpointer(tensor, store, "run")
    checkpointer.save()  # making buffers would wait for the GPU by itself
    if way == "save":
        queue_a_slow_write(tensor, 7)
        checkpointer.save()
    else:
        with checkpointer.checkpoint() as checkpoint:
            stream = queue_a_slow_write(tensor, 7)
            checkpoint.cut(*([] if way == "cut" else [stream]))
            checkpoint.commit()
    assert load(store, "run").eq(7).all()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", WRITTEN)
def test_a_load_comes_after_the_writes_queued_before_it(store, kind):
    tensor = WRITTEN[kind]()
    save(torch.ones_like(tensor), store, "run")
    checkpointer = Checkpointer(tensor, store, "run")
    checkpointer.load()
    queue_a_slow_write(tensor, 7)
    checkpointer.load()
    torch.cuda.synchronize()
    assert tensor.eq(1).all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_kv_pages_move_between_views_of_a_tensor_in_stream_order(device, dtype):
    memory = torch.rand(4, 32, 2, 16, 4, 128, device=device).to(dtype)
    bits = memory.view(torch.uint8)
    halves = [layer[:, half].transpose(1, 2) for layer in memory for half in range(2)]
    space, hashes = kv.Namespace("model"), [b"a", b"b"]
    with kv.Cache(kv.Options([kv.Group.of(halves, bands=2)], pool_bytes=32 << 20)) as cache:
        stream = queue_a_slow_write(bits[:, 3], 7) if device == "cuda" else None
        if stream is None:
            bits[:, 3] = 7
        cache.put(kv.Batch.chain(space, hashes, [3, 4]), stream).wait()
        request = cache.get(kv.Batch(space, hashes, torch.tensor([20, 9])))
        request.order(torch.cuda.current_stream() if device == "cuda" else None)
        assert bits[:, 20].eq(7).all() and torch.equal(bits[:, 9], bits[:, 4])
        request.wait()
