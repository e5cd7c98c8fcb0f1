"""A prepared data set: ordered events, each assigned to a period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raysbr.data.item_facts import ItemFacts
from raysbr.data.summary import DataSummary

MICROSECONDS = 1_000_000
DAY = 86_400 * MICROSECONDS
# The latest of a sequence, for models that count pairs. A crawler's would take all memory.
COUNTED_CLICKS = 1000


class Period(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2  # Each further test window is the next number.


def period_name(period: int) -> str:
    return (
        Period(period).name.lower() if period <= Period.TEST else f"test {period - Period.TEST + 1}"
    )


def describe_periods(periods: Sequence[int]) -> str:
    *first, last = map(period_name, periods)
    return f"{', '.join(first)} and {last}" if first else last


def now() -> int:
    return round(datetime.now(UTC).timestamp() * MICROSECONDS)


def iso_time(microseconds: int | np.integer) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))
    return moment.isoformat(timespec="seconds")


@dataclass(frozen=True)
class Log:
    """One row per event, grouped by sequence (a session or a user) and in click order within it."""

    sequence: NDArray[np.int32]  # never decreases
    item: NDArray[np.int32]  # index into item_ids; one id in two domains is two items
    domain: NDArray[np.int8]  # index into domains
    period: NDArray[np.int8]
    time: NDArray[np.int64] | None  # microseconds since 1970, UTC
    item_ids: pa.Array
    domains: tuple[str, ...]
    is_target: NDArray[np.bool_] | None = None  # of ready-made cases; otherwise any event may be
    kind: NDArray[np.signedinteger] | None = None  # its type, as an index into `kinds`, or -1
    kinds: tuple[str, ...] = ()
    target_kind: str | None = None  # the only type that is scored
    items: tuple[ItemFacts | None, ...] = ()  # for each domain, if there is an item table


@dataclass(frozen=True)
class CaseRules:
    """How a log's events become cases."""

    min_item_count: int  # clicks in the fitted period that put an item in the vocabulary
    min_prefix: int
    score_unknown: bool  # an unknown target is a miss; otherwise its event is dropped
    min_length: int = 1  # fitted events that a sequence needs, to be fitted


@dataclass(frozen=True)
class FoldSpec:
    """Names a fold: the events that are fitted, those that are scored, and the rules for cases."""

    fitted: tuple[int, ...]  # periods
    scored: tuple[int, ...]  # may be empty
    rules: CaseRules

    @classmethod
    def scoring(cls, period: int, rules: CaseRules) -> "FoldSpec":
        """Fits on every earlier period."""
        return cls(tuple(range(period)), (period,), rules)

    def with_threshold(self, min_item_count: int) -> "FoldSpec":
        return replace(self, rules=replace(self.rules, min_item_count=min_item_count))


@dataclass(frozen=True)
class Dataset:
    log: Log
    summary: DataSummary

    @property
    def rules(self) -> CaseRules:
        return CaseRules(**self.summary["rules"])

    @property
    def fingerprint(self) -> str:
        return self.summary["fingerprint"]

    @property
    def simulated(self) -> bool:
        return self.summary["simulated"]

    @property
    def fixed_threshold(self) -> int | None:
        """The `min_item_count` that the data's options fix, if they do."""
        return self.rules.min_item_count if self.summary["fixes_threshold"] else None

    @property
    def item_columns(self) -> list[str]:
        return list(
            dict.fromkeys(name for facts in self.log.items if facts for name in facts.kinds)
        )

    @property
    def windows(self) -> int:
        return len(self.summary["periods"]) - Period.TEST

    @property
    def training_cases(self) -> int:
        return self.summary["examples"]["train"]

    @property
    def notes(self) -> list[str]:
        """What a reader of any result must know, such as that ties were shuffled."""
        return self.summary["notes"]
