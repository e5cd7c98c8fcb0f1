"""A column of times, however it is written, to microseconds since 1970."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.dataset import DAY, MICROSECONDS
from raysbr.data.reading.columns import Columns, matches

Times = NDArray[np.int64]

WITH_OFFSET, WITHOUT_OFFSET = "dates with a UTC offset", "dates without an offset, taken as UTC"
WITH_ZONE = "dates in the zone of --timezone"
ASSUMED_SECONDS = "small numbers, taken as seconds"
SMALL_SECONDS = 1e8  # Up to here, a number of seconds is more likely an offset than a date in 1973.
UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_PER_UNIT = {"s": MICROSECONDS, "ms": 1000, "us": 1, "ns": 0.001, "excel": DAY}
_UNIT_BOUNDS = (1e11, 1e14, 1e17)  # 1973 in the finer unit, and the year 5138 in the coarser
_EXCEL_DAYS_TO_1970 = 25_569
_LATEST = 253_402_300_800 * MICROSECONDS  # the year 10000
_DIGIT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MONTH, _DAY, _HOUR = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])"
_PARTIAL_DATES = {
    "%m%d": ("a month and a day", rf"([1-9]|1[0-2]){_DAY}"),
    "%d%m": ("a day and a month", rf"([1-9]|[12]\d|3[01]){_MONTH}"),
    "%Y%m": ("a year and a month", rf"(19|20)\d\d{_MONTH}"),
    "%y%m%d": ("a date with a short year", rf"\d\d{_MONTH}{_DAY}"),
    "%m%d%H%M": ("a time without its year", rf"([1-9]|1[0-2]){_DAY}{_HOUR}[0-5]\d"),
    "%d%m%Y": ("a date with the year last", rf"([1-9]|[12]\d|3[01]){_MONTH}(19|20)\d\d"),
    "%m%d%Y": ("a date with the year last", rf"([1-9]|1[0-2]){_DAY}(19|20)\d\d"),
    "%Y%m%d%H": ("a date and an hour", rf"(19|20)\d\d{_MONTH}{_DAY}{_HOUR}"),
}
_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"
_GROUP = r"[,.' \x{a0}\x{202f}\x{2019}]"
_GROUPED = rf"^\d{{1,3}}({_GROUP}\d{{3}}){{3}}(({_GROUP}\d{{3}})*|[.,]\d+)$"
_YEAR_LAST = r"^(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4})\b,?"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED_DATE = rf"(?i)^(\w+,? )?(\d\d?\w*[ .-]+)?{_MONTH_NAME}[ -](\d\d?\w*,? )?\d{{4}}($|,? \d)"
_YEAR_FIRST = r"^\d{4}[/.-]\d\d?[/.-]\d|^\d{8}T"
_OFFSET = r"(?i)\d:\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$"
_HINT = "Give --time-format: s, ms, us, ns, excel, or a pattern such as '%d/%m/%Y %H:%M'."


def parse_times(
    columns: Columns, time_format: str | None, day_first: bool | None
) -> tuple[Times, str]:
    """The times, and how they were understood. `day_first` settles dates that cannot tell."""
    column = columns.values["time"]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        zone = getattr(column.type, "tz", None)
        stamps = column.cast(pa.timestamp("us", zone), safe=False)
        times, reading = stamps.cast(pa.int64()).to_numpy(), WITH_OFFSET if zone else WITHOUT_OFFSET
    elif time_format and time_format not in _PER_UNIT:
        times = _from_pattern(columns, time_format)
        reading = WITH_OFFSET if "%z" in time_format.lower() else WITHOUT_OFFSET
    elif time_format or not pa.types.is_string(column.type) or _mostly_numbers(column):
        times, reading = _from_numbers(columns, time_format)
    else:
        times, reading = _from_dates(columns, day_first)
    columns.refuse(
        "time", (times < -_LATEST // 5) | (times >= _LATEST), f"is out of range. {_HINT}"
    )
    return times, reading


def are_dates(text: pa.ChunkedArray) -> bool:
    """Whether a column that might hold anything is one of dates that `parse_times` reads."""
    return bool(matches(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_DATE}").all())


def _mostly_numbers(text: pa.ChunkedArray) -> bool:
    return bool(matches(text[:101], f"{_NUMBER}|{_GROUPED}").mean() >= 0.5)


def parse_numbers(columns: Columns, role: str) -> NDArray[Any]:
    """Integers where every value is one, so that nanoseconds lose no digit."""
    column = columns.values[role]
    if not pa.types.is_string(column.type):
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise columns.error(role, 0, f"has the type {column.type}, and a number is needed")
        if column.type == pa.float32():
            rounded = np.abs(column.to_numpy()) > 2**24
            columns.refuse(role, rounded, "was rounded by its 32-bit float type")
        return column.to_numpy()
    if pc.all(pc.utf8_is_digit(column)).as_py():
        try:
            return column.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            pass  # too long for an integer: the checks below name the row
    if (grouped := matches(column, _GROUPED)).any():
        # The last mark is a decimal one unless it repeats the first.
        bare = [
            value.replace(value.lstrip("0123456789")[0], "")
            for value in column.filter(grouped).to_pylist()
        ]
        column = pc.replace_with_mask(column.combine_chunks(), pa.array(grouped), pa.array(bare))
    columns.refuse(role, ~matches(column, _NUMBER), "is not a number, as the column's others are")
    columns.refuse(role, matches(column, r"^\d{1,3},\d{3}$"), "may hold thousands or decimals")
    rounded = matches(column, r"^\d([.,]\d{1,5})?E\+\d+$")
    columns.refuse(role, rounded, "was rounded by a spreadsheet. Export the original again.")
    columns.refuse(role, matches(column, r"^[+-]?\d{300}|[eE]\+?\d{3}"), "is too large")
    return pc.replace_substring(column, ",", ".").cast(pa.float64()).to_numpy()


def _from_numbers(columns: Columns, unit: str | None) -> tuple[Times, str]:
    numbers = parse_numbers(columns, "time")
    reading = UNITS.get(unit or "", "spreadsheet days")
    if unit is None:
        typical = float(np.median(numbers[:: len(numbers) // 1000 + 1]))
        for digits, pattern in _DIGIT_DATES.items():
            if 1950 <= typical / 10 ** (digits - 4) < 2100:
                text = pa.chunked_array([numbers]).cast(pa.string())
                return _parse_with_pandas(columns, text, pattern), WITHOUT_OFFSET
        _refuse_partial_dates(columns, numbers)
        if numbers.min() > 30_000 and numbers.max() < 60_000:
            raise columns.error("time", 0, f"may be a spreadsheet's day number or seconds. {_HINT}")
        size = int(np.searchsorted(_UNIT_BOUNDS, typical, side="right"))
        unit, reading = list(UNITS.items())[size]
        odd = (numbers >= 1e11 * 1000**size) | (numbers < 1e8 * 1000**size) & (typical > 5e8)
        columns.refuse("time", odd, f"does not fit the column's other times, which are {reading}")
        reading = reading if typical > SMALL_SECONDS else ASSUMED_SECONDS
    if unit == "excel":
        numbers = np.round((numbers - _EXCEL_DAYS_TO_1970) * 86_400_000.0)
        unit = "ms"  # a day number is no finer
    columns.refuse("time", ~(np.abs(numbers) < _LATEST / _PER_UNIT[unit]), "is out of range")
    if numbers.dtype.kind == "f":
        return np.round(numbers.astype(float) * _PER_UNIT[unit]).astype(np.int64), reading
    whole = numbers.astype(np.int64)
    return whole // 1000 if unit == "ns" else whole * int(_PER_UNIT[unit]), reading


def _refuse_partial_dates(columns: Columns, numbers: NDArray[Any]) -> None:
    """Counts of seconds would soon give a 32nd day or a 13th month."""
    if numbers.dtype.kind == "f" and (numbers[:1000] % 1).any():
        return
    distinct = np.unique(numbers[:: len(numbers) // 1000 + 1].astype(np.int64)).tolist()
    for pattern, (meaning, digits) in _PARTIAL_DATES.items():
        if all(re.fullmatch(digits, str(each)) for each in distinct):
            advice = f"Give --time-format {pattern!r}, or --time-format s."
            raise columns.error("time", 0, f"may be {meaning}, or seconds. {advice}")


def _from_pattern(columns: Columns, pattern: str) -> Times:
    text = columns.values["time"].cast(pa.string())
    if pattern in _PARTIAL_DATES:  # A number has lost its leading zero.
        text = pc.utf8_lpad(text, len(pattern) + 2 * ("%Y" in pattern), "0")
    times = _parse_with_pandas(columns, text, pattern)
    has_year = "%y" in pattern.lower()
    if not has_year and np.diff(np.unique(times)).max(initial=0) > 183 * DAY:
        raise columns.error(
            "time", 0, "has no year, and the log seems to cross New Year. Add the year."
        )
    return times


def shows_day_first(columns: Columns) -> bool | None:
    """Of dates with the year last, whether most that can tell have the day first."""
    text = columns.values["time"]
    if not pa.types.is_string(text.type) or not matches(text[:101], _YEAR_LAST).any():
        return None
    first, second = (int(each.sum()) for each in _day_places(text))
    return first >= second if first or second else None


def _day_places(text: pa.ChunkedArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The dates whose first number must be the day, and those whose second must."""
    year_last = matches(text, _YEAR_LAST)
    first = matches(text, r"^(1[3-9]|[23]\d)\D") & year_last
    return first, matches(text, r"^\d\d?\D ?(1[3-9]|[23]\d)\D") & year_last


