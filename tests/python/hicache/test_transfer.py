"""The adapter's transfers, on either device and without SGLang."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
import stalling_s3
import torch
from helpers import flip_a_bit_in_the_largest_file
from layouts import LAYOUTS, Layout, contents, rows

import flashstore
from flashstore import kv
from flashstore.kv._fingerprint import fingerprint
from flashstore.sglang._pages import Pages
from flashstore.sglang._slots import Rows, Slots

PAGES = 24
SPACE = kv.Namespace(
    "model", weights="weights", dtype="bf16", layout="nhd", shard="0", tenant="tenant"
)
KEYS = [hashlib.sha256(b"%d" % i).hexdigest() for i in range(8)]
FIRST, SECOND = list(range(1, 9)), list(range(9, 17))


def rows_of(tensors, page_size, pages):
    """As if each tensor were a layer's."""
    return Rows(list(enumerate(tensors)), page_size, pages * page_size)


class Rank:
    def __init__(self, device, layout=LAYOUTS["mha"], seed=1, pages=PAGES):
        self.device, self.size = device, layout.page_size
        self.tensors = layout.pages(pages * self.size, device, seed)
        self.slots = Slots([rows_of(self.tensors, self.size, pages)], gpu_buffer_bytes=32 << 20)

    def back_up(self, slots, pages):
        self.slots.back_up(rows(slots, self.size), rows(pages, self.size, self.device))

    def load(self, slots, pages):
        self.slots.load(rows(slots, self.size), rows(pages, self.size, self.device))

    def holds(self, pages=slice(None)):
        return contents(self.tensors, pages)

    def tier(self, store, space=SPACE, timeout_ms=60_000):
        reopen = functools.partial(flashstore.Store, store.location)
        return Pages(self.slots, lambda _: space, reopen, timeout_ms, tier_bytes=1 << 28)


def on_a_new_stream(device):
    return torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext()


def dawdle(device):
    if device == "cuda":
        torch.cuda._sleep(100_000_000)


def stored(device, store, layout=LAYOUTS["mha"]):
    """Writes KEYS as a server that then ends, and returns what they stand for."""
    writer = Rank(device, layout)
    writer.back_up(FIRST, SECOND)
    with contextlib.closing(writer.tier(store)) as tier:
        assert tier.write(KEYS, rows(FIRST, writer.size)) == [True] * 8
    return writer.holds(SECOND)


def test_imports_without_sglang():
    source = (
        "import sys; sys.modules['sglang'] = None\n"
        "import flashstore.sglang._pages, flashstore.kv._fingerprint"
    )
    subprocess.run([sys.executable, "-c", source], check=True)


@pytest.mark.parametrize("name", LAYOUTS)
def test_pages_come_back_elsewhere_and_nothing_else_changes(device, name):
    rank = Rank(device, LAYOUTS[name])
    expected = rank.holds()
    expected[[24, 2, 11]] = expected[[5, 17, 6]]
    rank.back_up([23, 0, 7], [5, 17, 6])
    rank.load([23, 0, 7], [24, 2, 11])
    assert torch.equal(rank.holds(), expected)


def test_a_backup_comes_between_the_streams_earlier_and_later_work(device):
    rank = Rank(device)
    host_rows, device_rows = rows(FIRST, rank.size), rows(FIRST, rank.size)
    rank.holds().cpu()  # waits for the noise
    with on_a_new_stream(device):
        dawdle(device)
        for tensor in rank.tensors:
            tensor.fill_(3)
        rank.slots.back_up(host_rows, device_rows)
        for tensor in rank.tensors:
            tensor.zero_()
        rank.load(FIRST, SECOND)
        assert all(each[SECOND].eq(3).all() and not each[FIRST].any() for each in rank.tensors)


