"""The columns that were read from a table."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.errors import InputError

Sample = Sequence[Sequence[str]]  # a table's first rows, as text
Assign = Callable[[str, Sequence[str], Sample], dict[str, int]]  # from a header to roles' places


@dataclass(frozen=True)
class Columns:
    """The useful columns of one file or DataFrame, by role, with the means to point at a row."""

    source: str
    format: str
    header: Sequence[str]
    names: dict[str, str]
    values: dict[str, pa.ChunkedArray]
    row_numbers: NDArray[np.integer]
    row_word: str = "line"
    notes: tuple[str, ...] = ()  # on what was left out of them

    def keep(self, rows: NDArray[np.bool_]) -> "Columns":
        if rows.all():
            return self
        values = {role: column.filter(rows) for role, column in self.values.items()}
        return replace(self, values=values, row_numbers=self.row_numbers[rows])

    def without(self, *roles: str) -> "Columns":
        names = {role: name for role, name in self.names.items() if role not in roles}
        return replace(
            self, names=names, values={k: v for k, v in self.values.items() if k not in roles}
        )

    def error(self, role: str, row: int, problem: str) -> InputError:
        value = self.values[role][row].as_py()
        shown = "" if value in (None, "") else f" {str(value)!r:.60}"
        return InputError(
            f"{self.source}, {self.row_word} {self.row_numbers[row]}: "
            f"{self.names[role]}{shown} {problem}"
        )

    def refuse(self, role: str, wrong: NDArray[np.bool_], problem: str) -> None:
        if wrong.any():
            raise self.error(role, int(wrong.argmax()), problem)


def matches(text: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def refuse_past(most_rows: float, rows: int, source: object) -> None:
    if rows > most_rows:
        raise InputError(f"{source} has more than the limit of {most_rows:,} rows")


def equals(column: pa.ChunkedArray, text: str) -> NDArray[np.bool_]:
    return pc.equal(column, text).fill_null(False).to_numpy(zero_copy_only=False)


def is_empty(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    missing = column.is_null().to_numpy(zero_copy_only=False)
    return missing | equals(column, "") if pa.types.is_string(column.type) else missing


def without_float_suffix(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in which every id ends in `.0` passed through floats on its way here."""
    if pc.all(pc.ends_with(ids, ".0")).as_py():
        return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")
    return ids


def without_leading_zeros(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")


def as_label(text: str) -> str:
    """A type of event or a domain is one, whatever its case and however its accents are stored."""
    return unicodedata.normalize("NFC", text).lower()


def as_labels(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return pc.ascii_lower(texts)
    distinct = pc.unique(texts).drop_null()
    labels = pa.array(list(map(as_label, distinct.to_pylist())), pa.string())
    return pc.take(labels, pc.index_in(texts, distinct))
