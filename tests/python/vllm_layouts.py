"""KV tensors as vLLM lays them out, made without it. vllm_engine holds them against its own."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Shape:
    # From the outermost axis in: layers, blocks, heads, tokens, and content, which is K and V.
    order: str
    heads: int = 4
    content: int = 256
    dtype: torch.dtype = torch.bfloat16
    tokens: int = 16
    kernel_blocks: int = 1  # in each of the scheduler's
    padded_bytes: int = 0

    @property
    def layer_bytes(self):
        return self.heads * self.tokens * self.content * self.dtype.itemsize

    def allocate(self, layers, blocks, device):
        """Returns the allocation, and each layer's view [B, H, N, C] of it."""
        sizes = {"L": layers, "B": blocks * self.kernel_blocks, "H": self.heads}
        sizes |= {"N": self.tokens // self.kernel_blocks, "C": self.content}
        strides, step = {}, 1
        for axis in reversed(self.order):
            if axis in "LB":
                step = max(step, self.padded_bytes // self.dtype.itemsize)
            strides[axis], step = step, step * sizes[axis]
        raw = torch.zeros(step * self.dtype.itemsize, dtype=torch.uint8, device=device)
        view = raw.view(self.dtype).as_strided(
            *([of[a] for a in "LBHNC"] for of in (sizes, strides))
        )
        return raw, {f"layers.{number}.attn": layer for number, layer in enumerate(view)}


SHAPES = {
    "FlashAttention": Shape("LBNHC"),
    "FlashInfer": Shape("LBHNC"),
    "FlashInfer, fp8": Shape("LBHNC", dtype=torch.uint8),
    "FlashInfer, split blocks": Shape("LBHNC", tokens=128, kernel_blocks=2),
    "CPU": Shape("LBHNC", heads=3, content=128, dtype=torch.float32, tokens=128),
    "heads apart": Shape("LHBNC"),
    "cross-layer, heads first": Shape("BLHNC"),
    "cross-layer, tokens first": Shape("BLNHC"),
    "cross-layer, heads apart": Shape("BHLNC"),
    "MLA": Shape("LBNHC", heads=1, content=576, tokens=64),
    "MLA, cross-layer": Shape("BLHNC", heads=1, content=576, tokens=64),
    "MLA, fp8, padded": Shape("LBHNC", 1, 656, torch.uint8, tokens=64, padded_bytes=42_048),
}
