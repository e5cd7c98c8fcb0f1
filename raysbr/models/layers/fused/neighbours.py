"""Reading a memory: a softmax over each query's chosen entries, and their weighted sum."""

from typing import Any

import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import ZERO, Array, add_row, dot, exp, fetch_ahead, kernel


@kernel
def _read(
    queries: Array, keys: Array, values: Array, chosen: Array, readable: Array, intensity: Any,
    weights: Array, result: Array,
) -> None:  # fmt: skip
    for i in range(len(chosen)):
        highest, total = -intensity, ZERO
        for k in range(chosen.shape[1]):
            fetch_ahead(keys, chosen[i], k)
            weights[i, k] = intensity * dot(queries, i, keys, chosen[i, k])
            if readable[i, k] and weights[i, k] > highest:
                highest = weights[i, k]
        for k in range(chosen.shape[1]):
            weight = exp(weights[i, k] - highest)
            weights[i, k] = weight = weight if readable[i, k] else ZERO
            total += weight
        for k in range(chosen.shape[1] if total != ZERO else 0):
            weights[i, k] /= total
            add_row(result, i, weights[i, k], values, chosen[i, k])


@kernel
def _read_backward(
    keys: Array, values: Array, chosen: Array, weights: Array, result: Array, intensity: Any,
    grad: Array, to_queries: Array,
) -> None:  # fmt: skip
    for i in range(len(chosen)):
        mean = dot(grad, i, result, i)
        for k in range(chosen.shape[1]):
            fetch_ahead(keys, chosen[i], k)
            to_logit = weights[i, k] * (dot(grad, i, values, chosen[i, k]) - mean)
            add_row(to_queries, i, intensity * to_logit, keys, chosen[i, k])


class ReadNeighbours(torch.autograd.Function):
    """Queries and keys have unit length. Only the queries get a gradient."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, chosen: Tensor, readable: Tensor,
        intensity: float,
    ) -> Tensor:  # fmt: skip
        weights, result = torch.empty(chosen.shape), torch.zeros(queries.shape)
        _read(queries, keys, values, chosen, readable, intensity, weights, result)
        ctx.save_for_backward(keys, values, chosen, weights, result)
        ctx.intensity = intensity
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _read_backward(
            *ctx.saved_tensors, ctx.intensity, grad, to_queries := torch.zeros(grad.shape)
        )
        return to_queries, *[None] * 5
