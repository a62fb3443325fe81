"""SGLang's own device pools and cache controller, driving our host pool."""

import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import sglang
import torch
from layouts import LAYOUTS, contents
from sglang.srt.mem_cache import memory_pool
from sglang.srt.mem_cache.allocator import PagedTokenToKVPoolAllocator
from sglang.srt.mem_cache.hicache_storage import HiCacheStorage, HiCacheStorageConfig
from sglang.srt.mem_cache.pool_host import base
from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost
from sglang.srt.mem_cache.storage import StorageBackendFactory
from sglang.srt.mem_cache.swa_memory_pool import SWAKVPool
from sglang.srt.mem_cache.unified_cache.component_type import ComponentType
from sglang.srt.runtime_context import get_context, publish
from sglang.srt.server_args import ServerArgs

import flashstore.sglang
from flashstore import InvalidError, NotFoundError, UnsupportedError, kv
from flashstore.sglang import _identity, _release
from flashstore.sglang._assembly import _Strategy, create_cache
from flashstore.sglang._identity import Identity, _hides_weights
from flashstore.sglang._layout import kinds_of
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
        mtp_draft_mamba_pools=(),
        sidecar_draft_device_pools=(),
        **groups,
    )


def controller_of(pool):
    built = _Strategy(Settings(), Identity([], lambda: True)).build(
        cache=SimpleNamespace(components=[ComponentType.FULL]),
        kvcache=pool,
        params=parameters(pool),
        server_args=None,
        load_cache_event=threading.Event(),
    )
    return built.cache_controller


def tensors_of(pool):
    return [tensor for _, tensor in kinds_of(parameters(pool), False)[0].tensors]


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


@pytest.mark.parametrize("is_generation", [True, False])
def test_loads_overlap_only_layers_that_wait_for_them(is_generation, monkeypatch):
    monkeypatch.setattr(torch.cpu.Stream, "synchronize", lambda _: None, raising=False)
    controller = controller_of(device_pool(LAYOUTS["mha"]))
    scheduler, ran = SimpleNamespace(is_generation=is_generation), []

    def step(batch):
        controller.start_loading()
        controller.run_and_check(lambda _, batch: ran.append(batch), scheduler, batch)

    step("first")
    rows = controller.write(controller.mem_pool_device_allocator.alloc(16))
    controller.mem_pool_host.free(rows)
    controller.load(rows)
    with pytest.raises(NotFoundError):
        step("loading")
    assert ran == (["first", "loading"] if is_generation else ["first"])


def test_the_host_pool_has_no_plaintext_to_give():
    host = controller_of(device_pool(LAYOUTS["mha"])).storage_host_pool
    assert host.kv_buffer is None
    assert host.shared.slots.pool.stat().pool_slots == host.page_num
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
    ("kind", "name"),
    [
        ("MHATokenToKVPoolFP4", "mha"),
        ("MLATokenToKVPoolFP4", "mla"),
    ],
)
def test_another_layout_is_refused_by_name(kind, name):
    pool = device_pool(LAYOUTS[name], getattr(memory_pool, kind))
    with pytest.raises(UnsupportedError, match=f"the KV layout {kind}$"):
        create_cache(context(pool))


def test_a_drafter_with_windows_is_refused_by_name():
    given = context()
    draft = SWAKVPool(TOKENS, TOKENS, 16, torch.bfloat16, 2, 64, [0], [], "cpu")
    given.params.sidecar_draft_device_pools = [draft]
    with pytest.raises(UnsupportedError, match="a drafter with sliding windows"):
        create_cache(given)


def test_ranks_share_mla_s_pages_unless_a_drafter_s_heads_are_in_them():
    given = parameters(device_pool(LAYOUTS["mla"]))
    assert kinds_of(given, False)[0].is_replicated
    given.sidecar_draft_device_pools = [device_pool(LAYOUTS["mha-fp8"])]
    assert not kinds_of(given, False)[0].is_replicated


@pytest.mark.parametrize("where", ["parameters", "elsewhere", "meta"])
def test_experts_outside_the_parameters_are_noticed(where):
    experts = torch.nn.Linear(2, 2)
    experts.num_local_experts, experts.quant_method = 2, None
    weight = torch.zeros(2, 2, 2, device="meta" if where == "meta" else "cpu")
    experts.w13_weight = weight if where == "elsewhere" else torch.nn.Parameter(weight)
    assert _hides_weights(torch.nn.Sequential(experts)) == (where != "parameters")


@pytest.mark.parametrize("is_persistent", [True, False])
def test_buffers_count_as_weights_if_a_checkpoint_holds_them(is_persistent):
    layer = torch.nn.Linear(2, 2)
    layer.register_buffer("layer_scalar", torch.ones(()), persistent=is_persistent)
    identity = Identity([SimpleNamespace(model=torch.nn.Sequential(layer))], lambda: True)
    before = identity._weights()
    layer.layer_scalar += 1
    assert (identity._weights() != before) == is_persistent


def test_a_name_does_not_join_fine_tunes_whose_weights_are_out_of_sight(monkeypatch):
    monkeypatch.setattr(_identity, "_hides_weights", lambda _: True)
    monkeypatch.setattr(_identity, "_of_all_ranks", str)
    monkeypatch.setattr(Identity, "_space_of", lambda *_: kv.Namespace("model"))
    config = SimpleNamespace(model_path=".", revision=None)
    runner = SimpleNamespace(model=torch.nn.Identity(), model_config=config, lora_manager=None)

    def name_with(experts):
        Path("model.safetensors").write_bytes(experts)
        identity = Identity([runner], lambda: True)
        identity.attach([None], None, Settings(store="store", weights="v1"))
        return identity.namespace().weights

    assert name_with(b"first") == name_with(b"first") != name_with(b"other")


def test_all_else_that_is_unsupported_is_named_at_once():
    given = context(disable_radix_cache=True)
    get_context().override("test", enable_unified_memory=True, disaggregation_mode="prefill")
    try:
        with pytest.raises(UnsupportedError) as refusal:
            create_cache(given)
    finally:
        get_context().override("test", enable_unified_memory=False, disaggregation_mode="null")
    for name in ("--enable-unified-memory", "disabled radix cache", "disaggregation"):
        assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("0.5.23", r"SGLang 1\.0 or later, and this is 0\.5\.23"),
        ("2.3.0", r"needs HiCacheStorage\.batch_get_v2, which SGLang 2\.3\.0 lacks"),
    ],
)
def test_a_release_is_judged_by_what_it_offers(version, message, monkeypatch):
    monkeypatch.setattr(sglang, "__version__", "2.3.0")
    _release.require()
    monkeypatch.setattr(sglang, "__version__", version)
    monkeypatch.delattr(HiCacheStorage, "batch_get_v2")
    with pytest.raises(UnsupportedError, match=message):
        flashstore.sglang._create_cache(context())


@pytest.mark.parametrize(
    "bad", [{"tier_bytes": "lots"}, {"threads": 1.5}, {"tier_bytes": True}, {"tenant": 7}]
)
def test_a_setting_of_the_wrong_kind_is_named(bad):
    with pytest.raises(InvalidError, match=f"{next(iter(bad))} of --hicache-storage"):
        Settings.of(bad)
