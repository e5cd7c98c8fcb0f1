"""What preparing a data set found: the JSON object that `raysbr inspect` prints."""

from dataclasses import dataclass, field
from typing import Any, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic validates only this one

Counts = dict[str, int]


class SourceSummary(TypedDict):
    source: str
    format: str
    events: int
    columns: dict[str, str]  # from role to name
    ignored_columns: list[str]
    time: str | None  # how times were understood
    day_first: NotRequired[bool]
    use: NotRequired[str]


class Dropped(TypedDict):
    filter: str
    events: int


class Ties(TypedDict):
    share: float
    in_item_order: float | None
    shuffled: bool


class PeriodSummary(TypedDict):
    events: int
    sessions: int
    start: str | None
    end: str | None


class Rules(TypedDict):
    min_item_count: int
    min_prefix: int
    score_unknown: bool
    min_length: NotRequired[int]


class ItemTableSummary(TypedDict):
    domain: str
    items: int
    unclicked: int
    event_share: float  # of the domain's events, those whose item has a row
    columns: dict[str, str]  # each one's kind
    column_shares: dict[str, float]  # of the events, those whose item has a value in it
    ignored_columns: list[str]


class Facts(TypedDict, total=False):
    """Each step of the preparation adds its own."""

    sources: list[SourceSummary]
    events: int
    sessions: int
    items: int
    users: int | None
    domains: dict[str, Counts]
    grouped_by: str
    event_types: Counts
    target_event: str
    item_tables: list[ItemTableSummary]
    ties: Ties | None
    duplicate_rows: int | None
    immediate_repeat_share: float
    split_by: str
    window_starts: list[int]  # in microseconds since 1970 or, without times, in sessions
    detected: dict[str, Any]  # the fields of `options.Detected`
    leaked_events: int
    leaked_validation_events: int
    leaks: str


class Audit(TypedDict):
    """The dictionaries go by period, then by domain."""

    examples: Counts
    examples_by_domain: dict[str, Counts]
    refit_examples: int
    periods: dict[str, PeriodSummary]
    session_length: dict[str, int | float]
    test_overlap_share: float | None
    vocabulary: dict[str, Counts]
    unknown_share: dict[str, float]
    repeat_share: dict[str, float | None]
    successor_floor: dict[str, dict[str, float] | None]


class DataSummary(Facts, Audit):
    simulated: bool
    fingerprint: str
    has_time: bool
    ready_made: bool
    preset: str | None
    rules: Rules
    fixes_threshold: bool
    reading: dict[str, Any]  # the options that a saved model remembers
    dropped: list[Dropped]
    notes: list[str]


@dataclass
class SummaryDraft:
    """The part of the summary that is gathered while the log is read, filtered and split."""

    facts: Facts = field(default_factory=lambda: Facts(detected={}))
    dropped: list[Dropped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def drop(self, reason: str, events: int) -> None:
        self.dropped.append({"filter": reason, "events": events})
