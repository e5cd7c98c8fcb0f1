"""POP: the most clicked items of the fitted period."""

from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysbr.data.protocol.folds import Cases, Catalogue
from raysbr.models.base import CountingModel, Scorer
from raysbr.models.config import ModelConfig


class PopConfig(ModelConfig):
    fallback: Literal["popular"] = Field(default="popular", description="POP is the yardstick")


class Pop(CountingModel):
    """The most clicked items, whatever the input."""

    Config: ClassVar[type[ModelConfig]] = PopConfig

    def fit(self, cases: Cases) -> None:
        """The catalogue already holds the counts."""

    def scorer(self, domain: int) -> Scorer:
        counts = torch.tensor(self.catalogues[domain].counts, dtype=torch.float32)
        return lambda batch: counts.to(batch.target.device).expand(batch.clicks.rows, -1)


def popularity(catalogue: Catalogue) -> Tensor:
    """Each item's level of clicks, from 0 to below 1.

    Steps are even, so that fp32 keeps them apart.
    """
    levels = np.unique(catalogue.counts[catalogue.original])
    return torch.tensor(levels.searchsorted(catalogue.counts) / len(levels), dtype=torch.float32)


def or_popular(scores: Tensor, popular: Tensor) -> Tensor:
    """Items without a positive score come after the others, the most clicked first."""
    return torch.where(scores > 0, scores, popular.to(scores.device) - 1)
