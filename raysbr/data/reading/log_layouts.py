"""The layout of a click log in delimited text: by its header, or as its publisher wrote it."""

import re
from itertools import dropwhile

import numpy as np

from raysbr.data.options import DataOptions
from raysbr.data.reading.delimited import (
    SEPARATORS,
    Layout,
    Lines,
    find_header,
    opening_lines,
    split_cells,
)
from raysbr.data.reading.files import File
from raysbr.data.reading.roles import assign_roles, chosen_columns, recognise, suffice
from raysbr.errors import InputError

HEADERLESS = {
    "yoochoose": ["session", "timestamp", "item", "category"],
    "amazon-2014": ["user", "item", "rating", "timestamp"],
    "amazon-2018": ["item", "user", "rating", "timestamp"],
    "movielens": ["user", "item", "rating", "timestamp"],
}
_ASIN, _REVIEWER, _RATED = r"(B\w{9}|\d{9}[\dX])", r"A\w{7,}", r"[0-5](\.\d)?,\d{9,10}"
_PUBLISHED_ROWS = {
    "yoochoose": r"\d+,\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-][\d:]+),\d+,\w+",
    "amazon-2014": f"{_REVIEWER},{_ASIN},{_RATED}",
    "amazon-2018": f"{_ASIN},{_REVIEWER},{_RATED}",
    "movielens": rf"\d+,\d+,{_RATED}",
}
_ANY_RATING = r"[^,]+,[^,]+,-?[\d.]+,\d{9,13}"


def log_layout(path: File, options: DataOptions) -> Layout:
    head = opening_lines(path)
    headerless = options.format in HEADERLESS or _by_position(options)
    header = not headerless and find_header(head, lambda cells: recognise(cells, options), suffice)
    if not header:
        return _headerless_layout(path, head, options)
    return header.layout(assign_roles(str(path), header.names, header.sample, options))


def _by_position(options: DataOptions) -> bool:
    names = chosen_columns(options).values()
    return bool(names) and all(name.isdigit() for name in names)


def _headerless_layout(path: File, head: Lines, options: DataOptions) -> Layout:
    middle = head[len(head) // 2][1]
    separator = max(
        SEPARATORS, key=lambda s: (s != " " and s in middle, len(split_cells(middle, s)))
    )
    below_title = list(dropwhile(lambda pair: not any(split_cells(pair[1], separator)[1:]), head))
    head = below_title or head
    number, line = head[0]
    sample = [split_cells(each, separator) for _, each in head]
    first_row = sample[0]
    name: str | None = options.format if options.format in HEADERLESS else None
    if (name or _by_position(options)) and "item" in recognise(first_row, DataOptions()):
        raise InputError(f"{path} has a header. Name its columns, without --format or positions.")
    if not name and _by_position(options):
        header = [str(position + 1) for position in range(len(first_row))]
        roles = assign_roles(str(path), header, sample, options)
        return Layout("text without a header", separator, header, number, roles)
    rows = [",".join(row).rstrip(",") for row in sample]
    for published, pattern in _PUBLISHED_ROWS.items():
        # With commas, four columns of numbers could as well be Amazon's, items first.
        plausible = published != "movielens" or separator in ("::", "\t")
        fitting = [bool(re.fullmatch(pattern, row)) for row in rows]
        if not name and plausible and re.search(r"\d\d", line) and np.mean(fitting) > 0.5:
            name = published
    if (
        not name
        and separator == "::"
        and np.mean([bool(re.fullmatch(_ANY_RATING, row)) for row in rows]) > 0.5
    ):
        name = "movielens"
    if not name:
        raise _unknown_layout(path, sample, options)
    roles = assign_roles(str(path), HEADERLESS[name], sample, options)
    return Layout(name, separator, HEADERLESS[name], number, roles)


def _unknown_layout(path: File, rows: list[list[str]], options: DataOptions) -> InputError:
    if not any(character.isdigit() for cell in rows[0] for character in cell[:1] + cell[-1:]):
        assign_roles(str(path), rows[0], rows[1:], options)  # A header: this names its columns.
    start = f"{path}: no item column and no session or user column in {' '.join(rows[0])!r:.200}."
    if len({len(row) for row in rows}) > 2:
        return InputError(
            f"{start} If each line is an id and then its items, give --format sequences."
        )
    return InputError(
        f"{start} Without a header, give their positions from 1 to --item-column and "
        f"--session-column or --user-column, or --format {' | '.join(HEADERLESS)} | sequences."
    )
