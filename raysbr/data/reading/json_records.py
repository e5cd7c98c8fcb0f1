"""JSON Lines, or one JSON array of objects. A nested value's column has a dotted name."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from raysbr.data.reading.columns import Assign, Columns, refuse_past
from raysbr.data.reading.files import File, numbered_lines, open_text
from raysbr.data.reading.roles import USUAL_NAMES, plain
from raysbr.errors import InputError

KEY_SEARCH_RECORDS, SAMPLE_RECORDS, BATCH_RECORDS = 10_000, 100, 50_000
DEEPEST = 8
ID_NAMES = (*USUAL_NAMES["item"].split(), "id")
VALUES = "attributes"  # the column of values that have no name of their own
Path = tuple[str, ...]
Numbered = tuple[int, dict[str, Any]]
# Numbers stay text, so that long ids keep every digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_json(file: File, assign: Assign, most_rows: float, key: str | None = None) -> Columns:
    """With a `key`, the file may also be one object, whose keys are that column's values."""
    with open_text(file) as text:
        is_array = text.read(4096).lstrip("\ufeff \t\r\n").startswith("[")
    with open_text(file) as text:
        records, word = (
            (_of_array(text, file), "object") if is_array else (_of_lines(text, file), "line")
        )
        if key and not is_array and (keyed := _of_keys(file, key)):
            records, word, is_array = enumerate(keyed, start=1), "entry", True
        head = list(islice(records, KEY_SEARCH_RECORDS))
        if not head:
            raise InputError(f"{file} is empty")
        paths = list(dict.fromkeys(path for _, record in head for path in _paths(record)))
        header = [".".join(path) for path in paths]
        sample = [
            [str(_at(record, path) or "") for path in paths] for _, record in head[:SAMPLE_RECORDS]
        ]
        roles = assign(str(file), header, sample)
        chunks: dict[str, list[pa.Array]] = {role: [] for role in roles}
        numbers, records = [], chain(head, records)
        while batch := list(islice(records, BATCH_RECORDS)):
            numbers.append(np.array([number for number, _ in batch], np.int32))
            refuse_past(most_rows, sum(map(len, numbers)), file)
            for role, index in roles.items():
                chunks[role].append(_column(batch, paths[index], f"{file}, {word}"))
    names = {role: header[index] for role, index in roles.items()}
    values = {role: _joined(arrays) for role, arrays in chunks.items()}
    kind = "JSON" if is_array else "JSON Lines"
    return Columns(str(file), kind, header, names, values, np.concatenate(numbers), word)


def _decoded(text: str) -> Any:
    try:
        return _DECODER.decode(text.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None


def _of_lines(text: IO[str], file: File) -> Iterator[Numbered]:
    for number, line in numbered_lines(text, file):
        if line.isspace():
            continue
        if not isinstance(record := _decoded(line), dict):
            raise InputError(
                f"{file}, line {number}: JSON Lines needs one whole JSON object on each line, "
                f"not {line.strip()!r:.60}"
            )
        yield number, record


def _of_array(text: IO[str], file: File) -> Iterator[Numbered]:
    records = _decoded(text.read())
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise InputError(f"{file} is not one whole JSON array of objects")
    return enumerate(records, start=1)


def _of_keys(file: File, key: str) -> list[dict[str, Any]]:
    """No rows for JSON Lines, whose single line may be one object too, but then names the ids."""
    with open_text(file) as text:
        first = text.readline()
        following = text.read(4096)
        if following.strip() and isinstance(_decoded(first), dict):
            return []
        whole = _decoded(first + following + text.read())
    if not isinstance(whole, dict) or any(plain(name) in ID_NAMES for name in whole):
        return []
    return [
        {key: name} | (value if isinstance(value, dict) else {VALUES: value})
        for name, value in whole.items()
    ]


def _paths(value: Any, path: Path = ()) -> Iterator[Path]:
    if len(path) < DEEPEST and isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(inner, (*path, key))
    elif len(path) < DEEPEST and isinstance(value, list) and value and isinstance(value[0], dict):
        for inner in value:
            yield from _paths(inner if isinstance(inner, dict) else None, path)
    elif value is not None and value != []:
        yield path


def _at(value: Any, path: Path) -> Any:
    """Through a list of objects, as OTTO's `events`, the list of their values."""
    for depth, key in enumerate(path):
        if isinstance(value, list):
            return [_at(each, path[depth:]) if isinstance(each, dict) else None for each in value]
        value = value.get(key) if isinstance(value, dict) else None
    return str(value).lower() if isinstance(value, bool) else value


def _column(batch: list[Numbered], path: Path, where: str) -> pa.Array:
    cells, name = [_at(record, path) for _, record in batch], ".".join(path)
    for (number, _), cell in zip(batch, cells, strict=True):
        if not all(
            isinstance(each, str | None) for each in (cell if isinstance(cell, list) else [cell])
        ):
            raise InputError(f"{where} {number}: {name} is not a number, a text or a list of them")
    try:
        if not any(isinstance(cell, list) for cell in cells):
            return pa.array(cells, pa.string())
        return pa.array([[c] if isinstance(c, str) else c for c in cells], pa.list_(pa.string()))
    except UnicodeEncodeError:
        raise InputError(
            f"{where}s from {batch[0][0]}: {name} holds an escape that is not a character"
        ) from None


def _joined(arrays: list[pa.Array]) -> pa.ChunkedArray:
    if len({each.type for each in arrays}) > 1:
        arrays = [
            pa.array([[cell] if cell else None for cell in each.to_pylist()], pa.list_(pa.string()))
            if each.type == pa.string()
            else each
            for each in arrays
        ]
    return pa.chunked_array(arrays)
