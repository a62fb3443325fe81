"""One rank of test_distributed.py: `two_ranks.py RANK`. Its model is sharded by the real FSDP."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from states import frozen, is_reading, slow_down_checkpoints
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import flashstore.torch
from flashstore.torch.distributed import Reader, Writer


class Job:
    def __init__(self, seed):
        torch.manual_seed(seed)
        # The last layer has one row, so one rank's shard of it is empty.
        layers = torch.nn.Linear(301, 257), torch.nn.Linear(257, 1)
        self.model = fully_shard(torch.nn.Sequential(*layers), mesh=MESH)
        self.optimizer, self.step = torch.optim.AdamW(self.model.parameters()), 0

    def train(self):
        self.step += 1
        batch = torch.rand(4, 301, generator=torch.Generator().manual_seed(2 * self.step + RANK))
        self.model(batch).square().sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state(self):
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer, "step": self.step}

    def load(self, reader):
        state = self.state()
        dcp.load(state, storage_reader=reader)
        loaded = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
        set_state_dict(self.model, self.optimizer, **loaded)
        self.step = state["step"]

    def whole(self):
        return torch.utils._pytree.tree_map_only(DTensor, DTensor.full_tensor, self.state())


def resumes_bit_for_bit(job, writer):
    dcp.save(job.state(), storage_writer=writer)
    resumed = Job(2)
    resumed.load(Reader("store", "run"))
    job.train()
    resumed.train()
    assert frozen(resumed.whole()) == frozen(job.whole())


def an_asynchronous_save_misses_later_writes(job, writer):
    expected = job.whole()
    saving = dcp.async_save(job.state(), storage_writer=writer, process_group=dist.new_group())
    if RANK == 0:
        flashstore.torch.save(expected, "store", "expected")
    job.train()
    saving.result()


def an_overlapping_save_leaves_the_shards_in_place_and_holds_the_step(job):
    expected, writer = frozen(job.whole()), Writer("store", "overlapping", overlap=True)
    with pytest.MonkeyPatch.context() as patch:
        slow_down_checkpoints(patch, 1 << 20)
        saving = dcp.async_save(job.state(), storage_writer=writer, process_group=dist.new_group())
        assert is_reading()
        job.train()
        saving.result()
    resumed = Job(3)
    resumed.load(Reader("store", "overlapping"))
    assert frozen(resumed.whole()) == expected


def a_save_in_another_process_gets_a_copy(job):
    expected, kind = frozen(job.whole()), dcp.state_dict_saver.AsyncCheckpointerType.PROCESS
    saving = dcp.async_save(
        job.state(), storage_writer=Writer("store", "sent"), async_checkpointer_type=kind
    )
    for parameter in job.model.parameters():
        parameter.data.add_(1)
    saving.result()
    job.load(Reader("store", "sent"))
    assert frozen(job.whole()) == expected


def loads_into_columns_what_was_saved_in_rows():
    weight = distribute_tensor(torch.zeros(257, 301), MESH, [Shard(1)])
    dcp.load({"model": {"0.weight": weight}}, storage_reader=Reader("store", "run", strict=False))
    expected = flashstore.torch.load("store", "expected")["model"]["0.weight"]
    assert torch.equal(weight.full_tensor(), expected)
    with pytest.raises(flashstore.InvalidError, match=r"is a DTensor.*torch\.distributed"):
        flashstore.torch.save({"weight": weight}, "store", "sharded")


def shards_along_any_axis_are_gathered_and_exported():
    torch.manual_seed(1)
    whole = {f"{axis}": torch.rand(5, 67, 301) for axis in range(3)} | {"few": torch.rand(1, 3)}
    axes = dict(zip(whole, (0, 1, 2, 0), strict=True))
    state = {key: distribute_tensor(each, MESH, [Shard(axes[key])]) for key, each in whole.items()}
    dcp.save({"model": state, "step": 1}, storage_writer=Writer("store", "blocks"))
    assert frozen(flashstore.torch.load("store", "blocks")) == frozen({"model": whole, "step": 1})
    subprocess.check_call(
        [sys.executable, "-m", "flashstore", "export", "store", "blocks", f"{RANK}"]
    )
    assert frozen(load_file(f"{RANK}/model.safetensors")) == frozen(whole)


def a_rank_that_fails_commits_nothing(job):
    store = flashstore.Store("store", "read_only" if RANK == 1 else "existing")
    with pytest.raises(dcp.CheckpointException, match="ReadOnlyError"):
        dcp.save(job.state(), storage_writer=Writer(store, "run"))
    assert store.latest_generation("run") == 2


def ranks_never_mix_generations(job):
    before = frozen(job.whole())
    with pytest.raises(dcp.CheckpointException, match=r"generations \[1, 2\]"):
        job.load(Reader("store", "run", RANK + 1))
    assert frozen(job.whole()) == before


def a_generation_that_goes_after_the_plan_is_a_conflict(job):
    class Overtaken(Reader):
        def read_data(self, *arguments):
            dcp.save(job.state(), storage_writer=Writer("store", "brief", keep_last=1))
            return super().read_data(*arguments)

    dcp.save(job.state(), storage_writer=Writer("store", "brief"))
    with pytest.raises(dcp.CheckpointException, match="ConflictError: brief@1 was forgotten"):
        job.load(Overtaken("store", "brief"))


def a_model_under_ddp_loads_a_bare_one():
    saved, own = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    flashstore.torch.save(saved, "store", f"bare{RANK}")
    flashstore.torch.load_into(
        torch.nn.parallel.DistributedDataParallel(own), "store", f"bare{RANK}"
    )
    assert frozen(own) == frozen(saved)


if __name__ == "__main__":
    RANK = int(sys.argv[1])
    meeting = Path("meeting").resolve().as_uri()
    dist.init_process_group("gloo", init_method=meeting, rank=RANK, world_size=2)
    MESH = init_device_mesh("cpu", (2,))
    job, writer = Job(1), Writer("store", "run")
    job.train()
    resumes_bit_for_bit(job, writer)
    an_asynchronous_save_misses_later_writes(job, writer)
    an_overlapping_save_leaves_the_shards_in_place_and_holds_the_step(job)
    a_save_in_another_process_gets_a_copy(job)
    loads_into_columns_what_was_saved_in_rows()
    shards_along_any_axis_are_gathered_and_exported()
    a_rank_that_fails_commits_nothing(job)
    ranks_never_mix_generations(job)
    a_generation_that_goes_after_the_plan_is_a_conflict(job)
    a_model_under_ddp_loads_a_bare_one()
    dist.destroy_process_group()
