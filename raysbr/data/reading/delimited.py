"""Any table in delimited text: finding its header and separator, and reading its rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from raysbr.data.reading.columns import Columns, Sample, refuse_past
from raysbr.data.reading.files import MAX_LINE, File, not_text, numbered_lines, open_text, read_line
from raysbr.errors import InputError

SEPARATORS = {",": "comma", "\t": "tab", ";": "semicolon", "|": "bar", "::": "::", " ": "space"}
HEADER_SEARCH_LINES = 100
BLOCK_CHARACTERS = 4 * 2**20
_TEXT_AFTER_QUOTES = re.compile(r'(?:^|\t)"[^"\t\n]*"[^"\t\n]', re.MULTILINE)
Lines = list[tuple[int, str]]  # each with its number


@dataclass(frozen=True)
class Layout:
    format: str
    separator: str
    header: list[str]
    first_line: int  # of the rows
    roles: dict[str, int]

    @property
    def stride(self) -> int:
        """`::` is parsed as `:` with an empty column between each two."""
        return len(self.separator)

    @property
    def width(self) -> int:
        return (len(self.header) - 1) * self.stride + 1


def read_rows(path: File, layout: Layout, most_rows: float = math.inf) -> Columns:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
    tables, numbers = [], []
    with open_text(path) as text:
        for number in range(1, layout.first_line):
            read_line(text, path, number)
        for first_line, lines, block in _blocks(text, path, layout.first_line):
            table = _parse_regular(block, layout)
            row_numbers = np.arange(first_line, first_line + lines, dtype=np.int32)
            if table is None or len(table) != lines:
                table, row_numbers = _parse_irregular(block, layout, path, first_line)
            tables.append(table)
            numbers.append(row_numbers)
            refuse_past(most_rows, sum(map(len, numbers)), path)
    if not tables:
        raise InputError(f"{path} has a header but no rows")
    whole = pa.concat_tables(tables)
    return Columns(
        source=str(path),
        format=f"{layout.format}, separated by {SEPARATORS[layout.separator]}"
        if path.text is None
        else "workbook",
        header=layout.header,
        names={role: layout.header[index] for role, index in layout.roles.items()},
        values=dict(zip(layout.roles, whole.columns, strict=True)),
        row_numbers=np.concatenate(numbers),
    )


def split_cells(line: str, separator: str) -> list[str]:
    cells = next(
        csv.reader([line[:100_000].strip("\n")], delimiter=separator[0], skipinitialspace=True)
    )
    return [cell.strip() for cell in cells[:: len(separator)]]


def opening_lines(path: File) -> Lines:
    """The filled lines among which the header must be."""
    with open_text(path) as text:
        filled = (pair for pair in numbered_lines(text, path) if pair[1].strip(" \t\n,;|"))
        head = [(number, line[:100_000]) for number, line in islice(filled, HEADER_SEARCH_LINES)]
    if not head:
        raise InputError(f"{path} is empty")
    if "\0" in head[0][1]:
        raise not_text(path)
    return head


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    sample: Sample

    def layout(self, roles: dict[str, int]) -> Layout:
        return Layout("text", self.separator, self.names, self.line + 1, roles)


def find_header(
    head: Lines,
    roles_in: Callable[[list[str]], dict[str, int]],
    suffice: Callable[[list[str], dict[str, int]], bool],
) -> Header | None:
    """The line and separator that name the most roles. A title's words can name some too."""
    best, best_score = None, (False, False, 0)
    for index, (_, line) in enumerate(head):
        for separator in (s for s in SEPARATORS if s in line or s == ","):
            cells = split_cells(line, separator)
            roles = roles_in(cells)
            could_be_names = separator != " " and not any(cell[:1].isdigit() for cell in cells)
            score = (suffice(cells, roles), separator != " ", len(roles))
            if roles and score > best_score and (suffice(cells, roles) or could_be_names):
                best, best_score = (index, separator, cells), score
    if best is None:
        return None
    index, separator, names = best
    rows = [split_cells(line, separator) for _, line in head[index + 1 :]]
    while not names[-1] and len(names) > len(rows[0] if rows else []):
        names.pop()
    return Header(head[index][0], separator, names, rows)


