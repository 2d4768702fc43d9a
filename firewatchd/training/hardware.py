"""Device selection and mixed precision."""

import ctypes
import os
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
"""glibc's `mallopt` parameters."""


def select_device() -> torch.device:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda", torch.cuda.current_device())
    # Returning freed tensors to the kernel costs a third of each step in page faults.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)
    return torch.device("cpu")


def create_autocast(device: torch.device) -> torch.autocast:
    """Returns a context that computes in bfloat16 if `device` supports it natively."""
    if device.type == "cuda":
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_supported = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)


def move_to_device(module: nn.Module, device: torch.device) -> nn.Module:
    for layer in module.modules():
        # A CPU's bfloat16 depthwise gradients are ten times as slow as its float32 ones.
        if device.type == "cpu" and isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.forward = partial(_forward_in_float32, type(layer).forward, layer)
    return module.to(device, memory_format=torch.channels_last)


def _forward_in_float32(
    forward: Callable[..., Tensor], layer: nn.Module, features: Tensor
) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(layer, features.float()).to(features.dtype)
