"""Matrix products in the precision that a training step asks for, and in fp32 at other times."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.backends import mkldnn

from raysbr.models.layers.speed import lowest_dtype
from raysbr.models.layers.torch_internals import onednn_linear

SMALLEST_LOWERED = 3_000_000  # multiplications; below that, converting costs more than it saves
FEWEST_ROWS = 8


def product_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` takes bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            capabilities = torch.cpu.get_capabilities()
            native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        precision = "bf16" if native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def resized(values: Tensor, rows: int, dtype: torch.dtype) -> Tensor:
    """The rows in this type, cut off or filled up with rows of zeros."""
    if rows <= (given := values.shape[0]):
        return (values if rows == given else values[:rows]).to(dtype)
    return torch.constant_pad_nd(values.to(dtype), (0, 0, 0, rows - given))


def rounded_rows(rows: int, dtype: torch.dtype) -> int:
    """oneDNN compiles a bf16 kernel for each new shape, in milliseconds, so few sizes are used."""
    step = max(1 << rows.bit_length() >> 5, 4) if dtype == torch.bfloat16 else 1
    return -(-rows // step) * step


def step_dtype(values: Tensor, outputs: int) -> torch.dtype:
    """The type in which to multiply these rows with a matrix of that many outputs."""
    dtype = lowest_dtype()
    return (
        dtype
        if dtype != torch.float32 and values.numel() * outputs >= SMALLEST_LOWERED
        else values.dtype
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        ctx.before, ctx.exact = (inputs.shape[0], inputs.dtype), weight.dtype
        inputs, weight = (
            resized(inputs, rounded_rows(inputs.shape[0], dtype), dtype),
            weight.to(dtype),
        )
        ctx.save_for_backward(inputs, weight)
        return resized(
            F.linear(inputs, weight, None if bias is None else bias.to(dtype)), *ctx.before
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        to_bias = grad.sum(0).to(ctx.exact) if ctx.needs_input_grad[2] else None
        grad = resized(grad, inputs.shape[0], inputs.dtype)
        return resized(grad @ weight, *ctx.before), (grad.T @ inputs).to(ctx.exact), to_bias, None


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    dtype = step_dtype(inputs, weight.shape[0])
    if dtype == inputs.dtype:
        return F.linear(inputs, weight, bias)
    if inputs.dim() == 2:
        return _Linear.apply(inputs, weight, bias, dtype)
    return linear(inputs.flatten(0, -2), weight, bias).unflatten(0, inputs.shape[:-1])


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def rough_products(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries @ keys.T` in the step's precision and without a gradient, to choose among keys."""
    rows, dtype = queries.shape[0], step_dtype(queries, keys.shape[0])
    with torch.no_grad():
        if dtype == queries.dtype:
            return exact_products(queries, keys)
        return (resized(queries, rounded_rows(rows, dtype), dtype) @ keys.to(dtype).T)[:rows]


def exact_products(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries @ keys.T` in their own type, for many keys."""
    by_onednn = queries.device.type == "cpu" and queries.dtype == torch.float32
    needs_gradient = torch.is_grad_enabled() and (queries.requires_grad or keys.requires_grad)
    if needs_gradient or len(queries) < FEWEST_ROWS or not (by_onednn and mkldnn.is_available()):
        return queries @ keys.T
    # torch's own choice for fp32 is MKL, which runs at under half of this speed on AMD's CPUs.
    return onednn_linear(queries, keys)
