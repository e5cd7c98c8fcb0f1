"""One file's columns to checked events: ids as text, times as microseconds."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.options import DataOptions
from raysbr.data.reading.click_order import ClickOrder
from raysbr.data.reading.columns import (
    Columns,
    as_label,
    as_labels,
    equals,
    is_empty,
    matches,
    without_float_suffix,
    without_leading_zeros,
)
from raysbr.data.reading.impressions import only_clicks
from raysbr.data.reading.list_cells import is_list_column, lengths_of
from raysbr.data.reading.local_times import with_local_times
from raysbr.data.reading.roles import NO_ID, PARAMETER, SESSION_PARAMETER, SPARE, candidates_for
from raysbr.data.reading.shapes import IS_TARGET, one_event_a_row
from raysbr.data.reading.times import (
    WITH_ZONE,
    WITHOUT_OFFSET,
    parse_numbers,
    parse_times,
    shows_day_first,
)
from raysbr.data.summary import SourceSummary
from raysbr.errors import InputError

ID_ROLES = ("session", "user", "item")
TEXT_ROLES = (*ID_ROLES, "domain", "event")
PADDING = " \t\u00a0\u200b\ufeff"


@dataclass(frozen=True)
class Part:
    table: pa.Table  # one column per role
    description: SourceSummary
    skipped: int  # rows with a gap, left out on request
    notes: list[str]


def clean(columns: Columns, options: DataOptions) -> Part:
    columns, empty_lists = one_event_a_row(_with_session_parameter(columns), options)
    columns = columns.without(
        *(role for role, each in columns.values.items() if is_list_column(each))
    )
    columns = replace(columns, values={role: tidy(columns, role) for role in columns.values})
    columns = only_clicks(columns.keep(~_is_filler(columns)), options)
    if "date" in columns.values:
        columns = _join_date_and_clock(columns)
    incomplete = _find_incomplete(columns, options)
    columns = columns.keep(~incomplete)
    if not len(columns.row_numbers):
        raise InputError(f"{columns.source} has a header but no complete event")

    values = {role: columns.values[role] for role in TEXT_ROLES if role in columns.values}
    if {"session", "user"} <= set(values):
        values["user"] = pc.if_else(is_one_of(values["user"], NO_ID), None, values["user"])
    for role in (role for role in ID_ROLES if role in values):
        values[role] = clean_ids(replace(columns, values=values), role, options.leading_zeros)
    clicks, day_first = ClickOrder(columns, None, None, None, []), None
    if "time" in columns.values:
        usual = options.detected.day_first if options.detected else None
        clicks.time, clicks.reading = parse_times(columns, options.time_format, usual)
        day_first = shows_day_first(columns)
    if "order" in columns.values:
        clicks.order = parse_numbers(columns, "order").astype(float)
    clicks.improve(options)
    columns, notes = clicks.columns, [*columns.notes, *clicks.notes]
    numbers = {"time": clicks.time, "order": clicks.order, IS_TARGET: columns.values.get(IS_TARGET)}
    values |= {role: each for role, each in numbers.items() if each is not None}
    if "rating" in columns.values:
        values["rating"] = parse_numbers(columns, "rating").astype(float)
    table = pa.table(values)
    if clicks.order is None and clicks.is_newest_first():
        table = table.take(np.arange(len(table))[::-1])
        notes.append(
            "The rows are sorted newest first, so events with equal times are read upwards."
        )
    if clicks.reading == WITHOUT_OFFSET:
        table, note = with_local_times(table, options.timezone)
        notes += [note] if note else []
        clicks.reading = WITH_ZONE if options.timezone else clicks.reading
    if empty_lists:
        notes.append(
            f"{empty_lists:,} rows of {columns.source} have an empty list, and so no event."
        )
    description: SourceSummary = {
        "source": columns.source,
        "format": columns.format,
        "events": len(columns.row_numbers),
        "columns": columns.names,
        "ignored_columns": [n for n in columns.header if n and n not in columns.names.values()],
        "time": clicks.reading,
    }
    if day_first is not None:
        description["day_first"] = day_first
    return Part(table, description, int(incomplete.sum()), notes)


def _with_session_parameter(columns: Columns) -> Columns:
    """Takes each row's session id out of its list of named values."""
    if PARAMETER not in columns.values:
        return columns
    names, numbers = columns.values[PARAMETER], columns.values["session"]
    columns.refuse(PARAMETER, lengths_of(names) != lengths_of(numbers), "has keys without values")
    places = np.flatnonzero(equals(pc.list_flatten(names), SESSION_PARAMETER))
    of_row = np.full(len(names), -1)
    of_row[np.repeat(np.arange(len(names)), lengths_of(names))[places]] = places
    session = pc.list_flatten(numbers).take(pa.array(of_row, mask=of_row < 0))
    columns = columns.without(PARAMETER)
    return replace(
        columns,
        values=columns.values | {"session": session},
        names=columns.names | {"session": SESSION_PARAMETER},
    )


