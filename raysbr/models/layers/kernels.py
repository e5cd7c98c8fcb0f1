"""Tensor operations that are much faster than their plain forms, and equal to them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

MASKED = -1e4  # a logit whose exponential is 0; unlike -inf, it never turns into NaN
SHORTEST = 1e-12


def top_indices(scores: Tensor, count: int) -> Tensor:
    """Columns of each row's `count` highest scores, in no particular order."""
    if scores.device.type != "cpu":
        return scores.topk(count, sorted=False).indices
    rows, width = scores.shape
    depth = int((width / count) ** 0.5)
    if depth < 3:
        return _select(scores, count)
    # The highest scores lie in the `count` groups with the highest maxima: two short selections.
    groups = width // depth
    grouped = scores[:, : groups * depth].unflatten(1, (depth, groups))
    best = _select(grouped.amax(1), count)
    members = (best[:, None] + torch.arange(depth)[:, None] * groups).flatten(1)
    columns = torch.cat([members, torch.arange(groups * depth, width).expand(rows, -1)], dim=1)
    return columns.gather(1, _select(scores.gather(1, columns), count))


def _select(scores: Tensor, count: int) -> Tensor:
    # NumPy's vectorised selection is about four times as fast as torch's on a CPU.
    columns = np.argpartition(scores.detach().numpy(), -count, axis=1)[:, -count:]
    return torch.from_numpy(np.ascontiguousarray(columns))


def mask_equal(scores: Tensor, row_keys: Tensor, column_keys: Tensor) -> None:
    """Mask, in place, the scores whose row and column have the same key."""
    if scores.device.type != "cpu":
        scores.masked_fill_(row_keys[:, None] == column_keys, MASKED)
        return
    # Few columns match any row, and finding those first saves a pass over the scores.
    suspects = np.flatnonzero(np.isin(column_keys.numpy(), row_keys.numpy()))
    rows, matches = np.nonzero(row_keys.numpy()[:, None] == column_keys.numpy()[suspects])
    scores.numpy()[rows, suspects[matches]] = MASKED


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return values
    if values.device.type != "cpu":
        return torch.nn.functional.dropout(values, rate)
    # Drawing random numbers is the cost on a CPU, so each 64-bit draw serves four elements.
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    noise = draws.view(torch.int16)[: values.numel()].view(values.shape).to(values.dtype)
    keep = noise.sub_(round(rate * 2**16) - 2**15 - 1).clamp_(0, 1)
    return values * keep.div_(1 - rate)


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        inverse = vectors.norm(dim=-1, keepdim=True).clamp_(min=SHORTEST).reciprocal_()
        result = vectors * inverse
        ctx.save_for_backward(result, inverse)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        result, inverse = ctx.saved_tensors
        along = (grad * result).sum(-1, keepdim=True)
        return torch.addcmul(grad, result, along, value=-1).mul_(inverse)


def unit(vectors: Tensor) -> Tensor:
    """Scale to length 1. A zero vector stays zero."""
    return _Unit.apply(vectors)


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        items: Tensor,
        bias: Tensor | None,
        cells: Tensor,
        masks: Tensor,
        dtype: torch.dtype,
    ) -> Tensor:
        exact, queries, items = queries.dtype, queries.to(dtype), items.to(dtype)
        logits = queries @ items.T
        if bias is not None:
            logits += bias
        logits.view(-1).index_add_(0, cells, masks.to(dtype) * MASKED)
        highest = logits.amax(1)
        probabilities = torch.softmax(logits, 1, out=logits)
        ctx.save_for_backward(queries, items, probabilities)
        return highest.to(exact) - probabilities.amax(1).to(exact).log()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, items, probabilities = ctx.saved_tensors
        to_queries = (probabilities @ items) * grad[:, None]
        to_items = probabilities.T @ (queries * grad[:, None]).to(items.dtype)
        return to_queries, to_items.to(grad.dtype), None, None, None, None


def log_partition(
    queries: Tensor,
    items: Tensor,
    bias: Tensor | None,
    cells: Tensor,
    masks: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """`logsumexp(queries @ items.T + bias)` per row, without the flat `cells` that `masks`.

    The logits live in one buffer, and the backward pass is two matrix products and nothing else.
    """
    return _LogPartition.apply(queries, items, bias, cells, masks, dtype)


def log_sum_by_row(logits: Tensor, row: Tensor, rows: int) -> Tensor:
    """`logsumexp` of each row's logits. An empty row gives MASKED."""
    highest = logits.new_full((rows,), MASKED).scatter_reduce_(0, row, logits.detach(), "amax")
    shifted = (logits - highest.index_select(0, row)).exp()
    return highest + torch.zeros_like(highest).index_add_(0, row, shifted).clamp(min=0.5).log()


class _KnownProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, chosen: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(keys, chosen)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        keys, chosen = ctx.saved_tensors
        return weighted_sum(keys, chosen, grad), None, None, None


def known_products(queries: Tensor, keys: Tensor, chosen: Tensor, values: Tensor) -> Tensor:
    """Give `values`, the products of each query and its chosen keys, a gradient to the queries."""
    return _KnownProducts.apply(queries, keys, chosen, values)


def weighted_sum(table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """`(weights[..., None] * table[chosen]).sum(1)`, without gathering the rows."""
    return torch.nn.functional.embedding_bag(
        chosen, table, mode="sum", per_sample_weights=weights.contiguous()
    )


class _ChosenSumAndProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, chosen: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(table, chosen, queries)
        rows = table.index_select(0, chosen.flatten()).unflatten(0, chosen.shape)
        total = weighted_sum(table.detach(), chosen, table.new_ones(chosen.shape))
        return total, torch.bmm(queries, rows.transpose(1, 2))

    @staticmethod
    def backward(ctx: Any, to_sum: Tensor, to_products: Tensor) -> tuple[Tensor, None, Tensor]:
        table, chosen, queries = ctx.saved_tensors
        weights = torch.cat([to_products, table.new_ones(chosen.shape)[:, None]], dim=1)
        to_rows = torch.bmm(weights.transpose(1, 2), torch.cat([queries, to_sum[:, None]], dim=1))
        to_table = torch.zeros_like(table).index_add_(0, chosen.flatten(), to_rows.flatten(0, 1))
        to_queries = [weighted_sum(table.detach(), chosen, each) for each in to_products.unbind(1)]
        return to_table, None, torch.stack(to_queries, dim=1)


def chosen_sum_and_products(
    table: Tensor, chosen: Tensor, queries: Tensor
) -> tuple[Tensor, Tensor]:
    """Per row: the sum of its chosen table rows, and their products with each of its queries."""
    return _ChosenSumAndProducts.apply(table, chosen, queries)
