"""Ranks by similarity of content, from the item table alone."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue
from raysbr.models.base import CountingModel, Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.pop import or_popular, popularity
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.products import exact_products

COMMON_REPEATS = 0.05  # of the fitted targets


class ContentConfig(ModelConfig):
    decay: float = Field(
        default=0.6, ge=0, le=1, description="a click's weight against the next one's"
    )
    popularity: float = Field(default=0.1, ge=0, description="weight of an item's rank by clicks")
    seen: Literal["auto", "list", "skip"] = Field(
        default="auto", description="the input's own items; auto lists them if repeats are common"
    )


class Content(CountingModel):
    """The items whose features are nearest, by cosine, to those of the latest clicks."""

    Config = ContentConfig
    needs_items = True
    repeat_share: Tensor

    def __init__(
        self, config: ContentConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.register_buffer("repeat_share", torch.zeros(()))

    def fit(self, cases: Cases) -> None:
        self.repeat_share = torch.tensor(float(cases.repeat.mean()))

    def scorer(self, domain: int) -> Scorer:
        catalogue, config = self.catalogues[0], self.config
        features, popular = catalogue.features, popularity(catalogue)
        vectors = (
            unit(torch.tensor(features.matrix).float())
            if features
            else torch.zeros(len(catalogue), 1)
        )
        skips = config.seen == "skip" or (
            config.seen == "auto" and self.repeat_share < COMMON_REPEATS
        )

        def score(batch: Batch) -> Tensor:
            item, owner, back = (
                each.cpu() for each in (batch.clicks.item, batch.clicks.owner, batch.clicks.back)
            )
            taste = vectors.new_zeros(batch.clicks.rows, vectors.shape[1])
            taste.index_add_(0, owner, vectors[item] * config.decay ** back[:, None])
            cosines = exact_products(unit(taste), vectors)
            scores = or_popular(cosines + (cosines > 0) * config.popularity * popular, popular)
            if skips:
                scores[owner, item] = -2
            return scores

        return score
