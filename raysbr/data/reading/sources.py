"""Every source of a data set, read into one table of events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.reading.cleaning import Part, clean
from raysbr.data.reading.columns import Columns
from raysbr.data.reading.files import File, find_parts
from raysbr.data.reading.log_layouts import log_layout
from raysbr.data.reading.readers import Wanted, read_file, read_frame
from raysbr.data.reading.roles import assign_roles, chosen_columns, plain, recognise
from raysbr.data.reading.shapes import read_sequences
from raysbr.data.reading.times import ASSUMED_SECONDS, WITH_OFFSET, WITH_ZONE, WITHOUT_OFFSET
from raysbr.data.summary import SummaryDraft
from raysbr.errors import InputError

Source: TypeAlias = str | pd.DataFrame
FOLDER_ROLES = ("event", "domain", "time", "clicked")
PARTS_HINT = "For parts of one log, give --data once, with a folder or a quoted glob."


def read_sources(
    sides: Mapping[Period, Sequence[Source]], options: DataOptions, draft: SummaryDraft
) -> dict[str, pa.ChunkedArray]:
    """Columns by role, plus `period`. With two sources on a side, `file` numbers them."""
    training = sides[Period.TRAIN]
    if max(map(len, sides.values())) > 2:
        raise InputError(f"Each --data is a domain, and two is the most. {PARTS_HINT}")
    parts: list[Part] = []
    tables = []
    for period, side in sides.items():
        use = "data" if period == Period.TRAIN else period.name.lower()
        if side and len(side) != len(training):
            raise InputError(f"Give one --{use}-data for each --data, in the same order")
        for index, source in enumerate(side):
            label = f"{use} DataFrame {index + 1}".removeprefix("data ")
            for part in _read_parts(source, label, options):
                part.description["use"] = use
                rows = len(part.table)
                table = part.table.append_column("period", pa.array(np.full(rows, period, np.int8)))
                if len(side) == 2:
                    table = table.append_column("file", pa.array(np.full(rows, index, np.int8)))
                parts.append(part)
                tables.append(table)
    draft.notes += dict.fromkeys(note for part in parts for note in part.notes)
    if any(part.description["format"].endswith("with lists") for part in parts):
        draft.facts["detected"]["lists"] = True
    _check_agreement(parts, options, two_files=len(training) == 2)
    draft.facts["sources"] = [part.description for part in parts]
    if orders := {p.description["day_first"] for p in parts if "day_first" in p.description}:
        draft.facts["detected"]["day_first"] = orders.pop() if len(orders) == 1 else None
    if options.time_format and not any(part.description["time"] for part in parts):
        draft.notes.append("The data has no times, so --time-format has no effect.")
    if options.timezone and not any(part.description["time"] == WITH_ZONE for part in parts):
        draft.notes.append("The log has no dates without an offset, so --timezone changes none.")
    if options.format and not all(isinstance(source, str) for source in training):
        draft.notes.append("A DataFrame has no file format, so that option has no effect on it.")
    if skipped := sum(part.skipped for part in parts):
        draft.drop("rows with an empty cell", skipped)
    if any(part.description["time"] == ASSUMED_SECONDS for part in parts):
        draft.notes.append("Times are small numbers, taken as seconds. --time-format sets a unit.")
    whole = pa.concat_tables(tables, promote_options="default")
    columns = dict(zip(whole.column_names, whole.columns, strict=True))
    if "session" in columns and columns["session"].null_count:
        del columns["session"]  # one domain's file has none, so users join the two
    return columns


def _read_parts(source: Source, label: str, options: DataOptions) -> list[Part]:
    if not isinstance(source, str):
        return [clean(read_frame(source, label, _wanted(options)), options)]
    parts = find_parts(source, options.encoding)
    return [clean(_read_part(file, options), options) for file in parts]


def _wanted(options: DataOptions) -> Wanted:
    assign, layout = partial(assign_roles, options=options), partial(log_layout, options=options)
    return Wanted(assign, layout, options.format)


def _read_part(file: File, options: DataOptions) -> Columns:
    """A folder such as `event_type=cart` is a column that has this value in all rows below it."""
    if options.format == "sequences":
        return read_sequences(file)
    keys = list(file.folder_values)
    given = {r: keys[i] for r, i in recognise(keys, options).items() if r in FOLDER_ROLES}
    flagged = {f"{role}_column": "none" for role in given.keys() & chosen_columns(options).keys()}
    columns = read_file(file, _wanted(options.model_copy(update=flagged)))
    if "time" in given and "time" in columns.values and plain(given["time"]).endswith("date"):
        given["date"] = given["time"]  # The file may have only the time of day.
    given = {role: key for role, key in given.items() if role not in columns.values}
    rows, text = len(columns.row_numbers), partial(pa.scalar, type=pa.string())
    values = {
        role: pa.chunked_array([pa.repeat(text(file.folder_values[key]), rows)])
        for role, key in given.items()
    }
    return replace(columns, values=columns.values | values, names=columns.names | given)


def _check_agreement(parts: list[Part], options: DataOptions, two_files: bool) -> None:
    def names(role: str, present: bool) -> list[str]:
        return [p.description["source"] for p in parts if (role in p.table.schema.names) == present]

    needed = ["time", "order"] if names("time", False) else ["time"]
    needed += ["event"] if options.event_types else []
    by_user = two_files or options.group_by == "user"
    needed += ["user"] if by_user and not names("user", False) else ["session"]
    needed += [] if two_files else ["domain"]
    for role in needed:
        if names(role, True) and names(role, False):
            raise InputError(
                f"{names(role, True)[0]} has a {role} column and {names(role, False)[0]} has none. "
                f"Add it, or ignore it with --{role}-column none."
            )
    _check_one_kind_of_user(parts)
    if two_files and names("time", False):
        raise InputError(
            f"Two domains in two files need timestamps, to put their events in order. {PARTS_HINT}"
        )
    readings = {part.description["time"]: part.description["source"] for part in parts}
    if WITH_OFFSET in readings and WITHOUT_OFFSET in readings:
        raise InputError(
            f"Times in {readings[WITH_OFFSET]} have a UTC offset and those in "
            f"{readings[WITHOUT_OFFSET]} have none, so they cannot be compared. Give --timezone"
        )


def _check_one_kind_of_user(parts: list[Part]) -> None:
    """Each part chooses among its user columns by their first rows, and so may choose otherwise."""
    chosen = {part.description["columns"].get("user"): part.description for part in parts}
    for name, other in permutations(chosen, 2):
        if name in chosen[other]["ignored_columns"] and other:
            raise InputError(
                f"The users of {chosen[name]['source']} are in {name}, and those of "
                f"{chosen[other]['source']} in {other}. Choose one with --user-column."
            )


def name_domains(sources: Sequence[Source]) -> tuple[str, ...]:
    """Names two domains by the first piece of their paths that differs, from the file's name up."""
    if not all(isinstance(source, str) for source in sources):
        return ("first", "second")
    paths = [
        Path(source.partition("?")[0] if "://" in source else source).absolute()
        for source in sources
    ]
    for pieces in zip(*(reversed(path.parts) for path in paths), strict=False):
        for names in (tuple(piece.split(".")[0].strip("*?-_") for piece in pieces), pieces):
            if all(names) and names[0] != names[1]:
                return names
    raise InputError(f"--data names {sources[0]} twice")
