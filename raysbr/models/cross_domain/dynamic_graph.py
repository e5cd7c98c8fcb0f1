"""A session graph that grows click by click."""

from typing import Any

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.models.layers.blocks import GruCell
from raysbr.models.layers.gru_kernels import gru_gates
from raysbr.models.layers.products import Linear


class DynamicGraph(nn.Module):
    """Each click adds an edge, whose two ends exchange messages and update through a GRU cell.

    An item that is clicked again goes on from its node's state. With `gated`, each arrival also
    takes in a vector from outside, through a second cell.
    """

    def __init__(self, dim: int, gated: bool) -> None:
        super().__init__()
        self.incoming, self.outgoing = Linear(dim, 3 * dim), Linear(dim, 3 * dim)
        self.from_state = Linear(dim, 3 * dim)
        self.gate = GruCell(dim, dim) if gated else None

    def forward(
        self, items: Tensor, clicks: Clicks, received: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Per click, its node's state when it arrived, and in the finished graph."""
        steps, count = clicks.steps, len(items)
        starts, ends, arrived, final = _versions(clicks)
        tape = _Tape(1 + 3 * count, items)
        tape.write(0, torch.cat([items.new_zeros(1, *items.shape[1:]), items]))
        if self.gate and received is not None:
            offers = self.gate.from_input(received.index_select(0, steps.order)).split(steps.sizes)
        first = 1 + count
        for step, pair in enumerate(zip(steps.split(starts), steps.split(ends), strict=True)):
            start, end = (tape.read(places) for places in pair)
            left = gru_gates(self.outgoing(end), self.from_state(start), start)
            end = gru_gates(self.incoming(start), self.from_state(end), end)
            if self.gate:
                end = gru_gates(offers[step], self.gate.from_state(end), end)
            tape.write(first, left)
            tape.write(first + count, end)
            first += len(end)
        return tape.read(arrived), tape.read(final)


def _versions(clicks: Clicks) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Places on the tape, per click: its edge's two ends, its arrival, and its node at the end.

    The tape holds a zero, each click's embedding, the nodes that they left, and their own.
    """
    node, index = clicks.graph.node, torch.arange(len(clicks.item), device=clicks.item.device)
    left = 1 + len(index) + clicks.steps.restore(index)
    arrived = left + len(index)
    settled = torch.where(clicks.back > 0, left.roll(-1), arrived)
    previous = clicks.previous
    known = torch.where(previous == index - 1, arrived[previous], settled[previous])
    start = arrived.roll(1) * (clicks.position > 0)
    latest = index.scatter_reduce(0, node, index, "amax", include_self=False)[node]
    return start, torch.where(previous < index, known, 1 + index), arrived, settled[latest]


class _Tape:
    """States that are written once and read at will. Plain autograd would copy all at each step."""

    def __init__(self, size: int, like: Tensor) -> None:
        self.values = like.new_empty(size, *like.shape[1:])
        self.grads = torch.zeros_like(self.values)
        # Passed through every call, so that a write's backward step comes after its reads'.
        self.token = like.new_zeros(())

    def write(self, first: int, states: Tensor) -> None:
        span = slice(first, first + len(states))
        self.values[span] = states.detach()
        self.token = _Write.apply(self.token, states, self.grads[span])

    def read(self, places: Tensor) -> Tensor:
        return _Read.apply(self.token, self.values, self.grads, places)


class _Write(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor, states: Tensor, grads: Tensor) -> Tensor:
        ctx.grads = grads
        return token.clone()

    @staticmethod
    def backward(ctx: Any, token: Tensor) -> tuple[Tensor | None, ...]:
        return token, ctx.grads.clone(), None


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor, values: Tensor, grads: Tensor, places: Tensor) -> Tensor:
        ctx.grads, ctx.places = grads, places
        return values.index_select(0, places)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ctx.grads.index_add_(0, ctx.places, grad)
        return grad.new_zeros(()), None, None, None
