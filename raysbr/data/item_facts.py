"""What a shop's table says of one domain's items."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ColumnKind = Literal["text", "category", "list", "number", "vector"]
ID, AVAILABLE = "id", "available"
COLUMN = "column:"  # before a user's own name for a column, so that none is taken for the above


@dataclass(frozen=True)
class ItemFacts:
    """One row for each item, in the order of the ids. A missing value is null."""

    table: pa.Table
    kinds: dict[str, ColumnKind]
    encodings: dict[Any, Any] = field(default_factory=dict, compare=False)  # a cache for folds

    @property
    def ids(self) -> pa.Array:
        return self.table[ID].combine_chunks()

    def column(self, name: str) -> pa.ChunkedArray:
        return self.table[COLUMN + name]

    def known_at(self, moment: int | None) -> "np.ndarray[Any, np.dtype[np.intp]]":
        """The rows of the items that were available then."""
        if AVAILABLE not in self.table.column_names or moment is None:
            return np.arange(len(self.table))
        return np.flatnonzero(self.table[AVAILABLE].fill_null(moment).to_numpy() <= moment)

    def without(self, ids: Sequence[str]) -> "ItemFacts":
        is_among = pc.is_in(self.table[ID], pa.array(ids, pa.string()))
        return ItemFacts(self.table.filter(pc.invert(is_among)), self.kinds)

    def available_from(self, rows: "np.ndarray[Any, np.dtype[np.intp]]") -> dict[str, int]:
        """By id, the dates of those of these rows that have one."""
        if AVAILABLE not in self.table.column_names:
            return {}
        dated = self.table.select([ID, AVAILABLE]).take(rows).drop_null()
        return dict(zip(dated[ID].to_pylist(), dated[AVAILABLE].to_pylist(), strict=True))

    def to_bytes(self) -> bytes:
        with pa.ipc.new_stream(stored := pa.BufferOutputStream(), self.table.schema) as stream:
            stream.write_table(self.table)
        return bytes(stored.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, stored: bytes, kinds: dict[str, ColumnKind]) -> "ItemFacts":
        return cls(pa.ipc.open_stream(stored).read_all(), kinds)

    def digest(self) -> bytes:
        """A digest of the values, and not of how Arrow lays them out."""
        digest = hashlib.sha256(repr(self.kinds).encode())
        for column in self.table.columns:
            for first in range(0, len(column), 10_000):
                digest.update(repr(column[first : first + 10_000].to_pylist()).encode())
        return digest.digest()
