"""A spreadsheet's sheets as delimited text, so that they are read as any other table is."""

import csv
import io
import re
import zipfile
from dataclasses import replace

from raysbr.data.reading.files import MAX_EXPANSION, File, open_bytes
from raysbr.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_CELLS = 50_000_000
EXACT_BELOW = 1e15  # A spreadsheet keeps 15 digits of a number.


def sheets_of(file: File) -> list[File]:
    from python_calamine import CalamineError, CalamineWorkbook  # A served model does without it.

    with open_bytes(file) as content:
        stored = io.BytesIO(content.read())
        if zipfile.is_zipfile(stored):
            _check_size(zipfile.ZipFile(stored), file)
    try:
        stored.seek(0)
        book = CalamineWorkbook.from_filelike(stored)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{file} cannot be read as a workbook: {error}") from None
    found = []
    for name, rows in sheets.items():
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([_as_text(cell) for cell in row] for row in rows)
        if rows:
            found.append(replace(file, label=f"{file}, sheet {name!r}", text=text.getvalue()))
    if not found:
        raise InputError(f"{file} is empty")
    return found


def _check_size(archive: zipfile.ZipFile, file: File) -> None:
    """The library holds every cell up to the furthest one, filled or not."""
    if sum(each.file_size for each in archive.infolist()) > file.most_bytes:
        raise InputError(f"{file} expands to more than the limit of {MAX_EXPANSION} times its size")
    for name in (each for each in archive.namelist() if each.startswith("xl/worksheets/")):
        rows, letters = 0, b""
        for cell in re.finditer(rb' r="([A-Z]+)(\d+)"[^>/]*>', archive.read(name)):
            rows = max(rows, int(cell[2]))
            if (len(cell[1]), cell[1]) > (len(letters), letters):
                letters = cell[1]
        if rows * _column_number(letters) > MOST_CELLS:
            raise InputError(
                f"{file} spans more than the limit of {MOST_CELLS:,} cells. Export it as CSV."
            )


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27. Seven letters are past any limit, so no more are read."""
    return sum((each - ord("A") + 1) * 26**place for place, each in enumerate(letters[:7][::-1]))


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < EXACT_BELOW else f"{cell:.5E}"
    return " ".join(str(cell).splitlines())
