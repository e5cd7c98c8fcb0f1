"""A GRU's arithmetic, with the backward pass written out. Gates are ordered reset, update, new."""

from typing import Any

import torch
from torch import Tensor

from raysbr.models.layers.products import resized, rounded_rows, step_dtype
from raysbr.models.layers.torch_internals import sigmoid_backward, tanh_backward


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        dim = state.shape[-1]
        gates = (from_input[..., : 2 * dim] + from_state[..., : 2 * dim]).sigmoid_()
        recalled = from_state[..., 2 * dim :]
        # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is three times as fast on a CPU.
        fresh = torch.addcmul(from_input[..., 2 * dim :], gates[..., :dim], recalled)
        fresh = fresh.mul_(2).sigmoid_().mul_(2).sub_(1)
        difference = state - fresh
        ctx.save_for_backward(gates, recalled, fresh, difference)
        return torch.addcmul(fresh, gates[..., dim:], difference)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, recalled, fresh, difference = ctx.saved_tensors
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


def gru_gates(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """A GRU cell's next state, given its two linear maps."""
    return _Gates.apply(from_input, from_state, state)


def _by_step(values: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
    """Each step's rows that go on to the next step."""
    pairs = zip(sizes, [*sizes[1:], 0], strict=True)
    return values.split([n for size, going in pairs for n in (going, size - going)])[::2]


class _Steps(torch.autograd.Function):
    """Late steps have few rows, so whatever can be is done for all steps at once."""

    @staticmethod
    def forward(
        ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        dim = weight.shape[1]
        mapped = torch.cat(
            [from_input[:, : 2 * dim], from_input.new_zeros(len(from_input), dim)], 1
        )
        mapped += bias
        fresh = from_input[:, 2 * dim :].clone(memory_format=torch.contiguous_format)
        after, start = torch.empty_like(fresh), fresh.new_zeros(sizes[0], dim)
        before = [start, *_by_step(after, sizes)[:-1]]
        transposed = weight.T.contiguous()  # products of a few rows are faster this way round
        parts = mapped, mapped[:, : 2 * dim], *mapped.split(dim, 1), fresh, after
        steps = zip(before, *(each.split(sizes) for each in parts), strict=True)
        for state, whole, gates, reset, keep, recalled, new, result in steps:
            if state is not start:
                whole.addmm_(state, transposed)
            gates.sigmoid_()
            torch.lerp(new.addcmul_(reset, recalled).tanh_(), state, keep, out=result)
        ctx.save_for_backward(weight, torch.cat(before), mapped, fresh)
        ctx.sizes, ctx.dtype = sizes, step_dtype(after, 3 * dim)
        return after

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weight, before, mapped, fresh), sizes = ctx.saved_tensors, ctx.sizes
        reset, keep, recalled = mapped.chunk(3, 1)
        to_fresh = tanh_backward(1 - keep, fresh)
        slopes = (
            sigmoid_backward(to_fresh * recalled, reset),
            sigmoid_backward(before - fresh, keep),
        )
        to_map = torch.stack([*slopes, to_fresh * reset], dim=1)
        grad = grad.clone(memory_format=torch.contiguous_format)
        parts = to_map, to_map.flatten(1), grad, grad[:, None], keep
        steps = zip(
            [None, *_by_step(grad, sizes)], *(each.split(sizes) for each in parts), strict=False
        )
        for earlier, by_gate, flat, to_after, spread, kept in list(steps)[::-1]:
            by_gate.mul_(spread)
            if earlier is not None:
                earlier.addcmul_(to_after, kept).addmm_(flat, weight)
        to_map = to_map.flatten(1)
        rows = rounded_rows(len(before), ctx.dtype)
        to_weight = resized(to_map, rows, ctx.dtype).T @ resized(before, rows, ctx.dtype)
        to_bias = to_map.sum(0)
        torch.mul(to_fresh, grad, out=to_map[:, -grad.shape[1] :])
        return to_map, to_weight.to(weight.dtype), to_bias, None


def gru_steps(from_input: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
    """All states of a GRU that starts from zeros. Step `t` is the next `sizes[t]` rows."""
    return _Steps.apply(from_input, weight, bias, sizes)
