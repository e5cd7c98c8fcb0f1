"""Turns a table whose rows are whole sessions, or ready-made cases, into one event a row."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.options import DataOptions
from raysbr.data.reading.columns import Columns, equals, is_empty, matches, without_float_suffix
from raysbr.data.reading.files import File, numbered_lines, open_text
from raysbr.data.reading.list_cells import (
    as_lists,
    is_bracketed,
    is_list_column,
    is_text,
    lengths_of,
)
from raysbr.data.reading.padding import is_padding, without
from raysbr.data.reading.roles import SPARE, names_a_list
from raysbr.errors import InputError

IS_TARGET = "is_target"
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def read_sequences(file: File) -> Columns:
    """Lines of an id and then its items."""
    with open_text(file) as text:
        lines = {n: line.strip(" \t\n,;\ufeff") for n, line in numbered_lines(text, file)}
    cells = {n: re.split(r"[\s,;]+", line.replace('"', "")) for n, line in lines.items() if line}
    if not cells:
        raise InputError(f"{file} is empty")
    values = {
        "session": pa.chunked_array([[row[0].removesuffix(":") for row in cells.values()]]),
        "item": pa.chunked_array([[row[1:] for row in cells.values()]], pa.list_(pa.string())),
    }
    names = {"session": "the first value", "item": "the others"}
    return Columns(str(file), "sequences", [], names, values, np.array(list(cells)))


def one_event_a_row(columns: Columns, options: DataOptions) -> tuple[Columns, int]:
    """The rows as events, and how many rows had an empty list, and so no event."""
    if "prefix" in columns.values:
        return _from_cases(_filled_rows(columns), options), 0
    if not _holds_sessions(columns, options):
        for role in (role for role, each in columns.values.items() if is_list_column(each)):
            if not role.startswith(SPARE) and role != "clicked":
                raise columns.error(role, 0, f"is a list, and {columns.names['item']} is not")
        return columns, 0
    columns = _with_row_ids(_filled_rows(columns))
    items = as_lists(columns, "item")
    lengths = lengths_of(items)
    row, values, is_timed_once = np.repeat(np.arange(len(lengths)), lengths), {}, False
    for role, column in columns.values.items():
        lists = items if role == "item" else _lists_beside(columns, role, lengths)
        values[role] = column.take(row) if lists is None else pc.list_flatten(lists)
        is_timed_once |= role == "time" and lists is None
    events = replace(
        columns,
        values=values,
        row_numbers=columns.row_numbers[row],
        format=f"{columns.format}, with lists",
    )
    events, is_filling = _find_padding(events, "item", items, options)
    events = events.keep(~is_filling)
    return _in_list_order(events) if is_timed_once else events, int((lengths == 0).sum())


def _find_padding(
    columns: Columns, role: str, lists: pa.ChunkedArray, options: DataOptions
) -> tuple[Columns, NDArray[np.bool_]]:
    """The columns, with a note if these lists are padded, and the padding's places in them."""
    where = f"{columns.source}, {columns.names[role]}"
    is_filling, value = is_padding(lists, options.padding, where)
    if value is not None:
        note = f"{where}: the lists are filled up with {value!r}, which is left out."
        columns = replace(columns, notes=(*columns.notes, note))
    return columns, is_filling


def _filled_rows(columns: Columns) -> Columns:
    """A list has its own order, so the columns that might have given one are left out too."""
    columns = columns.without(*(role for role in columns.values if role.startswith(SPARE)))
    is_filler = np.logical_and.reduce([is_empty(each) for each in columns.values.values()])
    if is_text(items := columns.values["item"]):
        is_filler |= equals(items, columns.names["item"])
    if is_filler.all():
        raise InputError(f"{columns.source} has a header but no rows")
    return columns.keep(~is_filler)


def _holds_sessions(columns: Columns, options: DataOptions) -> bool:
    """An id may hold spaces or commas too, but a log of such ids has several rows in a session."""
    items = columns.values["item"]
    if is_list_column(items) or not {"session", "user"} & columns.values.keys():
        return True
    if not is_text(items):
        return False
    if names_a_list(columns.names["item"]) or is_bracketed(items):
        return True
    if options.detected and not options.detected.lists:
        return False
    key = columns.values.get("session", columns.values.get("user"))
    separated = matches(items[:1000], r"\S[\s,;|]+\S").mean() > 0.3
    return bool(separated and pc.count_distinct(key).as_py() >= matches(items, r"\S").sum())


def _lists_beside(
    columns: Columns, role: str, lengths: NDArray[np.int64]
) -> pa.ChunkedArray | None:
    """This column's lists, unless it has one value for each row."""
    column = columns.values[role]
    is_marked = is_list_column(column) or is_bracketed(column)
    if not is_marked and (role in ("session", "user") or not is_text(column)):
        return None
    differs = lengths_of(lists := as_lists(columns, role)) != lengths
    if not is_marked and differs.mean() > 0.1:
        return None
    columns.refuse(role, differs, f"is not as long as the list in {columns.names['item']}")
    return lists


