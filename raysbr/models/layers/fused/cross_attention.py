"""DCMI's attention over pairs of clicks, without storing the pairs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import (
    ONE,
    SHORTEST,
    ZERO,
    Array,
    exp,
    helper,
    kernel,
)

LEAK = np.float32(0.01)
LARGEST_EXPONENT = np.float32(60)  # keeps the softmax finite without a pass to find each maximum


@helper
def _energy(states: Array, i: int, maps: Array, k: int, j: int) -> Any:
    linear = states[i, j] * (maps[k, 0, j] + ONE) + maps[k, 1, j]
    return linear if linear > ZERO else LEAK * linear


@helper
def _weight(energy: Any) -> Any:
    return exp(LARGEST_EXPONENT if energy > LARGEST_EXPONENT else energy)


@kernel
def _attend(
    states: Array, owner: Array, maps: Array, end: Array, total: Array, result: Array
) -> None:
    for i in range(len(states)):
        row = owner[i]
        for k in range(end[row - 1] if row else 0, end[row]):
            for j in range(states.shape[1]):
                energy = _energy(states, i, maps, k, j)
                weight = _weight(energy)
                total[i, j] += weight
                result[i, j] += weight * energy
        for j in range(states.shape[1]):
            total[i, j] = ONE / (total[i, j] if total[i, j] > SHORTEST else SHORTEST)
            result[i, j] *= total[i, j]


@kernel
def _attend_backward(
    states: Array, owner: Array, maps: Array, end: Array, inverse: Array, result: Array,
    grad: Array, to_pair: Array, to_states: Array, to_maps: Array,
) -> None:  # fmt: skip
    dim = states.shape[1]
    for i in range(len(states)):
        row = owner[i]
        for k in range(end[row - 1] if row else 0, end[row]):
            for j in range(dim):
                energy = _energy(states, i, maps, k, j)
                slope = (ONE + energy - result[i, j]) * (ONE if energy > ZERO else LEAK)
                to_pair[j] = grad[i, j] * inverse[i, j] * _weight(energy) * slope
            for j in range(dim):
                to_states[i, j] += to_pair[j] * (maps[k, 0, j] + ONE)
            for j in range(dim):
                to_maps[k, 0, j] += to_pair[j] * states[i, j]
                to_maps[k, 1, j] += to_pair[j]


class Attend(torch.autograd.Function):
    """`maps` has two vectors for each of the other domain's clicks: a factor less 1, and a term."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, owner: Tensor, maps: Tensor, end: Tensor) -> Tensor:
        total, result = torch.zeros(states.shape), torch.zeros(states.shape)
        _attend(states, owner, maps, end, total, result)
        ctx.save_for_backward(states, owner, maps, end, total, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, _, maps, *_ = saved = ctx.saved_tensors
        to_states, to_maps = torch.zeros(states.shape), torch.zeros(maps.shape)
        _attend_backward(*saved, grad, np.empty(states.shape[1], np.float32), to_states, to_maps)
        return to_states, None, to_maps, None