def test_a_load_follows_the_streams_work_and_is_over_when_it_returns(device):
    rank = Rank(device)
    expected = rank.holds(FIRST).cpu()
    rank.back_up(FIRST, FIRST)
    with on_a_new_stream(device):
        dawdle(device)
        for tensor in rank.tensors:
            tensor[9:].zero_()
        rank.slots.load(rows(FIRST, rank.size), rows(SECOND, rank.size))
    assert torch.equal(rank.holds(SECOND).cpu(), expected)


@pytest.mark.parametrize(
    ("layers", "layer_bytes", "firsts"),
    [
        (28, 128 << 10, [0, 1, 3, 7, 15]),
        (28, 32 << 10, [0, 2, 6, 14]),
        (28, 2048, [0]),
        (1, 9, [0]),
    ],
)
def test_bands_double_and_none_is_small(layers, layer_bytes, firsts):
    tensors = [torch.empty(2, layer_bytes, dtype=torch.uint8) for _ in range(layers)]
    assert rows_of(tensors, 1, 4).bands() == firsts


def test_a_load_that_overlaps_has_each_layer_there_once_its_band_is(device):
    rank = Rank(device, Layout("mla", 64, layers=9, width=576))
    firsts = rows_of(rank.tensors, 64, PAGES).bands()
    expected = [each[FIRST] for each in rank.tensors]
    rank.back_up(FIRST, FIRST)
    rank.holds().cpu()  # waits for the noise
    rank.slots.loads_overlap, seen = True, []
    with on_a_new_stream(device):
        dawdle(device)
        rank.slots.load(rows(FIRST, rank.size), rows(SECOND, rank.size))
        for layer, tensor in enumerate(rank.tensors):
            if layer in firsts:
                rank.slots.await_band(firsts.index(layer))
            seen.append(tensor[9:17].clone())
        rank.slots.check_loads()
        assert len(firsts) == 4
        assert torch.equal(contents(seen, slice(None)), contents(expected, slice(None)))


def test_after_an_overlapping_load_has_failed_nothing_is_stored_or_passes_the_check(device):
    rank = Rank(device)
    rank.slots.loads_overlap = True
    rank.load([3], [2])
    rank.slots.await_band(0)
    for call in (lambda: rank.back_up([4], [2]), rank.slots.check_loads):
        with pytest.raises(flashstore.NotFoundError, match="1 of 1 pages did not come back"):
            call()
    assert rank.slots.pool.stat().put_bytes == 0


def test_a_second_group_has_slots_and_keys_of_its_own(device, store):
    attention = LAYOUTS["mha"].pages(PAGES * 16, device)
    states = [torch.arange(9 * 25, dtype=torch.uint8, device=device).view(9, 25)]
    slots = Slots([rows_of(attention, 16, PAGES), rows_of(states, 1, 5)], gpu_buffer_bytes=32 << 20)
    assert slots.pool.stat().pool_slots == PAGES + 5
    tier = Pages(slots, lambda _: SPACE, lambda: flashstore.Store("store"), tier_bytes=1 << 28)
    slots.back_up(rows([1], 16), rows([1], 16))
    slots.back_up(torch.tensor([0, 1, 2, 3]), torch.tensor([1, 2, 3, 4]), group=1)
    slots.forget(rows([1], 16))
    kept = [KEYS[place] for place in (0, 3, 4, 6)]
    assert tier.write(kept, torch.tensor([0, 1, 2, 3]), group=1) == [True] * 4
    assert tier.count(KEYS) == 0
    assert [tier.window_ends(KEYS, 1, window) for window in (1, 2, 3)] == [
        [1, 4, 5, 7],
        [1, 5],
        [1],
    ]
    assert tier.read(KEYS[3:4], torch.tensor([4]), group=1) == [True]
    slots.load(torch.tensor([4]), torch.tensor([8]), group=1)
    assert torch.equal(states[0][8], states[0][2])
    tier.close()