def _with_row_ids(columns: Columns) -> Columns:
    if {"session", "user"} & columns.values.keys():
        return columns
    return replace(
        columns,
        values=columns.values | {"session": _row_ids(columns)},
        names=columns.names | {"session": "each row"},
    )


def _row_ids(columns: Columns) -> pa.ChunkedArray:
    """An id for each row. It has the file's name, so that the parts of a log do not share them."""
    numbers = pc.utf8_lpad(pa.chunked_array([columns.row_numbers]).cast(pa.string()), 10, "0")
    return pc.binary_join_element_wise("/".join(PurePath(columns.source).parts[-2:]), numbers, ":")


def _in_list_order(events: Columns) -> Columns:
    """A list's events share their row's time, and their order is no artefact."""
    order = pa.chunked_array([np.arange(len(events.row_numbers))])
    return replace(
        events, values={"order": order} | events.values, names={"order": "the list"} | events.names
    )


def _from_cases(columns: Columns, options: DataOptions) -> Columns:
    """Rows that continue one another become one session again, with only their targets marked.

    Counts of clicks, a memory's guard against its own session, and intervals all need sessions.
    """
    prefixes = as_lists(columns, "prefix")
    columns, is_filling = _find_padding(columns, "prefix", prefixes, options)
    prefixes = without(prefixes, is_filling)
    columns = columns.without("prefix", "order")
    lengths = lengths_of(prefixes) + 1
    owner = np.repeat(np.arange(len(lengths)), lengths)
    is_last = np.diff(owner, append=-1) != 0
    earlier, target = pc.list_flatten(prefixes), columns.values["item"]
    if is_list_column(target):
        raise columns.error("item", 0, "is a list, and a case has one target")
    items = pa.chunked_array(
        [
            chunk
            for ids in (earlier, target)
            for chunk in without_float_suffix(ids.cast(pa.string())).chunks
        ],
        pa.string(),
    )
    items = items.take(np.where(is_last, len(earlier) + owner, np.arange(len(owner)) - owner))
    parent = _parents(pc.utf8_trim_whitespace(items), lengths, columns.values.get("user"))
    first = np.arange(len(parent))
    while (further := parent[first] >= 0).any():
        first[further] = parent[first[further]]
    rows = np.lexsort((lengths, first))
    # A chain's first row gives all its events, and each later row its target.
    counts = np.where(parent[rows] < 0, lengths[rows], 1)
    row = np.repeat(rows, counts)
    event = lengths.cumsum()[row] - (np.repeat(counts.cumsum(), counts) - np.arange(len(row)))
    ids = columns.values.get("session")
    if ids is None or pc.count_distinct(ids.take(np.unique(first))).as_py() < (parent < 0).sum():
        ids = _row_ids(columns)
    values = {role: column.take(row) for role, column in columns.values.items()}
    values |= {"item": items.take(event), "session": ids.take(first[row])}
    values[IS_TARGET] = pa.chunked_array([is_last[event]])
    names = {"session": "each row"} | columns.names
    events = replace(
        columns,
        values=values,
        names=names,
        row_numbers=columns.row_numbers[row],
        format=f"{columns.format}, with cases",
    )
    return _in_list_order(events) if "time" in values else events


def _parents(
    items: pa.ChunkedArray, lengths: NDArray[np.int64], user: pa.ChunkedArray | None
) -> NDArray[np.intp]:
    """For each row, one whose prefix and target are its prefix, or -1. None is used twice."""
    hashes = pd.util.hash_array(pd.factorize(items.to_pandas())[0] + 2)  # 0 would hash to 0
    ends = lengths.cumsum()
    place = np.arange(len(hashes)) - np.repeat(ends - lengths, lengths)
    terms = hashes * np.cumprod(np.full(lengths.max(), _HASH_BASE))[place]
    whole = np.add.reduceat(terms, ends - lengths)
    if user is not None:
        whole += pd.util.hash_array(-2 - pd.factorize(user.to_pandas())[0])
    prefix = whole - terms[ends - 1]
    rows, parent, is_taken = (
        np.arange(len(whole)),
        np.full(len(whole), -1),
        np.zeros(len(whole), bool),
    )
    for step in (-1, 1):  # Neighbours first, in either direction.
        other = np.clip(rows + step, 0, len(rows) - 1)
        found = (parent < 0) & ~is_taken[other] & (whole[other] == prefix)
        parent[found], is_taken[other[found]] = other[found], True
    sides = [
        pd.DataFrame({"key": keys[free], "row": rows[free]})
        for keys, free in ((prefix, parent < 0), (whole, ~is_taken))
    ]
    children, parents = (side.assign(turn=side.groupby("key").cumcount()) for side in sides)
    pairs = children.merge(parents, on=["key", "turn"])
    parent[pairs["row_x"]] = pairs["row_y"]
    return np.where(lengths[parent] == lengths - 1, parent, -1)
