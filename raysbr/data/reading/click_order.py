"""What a file says of its clicks' order, beyond the columns that were recognised by name."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.dataset import DAY, MICROSECONDS
from raysbr.data.options import DataOptions
from raysbr.data.reading.columns import Columns
from raysbr.data.reading.roles import OFFSET_WORD, SPARE, TIME_WORD, plain
from raysbr.data.reading.times import ASSUMED_SECONDS, parse_numbers, parse_times
from raysbr.errors import InputError

LOOKED_AT = 200_000  # rows, for a file's direction
NEARLY_ALL, RARE = 0.98, 0.02
ENOUGH_PAIRS = 20
_UNIT_WORDS = {r"timeframe|ms$|milli": 1000, r"(_s|sec|secs)$|second": MICROSECONDS}


@dataclass
class ClickOrder:
    """Times in microseconds, and numbers that order equal ones. Its steps improve on both."""

    columns: Columns
    time: NDArray[np.int64] | None
    reading: str | None  # of the times
    order: NDArray[np.float64] | None
    notes: list[str]

    def improve(self, options: DataOptions) -> None:
        if "offset" in self.columns.values:
            self._add_offset("offset", 1000)
        if self.order is not None and options.order_column is None:
            self._drop_false_order()
        spares = [role for role in self.columns.values if role.startswith(SPARE)]
        if options.time_column is None:
            for role in spares:
                self._try_as_finer_time(role)
        spares = [role for role in spares if role in self.columns.values]
        if spares and self.time is not None:
            self._try_as_order(spares, self.time, may_ask=options.time_column is None)
        self.columns = self.columns.without(*spares)

    def is_newest_first(self) -> bool:
        """Whether the rows go back in time: within sessions or, if there are none, in the file."""
        if self.time is None:
            return False
        step = np.sign(np.diff(self.time[:LOOKED_AT]))
        key = self.columns.values.get("session", self.columns.values.get("user"))
        assert key is not None
        key = key[:LOOKED_AT]
        within = step[pc.equal(key[1:], key[:-1]).fill_null(False).to_numpy(zero_copy_only=False)]
        steps = within[within != 0] if within.any() else step[step != 0]
        return len(steps) > 0 and bool((steps < 0).mean() >= NEARLY_ALL)

    def _sequences(self) -> NDArray[np.int64]:
        ids = [
            self.columns.values[r].to_pandas()
            for r in ("session", "user")
            if r in self.columns.values
        ]
        codes = [pd.factorize(each)[0] + 1 for each in ids]
        return codes[0] << 32 | codes[-1]

    def _rename(self, spare: str, role: str) -> None:
        names = self.columns.names | {role: self.columns.names[spare]}
        self.columns = replace(self.columns, names=names).without(spare)

    def _add_offset(self, role: str, microseconds: int) -> None:
        """It counts from a session's start, even past midnight, as Diginetica's does."""
        assert self.time is not None
        opened = (
            pd.Series(self.time)
            .groupby(self.columns.values["session"].to_pandas())
            .transform("min")
        )
        elapsed = parse_numbers(self.columns, role)
        self.columns.refuse(role, ~(np.abs(elapsed) < 1e11), "is not a time within a session")
        self.time = opened.to_numpy() + (elapsed * float(microseconds)).astype(np.int64)
        self.reading = f"the session's first date plus {self.columns.names[role]}"

    def _drop_false_order(self) -> None:
        """A click's number does not repeat within a session, but a place on a page does."""
        name = self.columns.names["order"]
        clicks = pd.DataFrame({"sequence": self._sequences(), "order": self.order})
        if self.time is not None and not plain(name).endswith(("pos", "position")):
            clicks["time"] = self.time  # A counter may start again at each moment.
        repeats = (
            clicks.duplicated()
            & ~clicks.assign(item=self.columns.values["item"].to_pandas()).duplicated()
        )
        if repeats.mean() > RARE:
            self.order, self.columns = None, self.columns.without("order")
            self.notes.append(
                f"{name!r} repeats within sessions, so it is not the order of the clicks. "
                f"The rows' order is used. --order-column {name!r} uses it anyway."
            )

    def _as_times(self, role: str) -> tuple[NDArray[np.int64], str] | None:
        own = replace(self.columns, values={"time": self.columns.values[role]})
        with suppress(InputError):
            if not own.values["time"].null_count:
                times, reading = parse_times(own, None, None)
                return None if reading == ASSUMED_SECONDS else (times, reading)
        return None

    def _try_as_finer_time(self, role: str) -> None:
        """Replaces dates or whole minutes with a column's times, if those lie within them."""
        assert self.time is not None
        if (self.time % (60 * MICROSECONDS)).any() or not (parsed := self._as_times(role)):
            return
        ahead = parsed[0] - self.time
        is_date = not (self.time % DAY).any()
        # A date may be the shop's local one.
        within = (
            (ahead >= -DAY) & (ahead < 2 * DAY) if is_date else np.abs(ahead) < 60 * MICROSECONDS
        )
        moments = (
            len(pd.DataFrame({0: self._sequences(), 1: t}).drop_duplicates())
            for t in (parsed[0], self.time)
        )
        if within.all() and next(moments) > next(moments):
            self.time, self.reading = parsed
            self._rename(role, "time")

    def _try_as_order(self, spares: list[str], time: NDArray[np.int64], may_ask: bool) -> None:
        sequence = self._sequences()
        rows = np.lexsort((time, sequence))
        follows, waited = np.diff(sequence[rows]) == 0, np.diff(time[rows]) > 0
        tied = follows & ~waited
        for role in spares if tied.any() else []:
            name, numbers = self.columns.names[role], self._as_numbers(role)
            if numbers is None or (np.diff(numbers[rows])[tied] != 0).mean() < 0.5:
                continue
            step = np.diff(numbers[np.lexsort((numbers, time, sequence))])
            rises = step[follows & waited] > 0
            is_offset = bool(OFFSET_WORD.search(name)) and rises.sum() >= NEARLY_ALL * len(rises)
            unit = next((n for word, n in _UNIT_WORDS.items() if re.search(word, name, re.I)), 0)
            if is_offset and unit and "session" in self.columns.values and not (time % DAY).any():
                self._add_offset(role, unit)
                return self._rename(role, "offset")
            counts = (step[follows] == 1).mean() >= NEARLY_ALL
            if (np.diff(numbers[rows])[tied] >= 0).all():
                continue  # The rows are in its order already.
            if is_offset or counts or (len(rises) >= ENOUGH_PAIRS and rises.mean() >= NEARLY_ALL):
                self.order = numbers.astype(float)
                self.notes.append(f"{name!r} orders equal times. --order-column none ignores it.")
                return self._rename(role, "order")
            is_timed = TIME_WORD.search(name) or self._as_times(role)
            if may_ask and is_timed and rises.sum() >= NEARLY_ALL * len(rises):
                raise InputError(
                    f"{self.columns.source}: times in {self.columns.names['time']!r} are equal "
                    f"within sessions, and {name!r} would order them differently from the "
                    f"rows. Say --time-column {name!r}, or --order-column none to ignore it."
                )
        return None

    def _as_numbers(self, role: str) -> NDArray[Any] | None:
        if parsed := self._as_times(role):
            return parsed[0]
        with suppress(InputError, pa.ArrowException):
            if not self.columns.values[role].null_count:
                return parse_numbers(self.columns, role).astype(float)
        return None
