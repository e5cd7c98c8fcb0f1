"""Reads a knowledge graph: a `head,relation,tail` file."""

import hashlib
from pathlib import Path

import pandas as pd

from raysbr.data.reading.delimited import find_header, opening_lines, read_rows
from raysbr.data.reading.files import File, open_bytes
from raysbr.errors import InputError

COLUMNS = ("head", "relation", "tail")


def digest_of(path: Path) -> str:
    with open_bytes(File.local(path)) as content:
        return hashlib.sha256(content.read()).hexdigest()


def read_triples(path: Path) -> pd.DataFrame:
    """Ids are text."""
    header = find_header(opening_lines(file := File.local(path)), _roles, _suffice)
    if header is None or not _suffice(header.names, roles := _roles(header.names)):
        raise InputError(f"{path} needs a header that names head, relation and tail")
    columns = read_rows(file, header.layout(roles))
    table = pd.DataFrame({r: each.to_pandas().str.strip() for r, each in columns.values.items()})
    filled = (table != "").any(axis=1)
    for role in COLUMNS:
        columns.refuse(role, (filled & (table[role] == "")).to_numpy(), "is empty")
    if not filled.any():
        raise InputError(f"{path} has a header but no rows")
    table = table[filled].reset_index(drop=True)
    return table.assign(relation=table["relation"].str.casefold()).drop_duplicates()


def _roles(cells: list[str]) -> dict[str, int]:
    names = [cell.lower() for cell in cells]
    return {role: names.index(role) for role in COLUMNS if role in names}


def _suffice(cells: list[str], roles: dict[str, int]) -> bool:
    return len(roles) == len(COLUMNS)
