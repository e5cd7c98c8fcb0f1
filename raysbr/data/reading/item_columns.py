"""What kind of values a column of an item table holds, and those values, cleaned."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.data.item_facts import ColumnKind
from raysbr.data.reading.cleaning import PADDING, is_one_of
from raysbr.data.reading.columns import Columns, matches
from raysbr.data.reading.list_cells import (
    as_lists,
    is_bracketed,
    is_list_column,
    is_text,
    lengths_of,
)
from raysbr.data.reading.local_times import in_utc
from raysbr.data.reading.times import WITHOUT_OFFSET, are_dates, parse_times
from raysbr.errors import InputError

LONGEST_VECTOR = 4096
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-")
_DECLARED: dict[str, ColumnKind] = {
    "token": "category",
    "float": "number",
    "float_seq": "vector",
}  # RecBole's
_CURRENCY = r"[\s\x{a0}\x{202f}'$€£¥₹%]|\b(USD|EUR|GBP)\b"
NUMBER = r"^[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d\d?)?$"
_NAMES_A_LABEL = re.compile(r"(?i:(\b|_)(id|no)|code|category|brand|type|group)$|[a-z]I[dD]$")
NAMES_A_TEXT = re.compile(r"title|name|desc|text|summary", re.I)


def with_missing_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_list_column(column) or pa.types.is_temporal(column.type):
        return column
    text = pc.utf8_trim(column.cast(pa.string()), PADDING)
    return pc.if_else(pa.array(is_one_of(text.fill_null(""), MISSING)), None, text)


def kind_of(columns: Columns, role: str) -> ColumnKind | None:
    """None if the column says nothing, as when it is empty or holds another id."""
    name, filled = columns.names[role], columns.values[role].drop_null()
    filled = filled.take(np.arange(0, len(filled), len(filled) // 20_000 + 1))
    if not len(filled):
        return None
    if ":" in name and (declared := _DECLARED.get(name.rpartition(":")[2])):
        return declared
    if pa.types.is_temporal(filled.type):
        return "number"
    if is_list_column(filled) or is_bracketed(filled):
        lists = as_lists(replace(columns, values={role: filled}), role)
        elements = pc.list_flatten(lists).drop_null()
        text = pc.utf8_trim_whitespace(elements.cast(pa.string()))
        has_decimals = pa.types.is_floating(elements.type) or matches(text, r"\.|\de-").any()
        is_vector = has_decimals and matches(text, f"{NUMBER}|^nan$").all()
        return "vector" if is_vector and lengths_of(lists).max() > 1 else "list"
    distinct = pc.count_distinct(filled).as_py()
    if distinct == 1 and len(filled) == len(columns.row_numbers) > 1:
        return None
    if _are_bare_vectors(replace(columns, values={role: filled}), role):
        return "vector"
    is_number = matches(pc.replace_substring_regex(filled, _CURRENCY, ""), NUMBER)
    if (is_number.all() and not _NAMES_A_LABEL.search(name)) or are_dates(filled):
        return "number"
    if (
        0.9 < is_number.mean() < 1
        and not _NAMES_A_LABEL.search(name)
        and not NAMES_A_TEXT.search(name)
    ):
        return "number"  # Reading it names the odd value.
    if NAMES_A_TEXT.search(name) and distinct > len(filled) / 2:
        return "text"
    if matches(filled, r"\S\|\S").mean() > 0.1 or name.endswith(":token_seq"):
        return "list"
    if _are_tags(replace(columns, values={role: filled}), role):
        return "list"
    if distinct <= len(filled) / 2:
        return "category"
    return (
        "text"
        if matches(filled, r"\S\s+\S").mean() > 0.3
        else "category"
        if distinct < len(filled)
        else None
    )


def _are_bare_vectors(columns: Columns, role: str) -> bool:
    """Equally many numbers in each cell. Too many have decimals for one number with groups."""
    if not matches(columns.values[role][:100], r"^[-+.\deE]+([\s,;|]+[-+.\deE]+)+[,;|]?$").all():
        return False
    lists = as_lists(columns, role)
    lengths, text = lengths_of(lists), pc.utf8_trim_whitespace(pc.list_flatten(lists))
    size, decimals = np.median(lengths), matches(text, r"\.|\d[eE]-").mean()
    is_regular = size > 1 and (lengths == size).mean() > 0.9 and matches(text, NUMBER).all()
    return bool(is_regular and decimals > (0.6 if size < 5 else 0))


def _are_tags(columns: Columns, role: str) -> bool:
    """Commas in a sentence part pieces that seldom come again."""
    if NAMES_A_TEXT.search(columns.names[role]):
        return False
    if matches(columns.values[role], r"\S\s*[,;]\s*\S").mean() <= 0.1:
        return False
    tags = pc.utf8_trim_whitespace(pc.list_flatten(as_lists(columns, role)))
    return bool(pc.count_distinct(tags).as_py() <= len(tags) / 2)


def cleaned(columns: Columns, role: str, kind: ColumnKind) -> pa.ChunkedArray:
    """Text for `text` and `category`, lists of text for `list`, and floats or lists of them."""
    column = columns.values[role]
    if kind == "number":
        return _numbers(columns, role)
    if kind in ("text", "category"):
        if is_list_column(column):
            return pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        return column.cast(pa.string())
    lists = as_lists(columns, role)
    lengths = lengths_of(lists)
    if kind == "vector":
        size = int(np.median(lengths[lengths > 0])) if lengths.any() else 0
        columns.refuse(
            role,
            (lengths > 0) & (lengths != size),
            f"is not a vector of {size} numbers, as the others are",
        )
        columns.refuse(
            role, lengths > LONGEST_VECTOR, f"is longer than the limit of {LONGEST_VECTOR:,}"
        )
    elements = pc.list_flatten(lists).combine_chunks()
    elements = (
        pc.utf8_trim_whitespace(elements.cast(pa.string()))
        if kind == "list" or is_text(elements)
        else elements
    )
    try:
        elements = elements.cast(pa.float32()) if kind == "vector" else elements
    except pa.ArrowException as error:
        raise InputError(
            f"{columns.source}: {columns.names[role]} is not a column of vectors: {error}"
        ) from None
    ends = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
    return pa.chunked_array([pa.ListArray.from_arrays(ends, elements, mask=pa.array(lengths == 0))])


def _numbers(columns: Columns, role: str) -> pa.ChunkedArray:
    column = columns.values[role]
    filled = column.is_valid().to_numpy(zero_copy_only=False)
    if is_list_column(column):
        raise columns.error(role, int(filled.argmax()), "is a list, and not a number")
    if filled.any() and (not is_text(column) or are_dates(column.drop_null())):
        return times_or_null(columns, role).cast(pa.float64(), safe=False)
    text = pc.replace_substring_regex(column, _CURRENCY, "")
    remedy = f"is not a number. Mend it, or give --item-kind '{columns.names[role]}=category'."
    columns.refuse(role, filled & ~matches(text, NUMBER), remedy)
    # Only the numbers' order is used, so a mark need only be read in one way throughout.
    has_decimal_comma = matches(text, r",(\d{1,2}|\d{4,})$|^0,|\.\d+,").any()
    text = pc.replace_substring(text, "." if has_decimal_comma else ",", "")
    with suppress(pa.ArrowInvalid):
        return pc.replace_substring(text, ",", ".").cast(pa.float64())
    raise columns.error(role, int(matches(text, r"[.,].*[.,]").argmax()), remedy)


def times_or_null(columns: Columns, role: str, zone: str | None = None) -> pa.ChunkedArray:
    filled = columns.values[role].is_valid().to_numpy(zero_copy_only=False)
    own = replace(
        columns, values={"time": columns.values[role]}, names={"time": columns.names[role]}
    )
    times = np.zeros(len(filled), np.int64)
    if filled.any():
        try:
            read, reading = parse_times(own.keep(filled), None, None)
            times[filled] = in_utc(read, zone) if zone and reading == WITHOUT_OFFSET else read
        except InputError as error:  # That flag is the log's.
            raise InputError(
                re.sub("Give --time-format.*", "Write dates as 2024-01-31.", str(error))
            ) from None
    return pa.chunked_array([pa.array(times, mask=~filled)])
