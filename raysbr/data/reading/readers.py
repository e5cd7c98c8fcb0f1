"""Any table to the columns that are wanted of it, from a file of any format or a DataFrame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from raysbr.data.reading import workbooks
from raysbr.data.reading.arrow_tables import as_frame, leaves
from raysbr.data.reading.columns import Assign, Columns, refuse_past
from raysbr.data.reading.delimited import Layout, read_rows
from raysbr.data.reading.files import MAX_EXPANSION, File, open_bytes, open_text
from raysbr.data.reading.json_records import read_json
from raysbr.errors import InputError

SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Wanted:
    assign: Assign
    layout: Callable[[File], Layout]  # of delimited text, whose header must first be found
    format: str | None = None
    most_rows: float = math.inf
    key: str | None = None  # the column that the keys make, if one JSON object may hold the rows


def read_file(file: File, wanted: Wanted) -> Columns:
    if set(file.suffixes[-1:]) & set(workbooks.SUFFIXES):
        return _read_workbook(file, wanted)
    with open_bytes(file) as content:
        is_parquet = content.read(4) == b"PAR1"
    if wanted.format == "parquet" or (not wanted.format and is_parquet):
        return _read_parquet(file, wanted)
    with open_text(file) as text:
        is_json = text.read(4096).lstrip("\ufeff[ \t\r\n").startswith("{")
    if wanted.format == "jsonl" or (not wanted.format and is_json):
        return read_json(file, wanted.assign, wanted.most_rows, wanted.key)
    return read_rows(file, wanted.layout(file), wanted.most_rows)


def _read_workbook(file: File, wanted: Wanted) -> Columns:
    usable, errors = [], []
    for sheet in workbooks.sheets_of(file):
        try:
            usable.append((sheet, wanted.layout(sheet)))
        except InputError as error:
            errors.append(error)
    if len(usable) > 1:
        raise InputError(f"{usable[0][0]} and {usable[1][0]} both hold such a table. Keep one.")
    if not usable:
        raise errors[0]
    return read_rows(*usable[0], wanted.most_rows)


def read_frame(frame: pd.DataFrame, source: str, wanted: Wanted) -> Columns:
    if frame.empty:
        raise InputError(f"{source} is empty")
    refuse_past(wanted.most_rows, len(frame), source)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    series: list[pd.Series] = []
    for _, column in frame.items():
        if _holds_lists_of_objects(column):
            series += [each for _, each in as_frame(_as_table(column)).items()]
        elif isinstance(column.iloc[0], dict):
            nested = pd.json_normalize([each if isinstance(each, dict) else {} for each in column])
            series += [each.rename(f"{column.name}.{name}") for name, each in nested.items()]
        else:
            series.append(column)
    header = [str(each.name) for each in series]
    roles = wanted.assign(
        source, header, _sample([each.iloc[:SAMPLE_ROWS].tolist() for each in series])
    )
    values = {role: _from_series(series[index], source) for role, index in roles.items()}
    names = {role: header[index] for role, index in roles.items()}
    return Columns(source, "DataFrame", header, names, values, np.arange(len(frame)), "position")


def _holds_lists_of_objects(column: pd.Series) -> bool:
    cells = (cell for cell in column.iloc[:SAMPLE_ROWS] if isinstance(cell, list | np.ndarray))
    return any(len(cell) and isinstance(cell[0], dict) for cell in cells)


def _as_table(column: pd.Series) -> pa.Table:
    try:
        return pa.table({str(column.name): pa.array(column, from_pandas=True)})
    except (pa.ArrowException, OverflowError):
        # Its objects differ in their types. As text it is still a column that can go unused.
        return pa.table({str(column.name): column.astype(str).to_list()})


def _sample(columns: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in zip(*columns, strict=True)]


def _from_series(series: pd.Series, source: str) -> pa.ChunkedArray:
    if series.dtype == object and (is_list := series.map(pd.api.types.is_list_like)).any():
        if series.map(lambda cell: isinstance(cell, set | frozenset | dict)).any():
            raise InputError(
                f"{source}: {series.name} holds sets, which have no order. Give lists."
            )
        cells = series.where(is_list, series.map(lambda cell: [cell]))
        lengths = cells.map(len).where(is_list | series.notna(), 0).to_numpy(np.int32)
        flat = pd.Series([each for cell in cells[lengths > 0] for each in cell], name=series.name)
        ends = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
        return pa.chunked_array(
            [pa.ListArray.from_arrays(ends, _from_series(flat, source).combine_chunks())]
        )
    is_numeric = pd.api.types.infer_dtype(series) in ("floating", "mixed-integer-float")
    # As text, since Arrow would give every Python datetime the first one's zone.
    if isinstance(series.dtype, pd.PeriodDtype) or (series.dtype == object and not is_numeric):
        series = series.astype(str).where(series.notna())
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{source}: {series.name} cannot be read: {error}") from None
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _read_parquet(path: File, wanted: Wanted) -> Columns:
    with open_bytes(path) as content:
        try:
            file = parquet.ParquetFile(
                content if content.seekable() else pa.py_buffer(content.read())
            )
            refuse_past(wanted.most_rows, file.metadata.num_rows, path)
            # A value takes four bytes or more as text, where the same limit holds.
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            rows = sum(max(g.column(c).num_values for c in range(g.num_columns)) for g in groups)
            if 4 * rows > path.most_bytes:
                raise InputError(
                    f"{path} expands to {rows:,} rows, more than the limit of "
                    f"{MAX_EXPANSION} times its size"
                )
            first = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
            if first is None:
                raise InputError(f"{path} has columns but no rows")
            found = [
                (top, *leaf)
                for top, column in zip(first.column_names, first.columns, strict=True)
                for leaf in leaves(top, column)
            ]
            header = [name for _, name, _ in found]
            roles = wanted.assign(
                str(path), header, _sample([list(column) for *_, column in found])
            )
            tops = list(dict.fromkeys(found[index][0] for index in roles.values()))
            table = file.read(tops, use_threads=False)
            read = dict(leaf for top in tops for leaf in leaves(top, table[top]))
        except pa.ArrowException as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    names = {role: header[index] for role, index in roles.items()}
    values = {role: read[name] for role, name in names.items()}
    return Columns(str(path), "Parquet", header, names, values, np.arange(len(table)) + 1, "row")
