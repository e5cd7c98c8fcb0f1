"""Joins an item's several rows, and a vector's several columns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.data.item_facts import COLUMN
from raysbr.data.reading.columns import Columns, is_empty, matches
from raysbr.data.reading.item_columns import NAMES_A_TEXT, kind_of, with_missing_as_null
from raysbr.data.reading.list_cells import is_list_column, is_text

FEWEST_NUMBERED = 8  # columns that make a vector
SEVERAL_ROWS_SHARE = 0.1  # of the items, above which several rows are the table's shape
_FLOAT = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def numbered_groups(header: Sequence[str]) -> dict[str, list[str]]:
    """Runs of columns such as `emb_0` to `emb_383`, in order, by a name for the whole."""
    stems: dict[str, dict[int, str]] = defaultdict(dict)
    for name in header:
        if found := re.fullmatch(r"(\D*?)[ _.-]?(\d{1,4})", name):
            stems[found[1] or "vector"][int(found[2])] = name
    return {
        stem: [names[number] for number in sorted(names)]
        for stem, names in stems.items()
        if stem not in header and FEWEST_NUMBERED <= len(names) == max(names) - min(names) + 1
        if min(names) <= 1
    }


def with_joined_vectors(columns: Columns, kinds: Mapping[str, str]) -> Columns:
    """Columns that have `kinds` of their own stay apart, and so do those without decimals."""
    names = [name for role, name in columns.names.items() if role.startswith(COLUMN)]
    for stem, group in numbered_groups(names).items():
        roles = [COLUMN + name for name in group]
        numbers = [] if kinds.keys() & set(group) else [_floats(columns.values[r]) for r in roles]
        if not numbers or any(each is None for each in numbers):
            continue
        matrix = np.stack(numbers, axis=1)  # type: ignore[arg-type]
        if kinds.get(stem) != "vector" and not (matrix % 1 > 0).any():
            continue
        is_missing = np.isnan(matrix).all(axis=1)
        ends = pa.array(np.r_[0, np.cumsum(~is_missing)] * len(group), pa.int32())
        lists = pa.ListArray.from_arrays(
            ends, matrix[~is_missing].ravel(), mask=pa.array(is_missing)
        )
        columns = columns.without(*roles)
        columns = replace(
            columns,
            values=columns.values | {COLUMN + stem: pa.chunked_array([lists])},
            names=columns.names | {COLUMN + stem: stem},
        )
    return columns


def _floats(column: pa.ChunkedArray) -> np.ndarray | None:
    if is_text(column):
        column = with_missing_as_null(column)
        if not matches(column.drop_null(), _FLOAT).all():
            return None
        column = pc.replace_substring(column, ",", ".")
    elif not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return None
    return np.asarray(column.cast(pa.float32(), safe=False).to_numpy())


def one_row_an_item(columns: Columns, kinds: Mapping[str, str]) -> Columns:
    """Of an item's rows, labels that differ become a list, and any other column its first value."""
    item, ids = pd.factorize(columns.values["item"].to_pandas())
    if len(ids) == len(item):
        return columns
    codes = {role: _codes(column) for role, column in columns.values.items() if role != "item"}
    first = {role: _first_filled(item, each) for role, each in codes.items()}
    differs = {
        role: (each >= 0) & (each != each[first[role]][item]) for role, each in codes.items()
    }
    varying = [role for role in codes if differs[role].any()]
    described = [role for role in codes if role.startswith(COLUMN)]
    listed = [role for role in varying if _is_listed(columns, role, kinds, len(described))]
    stated = {COLUMN + name for name, kind in kinds.items() if kind in ("list", "ignore")}
    _refuse_stray_rows(columns, item, codes, [differs[r] for r in varying if r not in stated])
    opening = np.unique(item, return_index=True)[1]
    values = {"item": columns.values["item"].take(opening)}
    for role in codes:
        column = columns.values[role]
        values[role] = (
            _lists(item, codes[role], column) if role in listed else column.take(first[role])
        )
    return replace(columns, values=values, row_numbers=columns.row_numbers[opening])


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    """Equal for equal values, and -1 for none."""
    cells = list(map(repr, column.to_pylist())) if is_list_column(column) else column.to_pandas()
    return np.where(is_empty(column), -1, pd.factorize(pd.Series(cells))[0])


def _first_filled(item: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each item's first row with a value or, if none has one, its first row."""
    rows = np.lexsort((codes < 0, item))
    return rows[np.unique(item[rows], return_index=True)[1]]


def _is_listed(columns: Columns, role: str, kinds: Mapping[str, str], described: int) -> bool:
    name = role.removeprefix(COLUMN)
    if not role.startswith(COLUMN) or not is_text(columns.values[role]):
        return False
    if name in kinds:
        return kinds[name] == "list"
    kind = None if NAMES_A_TEXT.search(name) else kind_of(columns, role)
    return kind in ("category", "text") or (described == 1 and kind not in ("list", "vector"))


def _refuse_stray_rows(
    columns: Columns, item: np.ndarray, codes: Mapping[str, np.ndarray], differs: list[np.ndarray]
) -> None:
    """A variant's row leaves the item's own columns empty. Other repeats must be common."""
    opening = np.unique(item, return_index=True)[1][item]
    is_variant = np.any([(each < 0) & (each[opening] >= 0) for each in codes.values()], axis=0)
    is_stray = np.any([np.zeros(len(item), bool), *differs], axis=0) & ~is_variant
    if len(np.unique(item[is_stray])) < max(2, SEVERAL_ROWS_SHARE * (item.max() + 1)):
        earlier = columns.row_numbers[opening[is_stray.argmax()]]
        problem = f"is also in {columns.row_word} {earlier}, with other values. Keep one."
        columns.refuse("item", is_stray, problem)


def _lists(item: np.ndarray, codes: np.ndarray, column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_new = (codes >= 0) & ~pd.DataFrame({"item": item, "code": codes}).duplicated().to_numpy()
    rows = np.flatnonzero(is_new)[np.argsort(item[is_new], kind="stable")]
    lengths = np.bincount(item[rows], minlength=item.max() + 1)
    ends, elements = pa.array(np.r_[0, lengths.cumsum()], pa.int32()), column.take(rows)
    lists = pa.ListArray.from_arrays(ends, elements.combine_chunks(), mask=pa.array(lengths == 0))
    return pa.chunked_array([lists])
