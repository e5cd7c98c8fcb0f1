"""Cells that hold a list, however it is spelled, as lists of text. Nothing is evaluated."""

import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.data.reading.columns import Columns, matches

SEPARATORS = ("|", ";", ",")  # the first that occurs; otherwise spaces
_BRACKETED = (
    r"(?s)^\s*(?:(?:array|tensor)\(\[(.*)\](?:,\s*dtype=.*)?\)|\[(.*)\]|\((.*)\)|\{(.*)\})\s*$"
)
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_ELEMENT = re.compile(r"""'((?:[^'\\]|\\.)*)'|("(?:[^"\\]|\\.)*")|([^\s,]+)""")


def is_list_column(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_bracketed(column: pa.ChunkedArray) -> bool:
    """Whether every filled cell is. An id may be in brackets too, but then it holds no several."""
    if (
        not is_text(column)
        or not matches(column[:1000], r"(?s)^\s*(\[|[({].*,|array\(|tensor\()").any()
    ):
        return False
    return bool((matches(column, _BRACKETED) | ~matches(column, r"\S")).all())


def as_lists(columns: Columns, role: str) -> pa.ChunkedArray:
    """A cell without brackets or a separator is a list of one."""
    if is_list_column(column := columns.values[role]):
        return column
    text = column.cast(pa.string()).fill_null("")
    if not is_bracketed(text):
        return _split(
            text, next((s for s in SEPARATORS if matches(text, re.escape(s)).any()), None)
        )
    inner = pc.replace_substring_regex(text, _BRACKETED, r"\1\2\3\4")
    inner = pc.replace_substring_regex(inner, _NUMPY_SCALAR, r"\1")
    bare = pc.replace_substring_regex(inner, r"""'([^'\\]|\\.)*'|"([^"\\]|\\.)*\"""", "")
    columns.refuse(
        role,
        matches(bare, r"(^|[\s,])\.\.\.([\s,]|$)"),
        "was cut short when it was printed. Export the whole lists.",
    )
    columns.refuse(role, matches(bare, r"[\[\]{}]"), "holds lists within a list")
    if bare.equals(inner):
        inner = pc.replace_substring_regex(inner, r"(\d)\.(\s|,|$)", r"\1\2")  # NumPy's `101.`
        return _split(inner, "," if matches(inner, ",").any() else None)
    cells = [[_unquoted(*each) for each in _ELEMENT.findall(cell)] for cell in inner.to_pylist()]
    return pa.chunked_array([pa.array(cells, pa.list_(pa.string()))])


def _split(text: pa.ChunkedArray, separator: str | None) -> pa.ChunkedArray:
    text = pc.utf8_trim(text, f" \t\n{separator or ''}")
    lists = pc.split_pattern(text, separator) if separator else pc.utf8_split_whitespace(text)
    return pc.if_else(pc.equal(text, ""), pa.scalar([], lists.type), lists)


def _unquoted(single: str, double: str, bare: str) -> str:
    with suppress(ValueError):
        if double:
            return str(json.loads(double)).encode().decode()
    return re.sub(r"\\(.)", r"\1", single or double[1:-1]) or bare


def lengths_of(lists: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy(), np.int64)
