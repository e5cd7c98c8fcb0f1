"""Blocks that several models share, on packed batches."""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks, Graph
from raysbr.models.layers.gru_kernels import gru_gates, gru_steps
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.probe import Probe

OWN_HEAD_START = 2.0  # a gate starts with 88% of the own vector


class GatedGnn(nn.Module):
    """Steps of a GRU cell whose input is a map of the incoming and of the outgoing mean."""

    def __init__(self, dim: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        if not steps:
            return
        self.incoming = nn.Linear(dim, dim)
        self.outgoing = nn.Linear(dim, dim)
        self.from_input = nn.Linear(2 * dim, 3 * dim)
        self.from_state = nn.Linear(dim, 3 * dim)

    def forward(self, nodes: Tensor, graph: Graph) -> Tensor:
        """From node embeddings to each click's state."""
        start, end = graph.node[:-1], graph.node[1:]
        for _ in range(self.steps):
            arriving = _mean_over_edges(nodes, start, end, graph.incoming)
            leaving = _mean_over_edges(nodes, end, start, graph.outgoing)
            messages = torch.cat([self.incoming(arriving), self.outgoing(leaving)], dim=1)
            nodes = gru_gates(self.from_input(messages), self.from_state(nodes), nodes)
        return nodes.index_select(0, graph.node)


def _mean_over_edges(nodes: Tensor, source: Tensor, sink: Tensor, weight: Tensor) -> Tensor:
    return torch.zeros_like(nodes).index_add_(0, sink, nodes.index_select(0, source) * weight)


class GruCell(nn.Module):
    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 3 * dim)
        self.from_state = nn.Linear(dim, 3 * dim)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        return gru_gates(self.from_input(inputs), self.from_state(state), state)


class Gru(nn.Module):
    """From each click's input to its state, with no work spent on padding."""

    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.cell = GruCell(inputs, dim)

    def forward(self, inputs: Tensor, clicks: Clicks) -> Tensor:
        steps, recur = clicks.steps, self.cell.from_state
        mapped = self.cell.from_input(inputs.index_select(0, steps.order))
        return steps.restore(gru_steps(mapped, recur.weight, recur.bias, steps.sizes))


class Attention(nn.Module):
    """Per click, `q . sigmoid(W1 local + W2 state)`. `local` is one vector for each row."""

    def __init__(self, dim: int, local_dim: int) -> None:
        super().__init__()
        self.from_local = nn.Linear(local_dim, dim)
        self.from_state = nn.Linear(dim, dim, bias=False)
        self.weigh = nn.Linear(dim, 1, bias=False)

    def weights(self, states: Tensor, local: Tensor, clicks: Clicks) -> Tensor:
        context = clicks.spread(self.from_local(local))
        return self.weigh(torch.addmm(context, states, self.from_state.weight.T).sigmoid_())[:, 0]


class Readout(Attention):
    """`[local; global]`: the last click's state, and an unnormalised attention sum of all."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim)

    def forward(self, states: Tensor, clicks: Clicks) -> Tensor:
        local = clicks.last(states)
        weight = self.weights(states, local, clicks)
        return torch.cat([local, clicks.sum(weight[:, None] * states)], dim=1)


class Fusion(nn.Module):
    """Joins a session's own vector with others of the same size.

    A gate gives `f * own + (1 - f) * sum(others)`. `bilinear` passes each other vector through two
    maps on its way into `f`, and `gate` through one. With `unit_length`, only directions are
    joined, so that no vector wins by growing, and the gate starts on the own side.
    """

    def __init__(self, kind: str, dim: int, others: int, unit_length: bool = False) -> None:
        super().__init__()
        self.kind, self.unit_length = kind, unit_length
        self.probe = Probe("gate")
        if kind == "concat":
            self.project = nn.Linear((1 + others) * dim, dim)
        elif kind in ("gate", "bilinear"):
            depth = 2 if kind == "bilinear" else 1
            self.from_own = nn.Linear(dim, dim)
            self.from_others = nn.ModuleList(
                nn.Sequential(*(nn.Linear(dim, dim, bias=False) for _ in range(depth)))
                for _ in range(others)
            )

    def forward(self, own: Tensor, others: list[Tensor], has_others: Tensor) -> Tensor:
        """Rows that have nothing to join keep their own vector."""
        if self.unit_length:
            length = own.norm(dim=1, keepdim=True)
            fused = length * self._join(unit(own), [unit(other) for other in others])
        else:
            fused = self._join(own, others)
        return torch.where(has_others[:, None], fused, own)

    def _join(self, own: Tensor, others: list[Tensor]) -> Tensor:
        if self.kind == "concat":
            return self.project(torch.cat([own, *others], dim=1))
        if self.kind == "max":
            return torch.stack([own, *others]).amax(0)
        if self.kind == "mean":
            return torch.stack([own, *others]).mean(0)
        gate = self.from_own(own) + OWN_HEAD_START * self.unit_length
        for maps, other in zip(self.from_others, others, strict=True):
            gate = gate + maps(other)
        return torch.lerp(sum(others[1:], others[0]), own, self.probe(gate.sigmoid()))
