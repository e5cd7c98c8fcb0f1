"""One file or DataFrame to its columns: JSON Lines, Parquet, pandas, or delimited text."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from raysbr.data.options import DataOptions
from raysbr.data.reading.columns import Columns, assign_roles
from raysbr.data.reading.delimited import read_rows
from raysbr.data.reading.files import (
    ALWAYS_READ,
    MAX_EXPANSION,
    numbered_lines,
    open_bytes,
    open_text,
)
from raysbr.data.reading.log_layouts import log_layout
from raysbr.errors import InputError

JSON_KEY_SEARCH_EVENTS = 10_000
JSON_BATCH_EVENTS = 50_000


def read_file(path: Path, options: DataOptions) -> Columns:
    with open_bytes(path) as content:
        opening = content.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
    if options.format == "parquet" or (not options.format and opening.startswith(b"PAR1")):
        return _read_parquet(path, options)
    is_json = opening.lstrip(b"[ \t\r\n").startswith(b"{")
    if options.format == "jsonl" or (not options.format and is_json):
        return _read_json_lines(path, options)
    return read_rows(path, log_layout(path, options))


def read_frame(frame: pd.DataFrame, source: str, options: DataOptions) -> Columns:
    if frame.empty:
        raise InputError(f"{source} is empty")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in frame.columns]
    roles = assign_roles(source, header, list(frame.iloc[0]), options)
    values = {role: _from_series(frame.iloc[:, index], source) for role, index in roles.items()}
    names = {role: header[index] for role, index in roles.items()}
    return Columns(source, "DataFrame", header, names, values, np.arange(len(frame)), "position")


def _from_series(series: pd.Series, source: str) -> pa.ChunkedArray:
    if series.dtype == object and series.map(pd.api.types.is_list_like).any():
        raise InputError(f"{source}: {series.name} holds lists. Give one row per event.")
    is_numeric = pd.api.types.infer_dtype(series) in ("floating", "mixed-integer-float")
    # As text, since Arrow would give every Python datetime the first one's zone.
    if isinstance(series.dtype, pd.PeriodDtype) or (series.dtype == object and not is_numeric):
        series = series.astype(str).where(series.notna())
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{source}: {series.name} cannot be read: {error}") from None
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _read_parquet(path: Path, options: DataOptions) -> Columns:
    with open_bytes(path) as content:
        try:
            file = parquet.ParquetFile(
                content if content.seekable() else pa.py_buffer(content.read())
            )
            # A row takes four bytes or more as text, where the same limit holds.
            if 4 * file.metadata.num_rows > max(MAX_EXPANSION * path.stat().st_size, ALWAYS_READ):
                raise InputError(
                    f"{path} expands to {file.metadata.num_rows:,} rows, more than the limit of "
                    f"{MAX_EXPANSION} times its size"
                )
            header = file.schema_arrow.names
            first = next(file.iter_batches(1, use_threads=False), None)
            if first is None:
                raise InputError(f"{path} has columns but no events")
            roles = assign_roles(str(path), header, [c[0] for c in first.columns], options)
            names = {role: header[index] for role, index in roles.items()}
            table = file.read(list(names.values()), use_threads=False)
        except pa.ArrowException as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    values = {role: table[name] for role, name in names.items()}
    return Columns(str(path), "Parquet", header, names, values, np.arange(len(table)) + 1, "row")


def _read_json_lines(path: Path, options: DataOptions) -> Columns:
    with open_text(path) as text:
        events = _json_events(text, path)
        head = list(islice(events, JSON_KEY_SEARCH_EVENTS))
        if not head:
            raise InputError(f"{path} is empty")
        examples = {key: value for _, event in head for key, value in event.items()}
        header = list(examples)
        roles = assign_roles(str(path), header, list(examples.values()), options)
        names = {role: header[index] for role, index in roles.items()}
        chunks: dict[str, list[pa.Array]] = {role: [] for role in names}
        numbers = []
        events = chain(head, events)
        while batch := list(islice(events, JSON_BATCH_EVENTS)):
            numbers.append(np.array([number for number, _ in batch], np.int32))
            for role, name in names.items():
                chunks[role].append(_json_column(batch, name, path))
    values = {role: pa.chunked_array(arrays) for role, arrays in chunks.items()}
    return Columns(str(path), "JSON Lines", header, names, values, np.concatenate(numbers))


def _json_events(text: IO[str], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """One event per line or, as in OTTO, per entry of the line's `events` list."""
    # Numbers stay text, so that long ids keep every digit.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    for number, line in numbered_lines(text, path):
        if line.isspace():
            continue
        try:
            record = decoder.decode(line.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number}: JSON Lines needs one whole JSON object on each line, "
                f"not {line.strip()!r:.60}"
            )
        events = record.pop("events", [{}])
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise InputError(f"{path}, line {number}: 'events' is not a list of objects")
        for event in events:
            yield number, record | event


def _json_column(batch: list[tuple[int, dict[str, Any]]], name: str, path: Path) -> pa.Array:
    for number, event in batch:
        if not isinstance(event.get(name), str | None):
            raise InputError(f"{path}, line {number}: {name} is not one number or one text")
    try:
        return pa.array([event.get(name) for _, event in batch], pa.string())
    except UnicodeEncodeError:
        raise InputError(f"{path}: {name} holds an escape that is not a character") from None
