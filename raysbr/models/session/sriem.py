"""SR-IEM (Pan et al., 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.products import Linear


class SrIem(EncoderModel):
    """Weighs each click by its affinity with the others, and joins the sum with the last."""

    def __init__(
        self, config: NeuralConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.query = Linear(config.dim, config.dim, bias=False)
        self.key = Linear(config.dim, config.dim, bias=False)
        self.project = Linear(2 * config.dim, config.dim)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        items = self.head.embed_clicks(clicks)
        queries, keys = (clicks.pad(each(items)) for each in (self.query, self.key))
        affinity = (clicks.unpad(queries @ keys.mT) / self.config.dim**0.5).sigmoid()
        column, length = torch.arange(keys.shape[1]).to(clicks.item), clicks.spread(clicks.length)
        others = (column < length[:, None]) & (column != clicks.position[:, None])
        importance = (affinity * others).sum(1) / (length - 1).clamp(min=1)
        preference = clicks.sum(clicks.softmax(importance)[:, None] * items)
        return self.project(torch.cat([preference, clicks.last(items)], dim=1))
