"""Tensor operations that the layers share. Each is plain torch, with a compiled twin for a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raysbr.models.layers.fused import rows, selection
from raysbr.models.layers.speed import is_fused

MASKED = -1e4  # a logit whose exponential is 0; unlike -inf, it never turns into NaN


def top_indices(scores: Tensor, count: int, keys: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """Columns of each row's `count` highest scores, in no particular order.

    With the rows' and the columns' `keys`, it first applies `mask_equal`.
    """
    if is_fused(scores, torch.bfloat16) and scores.is_contiguous() and 0 < count <= scores.shape[1]:
        return selection.top_indices(scores, count, keys, MASKED)
    if keys:
        mask_equal(scores, *keys)
    return scores.topk(count, sorted=False).indices


def mask_equal(scores: Tensor, row_keys: Tensor, column_keys: Tensor) -> None:
    """Mask, in place, the scores whose column's key is their row's, or is negative."""
    scores.masked_fill_((row_keys[:, None] == column_keys) | (column_keys < 0), MASKED)


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return values
    if not values.is_cpu:
        return F.dropout(values, rate)
    # Drawing random numbers is the cost on a CPU, so each 64-bit draw serves four elements.
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    noise, lowest = draws.view(torch.int16)[: values.numel()], round(rate * 2**16) - 2**15
    if is_fused(values):
        return rows.Dropout.apply(values, noise, lowest, 1 / (1 - rate))
    return values * (noise.view(values.shape).int() >= lowest) / (1 - rate)


def unit(vectors: Tensor, length: float = 1.0) -> Tensor:
    """Scale to this length. A zero vector stays zero."""
    if not is_fused(vectors):
        return (
            F.normalize(vectors, dim=-1) if length == 1 else F.normalize(vectors, dim=-1) * length
        )
    if vectors.dim() == 2:
        return rows.Unit.apply(vectors, float(length))
    return unit(vectors.reshape(-1, vectors.shape[-1]), length).view(vectors.shape)


def log_sum_by_row(logits: Tensor, row: Tensor, rows: int) -> Tensor:
    """`logsumexp` of each row's logits. An empty row gives MASKED."""
    highest = logits.new_full((rows,), MASKED).scatter_reduce_(0, row, logits.detach(), "amax")
    shifted = (logits - highest.index_select(0, row)).exp()
    return highest + torch.zeros_like(highest).index_add_(0, row, shifted).clamp(min=0.5).log()


def weighted_sum(table: Tensor, chosen: Tensor, weights: Tensor | None = None) -> Tensor:
    """`(weights[..., None] * table[chosen]).sum(1)`, without gathering the rows."""
    weights = table.new_ones(chosen.shape) if weights is None else weights
    if is_fused(table):
        return rows.WeightedSum.apply(table, chosen, weights)
    return F.embedding_bag(chosen, table, mode="sum", per_sample_weights=weights.contiguous())


def chosen_products(table: Tensor, chosen: Tensor, queries: Tensor) -> Tensor:
    """Each query's products with its chosen rows of the table."""
    if is_fused(table):
        return rows.ChosenProducts.apply(table, chosen, queries)
    return torch.bmm(F.embedding(chosen, table), queries[:, :, None])[:, :, 0]
