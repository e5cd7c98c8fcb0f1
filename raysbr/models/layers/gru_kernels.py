"""A GRU's arithmetic, with the backward pass written out. Gates are ordered reset, update, new."""

from typing import Any

import torch
from torch import Tensor

from raysbr.models.layers.torch_internals import sigmoid_backward, tanh_backward


def _advance(
    from_input: Tensor, from_state: Tensor, state: Tensor
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The next state, and what `_retreat` needs."""
    dim = state.shape[-1]
    gates = (from_input[..., : 2 * dim] + from_state[..., : 2 * dim]).sigmoid_()
    reset, keep = gates[..., :dim], gates[..., dim:]
    recalled = from_state[..., 2 * dim :]
    # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is three times as fast on a CPU.
    fresh = torch.addcmul(from_input[..., 2 * dim :], reset, recalled)
    fresh = fresh.mul_(2).sigmoid_().mul_(2).sub_(1)
    difference = state - fresh
    return torch.addcmul(fresh, keep, difference), (gates, recalled, fresh, difference)


def _retreat(
    grad: Tensor, gates: Tensor, recalled: Tensor, fresh: Tensor, difference: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `_advance`'s three arguments."""
    dim = fresh.shape[-1]
    to_state = grad * gates[..., dim:]
    to_fresh = tanh_backward(grad - to_state, fresh)
    to_gates = torch.cat([to_fresh * recalled, grad * difference], dim=-1)
    to_gates = sigmoid_backward(to_gates, gates)
    return (
        torch.cat([to_gates, to_fresh], dim=-1),
        torch.cat([to_gates, to_fresh.mul_(gates[..., :dim])], dim=-1),
        to_state,
    )


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        state, kept = _advance(from_input, from_state, state)
        ctx.save_for_backward(*kept)
        return state

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return _retreat(grad, *ctx.saved_tensors)


def gru_gates(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """A GRU cell's next state, given its two linear maps."""
    return _Gates.apply(from_input, from_state, state)


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        state = from_input.new_zeros(sizes[0], weight.shape[1])
        transposed = weight.T.contiguous()  # products of a few rows are faster this way round
        before, after, ctx.kept = [], [], []
        for mapped in from_input.split(sizes):
            before.append(state := state[: len(mapped)])
            state, kept = _advance(mapped, torch.addmm(bias, state, transposed), state)
            after.append(state)
            ctx.kept.append(kept)
        ctx.save_for_backward(weight, torch.cat(before))
        ctx.sizes = sizes
        return torch.cat(after)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight, before = ctx.saved_tensors
        carried, to_inputs, to_maps = grad[:0], [], []
        for to_after, kept in zip(grad.clone().split(ctx.sizes)[::-1], ctx.kept[::-1], strict=True):
            to_after[: len(carried)].add_(carried)
            to_input, to_map, carried = _retreat(to_after, *kept)
            carried.addmm_(to_map, weight)
            to_inputs.append(to_input)
            to_maps.append(to_map)
        to_map = torch.cat(to_maps[::-1])
        return torch.cat(to_inputs[::-1]), to_map.T @ before, to_map.sum(0), None


def gru_steps(from_input: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
    """All states of a GRU that starts from zeros. Step `t` is the next `sizes[t]` rows."""
    return _Steps.apply(from_input, weight, bias, sizes)
