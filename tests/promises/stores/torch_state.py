"""PyTorch's part of the kept store. As a program, it saves that to the store here."""

from argparse import Namespace
from collections import Counter, OrderedDict, deque
from pathlib import Path
from types import SimpleNamespace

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
    """With every kind of value that a description had in 0.1."""
    tied = tensor("tied", torch.bfloat16, 3, 4)
    module = OrderedDict(head=tied, embedding=tied, turned=tensor("turned", torch.float32, 2, 3).T)
    module._metadata = {"": {"version": 1}}
    return {
        "module": module,
        "array": numpy.frombuffer(seeded("array", 8), "<i2").copy(),
        "sequences": [(1, "two"), {3}, frozenset({4}), torch.Size([5]), Counter(six=6)],
        7: [None, True, 0.5, float("inf"), 1 + 2j, b"\0\xff", torch.int8, torch.device("cpu")],
    }


class Scaled(torch.Tensor):
    """A subclass that wraps its parts, as torchao's do."""

    def __new__(cls, integers):
        self = torch.Tensor._make_wrapper_subclass(cls, integers.shape, dtype=torch.float32)
        self.integers = integers
        return self

    def __tensor_flatten__(self):
        return ["integers"], {"bits": 8}

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments, keywords=None):
        assert function is torch.ops.aten.detach.default
        return cls(arguments[0].integers)


def values():
    """With the kinds that 0.2 added."""
    return {
        "plain": [
            Namespace(rate=0.5),
            SimpleNamespace(name="état"),
            deque([1, 2], 3),
            Path("a/b"),
            bytearray(b"\0\xff"),
            torch.per_tensor_affine,
        ],
        "generator": numpy.random.Generator(numpy.random.PCG64(7)),
        "quantized": torch.quantize_per_tensor(tensor("q", torch.float32, 6), 2, 1, torch.quint8),
        "subclass": Scaled(tensor("scaled", torch.uint8, 2, 3)),
    }


def sharded_state():
    return {"model": {"weight": tensor("sharded", torch.float16, 4, 5)}, "step": 12}


if __name__ == "__main__":
    with open_store() as store:
        flashstore.torch.save(state(), store, "torch")
        flashstore.torch.save(values(), store, "values")
        checkpoint.save(sharded_state(), storage_writer=Writer(store, "sharded"), no_dist=True)