def tidy(columns: Columns, role: str) -> pa.ChunkedArray:
    """Ids and labels become text, and text loses the spaces around it."""
    column = columns.values[role]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy()
        column = pa.chunked_array([pa.array(numbers, from_pandas=True)])
        if role in TEXT_ROLES:
            exact_below = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
            damaged = (np.abs(numbers) >= exact_below) | (np.abs(numbers - np.round(numbers)) > 0)
            columns.refuse(
                role, damaged, "is a float that may have lost digits. Store ids as text."
            )
            column = column.cast(pa.int64())
    is_measure = pa.types.is_primitive(column.type) and not pa.types.is_time(column.type)
    if role not in TEXT_ROLES and is_measure:
        return column
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise columns.error(role, 0, f"has the type {column.type}, not text or a number") from None
    # Chunk by chunk, so that a clean column is never held twice.
    trimmed = ((chunk, pc.utf8_trim(chunk, PADDING)) for chunk in text.chunks)
    return pa.chunked_array([old if old.equals(new) else new for old, new in trimmed], pa.string())


def _is_filler(columns: Columns) -> NDArray[np.bool_]:
    """Empty rows, and the header again where files were joined end to end."""
    empty = np.logical_and.reduce(
        [is_empty(column) for role, column in columns.values.items() if role != IS_TARGET]
    )
    if columns.names["item"].isdigit():
        return empty
    ids = set(ID_ROLES) & set(columns.values)
    return empty | np.logical_and.reduce([equals(columns.values[r], columns.names[r]) for r in ids])


def _join_date_and_clock(columns: Columns) -> Columns:
    values, names = dict(columns.values), dict(columns.names)
    date, date_name = values.pop("date"), names.pop("date")
    clock = values["time"]
    if pa.types.is_string(clock.type) and matches(clock[:100], r"^\d\d?:\d\d").any():
        day = pc.replace_substring_regex(date.cast(pa.string()), r" 00:00:00(\.0+)?$", "")
        joined = pc.binary_join_element_wise(day, clock, " ")
        values["time"] = pc.if_else(is_empty(day) | is_empty(clock), None, joined)
        names["time"] = f"{date_name} + {names['time']}"
    return replace(columns, values=values, names=names)


def _find_incomplete(columns: Columns, options: DataOptions) -> NDArray[np.bool_]:
    optional = {"event", "user"} if "session" in columns.values else {"event"}
    excused = np.full(len(columns.row_numbers), options.skip_incomplete)
    if options.event_types and "event" in columns.values:
        excused |= ~is_one_of(columns.values["event"], options.event_types)
    incomplete = np.zeros_like(excused)
    for role in (
        role for role in columns.values if role not in optional and not role.startswith(SPARE)
    ):
        empty = is_empty(columns.values[role])
        remedy = "--skip-incomplete leaves out such rows"
        if role in ID_ROLES and empty.any() and (other := _another_column(columns, role)):
            remedy = f"--{role}-column {other!r} may have an id in every row. If not, {remedy}"
        if role in ("time", "order", "domain"):
            remedy += f", and --{role}-column none ignores the column"
        columns.refuse(role, empty & ~excused, f"is empty. {remedy}.")
        incomplete |= empty
        if options.skip_incomplete and role in ("session", "user"):
            incomplete |= is_one_of(columns.values[role], NO_ID)
    return incomplete


def _another_column(columns: Columns, role: str) -> str | None:
    names = (columns.header[index] for index in candidates_for(role, columns.header))
    return next((name for name in names if name not in columns.names.values()), None)


def is_one_of(labels: pa.ChunkedArray, wanted: tuple[str, ...]) -> NDArray[np.bool_]:
    spelled = pa.array(list(map(as_label, wanted)), pa.string())
    return pc.is_in(as_labels(labels), spelled).to_numpy(zero_copy_only=False)


def clean_ids(columns: Columns, role: str, leading_zeros: str | None = None) -> pa.ChunkedArray:
    ids = columns.values[role]
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():  # Much quicker than a pattern.
        _refuse_damaged_ids(columns, role)
        ids = without_float_suffix(ids)
    return without_leading_zeros(ids) if leading_zeros == "drop" else ids


def _refuse_damaged_ids(columns: Columns, role: str) -> None:
    rounded = r"^\d([.,]\d+)?E\+\d\d$|^\d\.\d+e\+\d\d$"
    if (suspect := matches(columns.values[role], rf"{rounded}|\n")).any():
        row = int(suspect.argmax())
        if "\n" in columns.values[role][row].as_py():
            raise columns.error(role, row, "holds a line break. Is a quote not closed?")
        raise columns.error(role, row, "is an id that a spreadsheet rounded. Export ids as text.")
