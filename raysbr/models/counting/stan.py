"""STAN (Garg et al., 2019)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue, Stream
from raysbr.models.base import ANY_VOTE, CountingModel, Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.sessions import Sessions, entry_rows

NOT_CLICKED = 1 << 14  # further back than any input reaches
LOWEST_EXPONENT = -300.0  # two such decays still multiply to more than 0 in fp64


class StanConfig(ModelConfig):
    neighbors: int = Field(default=500, ge=1, description="sessions that vote, k")
    candidates: int = Field(default=2000, ge=1, description="newest sessions that share an item")
    position_decay: float = Field(default=1.0, gt=0, description="clicks back in the input, λ1")
    age_decay: float = Field(default=100.0, gt=0, description="days of a neighbour's age, λ2")
    distance_decay: float = Field(default=1.0, gt=0, description="clicks inside a neighbour, λ3")

    def unused(self, has_time: bool) -> set[str]:
        return set() if has_time else {"age_decay"}

    def notes(self, has_time: bool) -> list[str]:
        return [] if has_time else ["The data has no timestamps, so STAN has no decay by age."]


def _decay(distance: NDArray[np.number], scale: float) -> NDArray[np.float64]:
    return np.exp(np.maximum(-distance / scale, LOWEST_EXPONENT))


class Stan(CountingModel):
    """Votes of the nearest sessions, with decays by position, age and distance."""

    Config = StanConfig
    config: StanConfig
    candidate_floor, rest_by_clicks = ANY_VOTE, True
    # Sessions by items in CSR form, newest first. An entry is the item's last position, from 1.
    bounds: Tensor
    item: Tensor
    position: Tensor
    age: Tensor

    def __init__(self, config: StanConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        for name in ("bounds", "item", "position", "age"):
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def bytes_needed(cls, config: StanConfig, items: int, fitted: Stream) -> int:
        return 64 * len(fitted.item)

    def fit(self, cases: Cases) -> None:
        stream = cases.streams[0]
        sessions = Sessions.of(stream, len(self.catalogues[0]))
        clicks = np.arange(len(sessions.item))
        key = sessions.session * sessions.items + sessions.item
        last = clicks[::-1][np.unique(key[::-1], return_index=True)[1]]
        first = np.searchsorted(sessions.session, sessions.session[last])
        position = (last - first + 1).astype(np.int32)
        cells = sessions.session[last], sessions.item[last]
        shape = len(sessions.age), sessions.items
        newest_first = np.lexsort((-np.arange(shape[0]), sessions.age))
        matrix = sparse.csr_array((position, cells), shape)[newest_first]
        arrays = matrix.indptr, matrix.indices, matrix.data, sessions.age[newest_first]
        self.bounds, self.item, self.position, self.age = map(torch.from_numpy, arrays)

    def scorer(self, domain: int) -> Scorer:
        config, items = self.config, len(self.catalogues[0])
        arrays = self.position.numpy(), self.item.numpy(), self.bounds.numpy()
        sessions = sparse.csr_array(arrays, (len(self.age), items))
        holders = self._newest_holders(sessions)
        by_distance = _decay(np.arange(sessions.data.max()), config.distance_decay)

        def score(batch: Batch) -> Tensor:
            own, shape = batch.clicks.distinct, (batch.clicks.rows, items)
            back = np.full(shape[0] * shape[1], NOT_CLICKED, np.int16)
            cells = (own.owner * items + own.item).cpu().numpy()
            back[cells] = own.back.cpu().numpy()
            weight = _decay(back[cells], config.position_decay)
            inputs = sparse.csr_array((weight, np.divmod(cells, items)), shape)
            row, session, similarity = self._nearest(inputs @ holders)

            chosen = sessions[session]
            sizes = np.diff(chosen.indptr)
            cells = np.repeat(row * items, sizes) + chosen.indices
            # The position, in each neighbour, of the shared item that the input clicked last.
            key = back[cells].astype(np.int64) << 32 | chosen.data
            anchor = np.minimum.reduceat(key, chosen.indptr[:-1]).astype(np.int32)
            votes = by_distance[np.abs(chosen.data - np.repeat(anchor, sizes))]
            votes *= np.repeat(similarity, sizes)
            scores = np.bincount(cells, votes, minlength=len(back)).reshape(shape)
            return torch.from_numpy(scores.astype(np.float32))

        return score

    def _newest_holders(self, sessions: sparse.csr_array) -> sparse.csr_array:
        """Items by sessions, with the part of the similarity that the input does not change.

        An input's newest candidates lie among the newest of each of its items, so the rest go.
        """
        holders = sessions.T.tocsr()
        weight = _decay(self.age.numpy(), self.config.age_decay)
        weight /= np.diff(sessions.indptr).clip(min=1) ** 0.5
        weight *= 1 - 1e-7 * np.arange(len(weight)) / len(weight)  # ties go to the newer
        holders.data = weight[holders.indices] * (entry_rows(holders)[1] < self.config.candidates)
        holders.eliminate_zeros()
        return holders

    def _nearest(
        self, similar: sparse.csr_array
    ) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.float64]]:
        """The row, session and similarity of each neighbour. A row's nearest has 1."""
        config, rows, sessions, values = self.config, [], [], []
        length = np.diff(similar.indptr)
        # Rows of about one length are padded together, so that padding never doubles the work.
        size_class = np.frexp(length)[1]
        for size in np.unique(size_class[length > 0]):
            row = np.flatnonzero(size_class == size)
            place = np.arange(length[row].max())
            entry = np.minimum(similar.indptr[row, None] + place, similar.nnz - 1)
            session = np.where(place < length[row, None], similar.indices[entry], similar.shape[1])
            newest = min(config.candidates, len(place)) - 1
            oldest = np.partition(session, newest)[:, [newest]].clip(max=similar.shape[1] - 1)
            value = np.where(session <= oldest, similar.data[entry], 0)
            nearest = min(config.neighbors, len(place))
            least = np.partition(value, -nearest)[:, [-nearest]]
            kept = np.nonzero((value >= least) & (value > 0))
            rows.append(row[kept[0]])
            sessions.append(session[kept])
            values.append(value[kept] / value.max(1)[kept[0]])
        none = np.empty(0, np.int32)
        return np.r_[none, *rows], np.r_[none, *sessions], np.r_[np.empty(0), *values]
