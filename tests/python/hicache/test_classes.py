"""SGLang's own device pools and cache controller, driving our host pool."""

import threading
from types import SimpleNamespace

import pytest
import sglang
import torch
from layouts import LAYOUTS, contents
from sglang.srt.mem_cache import memory_pool
from sglang.srt.mem_cache.allocator import PagedTokenToKVPoolAllocator
from sglang.srt.mem_cache.hicache_storage import HiCacheStorageConfig
from sglang.srt.mem_cache.pool_host import base
from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost
from sglang.srt.mem_cache.registry import get_radix_cache_factory
from sglang.srt.mem_cache.storage import StorageBackendFactory
from sglang.srt.runtime_context import get_context, publish
from sglang.srt.server_args import ServerArgs

import flashstore.sglang
from flashstore import InvalidError, NotFoundError, UnsupportedError
from flashstore.sglang._assembly import _Strategy, create_cache
from flashstore.sglang._host_pool import tensors_of
from flashstore.sglang._identity import Identity
from flashstore.sglang._settings import Settings
from flashstore.sglang._storage import SealedStorage

TOKENS = 512


@pytest.fixture(scope="module", autouse=True)
def configuration():
    base.HICACHE_HOST_MEMORY_RESERVE_BYTES = 0  # or a pool of 2 MB would need 10 GiB free
    publish(ServerArgs(model_path="dummy", hicache_host_memory_mode="cache"), role="test")


def device_pool(layout, kind=None, **more):
    dtype = torch.float8_e4m3fn if layout.stored_as == torch.uint8 else layout.stored_as
    options = {"page_size": layout.page_size, "dtype": dtype, "layer_num": layout.layers}
    options |= {"size": TOKENS, "device": "cpu", "enable_memory_saver": False, **more}
    if layout.order == "mla":
        kind = kind or memory_pool.MLATokenToKVPool
        return kind(**options, kv_lora_rank=layout.width - 64, qk_rope_head_dim=64)
    options |= {"head_num": layout.heads, "head_dim": layout.width}
    kind = kind or memory_pool.MHATokenToKVPool
    return kind(**options, v_head_dim=layout.value_width, kv_cache_layout=layout.order)


def parameters(pool):
    allocator = PagedTokenToKVPoolAllocator(TOKENS, pool.page_size, pool.dtype, "cpu", pool, False)
    groups = dict.fromkeys(f"{each}_cache_group" for each in ("tp", "attn_cp", "attn_tp", "pp"))
    return SimpleNamespace(
        token_to_kv_pool_allocator=allocator,
        page_size=pool.page_size,
        mtp_draft_device_pools=(),
        sidecar_draft_device_pools=(),
        **groups,
    )


def controller_of(pool):
    built = _Strategy(Settings(), Identity(None, lambda: True)).build(
        cache=None,
        kvcache=pool,
        params=parameters(pool),
        server_args=None,
        load_cache_event=threading.Event(),
    )
    return built.cache_controller


def buffers(pool):
    is_mla = isinstance(pool, memory_pool.MLATokenToKVPool)
    return pool.kv_buffer if is_mla else pool.k_buffer + pool.v_buffer


