"""Telling sets of weights apart where they lie, at the speed of the device's memory."""

import hashlib
from collections.abc import Iterable
from functools import cache

import torch

_WORDS_AT_ONCE = 1 << 22


def fingerprint(tensors: Iterable[tuple[str, torch.Tensor]]) -> str:
    """Any accidental difference shows, but for a chance of 2^-32 at worst. It is no defense against
    someone who can choose the weights."""
    digest = hashlib.sha256()
    factors = cache(_factors)
    for name, tensor in tensors:
        digest.update(repr((name, tensor.dtype, tuple(tensor.shape))).encode())
        if tensor.numel() and not tensor.is_meta:
            sums = [
                (words * factors(tensor.device)[: len(words)]).sum()
                for words in torch.split(_words_of(tensor), _WORDS_AT_ONCE)
            ]
            digest.update(repr(torch.stack(sums).tolist()).encode())
    return digest.hexdigest()


def _words_of(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().reshape(-1).contiguous().view(torch.uint8)
    if len(flat) % 4:
        return flat
    return (flat.clone() if flat.storage_offset() % 4 else flat).view(torch.int32)


def _factors(device: torch.device) -> torch.Tensor:
    """Odd, and the same in every release of PyTorch."""
    stream = hashlib.shake_128(b"flashstore weights").digest(8 * _WORDS_AT_ONCE)
    return (torch.frombuffer(bytearray(stream), dtype=torch.int64) | 1).to(device)
