"""Reads a file of item ids, one a line."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from raysbr.data.reading.cleaning import PADDING, clean_ids
from raysbr.data.reading.columns import Columns
from raysbr.data.reading.files import File, numbered_lines, open_text


def read_ids(path: Path, encoding: str | None = None) -> list[str]:
    """They mean what they would in a log. A spreadsheet's quotes and empty cells are removed."""
    file = File.local(path.expanduser(), encoding or "utf-8")
    with open_text(file) as text:
        cells = {n: line.strip(f"{PADDING}\n,;") for n, line in numbered_lines(text, file)}
    ids = {n: _unquoted(cell) for n, cell in cells.items() if cell.strip(f'{PADDING}",;')}
    values = {"item": pa.chunked_array([list(ids.values())], pa.string())}
    columns = Columns(str(path), "ids", [], {"item": "the id"}, values, np.array(list(ids)))
    return list(clean_ids(columns, "item").to_pylist())


def _unquoted(cell: str) -> str:
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip(PADDING) if quoted else cell
