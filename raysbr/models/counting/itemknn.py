"""Item-KNN, as Hidasi et al. (2016) use it."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue, Stream
from raysbr.models.base import ANY_VOTE, CountingModel, Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.sessions import Sessions, cooccurrence_bytes, entry_rows, strongest


class ItemKnnConfig(ModelConfig):
    neighbors: int = Field(default=100, ge=1, le=10_000, description="kept for each item")
    shrinkage: float = Field(default=20.0, ge=0, description="added to each item's sessions")
    itself: bool = Field(default=True, description="an item is among its own neighbours")


class ItemKnn(CountingModel):
    """The items that share the most sessions with the last click, by cosine."""

    Config = ItemKnnConfig
    candidate_floor, rest_by_clicks = ANY_VOTE, True
    neighbor: Tensor
    similarity: Tensor

    def __init__(
        self, config: ItemKnnConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.register_buffer("neighbor", torch.empty(0))
        self.register_buffer("similarity", torch.empty(0))

    @classmethod
    def bytes_needed(cls, config: ItemKnnConfig, items: int, fitted: Stream) -> int:
        return cooccurrence_bytes(items, fitted) + 8 * items * min(config.neighbors, items)

    def fit(self, cases: Cases) -> None:
        items = len(self.catalogues[0])
        incidence = Sessions.of(cases.streams[0], items).incidence()
        shared = (incidence.T @ incidence).tocsr()
        norm, (row, _) = (shared.diagonal() + self.config.shrinkage) ** 0.5, entry_rows(shared)
        shared.data /= norm[row] * norm[shared.indices]
        shared.data *= self.config.itself | (row != shared.indices)
        kept = strongest(shared, min(self.config.neighbors, items))
        self.neighbor, self.similarity = map(torch.from_numpy, kept)

    def scorer(self, domain: int) -> Scorer:
        def score(batch: Batch) -> Tensor:
            last = batch.clicks.last(batch.clicks.item[:, None])[:, 0].cpu()
            scores = torch.zeros(len(last), len(self.neighbor))
            return scores.scatter_add_(1, self.neighbor[last].long(), self.similarity[last])

        return score
