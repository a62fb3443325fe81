"""An extension of vLLM's workers that simulates running out of memory."""

import itertools
import sys

import torch

from flashstore.vllm import _weight_copies


class Shortage:
    def use_small_parts(self):
        _weight_copies.PART_BYTES = 64 << 10

    def refuse_allocation(self, rank, number):
        """In that rank, flashstore's call of torch.empty() with that number, from 1, fails."""
        empty, calls = torch.empty, itertools.count(1)

        def refusing(*arguments, **options):
            caller = sys._getframe(1).f_globals["__name__"]
            if not caller.startswith("flashstore.") or next(calls) < number:
                return empty(*arguments, **options)
            torch.empty = empty
            raise torch.OutOfMemoryError("simulated")

        if rank == self.rank:
            torch.empty = refusing
