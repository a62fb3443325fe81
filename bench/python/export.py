"""`flashstore export` against `flashstore restore`, of the same snapshot."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch
from measuring import Row, Settings, Times, require

import flashstore.torch

PROGRAM = Path(flashstore.__file__).with_name("bin") / "flashstore"
TENSORS = 128


def peak_bytes_of(*arguments: str | Path) -> int:
    """Runs the program. Its rusage would count this process's memory from before the exec."""
    peak = 0
    with subprocess.Popen(
        [PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as program:
        while program.poll() is None:
            with suppress(IndexError):  # it is ending
                status = Path(f"/proc/{program.pid}/status").read_text()
                peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10
            time.sleep(0.005)
        require(program.returncode == 0, program.communicate()[1].decode())
    return peak


def weight(settings: Settings, number: int) -> torch.Tensor:
    count, generator = settings.size // TENSORS // 8, torch.Generator().manual_seed(number)
    return torch.empty(count, dtype=torch.int64).random_(generator=generator)


def measure(settings: Settings) -> Iterator[Row]:
    with settings.open_store() as store:
        weights = {f"layers.{i}.weight": weight(settings, i) for i in range(TENSORS)}
        flashstore.torch.save(weights, store, "model")
        del weights
    folder, times, peak = (settings.disk or settings.folder) / "flashstore-export", Times(), 0
    operands = store.location, "model", folder, f"--authority={store.authority}"
    for _ in range(settings.runs):
        for command in ("restore", "export"):
            with times.timing(command):
                used = peak_bytes_of(command, *operands)
            if command == "export":
                peak = max(peak, used)
                last = weight(settings, TENSORS - 1).numpy().tobytes()
                with (folder / "model.safetensors").open("rb") as file:
                    file.seek(-len(last), os.SEEK_END)
                    require(file.read() == last, "the export differs")
            shutil.rmtree(folder)
    rate, plain = (settings.size / times.median(each) / 1e9 for each in ("export", "restore"))
    beside = f"{rate / plain:.0%} of restore's {plain:.3g}"
    yield Row("export-rate", rate, "GB/s", beside, "70%", rate >= 0.7 * plain, times["export"])
    yield Row("export-memory", peak / (1 << 20), "MiB", "at its peak", "1024", peak <= 1 << 30)
