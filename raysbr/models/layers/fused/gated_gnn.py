"""One step of the gated GNN. Gates are ordered reset, update, new."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.data.batches import Graph
from raysbr.models.layers.fused.jit import (
    ONE,
    TWO,
    ZERO,
    Array,
    add_row,
    helper,
    kernel,
    narrow,
    require,
    sigmoid,
    wide,
)
from raysbr.models.layers.products import rounded_rows, step_dtype


@helper
def _end(node: int, by_node: Array, start: Array) -> int:
    return start[node + 1] if node + 1 < len(start) else len(by_node)


@kernel
def _gather(
    nodes: Array, node: Array, position: Array, by_node: Array, start: Array,
    share: Array, total: Array, messages: Array, own: Array,
) -> None:  # fmt: skip
    """Per node, the mean of its clicks' predecessors and that of their successors."""
    dim, clicks = nodes.shape[1], len(node)
    for n in range(len(nodes)):
        for side in range(2):
            degree = ZERO
            for j in range(dim):
                total[0, j] = ZERO
            for click in by_node[start[n] : _end(n, by_node, start)]:
                later = click + side
                if later < clicks and position[later] > 0:
                    add_row(total, 0, ONE, nodes, node[later - 1 + side])
                    degree += ONE
            share[n, side] = factor = ONE / max(degree, ONE)
            for j in range(dim):
                messages[2 * n + side, j] = narrow(total[0, j] * factor, messages)
        for j in range(dim):
            own[n, j] = narrow(nodes[n, j], own)
    messages[2 * len(nodes) :], own[len(nodes) :] = 0, 0


@kernel
def _scatter(
    to_messages: Array, to_own: Array, node: Array, position: Array, share: Array, to_nodes: Array
) -> None:
    for n in range(len(to_nodes)):
        add_row(to_nodes, n, ONE, to_own, n)
    for click in range(len(node)):
        if position[click] > 0:
            source, sink = node[click - 1], node[click]
            add_row(to_nodes, source, share[sink, 0], to_messages, 2 * sink)
            add_row(to_nodes, sink, share[source, 1], to_messages, 2 * source + 1)


@helper
def _gates(from_input: Array, from_state: Array, biases: Array, n: int, gates: Array) -> None:
    """Fills in the reset gate, the update gate, the new state, and the state's part in that."""
    dim = gates.shape[1]
    for g in range(2):
        for j in range(dim):
            mapped = wide(from_input[n, g, j]) + wide(from_state[n, g, j])
            gates[g, j] = sigmoid(mapped + biases[0, g, j] + biases[1, g, j])
    for j in range(dim):
        gates[3, j] = wide(from_state[n, 2, j]) + biases[1, 2, j]
    for j in range(dim):
        fresh = wide(from_input[n, 2, j]) + biases[0, 2, j] + gates[0, j] * gates[3, j]
        gates[2, j] = TWO * sigmoid(TWO * fresh) - ONE


@kernel
def _advance(
    from_input: Array, from_state: Array, biases: Array, state: Array, by_node: Array,
    start: Array, gates: Array, result: Array,
) -> None:  # fmt: skip
    for n in range(len(state)):
        _gates(from_input, from_state, biases, n, gates)
        for click in by_node[start[n] : _end(n, by_node, start)]:
            for j in range(state.shape[1]):
                result[click, j] = gates[2, j] + gates[1, j] * (state[n, j] - gates[2, j])


@kernel
def _retreat(
    from_input: Array, from_state: Array, biases: Array, state: Array, by_node: Array,
    start: Array, gates: Array, to_clicks: Array, to_state: Array, to_biases: Array,
) -> None:  # fmt: skip
    """Overwrites `from_input` and `from_state` with their gradients."""
    dim = state.shape[1]
    for n in range(len(state)):
        _gates(from_input, from_state, biases, n, gates)
        for j in range(dim):
            to_state[n, j] = ZERO
        for click in by_node[start[n] : _end(n, by_node, start)]:
            add_row(to_state, n, ONE, to_clicks, click)
        for j in range(dim):
            grad, keep, fresh = to_state[n, j], gates[1, j], gates[2, j]
            to_state[n, j] = grad * keep
            gates[1, j] = grad * (state[n, j] - fresh) * keep * (ONE - keep)
            gates[2, j] = grad * (ONE - keep) * (ONE - fresh * fresh)
        for j in range(dim):
            reset, to_fresh, recalled = gates[0, j], gates[2, j], gates[3, j]
            gates[0, j], gates[3, j] = to_fresh * recalled * reset * (ONE - reset), to_fresh * reset
        for g in range(3):
            for j in range(dim):
                from_input[n, g, j] = narrow(gates[g, j], from_input)
                to_biases[0, g, j] += gates[g, j]
            of_state = g + (g == 2)
            for j in range(dim):
                from_state[n, g, j] = narrow(gates[of_state, j], from_state)
                to_biases[1, g, j] += gates[of_state, j]


def _mapped(inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    return [(x @ w.T).unflatten(1, (3, -1)) for x, w in zip(inputs, weights, strict=True)]


class GnnStep(torch.autograd.Function):
    """One step, from each node's state to each click's next one.

    `on_messages` maps both means at once. `biases` are its bias and that of `on_state`.
    """

    @staticmethod
    def forward(
        ctx: Any, nodes: Tensor, on_messages: Tensor, on_state: Tensor, biases: Tensor,
        graph: Graph,
    ) -> Tensor:  # fmt: skip
        require(nodes.shape == (*graph.item.shape, on_state.shape[1]), "one vector for each node")
        (count, dim), dtype = nodes.shape, step_dtype(nodes, 9 * nodes.shape[1])
        rows, share = rounded_rows(count, dtype), np.empty((count, 2), np.float32)
        messages, own = (torch.empty(parts * rows, dim, dtype=dtype) for parts in (2, 1))
        gates = np.empty((4, dim), np.float32)
        _gather(
            nodes,
            graph.node,
            graph.position,
            graph.by_node,
            graph.start,
            share,
            gates,
            messages,
            own,
        )
        inputs = messages.view(rows, 2 * dim), own
        weights = on_messages.to(dtype), on_state.to(dtype)
        ctx.mapped = mapped = _mapped(inputs, weights)
        result = torch.empty(graph.node.shape[0], dim)
        _advance(*mapped, biases.view(2, 3, dim), nodes, graph.by_node, graph.start, gates, result)
        ctx.save_for_backward(nodes, biases)
        ctx.kept = graph, share, gates, inputs, weights
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (nodes, biases), (graph, share, gates, inputs, weights) = ctx.saved_tensors, ctx.kept
        mapped, ctx.mapped = ctx.mapped or _mapped(inputs, weights), None  # It is overwritten.
        dim = nodes.shape[1]
        to_nodes, to_biases = torch.empty(nodes.shape), torch.zeros(2, 3, dim)
        _retreat(
            *mapped,
            biases.view(2, 3, dim),
            nodes,
            graph.by_node,
            graph.start,
            gates,
            grad,
            to_nodes,
            to_biases,
        )
        grads = [each.flatten(1) for each in mapped]
        to_messages, to_own = (g @ w for g, w in zip(grads, weights, strict=True))
        _scatter(to_messages.view(-1, dim), to_own, graph.node, graph.position, share, to_nodes)
        to_weights = ((g.T @ x).float() for g, x in zip(grads, inputs, strict=True))
        return to_nodes, *to_weights, to_biases.flatten(1), None
