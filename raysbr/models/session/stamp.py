"""STAMP (Liu et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.blocks import Attention
from raysbr.models.layers.products import Linear


class Stamp(EncoderModel):
    """Attention over embeddings, multiplied with the last click."""

    def __init__(
        self, config: NeuralConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.attention = Attention(config.dim, 2 * config.dim)
        self.general = Linear(config.dim, config.dim)
        self.current = Linear(config.dim, config.dim)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        items = self.head.embed_clicks(clicks)
        last, mean = clicks.last(items), clicks.mean(items)
        weight = self.attention.weights(items, torch.cat([last, mean], dim=1), clicks)
        interest = clicks.sum(weight[:, None] * items)
        return self.general(interest).tanh() * self.current(last).tanh()