def _from_dates(columns: Columns, day_first: bool | None) -> tuple[Times, str]:
    text = columns.values["time"]
    if (parsed := _from_iso(text)) is not None:
        return parsed
    if (year_last := matches(text, _YEAR_LAST)).any():
        first_is_day, second_is_day = _day_places(text)
        if first_is_day.any() or second_is_day.any():
            day_first = bool(first_is_day.sum() >= second_is_day.sum())
        elif day_first is None:
            columns.refuse("time", year_last, f"could be day-first or month-first. {_HINT}")
        contrary = second_is_day if day_first else first_is_day
        columns.refuse("time", contrary, "has day and month in another order than other rows")
        text = pc.replace_substring_regex(
            text, _YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2"
        )
    whole_date = rf"{_YEAR_FIRST}|[A-Za-z]{{3}}.*\b\d{{4}}\b"
    columns.refuse("time", ~matches(text, whole_date), f"is not a time with a full date. {_HINT}")
    # The general parser would quietly read 2024-13-01 as 13 January.
    columns.refuse("time", matches(text, r"^\d{4}[/.-](1[3-9]|[2-9]\d)"), "has no valid month")
    # It would also turn the sign of GMT+0200 around.
    text = pc.replace_substring_regex(text, r"(?:GMT|UTC)([+-]\d)", r"\1")
    has_offset = matches(text, _OFFSET)
    usual = has_offset.mean() > 0.5
    times = _parse_with_pandas(columns, text, None)
    columns.refuse("time", has_offset != usual, "mixes times with and without a UTC offset")
    return times, WITH_OFFSET if usual else WITHOUT_OFFSET


