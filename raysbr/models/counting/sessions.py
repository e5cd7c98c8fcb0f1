"""The fitted period's sequences as sparse matrices, for the models that count."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from raysbr.data.dataset import COUNTED_CLICKS, DAY
from raysbr.data.protocol.folds import Stream

BYTES_PER_PAIR = 40  # of a sparse product, while its strongest entries are picked


@dataclass(frozen=True)
class Sessions:
    """One domain's counted clicks. A session is a sequence, so for two domains it is a user."""

    item: NDArray[np.int32]  # per click
    session: NDArray[np.intp]  # per click
    age: NDArray[np.float64]  # per session: days before the newest, or 0 without timestamps
    items: int

    @classmethod
    def of(cls, stream: Stream, items: int) -> "Sessions":
        whole = np.diff(stream.bounds)
        length = np.minimum(whole, COUNTED_CLICKS)
        counted = (
            np.repeat(stream.bounds[1:], whole) - np.arange(len(stream.item)) <= COUNTED_CLICKS
        )
        age = np.zeros(len(length))
        if stream.time is not None:
            age = (stream.time.max() - stream.time[stream.bounds[1:] - 1]) / DAY
        return cls(stream.item[counted], np.repeat(np.arange(len(length)), length), age, items)

    def incidence(self) -> sparse.csr_array:
        """Sessions by items: 1 where the session has the item."""
        ones, shape = np.ones(len(self.item), np.float32), (len(self.age), self.items)
        return sparse.csr_array((ones, (self.session, self.item)), shape).sign()

    def followers(self, distance: int, weight: NDArray[np.floating]) -> sparse.csr_array:
        """Items by items: how often one comes this many clicks after another, by session weight."""
        first = np.flatnonzero(self.session[distance:] == self.session[:-distance])
        pairs = self.item[first], self.item[first + distance]
        return sparse.csr_array((weight[self.session[first]], pairs), (self.items, self.items))


def cooccurrence_bytes(items: int, fitted: Stream) -> int:
    pairs = np.square(np.minimum(np.diff(fitted.bounds), COUNTED_CLICKS).astype(np.int64)).sum()
    return BYTES_PER_PAIR * min(int(pairs), items**2)


def entry_rows(matrix: sparse.csr_array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each stored entry's row, and its place in the row."""
    row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return row, np.arange(matrix.nnz) - matrix.indptr[row]


def strongest(
    matrix: sparse.csr_array, count: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The columns and values of each row's highest entries. A short row is filled with zeros."""
    row, place = entry_rows(matrix)
    order, kept = np.lexsort((matrix.indices, -matrix.data, row)), place < count
    columns = np.zeros((matrix.shape[0], count), np.int32)
    values = np.zeros(columns.shape, np.float32)
    columns[row[kept], place[kept]] = matrix.indices[order[kept]]
    values[row[kept], place[kept]] = matrix.data[order[kept]]
    return columns, values