def test_churn_against_a_model(device):
    rank, chance, model = Rank(device), random.Random(7), {}
    for _ in range(150):
        count = chance.randint(1, 6)
        pages = chance.sample(range(1, PAGES + 1), count)
        if len(model) >= count and chance.random() < 0.4:
            slots = chance.sample(sorted(model), count)
            rank.load(slots, pages)
            assert torch.equal(rank.holds(pages), torch.stack([model[each] for each in slots]))
        else:
            slots = chance.sample(range(PAGES), count)
            model.update(zip(slots, rank.holds(pages), strict=True))
            rank.back_up(slots, pages)
            for tensor in rank.tensors:
                tensor[pages[0]].normal_()


@pytest.mark.parametrize("how", ["freed", "cleared", "never filled", "missed in the tier"])
def test_a_slots_old_contents_never_load(device, store, how):
    rank = Rank(device)
    before = rank.holds()
    if how != "never filled":
        rank.back_up([3], [1])
    if how == "freed":
        rank.slots.forget(rows([3], rank.size))
    elif how == "cleared":
        rank.slots.forget()
    elif how == "missed in the tier":
        assert rank.tier(store).read(KEYS[:1], rows([3], rank.size)) == [False]
    with pytest.raises(flashstore.NotFoundError, match="1 of 1 pages did not come back"):
        rank.load([3], [2])
    assert torch.equal(rank.holds(), before)


@pytest.mark.parametrize("bad", [range(1, 17), range(15), [*range(15), 31]])
def test_rows_that_are_not_whole_pages_are_refused(bad):
    rank = Rank("cpu")
    with pytest.raises(flashstore.InvalidError, match="not whole pages of 16"):
        rank.slots.back_up(rows([0], 16), torch.tensor(list(bad)))


@pytest.mark.parametrize("name", LAYOUTS)
def test_another_process_would_find_them_in_the_tier(device, store, name):
    expected = stored(device, store, LAYOUTS[name])
    packs = b"".join(each.read_bytes() for each in Path("store").rglob("*") if each.is_file())
    assert len(packs) > expected.numel()
    assert not any(bytes(page[:16].tolist()) in packs for page in expected)

    rank = Rank(device, LAYOUTS[name], seed=2)
    before, tier = rank.holds(slice(1, None)), rank.tier(store)
    assert tier.count([*KEYS[:5], "00" * 32, *KEYS[5:]]) == 5
    assert tier.read(KEYS, rows(SECOND, rank.size)) == [True] * 8
    assert torch.equal(rank.holds(slice(1, None)), before)
    rank.load(SECOND, FIRST)
    assert torch.equal(rank.holds(FIRST), expected)


@pytest.mark.parametrize("field", [each.name for each in dataclasses.fields(SPACE)])
def test_another_namespace_misses(store, field):
    stored("cpu", store)
    tier = Rank("cpu").tier(store, dataclasses.replace(SPACE, **{field: "other"}))
    assert tier.count(KEYS) == 0


def test_a_page_tampered_in_storage_is_a_miss_and_can_be_stored_again(device, store):
    expected = stored(device, store)
    flip_a_bit_in_the_largest_file("store/kv")
    rank = Rank(device, seed=2)
    tier = rank.tier(store)
    found = tier.read(KEYS, rows(FIRST, rank.size))
    assert found.count(False) == 1
    bad = found.index(False)
    assert tier.count(KEYS) == bad
    rank.load(FIRST[:bad], SECOND[:bad])
    assert torch.equal(rank.holds(SECOND[:bad]), expected[:bad])
    with pytest.raises(flashstore.NotFoundError):
        rank.slots.pool.get(rank.slots.to_read(rows([FIRST[bad]], rank.size), 20)).wait()

    rank.back_up([20], [20])
    assert tier.write([KEYS[bad]], rows([20], rank.size), KEYS[bad - 1]) == [True]
    assert tier.read(KEYS, rows(FIRST, rank.size)) == [True] * 8


