"""An item table's rows: looking them up, summing their gradients, and moving them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import (
    ONE,
    SHORTEST,
    ZERO,
    Array,
    checked,
    dot,
    fetch_ahead,
    helper,
    kernel,
)
from raysbr.models.layers.torch_internals import BETAS, EPSILON

MEAN_DECAY, SQUARE_DECAY = map(np.float32, BETAS)
MEAN_RATE, SQUARE_RATE = (np.float32(1 - each) for each in BETAS)
TINY = np.float32(EPSILON)


@helper
def _inverse_length(table: Array, row: int) -> Any:
    return ONE / max(np.sqrt(dot(table, row, table, row)), SHORTEST)


@kernel
def _unit_rows(table: Array, items: Array, result: Array) -> None:
    for i in range(len(items)):
        fetch_ahead(table, items, i)
        row = checked(items[i], table)
        factor = _inverse_length(table, row)
        for j in range(table.shape[1]):
            result[i, j] = table[row, j] * factor


def unit_rows(table: Tensor, items: Tensor) -> Tensor:
    _unit_rows(table, items, result := torch.empty(items.shape[0], table.shape[1]))
    return result


@kernel
def add_gradients(
    table: Array, items: Array, grad: Array, is_unit: bool, slot: Array, rows: Array, total: Array,
    count: int,
) -> int:  # fmt: skip
    """Adds a lookup's gradients to the first `count` distinct `rows`, and returns the new count.

    `slot` holds each of those rows' place, and anything for other items.
    """
    for i in range(len(items)):
        fetch_ahead(table, items, i)
        row, along, factor = items[i], ZERO, ONE
        if slot[row] >= count or rows[slot[row]] != row:
            slot[row], rows[count] = count, row
            for j in range(table.shape[1]):
                total[count, j] = ZERO
            count += 1
        if is_unit:
            factor = _inverse_length(table, row)
            along = dot(grad, i, table, row) * factor * factor
        place = slot[row]
        for j in range(table.shape[1]):
            total[place, j] += (grad[i, j] - along * table[row, j]) * factor
    return count


@kernel
def _adam(
    rows: Array, grads: Array, table: Array, mean: Array, square: Array,
    size: Any, unbias: Any, penalty: Any, kept: Any,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        for each in (table, mean, square):
            fetch_ahead(each, rows, i)
        row = rows[i]
        for j in range(table.shape[1]):
            grad = grads[i, j] + penalty * table[row, j]
            first = MEAN_DECAY * mean[row, j] + MEAN_RATE * grad
            second = SQUARE_DECAY * square[row, j] + SQUARE_RATE * grad * grad
            moved = kept * table[row, j] - size * first / (np.sqrt(second) * unbias + TINY)
            table[row, j], mean[row, j], square[row, j] = moved, first, second


def adam(
    rows: Tensor,
    grads: Tensor,
    state: Sequence[Tensor],
    rate: float,
    weight_decay: float,
    decoupled: bool,
) -> None:
    """One step on distinct rows. The state is the table, both moments and the step count."""
    *tensors, steps = state
    first, second = (1 - beta ** float(steps + 1) for beta in BETAS)
    decay = (0.0, 1 - rate * weight_decay) if decoupled else (weight_decay, 1)
    _adam(rows, grads, *tensors, *map(float, (rate / first, second**-0.5, *decay)))
    steps += 1
