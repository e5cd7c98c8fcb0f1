"""The attention readout: each row's last state, and a weighted sum of its states."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from raysbr.data.batches import Clicks
from raysbr.models.layers.fused.jit import (
    ONE,
    ZERO,
    Array,
    add_row,
    dot,
    helper,
    kernel,
    narrow,
    require,
    scratch,
    sigmoid,
    wide,
)
from raysbr.models.layers.products import rounded_rows, step_dtype


@kernel
def _lower(states: Array, length: Array, low: Array, last: Array) -> None:
    click = 0
    for row in range(len(length)):
        for _ in range(length[row]):
            for j in range(states.shape[1]):
                low[click, j] = narrow(states[click, j], low)
            click += 1
        for j in range(states.shape[1] if length[row] else 0):
            last[row, j] = low[click - 1, j]
    low[click:] = 0


@helper
def _weight(
    mapped: Array, click: int, context: Array, row: int, bias: Array, weigh: Array, active: Array
) -> Any:
    weight = ZERO
    for j in range(len(active)):
        active[j] = sigmoid(wide(mapped[click, j]) + wide(context[row, j]) + bias[j])
        weight += active[j] * weigh[0, j]
    return weight


@kernel
def _read(
    states: Array, length: Array, mapped: Array, context: Array, bias: Array, weigh: Array,
    active: Array, result: Array,
) -> None:  # fmt: skip
    click = 0
    for row in range(len(length)):
        for _ in range(length[row]):
            weight = _weight(mapped, click, context, row, bias, weigh, active)
            add_row(result, 2 * row + 1, weight, states, click)
            click += 1
        if length[row]:
            add_row(result, 2 * row, ONE, states, click - 1)


@kernel
def _read_backward(
    states: Array, length: Array, mapped: Array, context: Array, bias: Array, weigh: Array,
    active: Array, grad: Array, to_states: Array, sums: Array,
) -> None:  # fmt: skip
    """Overwrites `mapped` and `context` with their gradients.

    `sums` gets those of `bias` and `weigh`, and its last row is scratch.
    """
    click, dim = 0, len(active)
    for row in range(len(length)):
        for j in range(dim):
            sums[2, j] = ZERO
        for _ in range(length[row]):
            weight = _weight(mapped, click, context, row, bias, weigh, active)
            to_weight = dot(grad, 2 * row + 1, states, click)
            for j in range(dim):
                to_states[click, j] = weight * grad[2 * row + 1, j]
            for j in range(dim):
                sums[1, j] += to_weight * active[j]
                active[j] *= (ONE - active[j]) * to_weight * weigh[0, j]
            for j in range(dim):
                mapped[click, j] = narrow(active[j], mapped)
                sums[2, j] += active[j]
            click += 1
        for j in range(dim):
            context[row, j] = narrow(sums[2, j], context)
        add_row(sums, 0, ONE, sums, 2)


@kernel
def _add_paths(length: Array, grad: Array, to_low: Array, to_last: Array, to_states: Array) -> None:
    click = 0
    for row in range(len(length)):
        for _ in range(length[row]):
            add_row(to_states, click, ONE, to_low, click)
            click += 1
        if length[row]:
            add_row(to_states, click - 1, ONE, grad, 2 * row)
            add_row(to_states, click - 1, ONE, to_last, row)


def _mapped(inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    return [x @ w.T for x, w in zip(inputs, weights, strict=True)]


class ReadOut(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, on_state: Tensor, on_last: Tensor, bias: Tensor, weigh: Tensor,
        clicks: Clicks,
    ) -> Tensor:  # fmt: skip
        require(states.shape == (*clicks.item.shape, on_state.shape[1]), "one state for each click")
        (count, dim), dtype = states.shape, step_dtype(states, 2 * states.shape[1])
        low = torch.empty(rounded_rows(count, dtype), dim, dtype=dtype)
        last = torch.zeros(rounded_rows(clicks.rows, dtype), dim, dtype=dtype)
        _lower(states, clicks.length, low, last)
        inputs, weights = (low, last), (on_state.to(dtype), on_last.to(dtype))
        ctx.mapped = mapped = _mapped(inputs, weights)
        result, active = torch.zeros(clicks.rows, 2 * dim), scratch(dim)
        _read(states, clicks.length, *mapped, bias, weigh, active, result.view(-1, dim))
        ctx.save_for_backward(states, bias, weigh)
        ctx.kept = clicks.length, active, inputs, weights
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (states, bias, weigh), (length, active, inputs, weights) = ctx.saved_tensors, ctx.kept
        mapped, ctx.mapped = ctx.mapped or _mapped(inputs, weights), None  # It is overwritten.
        grad = grad.reshape(-1, len(active))
        to_states, sums = torch.empty(states.shape), torch.zeros(3, len(active))
        _read_backward(states, length, *mapped, bias, weigh, active, grad, to_states, sums)
        _add_paths(length, grad, *(g @ w for g, w in zip(mapped, weights, strict=True)), to_states)
        to_weights = ((g.T @ x).float() for g, x in zip(mapped, inputs, strict=True))
        return to_states, *to_weights, sums[0], sums[1:2], None
