"""SGLang's KV tensors, without SGLang. test_classes.py holds them against its own pools."""

from dataclasses import dataclass

import torch

from flashstore.sglang._slots import paged


@dataclass(frozen=True)
class Layout:
    order: str
    page_size: int
    stored_as: torch.dtype = torch.bfloat16
    layers: int = 3
    heads: int = 2
    width: int = 64
    value_width: int = 64

    def tensors(self, tokens, device="cpu", seed=1):
        """Full of noise. The first page is padding."""
        rows = tokens + self.page_size
        widths = [self.width] * self.layers + [self.value_width] * self.layers
        shapes = {
            "nhd": [(rows, self.heads, width) for width in widths],
            "hnd": [(rows // self.page_size, self.heads, self.page_size, each) for each in widths],
            "mla": [(rows, 1, self.width)] * self.layers,
        }[self.order]
        generator = torch.Generator(device).manual_seed(seed)
        made = [torch.empty(shape, dtype=self.stored_as, device=device) for shape in shapes]
        for tensor in made:
            tensor.view(torch.uint8).random_(0, 256, generator=generator)
        return made

    def pages(self, tokens, device="cpu", seed=1):
        tensors = self.tensors(tokens, device, seed)
        return tensors if self.order == "hnd" else paged(tensors, self.page_size)


LAYOUTS = {
    "mha": Layout("nhd", 16),
    "mha-pages-of-one-token": Layout("nhd", 1, heads=1, width=128, value_width=128),
    "mha-fp8": Layout("nhd", 64, torch.uint8),
    "mha-narrow-values": Layout("nhd", 16, width=192, value_width=128),
    "mha-heads-first": Layout("hnd", 16),
    "mla": Layout("mla", 64, width=576),
    "mla-pages-of-one-token": Layout("mla", 1, width=576),
}


def rows(pages, page_size, device="cpu"):
    return (torch.tensor(pages)[:, None] * page_size + torch.arange(page_size)).flatten().to(device)


def contents(tensors, pages):
    """A row of bytes for each page."""
    return torch.cat([each[pages].flatten(1).view(torch.uint8) for each in tensors], dim=1)
