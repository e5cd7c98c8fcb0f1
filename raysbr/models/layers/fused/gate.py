"""The gate that mixes a session's own direction with others, and gives back its length."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import ONE, SHORTEST, ZERO, Array, dot, kernel, require, sigmoid


@kernel
def _mix(own: Array, other: Array, logits: Array, joins: Array, result: Array) -> None:
    for i in range(len(own)):
        length = np.sqrt(dot(own, i, own, i))
        for j in range(own.shape[1]):
            gate = sigmoid(logits[i, j]) if joins[i] else ONE
            result[i, j] = gate * own[i, j] + (ONE - gate) * length * other[i, j]


@kernel
def _mix_backward(
    own: Array, other: Array, logits: Array, joins: Array, grad: Array,
    to_own: Array, to_other: Array, to_logits: Array,
) -> None:  # fmt: skip
    for i in range(len(own)):
        length, to_length = np.sqrt(dot(own, i, own, i)), ZERO
        for j in range(own.shape[1]):
            gate = sigmoid(logits[i, j])
            to_logits[i, j] = gate if joins[i] else ONE
        for j in range(own.shape[1]):
            passed = grad[i, j] * (ONE - to_logits[i, j])
            to_other[i, j] = passed * length
            to_length += passed * other[i, j]
        along = to_length / max(length, SHORTEST)
        for j in range(own.shape[1]):
            to_own[i, j] = grad[i, j] * to_logits[i, j] + along * own[i, j]
        for j in range(own.shape[1]):
            gate = to_logits[i, j]
            to_logits[i, j] = grad[i, j] * (own[i, j] - length * other[i, j]) * gate * (ONE - gate)


class Mix(torch.autograd.Function):
    """Takes `_mix`'s arguments from `own` to `joins`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        own, other, logits, joins = inputs
        require(
            own.shape == other.shape == logits.shape and own.shape[:1] == joins.shape, "a gate's"
        )
        ctx.save_for_backward(*inputs)
        _mix(*inputs, result := torch.empty(own.shape))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = torch.empty(3, *grad.shape).unbind()
        _mix_backward(*ctx.saved_tensors, grad, *grads)
        return *grads, None
