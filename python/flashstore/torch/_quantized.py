"""Quantized tensors, as their integers and the plain values that give those a meaning."""

from typing import Any

import torch

from flashstore.torch._tensors import dtype_name


def quantizer_of(tensor: torch.Tensor) -> dict[str, object]:
    form = {"dtype": dtype_name(tensor.dtype), "shape": tensor.shape}
    if tensor.qscheme() == torch.per_tensor_affine:
        return form | {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return form | {
        "scales": tensor.q_per_channel_scales().tolist(),
        "zero_points": tensor.q_per_channel_zero_points().tolist(),
        "axis": tensor.q_per_channel_axis(),
    }


def empty_quantized(
    shape: torch.Size, dtype: torch.dtype, quantizer: dict[str, Any]
) -> torch.Tensor:
    if "axis" not in quantizer:
        return torch._empty_affine_quantized(shape, dtype=dtype, device="cpu", **quantizer)
    # PyTorch tells its two schemes apart by the type of the zero points.
    are_floats = any(isinstance(each, float) for each in quantizer["zero_points"])
    dtypes = (torch.float32, torch.float32) if are_floats else (torch.float64, torch.int64)
    return torch._empty_per_channel_affine_quantized(
        shape,
        scales=torch.tensor(quantizer["scales"], dtype=dtypes[0], device="cpu"),
        zero_points=torch.tensor(quantizer["zero_points"], dtype=dtypes[1], device="cpu"),
        axis=quantizer["axis"],
        dtype=dtype,
        device="cpu",
    )
