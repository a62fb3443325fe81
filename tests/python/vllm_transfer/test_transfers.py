"""The connector's transfers, on tensors of the CPU or a GPU, without vLLM."""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import flip_a_bit_in_the_largest_file
from rig import BLOCKS, STATE, TIER, Rig, conversation
from vllm_layouts import SHAPES, Shape

from flashstore.vllm._renewals import RENEWAL_SECONDS, Renewals

SOURCE, TARGET = [7, 3, 39, 12, 1, 20], [5, 38, 2, 30, 9, 21]
LARGE = Shape("LBNHC", heads=8, tokens=128)  # 4 MiB in eight layers


@pytest.mark.parametrize("name", SHAPES)
def test_blocks_come_back_from_the_pool_and_the_tier_and_nothing_else_changes(name, device):
    def load_and_compare():
        rig.scramble()
        rank = rig.ranks[0]
        before = rank.raw.clone()
        others = rank.read(TARGET)
        assert rig.load(conversation("a", 6), TARGET) == 6
        assert torch.equal(rig.read(TARGET), stored)
        for view, old in zip(rank.views(), others, strict=True):
            view[TARGET] = old
        assert torch.equal(rank.raw, before)

    with Rig(device, SHAPES[name], **TIER) as rig:
        rig.scramble()
        stored = rig.read(SOURCE)
        rig.store(conversation("a", 6), SOURCE)
        load_and_compare()
        assert rig.ranks[0].stat().tier_read_bytes == 0
    with Rig(device, SHAPES[name], **TIER) as rig:
        rig.scramble()
        load_and_compare()