def forms(tensors):
    return [(each.shape, each.stride(), each.dtype) for each in tensors]


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_layouts_of_the_transfer_tests_are_sglangs(name):
    layout = LAYOUTS[name]
    pool = device_pool(layout)
    assert forms(buffers(pool)) == forms(layout.tensors(TOKENS))
    assert forms(tensors_of(pool)) == forms(layout.pages(TOKENS))
    assert [each.data_ptr() for each in tensors_of(pool)] == [t.data_ptr() for t in buffers(pool)]


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_controller_backs_up_and_loads(name):
    layout = LAYOUTS[name]
    pool, size = device_pool(layout), layout.page_size
    for buffer, noise in zip(buffers(pool), layout.tensors(TOKENS), strict=True):
        buffer.copy_(noise)
    controller = controller_of(pool)
    source = controller.mem_pool_device_allocator.alloc(3 * size)
    expected = contents(layout.pages(TOKENS), slice(None))

    host_rows = controller.write(source)
    controller.ack_write_queue.pop().finish_event.synchronize()
    target = controller.load(host_rows)
    controller.start_loading()
    expected[target[::size] // size] = expected[source[::size] // size]
    assert not torch.equal(source, target)
    assert torch.equal(contents(tensors_of(pool), slice(None)), expected)


@pytest.mark.parametrize("is_cleared", [False, True])
def test_rows_that_were_handed_out_again_do_not_load(is_cleared, monkeypatch):
    # SGLang calls this on its way out, and would raise an AttributeError from our error.
    monkeypatch.setattr(torch.cpu.Stream, "synchronize", lambda _: None, raising=False)
    controller = controller_of(device_pool(LAYOUTS["mha"]))
    host = controller.mem_pool_host
    old = controller.write(controller.mem_pool_device_allocator.alloc(16))
    host.clear() if is_cleared else host.free(old)
    assert old[0] in host.alloc(host.size)
    controller.load(old)
    with pytest.raises(NotFoundError):
        controller.start_loading()


def test_the_host_pool_has_no_plaintext_to_give():
    host = controller_of(device_pool(LAYOUTS["mha"])).storage_host_pool
    assert host.kv_buffer is None
    assert host.slots.pool.stat().pool_slots == host.page_num
    with pytest.raises(UnsupportedError, match="no plaintext"):
        host.get_data_page(0)


def test_the_tier_refuses_a_plaintext_pool():
    config = HiCacheStorageConfig(0, 1, 0, 1, 0, 1, False, False, True, "model")
    config.extra_config = {"store": "store", "tier_bytes": 500e9}
    with pytest.raises(ValueError, match="Missing required field"):
        StorageBackendFactory.create_backend("dynamic", config, None)
    with pytest.raises(InvalidError, match="MHATokenToKVPoolHost holds plaintext"):
        SealedStorage(config, {}).register_mem_pool_host(object.__new__(MHATokenToKVPoolHost))


def context(pool=None, **changed):
    settings = {
        "params": parameters(pool or device_pool(LAYOUTS["mha"])),
        "enable_hierarchical_cache": True,
        **dict.fromkeys(("disable_radix_cache", "is_hybrid_swa", "is_hybrid_ssm"), False),
    }
    return SimpleNamespace(**settings | changed)


@pytest.mark.parametrize(
    ("kind", "name", "more"),
    [
        ("MHATokenToKVPoolFP4", "mha", {}),
        ("MLATokenToKVPoolFP4", "mla", {}),
        ("DSATokenToKVPool", "mla", {"index_head_dim": 128, "kv_cache_dim": 576}),
    ],
)
def test_another_layout_is_refused_by_name(kind, name, more):
    pool = device_pool(LAYOUTS[name], getattr(memory_pool, kind), **more)
    with pytest.raises(UnsupportedError, match=f"the KV layout {kind},"):
        create_cache(context(pool))


def test_all_else_that_is_unsupported_is_named_at_once():
    given = context(is_hybrid_swa=True, is_hybrid_ssm=True)
    given.params.sidecar_draft_device_pools = [device_pool(LAYOUTS["mha"])]
    get_context().override("test", enable_unified_memory=True, disaggregation_mode="prefill")
    try:
        with pytest.raises(UnsupportedError) as refusal:
            create_cache(given)
    finally:
        get_context().override("test", enable_unified_memory=False, disaggregation_mode="null")
    for name in ("--enable-unified-memory", "sliding-window", "Mamba", "draft", "disaggregation"):
        assert name in str(refusal.value)


def test_another_release_is_refused_by_name(monkeypatch):
    flashstore.sglang.register()
    monkeypatch.setattr(sglang, "__version__", "0.5.23")
    with pytest.raises(UnsupportedError, match=r"SGLang 1\.0, not 0\.5\.23"):
        get_radix_cache_factory("flashstore")(context())


@pytest.mark.parametrize(
    "bad", [{"tier_bytes": "lots"}, {"threads": 1.5}, {"tier_bytes": True}, {"tenant": 7}]
)
def test_a_setting_of_the_wrong_kind_is_named(bad):
    with pytest.raises(InvalidError, match=f"{next(iter(bad))} of --hicache-storage"):
        Settings.of(bad)
