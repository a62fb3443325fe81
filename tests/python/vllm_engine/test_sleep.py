"""The sleep backend. vLLM has no sleep on a CPU, so there its factory and its allocator's own
bookkeeping run over host memory, whose unmapping is simulated by overwriting it."""

import ctypes
import gc
import inspect
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import vllm.device_allocator
from helpers import flip_a_bit_in_the_largest_file, noise
from serving import ON_GPU
from small import BLOCK, engine, make_model, tokens
from vllm.device_allocator import AllocationData, cumem
from vllm.device_allocator.sleep_mode_backend import SleepModeBackend, SleepModeBackendFactory

import flashstore
from flashstore.vllm import _sleep, register

PAGE = _sleep.PAGE_BYTES
TAKES_LEVELS = "level" in inspect.signature(SleepModeBackend.suspend).parameters
LEVEL_1 = 1 if TAKES_LEVELS else ()
SIZES = {"weights": 32 * PAGE, "runtime": PAGE, "kv_cache": 8 * PAGE}


@pytest.fixture(autouse=True)
def sleep_store(monkeypatch):
    monkeypatch.setattr(SleepModeBackendFactory, "_registry", {**SleepModeBackendFactory._registry})
    monkeypatch.setenv("FLASHSTORE_SLEEP_STORE", str(Path("asleep").absolute()))
    register()


@pytest.fixture
def memory(monkeypatch):
    """Maps each tag to the bytes of its one allocation."""

    def overwrite(handle):
        ctypes.memset(handle[2], 0xEE, handle[1])

    allocator, buffers = object.__new__(cumem.CuMemAllocator), {}
    allocator.pointer_to_data, allocator.allocator_and_pools = {}, {}
    for seed, (tag, size) in enumerate(SIZES.items()):
        buffers[tag] = noise(size, seed)
        address = flashstore.Memory.of(buffers[tag]).address
        allocator.pointer_to_data[address] = AllocationData((0, size, address, 0), tag)
    for name in ("unmap_and_release", "create_and_map"):
        monkeypatch.setattr(cumem, name, overwrite, raising=False)
        setattr(allocator, f"_{name}", overwrite)
    for name in ("empty_cache", "synchronize"):
        monkeypatch.setattr(torch.accelerator, name, lambda *_: None)
    monkeypatch.setattr(vllm.device_allocator, "get_mem_allocator_instance", lambda: allocator)
    yield buffers
    assert not any(each.cpu_backup_tensor for each in allocator.pointer_to_data.values())


def backend(name="cumem"):
    return SleepModeBackendFactory.create_backend(SimpleNamespace(sleep_mode_backend=name))


def intact(memory):
    return [tag for seed, tag in enumerate(SIZES) if memory[tag] == noise(SIZES[tag], seed)]


def stored_bytes():
    return b"".join(each.read_bytes() for each in Path("asleep").rglob("*") if each.is_file())


def snapshots():
    with flashstore.Store("asleep") as store:
        return store.snapshots()


def test_a_sleep_keeps_what_vllm_s_own_would_and_a_second_stores_what_changed(memory):
    sleeper = backend()
    with mock.patch.object(_sleep.logger, "info") as log:
        sleeper.suspend(LEVEL_1)
    assert log.call_args.args[1] == 33 * PAGE / 1e9
    assert intact(memory) == []
    assert noise(PAGE, 0)[:32] not in stored_bytes()
    sleeper.resume(["kv_cache"])
    assert intact(memory) == ["runtime"]
    sleeper.resume(["weights"])
    assert intact(memory) == ["weights", "runtime"]

    memory["weights"][5] ^= 1
    sleeper.suspend(LEVEL_1)
    (second,) = snapshots()
    assert (second.logical_bytes, second.added_bytes // PAGE) == (33 * PAGE, 1)
    sleeper.resume()
    memory["weights"][5] ^= 1
    assert intact(memory) == ["weights", "runtime"]

    del sleeper
    gc.collect()
    assert snapshots() == []


def test_a_deep_sleep_stores_no_weights(memory):
    sleeper, address = backend("flashstore"), flashstore.Memory.of(memory["weights"]).address
    allocation = {"address": address, "blocks": [{"address": address, "state": "active"}]}
    pool = SimpleNamespace(snapshot=lambda: [allocation])
    sleeper._allocator.allocator_and_pools["weights"] = [(pool, None)]
    sleeper.suspend(2 if TAKES_LEVELS else {address})
    sleeper.resume()
    assert (intact(memory), snapshots()[0].logical_bytes) == (["runtime"], PAGE)


def test_damage_fails_the_wake_which_can_be_tried_again(memory):
    sleeper = backend()
    sleeper.suspend(LEVEL_1)
    shutil.copytree("asleep", "backup")
    pack = flip_a_bit_in_the_largest_file("asleep")
    with pytest.raises(flashstore.DamagedError):
        sleeper.resume()
    sleeper.suspend(LEVEL_1)  # must not take the half-restored weights for good ones
    shutil.copy("backup" / pack.relative_to("asleep"), pack)
    sleeper.resume()
    assert intact(memory) == ["weights", "runtime"]


def test_without_a_store_nothing_is_unmapped(memory, monkeypatch):
    Path("asleep").touch()
    with pytest.raises(flashstore.StorageError):
        backend().suspend(LEVEL_1)
    assert intact(memory) == list(SIZES)
    monkeypatch.delenv("FLASHSTORE_SLEEP_STORE")
    with pytest.raises(flashstore.InvalidError, match="set FLASHSTORE_SLEEP_STORE"):
        backend("flashstore")


def test_a_failure_ends_a_rank_that_is_not_alone(memory, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(os, "_exit", sys.exit)
    sleeper = backend()
    sleeper.suspend(LEVEL_1)
    flip_a_bit_in_the_largest_file("asleep")
    with pytest.raises(SystemExit):
        sleeper.resume()


@pytest.mark.skipif(not ON_GPU, reason="vLLM has no sleep on a CPU")
def test_an_engine_answers_alike_after_each_kind_of_sleep():
    """vLLM's allocator serves one engine in a process's life."""
    model, prompt = make_model(), tokens(1, 3 * BLOCK + 1)
    options = {"enable_sleep_mode": True, "kv_cache_memory_bytes": 1 << 30, "enforce_eager": False}
    options["compilation_config"] = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
    options["kernel_config"] = {"enable_jit_warmup": False}
    with engine(**options) as running:
        llm = running.llm
        assert running.cached_tokens(model, prompt) == 0
        records = vllm.device_allocator.get_mem_allocator_instance().pointer_to_data.values()
        row = model.model.embed_tokens.weight[0].detach().numpy().tobytes()
        taken = []
        for _ in range(2):
            llm.sleep(level=1)
            assert all(each.is_asleep and each.cpu_backup_tensor is None for each in records)
            taken += snapshots()
            assert row[:32] not in stored_bytes()
            llm.wake_up()
            assert running.cached_tokens(model, prompt) == 3 * BLOCK
        first, second = taken
        assert second.added_bytes < first.added_bytes

        llm.sleep(level=1)
        shutil.move("asleep/packs", "packs")
        with pytest.raises(flashstore.DamagedError):
            llm.wake_up()
        shutil.copytree("packs", "asleep/packs", dirs_exist_ok=True)
        llm.wake_up()
        assert running.cached_tokens(model, prompt) == 3 * BLOCK

        llm.sleep(level=2)
        llm.wake_up(["weights"])
        llm.collective_rpc("reload_weights")
        llm.wake_up()
        assert running.cached_tokens(model, prompt) == 3 * BLOCK
