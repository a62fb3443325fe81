"""Storing pages in fewer bytes. include/flashstore/encoding.h explains it."""

from dataclasses import dataclass

from flashstore._library import c

_ELEMENTS = {
    "bfloat16": c.ELEMENT_BFLOAT16,
    "float16": c.ELEMENT_FLOAT16,
    "float32": c.ELEMENT_FLOAT32,
    "complex64": c.ELEMENT_FLOAT32,
    "int16": c.ELEMENT_16_BITS,
    "uint16": c.ELEMENT_16_BITS,
    **dict.fromkeys(("int32", "uint32", "int64", "uint64", "float64"), c.ELEMENT_32_BITS),
}


@dataclass(frozen=True, kw_only=True)
class EncodedUsage:
    compressed_pages: int
    compressed_plain_bytes: int
    compressed_bytes: int
    delta_pages: int
    delta_plain_bytes: int
    delta_bytes: int


def element_of(dtype: object) -> int:
    """Takes a dtype of PyTorch or NumPy, or its name. Any other counts as bytes."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return int(_ELEMENTS.get(name.removeprefix("torch."), c.ELEMENT_BYTES))
