"""Blocks that several models share, on packed batches."""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks, Graph
from raysbr.models.layers.fused.gate import Mix
from raysbr.models.layers.fused.gated_gnn import GnnStep
from raysbr.models.layers.fused.readout import ReadOut
from raysbr.models.layers.gru_kernels import gru_gates, gru_steps
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.probe import Probe
from raysbr.models.layers.products import Linear, linear
from raysbr.models.layers.speed import is_fused

GATED = ("gate", "bilinear")
OWN_HEAD_START = 2.0  # a gate starts with 88% of the own vector


class GatedGnn(nn.Module):
    """Steps of a GRU cell whose input is a map of the incoming and of the outgoing mean."""

    def __init__(self, dim: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        if not steps:
            return
        self.incoming = Linear(dim, dim)
        self.outgoing = Linear(dim, dim)
        self.from_input = Linear(2 * dim, 3 * dim)
        self.from_state = Linear(dim, 3 * dim)

    def forward(self, nodes: Tensor, graph: Graph) -> Tensor:
        """Takes node embeddings to each click's state."""
        if not (self.steps and is_fused(nodes)):
            for _ in range(self.steps):
                nodes = self._step(nodes, graph)
            return nodes.index_select(0, graph.node)
        weights = self._folded_weights()
        states = GnnStep.apply(nodes, *weights, graph)
        for _ in range(self.steps - 1):
            nodes = states.index_select(0, graph.by_node.index_select(0, graph.start))
            states = GnnStep.apply(nodes, *weights, graph)
        return states

    def _step(self, nodes: Tensor, graph: Graph) -> Tensor:
        start, end = graph.node[:-1], graph.node[1:]
        arriving = _mean_over_edges(nodes, start, end, graph.incoming)
        leaving = _mean_over_edges(nodes, end, start, graph.outgoing)
        messages = torch.cat([self.incoming(arriving), self.outgoing(leaving)], dim=1)
        return gru_gates(self.from_input(messages), self.from_state(nodes), nodes)

    def _folded_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Two maps in a row are one map, which is cheaper to form than to apply both."""
        first, second = self.from_input.weight.chunk(2, dim=1)
        maps = [linear(first, self.incoming.weight.T), linear(second, self.outgoing.weight.T)]
        bias = self.from_input(torch.cat([self.incoming.bias, self.outgoing.bias]))
        biases = torch.stack([bias, self.from_state.bias])
        return torch.cat(maps, dim=1), self.from_state.weight, biases


def _mean_over_edges(nodes: Tensor, source: Tensor, sink: Tensor, weight: Tensor) -> Tensor:
    return torch.zeros_like(nodes).index_add_(0, sink, nodes.index_select(0, source) * weight)


class GruCell(nn.Module):
    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.from_input = Linear(inputs, 3 * dim)
        self.from_state = Linear(dim, 3 * dim)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        return gru_gates(self.from_input(inputs), self.from_state(state), state)


class Gru(nn.Module):
    """A GRU from each click's input to its state, with no work spent on padding."""

    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.cell = GruCell(inputs, dim)

    def forward(self, inputs: Tensor, clicks: Clicks) -> Tensor:
        steps, recur = clicks.steps, self.cell.from_state
        mapped = self.cell.from_input(inputs.index_select(0, steps.order))
        return steps.restore(gru_steps(mapped, recur.weight, recur.bias, steps.sizes))


class Attention(nn.Module):
    """Each click's weight, `q . sigmoid(W1 local + W2 state)`, with a `local` for each row."""

    def __init__(self, dim: int, local_dim: int) -> None:
        super().__init__()
        self.from_local = Linear(local_dim, dim)
        self.from_state = Linear(dim, dim, bias=False)
        self.weigh = Linear(dim, 1, bias=False)

    def weights(self, states: Tensor, local: Tensor, clicks: Clicks) -> Tensor:
        context = clicks.spread(self.from_local(local))
        return (self.from_state(states) + context).sigmoid_() @ self.weigh.weight[0]


class Readout(Attention):
    """`[local; global]`: the last click's state, and an unnormalised attention sum of all."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim)

    def forward(self, states: Tensor, clicks: Clicks) -> Tensor:
        if is_fused(states):
            on_last = self.from_local.weight, self.from_local.bias
            return ReadOut.apply(
                states, self.from_state.weight, *on_last, self.weigh.weight, clicks
            )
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
            self.project = Linear((1 + others) * dim, dim)
        elif kind in GATED:
            depth = 2 if kind == "bilinear" else 1
            self.from_own = Linear(dim, dim)
            self.from_others = nn.ModuleList(
                nn.Sequential(*(Linear(dim, dim, bias=False) for _ in range(depth)))
                for _ in range(others)
            )

    def forward(self, own: Tensor, others: list[Tensor], has_others: Tensor) -> Tensor:
        """Rows that have nothing to join keep their own vector."""
        if not self.unit_length:
            return torch.where(has_others[:, None], self._join(own, others), own)
        direction, others = unit(own), [unit(other) for other in others]
        if self.kind in GATED and self.training and is_fused(own):
            logits = self._gate_logits(direction, others)
            return Mix.apply(own, sum(others[1:], others[0]), logits, has_others)
        joined = own.norm(dim=1, keepdim=True) * self._join(direction, others)
        return torch.where(has_others[:, None], joined, own)

    def _join(self, own: Tensor, others: list[Tensor]) -> Tensor:
        if self.kind == "concat":
            return self.project(torch.cat([own, *others], dim=1))
        if self.kind == "max":
            return torch.stack([own, *others]).amax(0)
        if self.kind == "mean":
            return torch.stack([own, *others]).mean(0)
        gate = self.probe(self._gate_logits(own, others).sigmoid())
        return torch.lerp(sum(others[1:], others[0]), own, gate)

    def _gate_logits(self, own: Tensor, others: list[Tensor]) -> Tensor:
        """The last maps of all vectors, as one product."""
        inputs, weights = [own], [self.from_own.weight]
        for maps, other in zip(self.from_others, others, strict=True):
            *earlier, last = maps.children()
            inputs.append(earlier[0](other) if earlier else other)
            weights.append(last.get_parameter("weight"))
        bias = self.from_own.bias + OWN_HEAD_START * self.unit_length
        return linear(torch.cat(inputs, dim=1), torch.cat(weights, dim=1), bias)
