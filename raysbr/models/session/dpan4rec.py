"""DPAN4Rec (Zhang et al., 2021)."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.layers.blocks import Attention, Gru
from raysbr.models.layers.kernels import dropout
from raysbr.models.layers.products import Linear
from raysbr.models.session.gru4rec import RecurrentConfig


class Dpan4RecConfig(RecurrentConfig):
    threshold: float = Field(
        default=0.1, ge=0, lt=1, description="share of the largest weight at which one becomes 0"
    )


class Dpan4Rec(EncoderModel):
    """Attention over GRU states and over plain embeddings, without the clicks that weigh little."""

    Config = Dpan4RecConfig

    def __init__(
        self, config: Dpan4RecConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        dim = config.dim
        self.gru = Gru(dim, dim)
        self.sequential, self.collective = Attention(dim, 2 * dim), Attention(dim, 2 * dim)
        self.project = Linear(2 * dim, dim, bias=False)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        items = self.head.embed_clicks(clicks)
        branches = [
            self._filtered_sum(self.sequential, self.gru(items, clicks), clicks),
            self._filtered_sum(self.collective, items, clicks),
        ]
        joined = dropout(torch.cat(branches, dim=1), self.config.state_dropout, self.training)
        return self.project(joined)

    def _filtered_sum(self, attention: Attention, states: Tensor, clicks: Clicks) -> Tensor:
        ends = torch.cat([clicks.last(states), clicks.first(states)], dim=1)
        weight = clicks.softmax(attention.weights(states, ends, clicks))
        kept = weight > self.config.threshold * clicks.highest(weight)
        return clicks.sum((weight * kept)[:, None] * states)
