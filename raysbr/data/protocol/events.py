"""Events as integer arrays, with ids coded in the order of their text."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NOBODY = -1


@dataclass(frozen=True)
class Events:
    """A log's events, sorted by sequence and click order, once `ordering` has run."""

    sequence: NDArray[np.int32]
    key: NDArray[np.int32]  # the session or user id that the file gave
    user: NDArray[np.int32] | None  # NOBODY where anonymous
    item: NDArray[np.int32]
    domain: NDArray[np.int8]
    period: NDArray[np.int8]  # until the split, that of the file
    time: NDArray[np.int64] | None
    item_ids: pa.Array
    key_ids: pa.Array
    user_ids: pa.Array | None
    domains: tuple[str, ...]
    histories: bool  # sequences are users' whole histories, not sessions
    is_target: NDArray[np.bool_] | None = None  # of ready-made cases; otherwise any event may be
    kind: NDArray[np.signedinteger] | None = None  # its type, as an index into `kinds`
    kinds: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.item)

    @property
    def unit(self) -> str:
        return "users" if self.histories else "sessions"

    def take(self, rows: NDArray[Any]) -> "Events":
        if rows.dtype == bool and rows.all():
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {k: v[rows] for k, v in values.items() if isinstance(v, np.ndarray)}
        return replace(self, **taken)

    def domain_items(self) -> NDArray[np.int32]:
        """Item codes under which one id in two domains is two items."""
        return self.item * np.int32(len(self.domains)) + self.domain


def encode(ids: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    """Codes that depend on no row's position, and the ids that they index."""
    coded = pc.dictionary_encode(ids).combine_chunks()
    order = pc.sort_indices(coded.dictionary).to_numpy()
    rank = np.full(len(order) + 1, NOBODY, np.int32)
    rank[order] = np.arange(len(order))
    return rank[coded.indices.fill_null(len(order)).to_numpy()], coded.dictionary.take(order)


def opens_run(*columns: NDArray[Any] | None) -> NDArray[np.bool_]:
    """True at the first row, and wherever any of the columns changes."""
    present = [column for column in columns if column is not None]
    changed = np.zeros(len(present[0]), bool)
    changed[:1] = True
    for column in present:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def number_runs(opens: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.cumsum(opens, dtype=np.int32) - 1


def sort_order(*columns: NDArray[Any] | None) -> NDArray[np.intp]:
    """A stable order of the rows, with the first column the most significant."""
    present = {str(index): column for index, column in enumerate(columns) if column is not None}
    # Unlike numpy's lexsort, Arrow reads a later column only where the earlier ones tie.
    order = pc.sort_indices(pa.record_batch(present), [(name, "ascending") for name in present])
    return order.to_numpy().view(np.int64)
