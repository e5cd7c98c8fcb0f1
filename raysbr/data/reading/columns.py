"""Which column means what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.options import DataOptions
from raysbr.errors import InputError

# In order of preference, spelled as `plain` leaves them.
USUAL_NAMES = {
    "session": "sessionid session sessid sid sessionkey usersession visitid visit",
    "user": "userid user uid visitorid visitor customerid customer reviewerid clientid "
    "userpseudoid memberid",
    "item": "itemid item productid product sku asin aid movieid iid articleid trackid songid "
    "bookid videoid contentid",
    "time": "timestamp ts eventtimestamp eventtime datetime unixreviewtime unixtime time "
    "timestampms clicktime createdat eventdate date",
    "order": "sequence seq seqno sequencenumber clickorder eventorder eventindex hitnumber step "
    "position pos order",
    "domain": "domain",
    "event": "eventtype event eventname actiontype action behaviortype behavior type",
}
_TIME_WORD = re.compile(r"timestamp|datetime|^(time|date)|(date|_at|_ts)$", re.I)
_TIME_VALUE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|1\d{9}(\d{3})?([.,]\d+)?$")


@dataclass(frozen=True)
class Columns:
    """The useful columns of one file or DataFrame, by role, with the means to point at a row."""

    source: str
    format: str
    header: Sequence[str]
    names: dict[str, str]
    values: dict[str, pa.ChunkedArray]
    row_numbers: NDArray[np.integer]
    row_word: str = "line"

    def keep(self, rows: NDArray[np.bool_]) -> "Columns":
        if rows.all():
            return self
        values = {role: column.filter(rows) for role, column in self.values.items()}
        return replace(self, values=values, row_numbers=self.row_numbers[rows])

    def error(self, role: str, row: int, problem: str) -> InputError:
        value = self.values[role][row].as_py()
        shown = "" if value in (None, "") else f" {str(value)!r:.60}"
        return InputError(
            f"{self.source}, {self.row_word} {self.row_numbers[row]}: "
            f"{self.names[role]}{shown} {problem}"
        )

    def refuse(self, role: str, wrong: NDArray[np.bool_], problem: str) -> None:
        if wrong.any():
            raise self.error(role, int(wrong.argmax()), problem)


def matches(text: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)$|[\W_]", "", name.strip().lower())


def recognise(header: Sequence[str], options: DataOptions) -> dict[str, int]:
    """Each role's position in `header`, for the roles that it has. Flags come first."""
    exact = {name: index for index, name in enumerate(header)}
    loose = {plain(name): index for index, name in enumerate(header)}
    found: dict[str, int] = {}
    chosen = chosen_columns(options)
    for role, name in chosen.items():
        if (index := exact.get(name, loose.get(plain(name)))) is not None:
            found[role] = index
    for role, usual in USUAL_NAMES.items():
        free = [loose[n] for n in usual.split() if n in loose and loose[n] not in found.values()]
        if free and getattr(options, f"{role}_column") is None:
            found[role] = free[0]
    if "time" in found:
        time_name = plain(header[found["time"]])
        if time_name == "eventdate" and "timeframe" in loose and "session" in found:
            found["timeframe"] = loose["timeframe"]
        elif time_name not in ("date", "eventdate") and {"date", "eventdate"} & set(loose):
            found["date"] = loose.get("date", loose.get("eventdate", 0))
    return found


def chosen_columns(options: DataOptions) -> dict[str, str]:
    given = {role: getattr(options, f"{role}_column") for role in USUAL_NAMES}
    return {role: name for role, name in given.items() if name and name.lower() != "none"}


def assign_roles(
    source: str, header: Sequence[str], first_row: Sequence[object], options: DataOptions
) -> dict[str, int]:
    """As `recognise`, but refuses a header that is incomplete or open to doubt."""
    found = recognise(header, options)
    listing = f"Its columns are {', '.join(repr(name[:40]) for name in header[:30])}."
    for role, name in chosen_columns(options).items():
        if role not in found:
            raise InputError(f"{source} has no column {name!r} (--{role}-column). {listing}")
    if "item" not in found:
        raise InputError(f"{source} has no item column. {listing} Name it with --item-column.")
    if not {"session", "user"} & set(found):
        raise InputError(
            f"{source} has no session or user column. {listing} "
            "Name it with --session-column or --user-column."
        )
    if len(set(found.values())) < len(found):
        raise InputError(f"{source}: two column flags name the same column")
    for role, index in found.items():
        twins = [name for name in header if plain(name) == plain(header[index])]
        if len(twins) > 1 and twins.count(chosen_columns(options).get(role, "")) != 1:
            raise InputError(
                f"{source} has {len(twins)} columns named {header[index]!r}. Keep one."
            )
    if "time" not in found and options.time_column is None:
        for index, name in enumerate(header):
            value = str(first_row[index]).strip() if index < len(first_row) else ""
            if index not in found.values() and (
                _TIME_WORD.search(name) or _TIME_VALUE.match(value)
            ):
                raise InputError(
                    f"{source}: {name!r} may be the time of each event. Say --time-column "
                    f"{name!r}, or --time-column none to use the order of the rows."
                )
    return found
