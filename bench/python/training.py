"""The time that training loses to one checkpoint: the steps from the one before the call to the one
after the commit, less what as many steps take just before and after them. Steps drift by a tenth
on a shared host, so an earlier measurement would not do."""

import shutil
from collections.abc import Callable, Iterator
from typing import Any

import torch
from measuring import Row, Settings, Times, require
from qwen import ONE_AND_A_HALF_BILLION, build_model
from torch.distributed.checkpoint.filesystem import FileSystemWriter
from torch.distributed.checkpoint.state_dict_saver import async_save

from flashstore.torch import Checkpointer, load_into
from flashstore.torch.distributed import Writer

BATCHES_IN_A_STEP = 6
MOST_LOST_SECONDS = 0.15


class Trainer:
    def __init__(self, settings: Settings) -> None:
        model = build_model(settings.device, settings.tiny, sizes=ONE_AND_A_HALF_BILLION)
        self.model = model.float().train()
        self.optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
        self.state = {"model": self.model, "optimizer": self.optimizer}
        self.batches = (1, 1, 8) if settings.tiny else (BATCHES_IN_A_STEP, 4, 1024)
        self.times = Times()
        self.step()
        self.step()

    def step(self) -> None:
        device = self.model.device
        for tokens in torch.randint(self.model.config.vocab_size, self.batches, device=device):
            with torch.enable_grad():
                with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                    loss = self.model(tokens, labels=tokens).loss
                loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def time_step(self) -> float:
        with self.times.timing("step"):
            self.step()
        return self.times["step"][-1]

    def lose_to(self, name: str, start: Callable[[], Any], runs: int) -> float:
        """Returns the median. The first save, which makes the buffers, has a name of its own."""
        before = self.time_step()
        for label in [f"{name}-first", *[name] * runs]:
            with self.times.timing(label):
                self.step()  # as in any loop, the call comes while the GPU is still busy with it
                saving, steps = start(), 1
                while steps == 1 or not saving.done():
                    self.step()
                    steps += 1
                saving.result()
            # Retention may still be collecting during the first of these.
            collecting, after = self.time_step(), self.time_step()
            self.times[label][-1] += collecting - (steps + 1) * (before + after) / 2
            before = after
        return self.times.median(name)

    def sums(self) -> list[int]:
        return [int(each.view(torch.int32).sum()) for each in self.model.parameters()]


def measure(settings: Settings) -> Iterator[Row]:
    trainer = Trainer(settings)
    state, times, folder = trainer.state, trainer.times, settings.folder / "peer"

    def through_dcp(name: str, writer: Any, runs: int) -> float:
        return trainer.lose_to(name, lambda: async_save(state, storage_writer=writer), runs)

    pins = settings.device == "cuda"
    plain = FileSystemWriter(folder, thread_count=8, cache_staged_state_dict=pins)
    peer = through_dcp("peer", plain, settings.peer_runs)
    shutil.rmtree(folder)
    with settings.open_store("sharded") as store:
        writer = Writer(store, "run", keep_last=1, overlap=True)
        sharded = through_dcp("sharded", writer, settings.runs)
    settings.delete_store("sharded")
    with settings.open_store() as store, Checkpointer(state, store, "run", keep_last=1) as saver:
        lost = trainer.lose_to("training-loss", saver.save_async, settings.runs)
        at_the_call = trainer.sums()
        saver.save_async()
        trainer.step()
        load_into(state, store, "run")
        require(trainer.sums() == at_the_call, "the snapshot is not the state at the call")
        size = saver.lineage.stats.logical_bytes
    beside = (
        f"for {size / 1e9:.3g} GB and steps of {times.median('step'):.3g} s; the first "
        f"{1000 * times.median('training-loss-first'):.0f} ms; dcp.async_save "
        f"{1000 * sharded:.0f} ms with our Writer, and {1000 * peer:.0f} ms with PyTorch's"
    )
    target = f"{1000 * MOST_LOST_SECONDS:.0f} ms, and a fifth of PyTorch's"
    yield times.row("training-loss", beside, target, lost <= min(MOST_LOST_SECONDS, peer / 5))