def _blocks(text: IO[str], path: File, number: int) -> Iterator[tuple[int, int, str]]:
    """Runs of whole rows, each with its first line's number and its count of lines."""
    while block := text.read(BLOCK_CHARACTERS):
        lines = block.count("\n")
        pieces = [block, read_line(text, path, number + lines, len(block) - block.rfind("\n") - 1)]
        lines += bool(pieces[1]) or not block.endswith("\n")
        quotes, extra = block.count('"') + pieces[1].count('"'), 0
        while quotes % 2 and extra < MAX_LINE and (line := read_line(text, path, number + lines)):
            pieces.append(line)
            quotes, extra, lines = quotes + line.count('"'), extra + len(line), lines + 1
        yield number, lines, "".join(pieces)
        number += lines


def _parse_regular(block: str, layout: Layout) -> pa.Table | None:
    """The fast way, for blocks in which every line is one full row."""
    wanted = [str(index * layout.stride) for index in layout.roles.values()]
    if f'{layout.separator} "' in block or (layout.separator == " " and "  " in block):
        return None
    if layout.separator == "\t" and '"' in block and _TEXT_AFTER_QUOTES.search(block):
        return None
    content = block.encode()
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                column_names=[str(index) for index in range(layout.width)],
                use_threads=False,
                block_size=len(content) + 1,
            ),
            arrow_csv.ParseOptions(delimiter=layout.separator[0], newlines_in_values=True),
            arrow_csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None


def _parse_irregular(
    block: str, layout: Layout, path: File, first_line: int
) -> tuple[pa.Table, NDArray[np.int32]]:
    """Row by row, to allow blank lines and quoted line breaks, and to name a line at fault."""
    lines = io.StringIO(block).readlines()
    rows, numbers, start = [], [], 0
    while start < len(lines):
        row, taken = _row_at(lines, start, layout, f"{path}, line {first_line + start}")
        if "".join(row).strip():
            if not _fits(row, layout):
                raise InputError(
                    f"{path}, line {first_line + start}: expected {len(layout.header)} columns, "
                    f"found {len(row[:: layout.stride])} in {lines[start].strip()!r:.100}"
                )
            rows.append(row)
            numbers.append(first_line + start)
        start += taken
    positions = [index * layout.stride for index in layout.roles.values()]
    table = pa.table(
        {str(at): pa.array([row[at] for row in rows], pa.string()) for at in positions}
    )
    return table, np.array(numbers, np.int32)


def _fits(row: list[str], layout: Layout) -> bool:
    return len(row) >= layout.width and not "".join(row[layout.width :]).strip()


def _row_at(lines: list[str], start: int, layout: Layout, where: str) -> tuple[list[str], int]:
    """The row that begins on this line, and how many lines it takes."""

    def parsed(strict: bool) -> tuple[list[str], int]:
        onwards = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(
            onwards, delimiter=layout.separator[0], skipinitialspace=True, strict=strict
        )
        return next(reader), reader.line_num

    try:
        row, taken = parsed(strict=True)
        if _fits(row, layout) and (
            taken == 1 or not _holds_rows(lines[start : start + taken], layout)
        ):
            return row, taken
    except csv.Error:
        pass
    # Tab-separated exports often do not quote at all, and a quote is then a plain character.
    if layout.separator == "\t" and _fits(cells := lines[start].rstrip("\n").split("\t"), layout):
        return [cell[1:-1] if re.fullmatch('"[^"]*"', cell) else cell for cell in cells], 1
    with suppress(csv.Error):
        row, taken = parsed(strict=False)
        if taken == 1:
            return row, 1
    raise InputError(f"{where}: a quote opens and is not closed within its row")


def _holds_rows(spanned: list[str], layout: Layout) -> bool:
    """Whether the lines under one pair of quotes are rows of their own, and not a cell's text."""
    first, *others = (line.rstrip("\n").split(layout.separator[0]) for line in spanned)
    wanted = [index * layout.stride for index in layout.roles.values()]
    numeric = [at for at in wanted if at < len(first) and first[at].strip()[:1].isdigit()]
    are_rows = [
        _fits(row, layout) and all(row[at].strip()[:1].isdigit() for at in numeric)
        for row in others
    ]
    return (
        any(are_rows)
        if numeric or layout.separator == "\t"
        else all(are_rows) and _fits(first, layout)
    )
