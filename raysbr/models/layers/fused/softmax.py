"""The softmax's normaliser over the catalogue, or over sampled items."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import (
    ZERO,
    Array,
    exp,
    flipped,
    kernel,
    narrow,
    ordered,
    wide,
)
from raysbr.models.layers.products import resized, rounded_rows, step_dtype


@kernel
def _mask(logits: Array, candidates: Array, row: Array, item: Array, masked: Any) -> None:
    """Without `candidates`, a column is an item."""
    for e in range(len(row)):
        column, size = (0, len(candidates)) if len(candidates) else (item[e], 0)
        while size > 1:
            half = size // 2
            column += half * (candidates[column + half - 1] < item[e])
            size -= half
        if not len(candidates) or candidates[column] == item[e]:
            logits[row[e], column] = narrow(masked, logits)


@kernel
def _exponentiate(
    logits: Array, bias: Array, row: Array, exact: Array, shift: Array, total: Array, powers: Array
) -> None:
    for e in range(len(row)):
        shift[row[e]] = max(shift[row[e]], exact[e])
    for i in range(len(total)):
        highest = ordered(shift[i])
        for j in range(logits.shape[1]):
            highest = max(highest, ordered(wide(logits[i, j]) + bias[j]))
        shift[i] = top = np.int32(flipped(highest)).view(np.float32)
        summed = ZERO
        for j in range(logits.shape[1]):
            power = exp(wide(logits[i, j]) + bias[j] - top)
            logits[i, j] = narrow(power, logits)
            summed += power
        total[i] = summed
    for e in range(len(row)):
        powers[e] = exp(exact[e] - shift[row[e]])
        total[row[e]] += powers[e]


class LogPartition(torch.autograd.Function):
    """The logits live in one buffer, and the backward pass is two matrix products."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, vectors: Tensor, exact: Tensor, row: Tensor, item: Tensor,
        candidates: Tensor | None, bias: Tensor | None, masked: float,
    ) -> Tensor:  # fmt: skip
        rows, dtype = queries.shape[0], step_dtype(queries, vectors.shape[0])
        queries, vectors = resized(queries, rounded_rows(rows, dtype), dtype), vectors.to(dtype)
        logits = queries @ vectors.T
        _mask(logits, item[:0] if candidates is None else candidates, row, item, masked)
        shift, total, powers = (
            torch.full((rows,), masked),
            torch.empty(rows),
            torch.empty_like(exact),
        )
        bias = torch.zeros(vectors.shape[0]) if bias is None else bias
        _exponentiate(logits, bias, row, exact, shift, total, powers)
        ctx.save_for_backward(queries, vectors, logits, row, powers, total)
        return total.log().add_(shift)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, vectors, logits, row, powers, total = ctx.saved_tensors
        rows, share = grad.shape[0], grad / total
        to_queries = (logits @ vectors)[:rows] * share[:, None]
        weighted = resized(queries[:rows] * share[:, None], queries.shape[0], queries.dtype)
        to_exact = powers * share.index_select(0, row)
        return to_queries, (logits.T @ weighted).float(), to_exact, *[None] * 5
