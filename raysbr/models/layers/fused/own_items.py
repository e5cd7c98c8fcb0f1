"""What the head computes from an input's own items: the skip, and the repeat bonus."""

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
    exp,
    helper,
    kernel,
    require,
)


@kernel
def _recency_sum(
    log_weight: Array, embeddings: Array, node: Array, length: Array, weight: Array, result: Array
) -> None:
    first = 0
    for row in range(len(length)):
        last, highest, total = first + length[row] - 1, log_weight[0], ZERO
        for back in range(length[row]):
            highest = max(highest, log_weight[back])
        for back in range(length[row]):
            weight[last - back] = exp(log_weight[back] - highest)
        for back in range(length[row]):
            total += weight[last - back]
        for click in range(first, last + 1):
            weight[click] /= total
            add_row(result, row, weight[click], embeddings, node[click])
        first = last + 1


@kernel
def _recency_sum_backward(
    embeddings: Array, node: Array, length: Array, weight: Array, result: Array, grad: Array,
    to_log_weight: Array, to_embeddings: Array,
) -> None:  # fmt: skip
    click = 0
    for row in range(len(length)):
        mean = dot(grad, row, result, row)
        for back in range(length[row] - 1, -1, -1):
            to_log_weight[back] += weight[click] * (dot(grad, row, embeddings, node[click]) - mean)
            add_row(to_embeddings, node[click], weight[click], grad, row)
            click += 1


class RecencySum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_weight: Tensor, embeddings: Tensor, clicks: Clicks) -> Tensor:
        require(clicks.host_length.max(initial=0) <= len(log_weight), "inputs within max_length")
        node, result = clicks.graph.node, torch.zeros(clicks.rows, embeddings.shape[1])
        _recency_sum(
            log_weight, embeddings, node, clicks.length, weight := torch.empty(node.shape), result
        )
        ctx.save_for_backward(embeddings, node, clicks.length, weight, result)
        ctx.places = log_weight.shape
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        saved = ctx.saved_tensors
        to_log_weight, to_embeddings = torch.zeros(ctx.places), torch.zeros(saved[0].shape)
        _recency_sum_backward(*saved, grad, to_log_weight, to_embeddings)
        return to_log_weight, to_embeddings, None


@helper
def _hidden(
    n: int,
    numbers: Array,
    facts: Array,
    owner: Array,
    on_numbers: Array,
    on_facts: Array,
    of_input: Array,
    hidden: Array,
) -> None:
    first, second, row = numbers[n, 0], numbers[n, 1], owner[n]
    for j in range(hidden.shape[1]):
        hidden[0, j] = of_input[row, j] + first * on_numbers[0, j] + second * on_numbers[1, j]
    for k in range(facts.shape[1]):
        add_row(hidden, 0, ONE, on_facts, facts[n, k])
    for j in range(hidden.shape[1]):
        hidden[0, j] = ZERO if hidden[0, j] < ZERO else hidden[0, j]


@kernel
def _bonus(
    numbers: Array, facts: Array, owner: Array, on_numbers: Array, on_facts: Array,
    of_input: Array, weigh: Array, hidden: Array, result: Array,
) -> None:  # fmt: skip
    for n in range(len(owner)):
        _hidden(n, numbers, facts, owner, on_numbers, on_facts, of_input, hidden)
        result[n] = dot(hidden, 0, weigh, 0)


@kernel
def _bonus_backward(
    numbers: Array, facts: Array, owner: Array, on_numbers: Array, on_facts: Array,
    of_input: Array, weigh: Array, hidden: Array, grad: Array, to_numbers: Array,
    to_on_numbers: Array, to_on_facts: Array, to_of_input: Array, to_weigh: Array,
) -> None:  # fmt: skip
    for n in range(len(owner)):
        _hidden(n, numbers, facts, owner, on_numbers, on_facts, of_input, hidden)
        add_row(to_weigh, 0, grad[n], hidden, 0)
        for j in range(hidden.shape[1]):
            hidden[0, j] = weigh[0, j] * (grad[n] if hidden[0, j] > ZERO else ZERO)
        add_row(to_of_input, owner[n], ONE, hidden, 0)
        for k in range(facts.shape[1]):
            add_row(to_on_facts, facts[n, k], ONE, hidden, 0)
        for k in range(2):
            to_numbers[n, k] = dot(hidden, 0, on_numbers, k)
            add_row(to_on_numbers, k, numbers[n, k], hidden, 0)


class BonusLayer(torch.autograd.Function):
    """Takes `_bonus`'s arguments from `numbers` to `weigh`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        _bonus(*inputs, torch.empty(inputs[-1].shape), result := torch.empty(inputs[0].shape[0]))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        numbers, _, _, *weights = inputs = ctx.saved_tensors
        to_numbers, *to_weights = (torch.zeros(each.shape) for each in (numbers, *weights))
        _bonus_backward(*inputs, torch.empty(inputs[-1].shape), grad, to_numbers, *to_weights)
        return to_numbers, None, None, *to_weights


@kernel
def _facts(
    by_node: Array, start: Array, owner: Array, position: Array, length: Array,
    of_item: Array, of_input: Array,
) -> None:  # fmt: skip
    for n in range(len(start)):
        first, end = start[n], start[n + 1] if n + 1 < len(start) else len(by_node)
        row, gap, back = owner[by_node[first]], 0, 0
        for k in range(first, end):
            gap = by_node[k] - by_node[k - 1] if k > first else 0
            back = length[row] - 1 - position[by_node[k]]
            if 3 + back < of_input.shape[1]:
                of_input[row, 3 + back] = gap
        repeats = end - first - 1
        of_item[n, 0], of_item[n, 1] = back, repeats
        of_item[n, 2], of_item[n, 3] = position[by_node[first]], gap
        of_input[row, 0] = length[row] - 1
        of_input[row, 1] += repeats
        of_input[row, 2] += repeats * (back == 0)


def facts(clicks: Clicks, per_item: int, per_input: int) -> tuple[Tensor, Tensor]:
    graph = clicks.graph
    of_item = torch.empty(graph.item.shape[0], per_item, dtype=torch.long)
    of_input = torch.zeros(clicks.rows, per_input, dtype=torch.long)
    _facts(
        graph.by_node, graph.start, clicks.owner, clicks.position, clicks.length, of_item, of_input
    )
    return of_item, of_input
