"""The part of an item's embedding that comes from the item table."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysbr.data.protocol.folds import Catalogue
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.products import resized, rounded_rows, step_dtype

HALF_TRUSTED_CLICKS = 10  # at which an own embedding has half its weight, beside full features
UNSAID_LENGTH = 0.3  # of the own embedding that an item without a click would have


def _chosen_features(config: NeuralConfig, catalogue: Catalogue) -> np.ndarray:
    if not config.features or (features := catalogue.features) is None:
        return np.zeros((len(catalogue), 0), np.float16)
    matrix = features.columns(config.left_out_columns)
    if config.shuffled_features:  # Among the items that have any, so that only their meaning goes.
        rows, matrix = np.flatnonzero(matrix.any(1)), matrix.copy()
        matrix[rows] = matrix[np.random.default_rng(0).permutation(rows)]
    return matrix


class _Project(torch.autograd.Function):
    """The features need no gradient, and are converted just once."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, items: Tensor, weight: Tensor) -> Tensor:
        rows = features.index_select(0, items)
        dtype = low if (low := step_dtype(rows, weight.shape[0])) != rows.dtype else weight.dtype
        ctx.rows = rows = resized(rows, rounded_rows(items.shape[0], dtype), dtype)
        return resized(rows @ weight.to(dtype).T, items.shape[0], weight.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        low = resized(grad, ctx.rows.shape[0], ctx.rows.dtype)
        return None, None, (low.T @ ctx.rows).to(grad.dtype)


class ItemContent(nn.Module):
    """A map of the features, plus the item's own embedding under a gate that grows with its clicks.

    An item without a click has an embedding that was never trained, so its gate is always shut.
    """

    features: Tensor
    gate: Tensor

    def __init__(self, config: NeuralConfig, catalogue: Catalogue) -> None:
        super().__init__()
        matrix, clicks = _chosen_features(config, catalogue), torch.tensor(catalogue.counts)
        strength = self.unsaid = 0.0
        if matrix.shape[1] and (features := catalogue.features):
            strength = min(features.strength(config.left_out_columns), 1)
            self.unsaid = UNSAID_LENGTH * (1 - strength)
        gate = clicks / (clicks + HALF_TRUSTED_CLICKS * strength).clamp(min=1)
        self.register_buffer("features", torch.tensor(matrix), persistent=False)
        self.register_buffer("gate", gate[:, None], persistent=False)
        self.weight = (
            nn.Parameter(torch.empty(config.dim, matrix.shape[1])) if matrix.shape[1] else None
        )

    def at_unit_length(self, vectors: Tensor, items: Tensor) -> Tensor:
        """An item without a click stays shorter, by what weak features leave unsaid about it.

        At full length, all such items of one genre would crowd the top of a list.
        """
        if self.training or not self.unsaid:  # Training meets no such item.
            return unit(vectors)
        unsaid = self.unsaid * (self.gate.index_select(0, items) == 0)
        return vectors / torch.hypot(vectors.norm(dim=1, keepdim=True), unsaid).clamp(min=1e-12)

    def forward(self, own: Tensor, items: Tensor) -> Tensor:
        gate = self.gate.index_select(0, items)
        if self.weight is None:
            return own * gate
        return torch.addcmul(_Project.apply(self.features, items, self.weight), own, gate)
