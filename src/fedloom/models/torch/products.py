"""Matrix products, by the quicker of PyTorch's two CPU libraries.

Its default, MKL, leaves AVX-512 unused on AMD's processors. oneDNN uses it on all, but takes longer
to start a product.
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

Product = Callable[..., Tensor]  # as `Tensor.addmm_`

_LEAST_WEIGHTS = 2**15


def for_layer(weights: Tensor) -> Product:
    return _by_onednn if _suits(weights) else Tensor.addmm_


def through(layer: Any, rows: Tensor) -> Tensor:
    """A linear layer's output. oneDNN's product has no gradient."""
    if torch.is_grad_enabled() or layer._forward_pre_hooks or not _suits(layer.weight):
        return cast(Tensor, layer(rows))
    return _linear(rows, layer.weight, layer.bias)


def _suits(weights: Tensor) -> bool:
    return (
        weights.numel() >= _LEAST_WEIGHTS
        and (weights.dtype, weights.device.type) == (torch.float32, "cpu")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def _linear(rows: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    return cast(
        Tensor, torch.ops.mkldnn._linear_pointwise.default(rows, weights, bias, "none", [], "")
    )


def _by_onednn(into: Tensor, left: Tensor, right: Tensor, *, beta: int, alpha: float) -> Tensor:
    product = _linear(left, right.T)
    return into.add_(product, alpha=alpha) if beta else torch.mul(product, alpha, out=into)