def test_a_layout_never_gets_another_ones_bytes(device):
    with Rig(device, SHAPES["FlashAttention"], **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    with Rig(device, SHAPES["FlashInfer"], **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 0


def test_another_variant_of_the_weights_misses(device):
    with Rig(device, **TIER) as rig:
        rig.store(conversation("a", 6, "adapter"), SOURCE)
        assert rig.load(conversation("a", 6), TARGET) == 0
    with Rig(device, **TIER) as rig:
        assert rig.load(conversation("a", 6, "other adapter"), TARGET) == 0
        assert rig.load(conversation("a", 6, "adapter"), TARGET) == 6


@pytest.mark.parametrize("layers", [(4, 4), (3, 5)], ids=["alike", "uneven stages"])
def test_each_rank_gets_its_own_shard(layers, device):
    with Rig(device, slots=8, layers=layers, **TIER) as rig:
        rig.scramble()
        stored = rig.read(SOURCE)
        for name in "abc":
            rig.store(conversation(name, 6), SOURCE)
            rig.scramble()
    with Rig(device, slots=8, layers=layers, **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET, start=2) == 4
        assert torch.equal(rig.read(TARGET[2:]), stored[:, 2:])
        assert not rig.read(TARGET[:2]).any()


def test_a_prefix_that_one_shard_lacks_is_a_miss(device):
    with Rig(device, **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    with Rig(device, layers=(4, 4), **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 0


def test_ranks_with_the_same_bytes_write_them_once(device):
    setup = {"shape": SHAPES["MLA"], "layers": (4, 4), "replicated": True, **TIER}
    with Rig(device, **setup) as rig:
        rig.ranks[1].raw.copy_(rig.ranks[0].raw.random_())
        stored = rig.read(SOURCE)
        rig.store(conversation("a", 6), SOURCE)
        assert [bool(r.stat().tier_written_bytes) for r in rig.ranks] == [True, False]
    with Rig(device, **setup) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 6
        assert torch.equal(rig.read(TARGET), stored)


def test_a_page_changed_for_one_rank_is_left_alone_and_stored_again(device):
    with Rig(device, layers=(4, 4), **TIER) as rig:
        rig.scramble()
        stored = rig.read(SOURCE)
        rig.store(conversation("a", 6), SOURCE)
    flip_a_bit_in_the_largest_file("store/kv")

    with Rig(device, layers=(4, 4), **TIER) as rig:
        talk = conversation("a", 6)
        assert rig.load(talk, TARGET) == 6
        (bad,) = map(TARGET.index, rig.bad_blocks)
        loaded = rig.read(TARGET)
        is_wrong = (loaded != stored).flatten(2).any(2)
        assert is_wrong.sum(0).tolist() == [4 * (block == bad) for block in range(6)]
        assert not loaded[is_wrong].any()
        assert rig.load(talk, TARGET) == 0

        torch.manual_seed(1)
        rig.scramble()  # computes them again
        rig.store(talk, SOURCE)
    with Rig(device, layers=(4, 4), **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 6
        assert not rig.bad_blocks
        assert torch.equal(rig.read(TARGET), stored)


def test_a_window_needs_only_its_last_blocks(device):
    windowed, target = [0, 0, 0, 31, 32, 33], [0, 0, 0, 0, 10, 11]
    with Rig(device, windows=(BLOCKS, 2)) as rig:
        rig.scramble()
        stored = rig.read(SOURCE), rig.read(windowed[4:], 1)
        rig.store(conversation("a", 6), SOURCE, windowed)
        rig.scramble()
        null = rig.read([0], 1)
        assert rig.load(conversation("a", 9), [*TARGET, 4, 6, 8], [*target, 13, 14, 15]) == 6
        assert torch.equal(rig.read(TARGET), stored[0])
        assert torch.equal(rig.read(target[4:], 1), stored[1])
        assert torch.equal(rig.read([0], 1), null)
        assert [rig.planner.find(conversation("a", 6), 0, end) for end in (5, 4)] == [5, 0]


def test_a_load_ends_only_where_a_whole_window_was_kept(device):
    with Rig(device, windows=(BLOCKS, 2)) as rig:
        rig.scramble()
        windows = {2: rig.read([31, 32], 1), 5: rig.read([34, 35], 1)}
        rig.store(conversation("a", 6), SOURCE, [31, 32, 0, 34, 35, 0])
        for asked, held in {2: 2, 3: 2, 4: 2, 5: 5, 6: 5}.items():
            rig.scramble()
            table = [0] * (held - 2) + [10, 11]
            assert rig.load(conversation("a", 6), TARGET[:asked], table) == held
            assert torch.equal(rig.read([10, 11], 1), windows[held])


def test_a_window_with_a_bad_page_fails_as_a_whole():
    window = [0, 0, 0, 0, 10, 11]
    with Rig("cpu", windows=(2,), **TIER) as rig:
        rig.store(conversation("a", 6), window)
    flip_a_bit_in_the_largest_file("store/kv")
    with Rig("cpu", windows=(2,), **TIER) as rig:
        assert rig.load(conversation("a", 6), window) == 6
        assert (rig.failed, rig.bad_blocks) == ({"a"}, set())


def store_with_states(rig, talk, states):
    """`states` maps numbers of blocks to the blocks that hold the state after them."""
    for end, block in states.items():
        rig.planner.store_state(talk, 1, end, block)
    rig.store(talk, SOURCE, [31, 32, 33, 34, 35, 36])  # the state's table is not to be trusted


def test_a_load_ends_only_where_a_state_was_kept_and_gets_that_state(device):
    with Rig(device, windows=(BLOCKS, STATE), **TIER) as rig:
        rig.scramble()
        attention, states = rig.read(SOURCE), {2: rig.read([15], 1), 5: rig.read([16], 1)}
        store_with_states(rig, conversation("a", 6), {2: 15, 5: 16})
    with Rig(device, windows=(BLOCKS, STATE), **TIER) as rig:
        for asked, held in {1: 0, 2: 2, 4: 2, 5: 5, 6: 5}.items():
            rig.scramble()
            talk, table = conversation("a", 6), [0] * (held - 1) + [10]
            assert rig.load(talk, TARGET[:asked], table) == held
            assert talk.shared_tokens == asked
            assert torch.equal(rig.read(TARGET[:held]), attention[:, :held])
            assert not held or torch.equal(rig.read([10], 1), states[held])


@pytest.mark.parametrize("harm", ["changed", "swapped", "deleted"])
def test_a_bad_state_fails_its_whole_load(harm):
    settings = TIER | {"windows": (BLOCKS, STATE), "tier_refresh_ms": 600_000}
    with Rig("cpu", **settings) as rig:
        rig.scramble()
        store_with_states(rig, conversation("a", 6), {})
        others = set(Path("store/kv").iterdir())
        store_with_states(rig, conversation("a", 6), {3: 15, 6: 16})
        (pack,) = set(Path("store/kv").iterdir()) - others
    with Rig("cpu", **settings) as rig:
        data, size = pack.read_bytes(), rig.read([0], 1).numel()
        pack.unlink()
        if harm == "changed":
            pack.write_bytes(data[: size + 9] + b"harm" + data[size + 13 :])
        elif harm == "swapped":
            pack.write_bytes(data[size : 2 * size] + data[:size] + data[2 * size :])
        assert rig.load(conversation("a", 6), TARGET, [0, 0, 0, 0, 0, 10]) == 6
        assert (rig.failed, rig.bad_blocks) == ({"a"}, set())
        assert not rig.read([10], 1).any()


def test_a_load_of_another_length_than_was_found_fails():
    with Rig("cpu", slots=6) as rig:
        rig.scramble()
        rig.store(talk := conversation("a", 6), SOURCE)
        before = rig.ranks[0].raw.clone()
        assert rig.planner.find(talk, 0, 6) == 6
        rig.planner.accept(talk, 4, [TARGET[:4]])
        rig.run_until_idle()
        assert (rig.failed, talk.has_failed) == ({"a"}, True)
        assert torch.equal(rig.ranks[0].raw, before)
        rig.store(conversation("b", 6), SOURCE)  # no slot is left pinned
        assert rig.load(conversation("b", 6), TARGET) == 6


def hit(renewals, name, blocks=1, max_tokens=8):
    talk = conversation(name, blocks)
    talk.request = SimpleNamespace(max_tokens=max_tokens, num_output_tokens=0)
    renewals.set_aside(talk, blocks * 16)
    return talk


def when_renewed(talk):
    return "soon" if talk.unrenewed_tokens else "never" if talk.stored_tokens else "now"


def test_a_prefix_is_renewed_only_now_and_then(monkeypatch):
    renewals, now = Renewals(16, has_windows=False), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    talks = [hit(renewals, each) for each in "aab"]
    assert list(map(when_renewed, talks)) == ["soon", "never", "soon"]
    for each in talks[1:]:
        renewals.note_end(each)
    assert [when_renewed(hit(renewals, each)) for each in "abb"] == ["never", "now", "never"]
    now += 2 * RENEWAL_SECONDS
    assert when_renewed(hit(renewals, "a")) == "soon"
    assert when_renewed(hit(renewals, "b", max_tokens=2)) == "now"
    assert when_renewed(hit(Renewals(16, has_windows=True), "a")) == "now"


def test_only_the_step_before_hides_renewals():
    renewals = Renewals(16, has_windows=False)
    talks = [hit(renewals, *each) for each in zip("abcd", (600, 600, 300, 2), strict=True)]
    renewals.begin_step(1000)
    assert not renewals.take_due(talks[3])
    renewals.begin_step(1)
    assert [renewals.take_due(each) // 16 for each in talks[:3]] == [600, 0, 300]
    renewals.begin_step(1)
    assert not renewals.take_due(talks[3])
    talks[3].request.num_output_tokens = 1
    assert [renewals.take_due(talks[3]) for _ in range(2)] == [2 * 16, 0]


def test_the_python_of_a_store_and_a_load_does_not_grow_with_their_blocks(monkeypatch):
    def wait_at_once(request):
        request.wait(60)
        return ()

    def lines_for(count):
        lines = 0

        def trace(frame, event, _):
            nonlocal lines
            lines += event == "line" and "/flashstore/" in frame.f_code.co_filename
            return trace

        def step():
            sys.settrace(trace)
            rig.step()
            sys.settrace(None)
            rig.ranks[0].mover.flush(60)

        with Rig("cpu", **TIER | {"tier_delay_ms": 600_000}) as rig:
            blocks, talks = list(range(1, count + 1)), [conversation("a", count) for _ in range(3)]
            for action in (
                lambda: rig.planner.find(talks[0], 0, count),
                lambda: rig.planner.store(talks[0], count, [blocks]),
                lambda: rig.planner.store(talks[1], count, [blocks]),
                lambda: rig.begin_load(talks[2], blocks),
            ):
                sys.settrace(trace)
                action()
                step()
                step()
        return lines

    # Otherwise the count would depend on whether a transfer has ended by its first poll.
    monkeypatch.setattr("flashstore.vllm._mover._until_done", wait_at_once)
    few, many = (min(lines_for(count) for _ in range(3)) for count in (2, BLOCKS - 1))
    assert many < few * 1.1


def test_a_block_is_not_overwritten_before_it_is_stored(device):
    blocks = list(range(1, 25))
    with Rig(device, LARGE, slots=24, layers=(8,), threads=1) as rig:
        rig.scramble()
        stored = rig.read(blocks)
        rig.planner.store(conversation("a", 24), 24, [blocks])
        rig.step()
        rig.step(allocated=[24], model=rig.ranks[0].raw.zero_)
        rig.run_until_idle()
        assert rig.load(conversation("a", 24), blocks) == 24
        assert torch.equal(rig.read(blocks), stored)


def test_a_load_does_not_overwrite_a_block_before_it_is_stored(device):
    blocks = list(range(1, 25))
    with Rig(device, LARGE, slots=25, layers=(8,), threads=2) as rig:
        rig.scramble()
        stored = rig.read(blocks)
        rig.store(conversation("other", 1), [30])
        rig.planner.store(conversation("a", 24), 24, [blocks])
        rig.step()
        assert rig.load(conversation("other", 1), [24]) == 1
        assert rig.load(conversation("a", 24), blocks) == 24
        assert torch.equal(rig.read(blocks), stored)


@pytest.mark.gpu
def test_transfers_keep_their_place_among_the_replays_of_a_cuda_graph():
    # The pool is still being pinned during the capture, as when vLLM starts.
    with Rig("cuda", slots=16_000) as rig, torch.cuda.stream(torch.cuda.Stream()):
        raw, graph = rig.ranks[0].raw, torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            torch.cuda._sleep(50_000_000)
            raw.add_(1)
        for name in "abc":
            rig.planner.store(conversation(name, 6), 6, [SOURCE])
            rig.step(allocated=SOURCE, model=graph.replay)
        rig.run_until_idle()
        for replays, name in enumerate("abc", 1):
            graph.replay()  # a load waits for the steps before its own
            rig.begin_load(conversation(name, 6), TARGET)
            rig.run_until_idle()
            assert rig.read(TARGET).unique().tolist() == [replays]


def test_two_requests_for_a_prefix_read_the_tier_once():
    with Rig("cpu", **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    with Rig("cpu", **TIER) as rig:
        assert rig.begin_load(conversation("a", 6), SOURCE) == 1
        assert rig.planner.find(conversation("a", 6), 0, 6) is None
        rig.run_until_idle()
        assert rig.begin_load(conversation("a", 6), TARGET) == 0


def test_a_prefix_is_pinned_only_if_it_is_accepted():
    with Rig("cpu", slots=6) as rig:
        rig.store(conversation("a", 6), SOURCE)
        assert rig.planner.find(conversation("a", 6), 0, 6) == 6
        rig.store(conversation("b", 6), SOURCE)
        rig.begin_load(conversation("b", 6), TARGET)
        rig.store(refused := conversation("c", 6), SOURCE)
        assert not rig.bad_blocks
        assert rig.planner.find(conversation("c", 6), 0, 6) == 0
        rig.store(refused, SOURCE)
        assert rig.planner.find(conversation("c", 6), 0, 6) == 6


def test_a_prefix_longer_than_the_pool_is_loaded_as_far_as_it_fits():
    with Rig("cpu", **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    with Rig("cpu", slots=4, **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 4
        assert not rig.bad_blocks


def test_a_running_server_finds_what_another_writes():
    with Rig("cpu", **TIER) as writer, Rig("cpu", **TIER, tier_is_read_only=True) as reader:
        writer.scramble()
        writer.store(conversation("a", 6), SOURCE)
        deadline = time.monotonic() + 60
        while reader.load(conversation("a", 6), TARGET) < 6:
            assert time.monotonic() < deadline
        assert not reader.bad_blocks
        assert torch.equal(reader.read(TARGET), writer.read(SOURCE))


def test_blocks_that_were_out_of_reach_stay_in_the_tier():
    with Rig("cpu", **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    with Rig("cpu", **TIER | {"tier_refresh_ms": 600_000}) as rig:
        os.rename("store/kv", "away")
        assert rig.load(conversation("a", 6), TARGET) == 6
        assert rig.bad_blocks == set(TARGET)
        os.rename("away", "store/kv")
    with Rig("cpu", **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 6
        assert not rig.bad_blocks


def test_a_full_tier_gives_every_block_that_it_promises():
    with Rig("cpu", slots=6, **TIER | {"tier_bytes": "16MiB", "tier_delay_ms": 20}) as rig:
        for number in range(30):
            rig.store(conversation(f"{number}", 6), SOURCE)
            for earlier in range(0, number + 1, 2):
                rig.store(conversation(f"{earlier}", 3), SOURCE[:3])
        rig.ranks[0].mover.flush(60)
        assert rig.ranks[0].stat().tier_evictions > 0
        rig.refresh_scheduler()
        assert sum(rig.load(conversation(f"{number}", 6), TARGET) for number in range(30)) > 60
        assert not rig.bad_blocks


def test_a_server_that_only_reads_offers_a_damaged_block_once():
    with Rig("cpu", **TIER) as rig:
        rig.store(conversation("a", 6), SOURCE)
    flip_a_bit_in_the_largest_file("store/kv")
    with Rig("cpu", **TIER, tier_is_read_only=True) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 6
        (bad,) = map(TARGET.index, rig.bad_blocks)
        assert rig.load(conversation("a", 6), TARGET) == bad


def test_stopping_writes_what_the_last_step_stored():
    with Rig("cpu", **TIER | {"tier_delay_ms": 600_000}) as rig:
        rig.planner.store(conversation("a", 6), 6, [SOURCE])
        rig.step()
    with Rig("cpu", **TIER) as rig:
        assert rig.load(conversation("a", 6), TARGET) == 6