def _from_iso(text: pa.ChunkedArray) -> tuple[Times, str] | None:
    zone = "UTC" if matches(text[:1], _OFFSET)[0] else None
    try:
        stamps = text.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return None
    return stamps.cast(pa.int64()).to_numpy(), WITH_OFFSET if zone else WITHOUT_OFFSET


def _parse_with_pandas(columns: Columns, text: pa.ChunkedArray, pattern: str | None) -> Times:
    codes, distinct = pd.factorize(text.to_pandas())
    times = np.zeros(len(distinct), np.int64)
    failed = np.ones(len(distinct), bool)
    for attempt in [pattern] if pattern else ["ISO8601", "mixed"]:
        try:
            with warnings.catch_warnings(action="error", category=FutureWarning):  # unknown zones
                parsed = pd.to_datetime(distinct[failed], format=attempt, errors="coerce", utc=True)
        except (ValueError, FutureWarning) as error:
            raise columns.error("time", 0, f"cannot be read: {error}. {_HINT}") from None
        times[failed] = parsed.as_unit("us").asi8
        failed[failed] = parsed.isna()
    problem = f"does not fit the pattern {pattern!r}" if pattern else "is not a valid time"
    columns.refuse("time", failed[codes], f"{problem}. {_HINT}")
    return times[codes]
