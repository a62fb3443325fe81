"""Compressed floats and deltas, on random bf16 weights: the 7B model's on a GPU, and `size` bytes
of them on a CPU. A subscriber in another process follows the steps. On a GPU, a further run of each
call is profiled, and shows what its kernels and copies took."""

import mmap
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from measuring import Row, Settings, Times, profiling, require
from qwen import random_weights

import flashstore.torch

Tensors = dict[str, torch.Tensor]

CHAIN_STEPS = 26  # after these, a new reader has the most links to follow
RENEWING_STEPS = range(9, CHAIN_STEPS + 1, 3)  # these also renew a slice of the bases
FILE_BYTES = 64 << 20
RAW_THREADS = 16
DISK_BYTES = 2 << 30


def take_first(tensors: Iterable[tuple[str, torch.Tensor]], size: int) -> Tensors:
    weights: Tensors = {}
    for name, tensor in tensors:
        if (room := size - size_of(weights)) <= 0:
            break
        weights[name] = tensor.view(-1)[: room // 2].clone()
    return weights


def make_weights(settings: Settings) -> Tensors:
    size = settings.size if settings.device == "cpu" else sys.maxsize
    return take_first(random_weights(settings.device, tiny=False), size)


def size_of(weights: Tensors) -> int:
    return sum(each.nbytes for each in weights.values())


def take_step(weights: Tensors, seed: int) -> None:
    """Changes 1% of the elements. A few more are drawn, since some are drawn twice."""
    for number, tensor in enumerate(weights.values()):
        generator = torch.Generator(tensor.device).manual_seed(1000 * seed + number)
        count = round(len(tensor) * 0.01005)
        places = torch.randint(len(tensor), (count,), generator=generator, device=tensor.device)
        tensor.view(torch.int16)[places] ^= 1


def require_same(found: Tensors, expected: Tensors) -> None:
    pairs = ((found[name].view(torch.int16), expected[name].view(torch.int16)) for name in expected)
    require(all(torch.equal(*pair) for pair in pairs), "other weights came back")


def time_new_reader(settings: Settings, name: str, weights: Tensors, times: Times) -> None:
    loaded = {key: torch.zeros_like(tensor) for key, tensor in weights.items()}
    with times.timing(f"{name}-restore"), settings.open_store(name) as store:
        flashstore.torch.load_into(loaded, store, "run")
    require_same(loaded, weights)


def time_raw_files(folder: Path, size: int, times: Times) -> None:
    def move(number: int, flags: int) -> None:
        file = os.open(folder / f"raw{number}", flags | os.O_DIRECT)
        if flags:
            os.write(file, block)
            os.fsync(file)
        else:
            os.readv(file, [block])
        os.close(file)

    block, count = mmap.mmap(-1, min(FILE_BYTES, size)), max(size // FILE_BYTES, 1)
    block.write(os.urandom(len(block)))
    with ThreadPoolExecutor(RAW_THREADS) as pool:
        for step, flags in (("save", os.O_WRONLY | os.O_CREAT), ("restore", os.O_RDONLY)):
            with times.timing(f"raw-{step}"):
                list(pool.map(move, range(count), [flags] * count))
            times[f"raw-{step}"][-1] *= size / (count * len(block))
    for number in range(count):
        (folder / f"raw{number}").unlink()


def is_on_tmpfs(folder: Path) -> bool:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    holding = [each for each in mounts if folder.resolve().is_relative_to(each[1])]
    return max(reversed(holding), key=lambda each: len(each[1]))[2] == "tmpfs"


def measure_compression(settings: Settings, weights: Tensors, times: Times) -> Iterator[Row]:
    on_tmpfs = is_on_tmpfs(settings.folder)
    for _ in range(settings.runs):
        for name in ("plain", "compressed"):
            with times.timing(f"{name}-save"), settings.open_store(name) as store:
                flashstore.torch.save(weights, store, "run", compress=name == "compressed")
            with settings.open_store(name) as store:
                share = store.stat().stored_bytes / size_of(weights)
            time_new_reader(settings, name, weights, times)
            settings.delete_store(name)
        if not on_tmpfs:
            time_raw_files(settings.folder, size_of(weights), times)
    yield Row("compressed-size", share, "", "", "at most 0.71", share <= 0.71)
    peer, least = ("plain", 1.0) if on_tmpfs else ("raw", 1.3)
    for step in ("save", "restore"):
        rate = times.median(f"{peer}-{step}") / times.median(f"compressed-{step}")
        beside = f"{rate:.2f} times the {peer} rate"
        yield times.row(f"compressed-{step}", beside, f"at least {least}", rate >= least)


def measure_on_disk(settings: Settings, weights: Tensors) -> Iterator[Row]:
    part = take_first(weights.items(), DISK_BYTES)
    with tempfile.TemporaryDirectory(prefix="flashstore-bench.", dir=settings.disk) as folder:
        for row in measure_compression(replace(settings, folder=Path(folder)), part, Times()):
            yield replace(row, name=f"disk-{row.name}")


def profile_compression(settings: Settings, weights: Tensors) -> list[Row]:
    rows: list[Row] = []
    with settings.open_store("compressed") as store:
        with profiling("compressed-save", rows):
            flashstore.torch.save(weights, store, "run", compress=True)
        loaded = {key: torch.zeros_like(tensor) for key, tensor in weights.items()}
        with profiling("compressed-restore", rows):
            flashstore.torch.load_into(loaded, store, "run")
    settings.delete_store("compressed")
    return rows


def follow(settings: Settings, trainer: Connection) -> None:
    """Answers each step with the seconds that its update took, those of them in the library and in
    the pause, and its profile."""
    trainer.recv()  # so that the trainer has measured its memory
    expected, times = make_weights(settings), Times()
    served = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}

    @contextmanager
    def pause() -> Iterator[None]:
        start = time.perf_counter()
        yield
        times["pause"].append(time.perf_counter() - start)

    with flashstore.torch.Subscriber(served, settings.open_store("deltas"), "run") as subscriber:
        for seed in range(CHAIN_STEPS + 1):
            rows: list[Row] = []
            profiled = profiling("apply", rows) if seed == CHAIN_STEPS else nullcontext()
            with profiled, times.timing("update"):
                subscriber.update(pause=pause())
            if seed:
                take_step(expected, seed)
            require_same(served, expected)
            in_library = subscriber.lineage.stats.seconds
            trainer.send((times["update"][-1], in_library, times["pause"][-1], rows))
            trainer.recv()


def memory_in_use() -> tuple[int, int]:
    """This process's bytes on the host and, apart from PyTorch's, everyone's on the GPU."""
    host = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    if not torch.cuda.is_available():
        return host, 0
    free, total = torch.cuda.mem_get_info()
    return host, total - free - torch.cuda.memory_reserved()


def publish_steps(
    settings: Settings, weights: Tensors, rows: list[Row], bases_on_gpu: bool = False
) -> list[int]:
    """Adds the rows of time and memory, and returns the bytes that each generation stored."""
    times = Times()
    context, stored = multiprocessing.get_context("spawn"), []
    server, trainer = context.Pipe()
    before = memory_in_use()
    with flashstore.torch.Checkpointer(
        weights,
        settings.open_store("deltas"),
        "run",
        keep_last=2,
        deltas=True,
        bases_on_gpu=bases_on_gpu,
    ) as publisher:
        follower = context.Process(target=follow, args=(settings, trainer), daemon=True)
        follower.start()
        trainer.close()
        for seed in range(CHAIN_STEPS + 1):
            if seed:
                take_step(weights, seed)
            profiled = profiling("publish", rows) if seed == CHAIN_STEPS else nullcontext()
            with profiled, times.timing("publish" if seed else "publish-first"):
                publisher.save()
            stored.append(publisher.lineage.stats.storage_bytes)
            if not seed:
                for place, now, then in zip(("host", "gpu"), memory_in_use(), before, strict=True):
                    share = (now - then) / size_of(weights)
                    rows.append(Row(f"publisher-{place}-memory", share, "", "of the weights"))
            server.send(None)
            update, in_library, pause, profile = server.recv()
            rows += profile
            times["apply" if seed else "apply-first"].append(update)
            if seed:
                kind = "renewing-" if seed in RENEWING_STEPS else ""
                times["publish-in-library"].append(publisher.lineage.stats.seconds)
                times[f"{kind}publish-and-apply"].append(times["publish"][-1] + update)
                times["apply-in-library"].append(in_library)
                times[f"{kind}apply-pause"].append(pause)
        server.send(None)
        with times.timing("publish-unchanged"):
            publisher.save()
        follower.join()
    for name, most in (("publish-and-apply", 1.0), ("apply-pause", 0.2)):
        for each in (name, f"renewing-{name}"):
            is_met = times.median(each) <= most if settings.device != "cpu" else None
            rows.append(times.row(each, "", f"at most {most} s", is_met))
    for name in ("publish", "apply"):
        parts = (each for each in ("in-library", "first", "unchanged") if times[f"{name}-{each}"])
        beside = (f"{each} {1000 * times.median(f'{name}-{each}'):.4g} ms" for each in parts)
        rows.append(times.row(name, ", ".join(beside)))
    return stored


def measure_bases_on_gpu(settings: Settings) -> list[Row]:
    rows: list[Row] = []
    publish_steps(settings, make_weights(settings), rows, bases_on_gpu=True)
    settings.delete_store("deltas")
    return [replace(row, name=f"gpu-bases-{row.name}") for row in rows]


def measure_steps(settings: Settings, weights: Tensors, times: Times) -> Iterator[Row]:
    details: list[Row] = []
    size, stored = size_of(weights), publish_steps(settings, weights, details)
    steps = [stored[seed] / size for seed in range(1, CHAIN_STEPS + 1)]
    pure = [share for seed, share in enumerate(steps, 1) if seed not in RENEWING_STEPS]
    cycles = steps[RENEWING_STEPS.start - 1 :]
    for name, share, which in (
        ("step-size", max(pure), f"the largest of {len(pure)} without renewed bases"),
        ("renewing-step-size", max(steps), "the largest of all"),
        ("long-run-step-size", statistics.mean(cycles), f"the mean of the last {len(cycles)}"),
    ):
        yield Row(name, share, "", which, "at most 0.025", share <= 0.025)
    yield from details
    with (
        settings.open_store("deltas") as store,
        flashstore.torch.Subscriber(weights, store, "run") as reader,
    ):
        reader.update(CHAIN_STEPS + 1)
        reader.lineage.restore(overwrite=True)
        share = reader.lineage.stats.storage_bytes / size
    yield Row("new-reader-bytes", share, "", "of a plain restore's", "at most 2", share <= 2)
    for _ in range(settings.runs):
        time_new_reader(settings, "deltas", weights, times)
    ratio = times.median("deltas-restore") / times.median("plain-restore")
    yield times.row("deltas-restore", f"{ratio:.2f} times plain", "at most 2", ratio <= 2)
    settings.delete_store("deltas")


def measure_dense(settings: Settings, weights: Tensors, times: Times) -> Iterator[Row]:
    """The two take turns. Their first two saves, which find the changes dense, are not counted."""
    savers = {
        name: flashstore.torch.Checkpointer(
            weights, settings.open_store(name), "run", keep_last=1, deltas=name == "dense"
        )
        for name in ("dense", "without")
    }
    for run in range(2 + 4 * settings.runs):
        for tensor in weights.values():
            tensor.view(torch.int16).add_(1)
        for name in sorted(savers, reverse=run % 2 == 1):
            with times.timing(name if run >= 2 else "warm-up"):
                savers[name].save()
    for name, saver in savers.items():
        saver.close()
        settings.delete_store(name)
    slower = times.median("dense") / times.median("without") - 1
    yield times.row("dense", f"{slower:+.1%} on no deltas", "at most +5%", slower <= 0.05)


def measure(settings: Settings) -> Iterator[Row]:
    weights, times = make_weights(settings), Times()
    yield Row("weights", size_of(weights) / 1e9, "GB")
    yield from measure_compression(settings, weights, times)
    yield from measure_steps(settings, weights, times)
    yield from measure_dense(settings, weights, times)
    if settings.disk:
        yield from measure_on_disk(settings, weights)
    if settings.device != "cpu":
        yield from profile_compression(settings, weights)
        weights.clear()
        torch.cuda.empty_cache()
        yield from measure_bases_on_gpu(settings)
