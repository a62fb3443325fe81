"""PyTorch's part of the kept store. As a program, it saves that to the store here."""

from collections import Counter, OrderedDict

import numpy
import torch
from contents import seeded
from kept import open_store
from torch.distributed import checkpoint

import flashstore.torch
from flashstore.torch.distributed import Writer


def tensor(seed, dtype, *shape):
    numbers = torch.tensor(list(seeded(seed, torch.Size(shape).numel())))
    return numbers.reshape(shape).to(dtype)


def state():
    """With every kind of value that a description has."""
    tied = tensor("tied", torch.bfloat16, 3, 4)
    module = OrderedDict(head=tied, embedding=tied, turned=tensor("turned", torch.float32, 2, 3).T)
    module._metadata = {"": {"version": 1}}
    return {
        "module": module,
        "array": numpy.frombuffer(seeded("array", 8), "<i2").copy(),
        "sequences": [(1, "two"), {3}, frozenset({4}), torch.Size([5]), Counter(six=6)],
        7: [None, True, 0.5, float("inf"), 1 + 2j, b"\0\xff", torch.int8, torch.device("cpu")],
    }


def sharded_state():
    return {"model": {"weight": tensor("sharded", torch.float16, 4, 5)}, "step": 12}


if __name__ == "__main__":
    with open_store() as store:
        flashstore.torch.save(state(), store, "torch")
        checkpoint.save(sharded_state(), storage_writer=Writer(store, "sharded"), no_dist=True)