def test_a_page_tampered_in_the_pool_raises_and_none_of_it_arrives(device, store):
    expected = stored(device, store)
    flip_a_bit_in_the_largest_file("store/kv")
    rank = Rank(device, seed=2)
    # The tier's own read brings the changed bytes into the pool unchecked.
    places = rank.slots.to_fill(rows(FIRST, rank.size))
    batch = kv.Batch(SPACE, [bytes.fromhex(key) for key in KEYS])
    batch.slots, batch.versions = places.slots, places.versions
    rank.tier(store).opener.tier.read(rank.slots.pool, batch).wait()

    before = rank.holds(SECOND)
    with pytest.raises(flashstore.DamagedError, match="1 of 8 pages did not come back"):
        rank.load(FIRST, SECOND)
    after = rank.holds(SECOND)
    assert (after == before).all(1).sum() == 1
    assert (after == expected).all(1).sum() == 7


def test_deleted_packs_are_misses(store):
    stored("cpu", store)
    rank = Rank("cpu")
    tier = rank.tier(store)
    shutil.rmtree("store/kv")
    assert tier.read(KEYS, rows(FIRST, rank.size)) == [False] * 8


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_stalled_tier_holds_up_no_start_and_offers_nothing(monkeypatch):
    with stalling_s3.serving(monkeypatch) as s3, concurrent.futures.ThreadPoolExecutor() as reader:
        with flashstore.Store(f"{stalling_s3.LOCATION}?timeout=3600") as store:
            stored("cpu", store)
        rank = Rank("cpu")
        with s3.stalled():
            tier = rank.tier(store, timeout_ms=100)
            assert tier.count(KEYS) == 0
        eventually(lambda: tier.count(KEYS) == 8)
        with s3.stalled():
            reading = reader.submit(tier.read, KEYS, rows(FIRST, rank.size))
            eventually(lambda: tier.count(KEYS) == 0)
        assert reading.result() == [True] * 8
        assert tier.count(KEYS) == 8
        tier.close()


def test_a_fingerprint_sees_any_bit_and_no_device(device):
    generator = torch.Generator().manual_seed(3)
    weights = {
        "large": torch.randn(3000, 3000, generator=generator).bfloat16(),
        "odd": torch.arange(7, dtype=torch.uint8),
        "shifted": torch.arange(9, dtype=torch.int16)[1:],
        "transposed": torch.randn(4, 6, generator=generator).t(),
        "fp8": torch.ones(8).to(torch.float8_e4m3fn),
        "scalar": torch.tensor(2.0),
        "empty": torch.empty(0, 3),
    }

    def of(**changed):
        return fingerprint((name, each.to(device)) for name, each in (weights | changed).items())

    assert of() == fingerprint(weights.items())
    assert of() == of(shifted=weights["shifted"].clone())
    signs = weights["large"].clone()
    signs[-1, [-5, -1]] *= -1
    others = [
        of(large=signs),
        of(large=weights["large"].flip(0)),
        of(odd=weights["odd"].flip(0)),
        of(scalar=torch.tensor(2.0000002)),
        of(transposed=weights["transposed"].reshape(4, 6)),
    ]
    assert len({of(), *others}) == 6


@pytest.mark.gpu
@pytest.mark.parametrize("page_size", [1, 64])
def test_a_long_prefix_of_a_7b_model(page_size, capsys):
    """Qwen2.5-7B's shapes, with the default buffers. It prints the times, and judges none."""
    layout, count = Layout("nhd", page_size, layers=28, heads=4, width=128, value_width=128), 4032
    tensors = layout.pages(2 * count, "cuda")
    slots = Slots([rows_of(tensors, page_size, count // page_size)])
    pages = random.Random(5).sample(range(1, 2 * count // page_size + 1), 2 * count // page_size)
    source, target = pages[::2], pages[1::2]
    host_rows, target_rows = torch.arange(count), rows(target, page_size)
    slots.back_up(host_rows, rows(source, page_size))
    times = []
    for _ in range(9):
        start = time.perf_counter()
        slots.load(host_rows, target_rows)
        times.append(time.perf_counter() - start)
    assert torch.equal(contents(tensors, target), contents(tensors, source))
    with capsys.disabled():
        print(f"\n{count} tokens, pages of {page_size}: {statistics.median(times) * 1e3:.2f} ms")
