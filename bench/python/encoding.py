"""Compressed floats and deltas, on random bf16 weights: the 7B model's on a GPU, and `size` bytes
of them on a CPU. A subscriber in another process follows the steps."""

import mmap
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from measuring import Row, Settings, Times, require
from qwen import random_weights

import flashstore.torch

Tensors = dict[str, torch.Tensor]

CHAIN_STEPS = 16  # the library's longest chain
FILE_BYTES = 64 << 20
RAW_THREADS = 16


def make_weights(settings: Settings) -> Tensors:
    weights: Tensors = {}
    for name, tensor in random_weights(settings.device, tiny=False):
        room = settings.size - size_of(weights) if settings.device == "cpu" else tensor.nbytes
        if room <= 0:
            break
        weights[name] = tensor.view(-1)[: room // 2].clone()
    return weights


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


def follow(settings: Settings, trainer: Connection) -> None:
    """Answers each step's seed with the seconds that its update took, and that it paused for."""
    expected, times = make_weights(settings), Times()
    served = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}

    @contextmanager
    def pause() -> Iterator[None]:
        start = time.perf_counter()
        yield
        times["pause"].append(time.perf_counter() - start)

    with flashstore.torch.Subscriber(served, settings.open_store("deltas"), "run") as subscriber:
        for seed in range(CHAIN_STEPS + 1):
            trainer.recv()
            with times.timing("update"):
                subscriber.update(pause=pause())
            if seed:
                take_step(expected, seed)
            require_same(served, expected)
            trainer.send((times["update"][-1], times["pause"][-1]))


def publish_steps(settings: Settings, weights: Tensors, times: Times) -> list[int]:
    """Returns the bytes that each generation stored."""
    context, stored = multiprocessing.get_context("spawn"), []
    server, trainer = context.Pipe()
    with flashstore.torch.Checkpointer(
        weights, settings.open_store("deltas"), "run", keep_last=2, deltas=True
    ) as publisher:
        follower = context.Process(target=follow, args=(settings, trainer), daemon=True)
        follower.start()
        trainer.close()
        for seed in range(CHAIN_STEPS + 1):
            if seed:
                take_step(weights, seed)
            with times.timing("publish" if seed else "publish-first"):
                publisher.save()
            stored.append(publisher.lineage.stats.storage_bytes)
            server.send(None)
            update, pause = server.recv()
            if seed:
                times["publish-and-apply"].append(times["publish"][-1] + update)
                times["apply-pause"].append(pause)
        follower.join()
    return stored


def measure_steps(settings: Settings, weights: Tensors, times: Times) -> Iterator[Row]:
    size, stored = size_of(weights), publish_steps(settings, weights, times)
    share = max(stored[1:]) / size
    yield Row("step-size", share, "", "the largest of 16", "at most 0.025", share <= 0.025)
    yield times.row("publish", f"the first, whole: {1000 * times.median('publish-first'):.4g} ms")
    for name, most in (("publish-and-apply", 1.0), ("apply-pause", 0.2)):
        is_met = times.median(name) <= most if settings.device != "cpu" else None
        yield times.row(name, "", f"at most {most} s", is_met)
    share = sum(stored) / stored[0]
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
    for run in range(2 + 2 * settings.runs):
        for tensor in weights.values():
            tensor.view(torch.int16).add_(1)
        for name in sorted(savers, reverse=run % 2 == 1):
            with times.timing(name if run >= 2 else "warm-up"):
                savers[name].save()
    for saver in savers.values():
        saver.close()
    slower = times.median("dense") / times.median("without") - 1
    yield times.row("dense", f"{slower:+.1%} on no deltas", "at most +5%", slower <= 0.05)


def measure(settings: Settings) -> Iterator[Row]:
    weights, times = make_weights(settings), Times()
    yield Row("weights", size_of(weights) / 1e9, "GB")
    yield from measure_compression(settings, weights, times)
    yield from measure_steps(settings, weights, times)
    yield from measure_dense(settings, weights, times)
