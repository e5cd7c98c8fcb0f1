"""Operations on rows: unit length, dropout, and sums of and products with chosen rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import (
    ONE,
    SHORTEST,
    ZERO,
    Array,
    add_row,
    checked,
    dot,
    kernel,
    require,
)


@kernel
def _unit(vectors: Array, length: Any, result: Array, inverse: Array) -> None:
    for i in range(len(vectors)):
        inverse[i] = ONE / max(np.sqrt(dot(vectors, i, vectors, i)), SHORTEST)
        factor = length * inverse[i]
        for j in range(vectors.shape[1]):
            result[i, j] = vectors[i, j] * factor


@kernel
def _unit_backward(grad: Array, vectors: Array, length: Any, inverse: Array, result: Array) -> None:
    for i in range(len(vectors)):
        along, factor = dot(grad, i, vectors, i) * inverse[i] * inverse[i], length * inverse[i]
        for j in range(vectors.shape[1]):
            result[i, j] = (grad[i, j] - along * vectors[i, j]) * factor


class Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, length: float) -> Tensor:
        result, inverse = torch.empty(vectors.shape), np.empty(vectors.shape[0], np.float32)
        _unit(vectors, length, result, inverse)
        ctx.save_for_backward(vectors)
        ctx.kept = length, inverse
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        _unit_backward(grad, *ctx.saved_tensors, *ctx.kept, result := torch.empty(grad.shape))
        return result, None


@kernel
def _keep(values: Array, noise: Array, lowest: int, factor: Any, result: Array) -> None:
    for i in range(len(values)):
        result[i] = values[i] * (factor if noise[i] >= lowest else ZERO)


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, noise: Tensor, lowest: int, factor: float) -> Tensor:
        ctx.kept = noise, lowest, factor
        return Dropout.backward(ctx, values)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        result = torch.empty(grad.shape)
        _keep(grad.flatten(), *ctx.kept, result.view(-1))
        return result, None, None, None


@kernel
def _sums(table: Array, chosen: Array, weights: Array, result: Array) -> None:
    for i in range(len(chosen)):
        for k in range(chosen.shape[1]):
            add_row(result, i, weights[i, k], table, checked(chosen[i, k], table))


@kernel
def _products(table: Array, chosen: Array, queries: Array, result: Array) -> None:
    for i in range(len(chosen)):
        for k in range(chosen.shape[1]):
            result[i, k] = dot(queries, i, table, checked(chosen[i, k], table))


@kernel
def _to_table(chosen: Array, weights: Array, vectors: Array, result: Array) -> None:
    for i in range(len(chosen)):
        for k in range(chosen.shape[1]):
            add_row(result, chosen[i, k], weights[i, k], vectors, i)


def sums(table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    require(chosen.shape == weights.shape, "one weight for each chosen row")
    _sums(table, chosen, weights, result := torch.zeros(chosen.shape[0], table.shape[1]))
    return result


def products(table: Tensor, chosen: Tensor, queries: Tensor) -> Tensor:
    require(queries.shape == (chosen.shape[0], table.shape[1]), "one query for each choice")
    _products(table, chosen, queries, result := torch.empty(chosen.shape))
    return result


def _table_gradient(table: Tensor, chosen: Tensor, weights: Tensor, vectors: Tensor) -> Tensor:
    _to_table(chosen, weights, vectors, result := torch.zeros(table.shape))
    return result


class WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, chosen, weights)
        return sums(table, chosen, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (table, chosen, weights), (for_table, _, for_weights) = (
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        to_table = _table_gradient(table, chosen, weights, grad) if for_table else None
        return to_table, None, products(table, chosen, grad) if for_weights else None


class ChosenProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, chosen: Tensor, queries: Tensor) -> Tensor:
        ctx.save_for_backward(table, chosen, queries)
        return products(table, chosen, queries)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (table, chosen, queries), (for_table, _, for_queries) = (
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        to_table = _table_gradient(table, chosen, grad, queries) if for_table else None
        return to_table, None, sums(table, chosen, grad) if for_queries else None
