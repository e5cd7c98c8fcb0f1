"""SLIST (Choi et al., 2021)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from scipy.linalg import lapack
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue, Stream
from raysbr.errors import RunError
from raysbr.models.base import CountingModel, Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.sessions import Sessions, cooccurrence_bytes
from raysbr.models.layers.kernels import top_indices

FAINTEST = 1e-4  # a later item whose weight has decayed below this is left out
BLOCK_ROWS = 64  # of the inverse, few enough to stay in the cache


class SlistConfig(ModelConfig):
    balance: float = Field(
        default=0.4, ge=0, le=1, description="a: on similarity, the rest on transitions"
    )
    penalty: float = Field(default=10.0, gt=0, description="of the ridge regression")
    distance_decay: float = Field(default=1.0, gt=0, description="p: clicks to a later item")
    position_decay: float = Field(default=1.0, gt=0, description="q: clicks back in the input")
    age_decay: float = Field(default=256.0, gt=0, description="t: days of a session's age")
    neighbors: int = Field(default=1000, ge=1, description="largest weights kept for each item")

    def unused(self, has_time: bool) -> set[str]:
        return set() if has_time else {"age_decay"}

    def notes(self, has_time: bool) -> list[str]:
        return [] if has_time else ["The data has no timestamps, so SLIST has no decay by age."]


class Slist(CountingModel):
    """One ridge regression from items to the same session's items and to later ones."""

    Config = SlistConfig
    candidate_floor = 1e-12
    config: SlistConfig
    neighbor: Tensor
    weight: Tensor

    def __init__(
        self, config: SlistConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.register_buffer("neighbor", torch.empty(0))
        self.register_buffer("weight", torch.empty(0))

    @classmethod
    def bytes_needed(cls, config: SlistConfig, items: int, fitted: Stream) -> int:
        kept = 8 * items * min(config.neighbors, items)
        return 4 * items**2 + kept + cooccurrence_bytes(items, fitted)

    def fit(self, cases: Cases) -> None:
        gram, targets = self._normal_equations(cases.streams[0])
        items, inverse = gram.shape[0], _inverse(gram)
        kept = min(self.config.neighbors, items)
        self.neighbor = torch.empty(items, kept, dtype=torch.int32)
        self.weight = torch.empty(items, kept)
        by_column = targets.T.tocsr()
        for first in range(0, items, BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            block = torch.from_numpy(by_column @ inverse[:, rows].numpy()).T.contiguous()
            largest = top_indices(block.abs(), kept)
            self.neighbor[rows], self.weight[rows] = largest, block.gather(1, largest)

    def _normal_equations(self, stream: Stream) -> tuple[sparse.csr_array, sparse.csr_array]:
        config, sessions = self.config, Sessions.of(stream, len(self.catalogues[0]))
        freshness = np.exp(-sessions.age / config.age_decay)
        incidence = sessions.incidence()
        targets = config.balance * incidence.T @ (sparse.diags_array(freshness) @ incidence)
        # Each click that has a later one is a row whose input is that item alone.
        freshness = (1 - config.balance) * freshness
        sources = sessions.followers(1, freshness).sum(1)
        gram = targets + sparse.diags_array(sources + config.penalty)
        reach = 1 - config.distance_decay * math.log(FAINTEST)
        for distance in range(1, int(min(reach, np.diff(stream.bounds).max())) + 1):
            decay = math.exp(-(distance - 1) / config.distance_decay)
            targets = targets + sessions.followers(distance, freshness * decay)
        return gram.astype(np.float32), targets.astype(np.float32)

    def scorer(self, domain: int) -> Scorer:
        items = len(self.neighbor)

        def score(batch: Batch) -> Tensor:
            clicks = batch.clicks
            item, owner = clicks.item.cpu(), clicks.owner.cpu()
            recency = torch.exp(-clicks.back.cpu() / self.config.position_decay)
            cells = (owner[:, None] * items + self.neighbor[item]).flatten()
            votes = (recency[:, None] * self.weight[item]).flatten()
            return torch.zeros(clicks.rows * items).index_add_(0, cells, votes).view(-1, items)

        return score


def _inverse(gram: sparse.csr_array) -> Tensor:
    """In one dense buffer, which is nearly all the memory that the fit needs."""
    factor, problem = lapack.spotrf(gram.toarray(order="F"), overwrite_a=True, clean=False)
    if problem:
        raise RunError("SLIST's regression is singular in fp32: raise its penalty")
    inverse = torch.from_numpy(lapack.spotri(factor, overwrite_c=True)[0].T)
    # LAPACK has filled one triangle.
    for first in range(0, len(inverse), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        inverse[:first, rows] = inverse[rows, :first].T
        corner = inverse[rows, rows]
        corner.copy_(corner.tril() + corner.tril(-1).T)
    return inverse
