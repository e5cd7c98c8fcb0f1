"""What to read and how to shape it. Imports nothing heavy, so that `--help` starts at once."""

import codecs
import io
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, ValidationInfo, field_validator, model_validator

from raysbr.data.shop import Shop
from raysbr.environment import found_here, within_upload
from raysbr.errors import InputError
from raysbr.limits import MILLION
from raysbr.options.declaration import Option, Options
from raysbr.redaction import redact, remember_secrets
from raysbr.settings import Settings, suggestion

Format = Literal[
    "csv", "jsonl", "parquet", "yoochoose", "amazon-2014", "amazon-2018", "movielens", "sequences"
]
Preset = Literal["yoochoose-1-64", "yoochoose-1-4", "retailrocket", "amazon-pair"]
GroupBy = Literal["session", "user"]
FilterScope = Literal["fitted", "log"]
Share = Annotated[float, Field(gt=0, lt=1)]
Span = Annotated[float, Field(gt=0, le=1e7)]

MOST_WINDOWS = 20
_SESSION_PAPERS = {"filter_scope": "log", "min_item_count": 5, "min_length": 2}
PRESETS: dict[str, dict[str, Any]] = {
    "yoochoose-1-64": {**_SESSION_PAPERS, "test_days": 1, "train_fraction": 1 / 64},
    "yoochoose-1-4": {**_SESSION_PAPERS, "test_days": 1, "train_fraction": 1 / 4},
    "retailrocket": {
        **_SESSION_PAPERS,
        "event_types": ("view",),
        "session_gap": 30,
        "min_length": 3,
        "min_prefix": 2,
        "test_days": 7,
    },
    "amazon-pair": {
        "filter_scope": "log",
        "min_item_count": 5,
        "min_length": 10,
        "group_by": "user",
    },
}
PATH_KEYS = ("data", "validation_data", "test_data", "items")
ColumnKindGiven = Literal["text", "category", "list", "number", "vector", "ignore"]
_data, _split = partial(Option, panel="Data"), partial(Option, panel="Data: split")
_reading = partial(Option, panel="Data: reading", reading=True)
_shaping = partial(Option, panel="Data: shaping")


def _column(meaning: str) -> Option:
    return _reading(f"The column of {meaning}.", "NAME")


class Detected(Settings):
    """What a model's log showed about itself. One day of it may be too little to show it again."""

    group_by: GroupBy | None = None
    sessions_within_users: bool = False
    sorted_ties: bool = False
    lists: bool = False
    day_first: bool | None = None


class DataOptions(Options):
    """`None` means the protocol's default, which can depend on the data."""

    where: ClassVar[str] = "Data options"

    data: Annotated[
        tuple[str, ...],
        _data(
            "A file, folder, glob or s3:// URI. Twice for two domains. Default: a simulated shop.",
            "PATH",
        ),
    ] = ()
    test_data: Annotated[
        tuple[str, ...], _data("The test side of a ready-made split.", "PATH", group="test")
    ] = ()
    validation_data: Annotated[
        tuple[str, ...],
        _data("The validation side of a ready-made split.", "PATH", group="validation"),
    ] = ()
    items: Annotated[
        tuple[str, ...],
        _data("A table of titles, categories or other features of the items.", "FILE"),
    ] = ()
    target_event: Annotated[
        str | None, _data("Score only events of this type.", "NAME", reading=True)
    ] = None
    preset: Annotated[
        Preset | None,
        _data(f"A paper's preparation: {', '.join(PRESETS)}.", "NAME", "--data-preset"),
    ] = None
    min_prefix: Annotated[
        int, _data("Clicks that a case's input needs.", range=(1, MILLION), reading=True)
    ] = 1
    unknown_targets: Annotated[
        Literal["miss", "drop"] | None,
        _data("A held-out item outside the vocabulary. Default: miss."),
    ] = None
    leaks: Annotated[
        Literal["refuse", "drop", "keep"],
        _data(
            "What becomes of test events that training also holds.",
            switches=(
                ("drop", "Remove test events that training also holds."),
                ("keep", "Score leaked events anyway, and record that."),
            ),
        ),
    ] = "refuse"
    shop: Annotated[Shop, _data("A setting of the simulated shop. Repeatable.")] = (
        Shop.model_validate({})
    )

    format: Annotated[
        Format | None,
        _reading(f"Only where a file cannot say: {', '.join(get_args(Format))}.", "NAME"),
    ] = None
    encoding: Annotated[
        str | None, _reading("The text's encoding, such as cp1252. Default: UTF-8.", "NAME")
    ] = None
    session_column: Annotated[str | None, _column("session ids")] = None
    user_column: Annotated[str | None, _column("user ids")] = None
    item_column: Annotated[str | None, _column("item ids")] = None
    time_column: Annotated[str | None, _column("times, or 'none'")] = None
    order_column: Annotated[str | None, _column("click numbers, for equal times")] = None
    domain_column: Annotated[str | None, _column("domains, or 'none'")] = None
    event_column: Annotated[str | None, _column("event types")] = None
    prefix_column: Annotated[str | None, _column("each case's earlier items")] = None
    rating_column: Annotated[str | None, _column("ratings, for --min-rating")] = None
    clicked_column: Annotated[
        str | None, _column("whether a shown item was clicked, or 'none'")
    ] = None
    padding: Annotated[
        str | None, _reading("What fills lists up to one length, or 'none'.", "VALUE")
    ] = None
    time_format: Annotated[
        str | None, _reading("s, ms, us, ns, excel, or a pattern such as %d/%m/%Y.", "FORMAT")
    ] = None
    timezone: Annotated[
        str | None, _reading("The zone of times without an offset, such as Europe/Berlin.", "NAME")
    ] = None
    leading_zeros: Annotated[
        Literal["keep", "drop"] | None, _reading("Whether 007 and 7 are two ids, or one.")
    ] = None
    trust_times: Annotated[bool, _reading("Keep times that lie far from the rest of the log.")] = (
        False
    )
    skip_incomplete: Annotated[bool, _reading("Leave out rows with an empty id or time.")] = False
    item_kinds: Annotated[
        dict[str, ColumnKindGiven],
        _reading(
            "An item column is text, category, list, number, vector or ignore.",
            "COLUMN=KIND",
            "--item-kind",
        ),
    ] = {}

    group_by: Annotated[GroupBy | None, _shaping("What makes one sequence.", reading=True)] = None
    session_gap: Annotated[
        Span | None, _shaping("Start a new session after a longer pause.", "MINUTES", reading=True)
    ] = None
    event_types: Annotated[
        tuple[str, ...],
        _shaping("Keep this type. Repeatable. Default: all.", "NAME", "--event-type", reading=True),
    ] = ()
    domains: Annotated[
        tuple[str, ...],
        _shaping(
            "Keep this value of the domain column. Up to two.", "NAME", "--domain", reading=True
        ),
    ] = ()
    drop_duplicates: Annotated[
        bool, _shaping("Keep one of each session, item and time.", reading=True)
    ] = False
    collapse_repeats: Annotated[
        bool, _shaping("Keep the first of clicks repeated at once.", reading=True)
    ] = False
    min_rating: Annotated[
        float | None, _shaping("Keep events rated X or higher.", reading=True)
    ] = None
    min_item_count: Annotated[
        int | None, _shaping("Fixes the clicks that an item needs.", range=(1, 1000 * MILLION))
    ] = None
    min_length: Annotated[
        int | None, _shaping("Events that a fitted sequence needs.", range=(1, 1000 * MILLION))
    ] = None
    filter_scope: Annotated[
        FilterScope, _shaping("Where items are counted: in the fitted period, or in the whole log.")
    ] = "fitted"

    validation_share: Annotated[
        Share | None,
        _split(
            "The share to validate on. Default: 0.1, or 0.15 of users' histories.",
            "SHARE",
            group="validation",
        ),
    ] = None
    validation_days: Annotated[
        Span | None,
        _split("Validate on the last days before the test.", "DAYS", group="validation"),
    ] = None
    validation_from: Annotated[
        datetime | None, _split("Validate from this ISO date or time.", "DATE", group="validation")
    ] = None
    test_share: Annotated[
        Share | None, _split("The share to test on. Default: 0.1.", "SHARE", group="test")
    ] = None
    test_days: Annotated[Span | None, _split("Test on the last days.", "DAYS", group="test")] = None
    test_from: Annotated[
        datetime | None, _split("Test from this ISO date or time.", "DATE", group="test")
    ] = None
    windows: Annotated[
        int, _split("Test on N periods of that size, one after another.", range=(1, MOST_WINDOWS))
    ] = 1
    train_fraction: Annotated[
        float,
        Field(gt=0, le=1),
        _split("Keep the newest training cases, such as 1/64 or 0.25.", "FRACTION"),
    ] = 1.0

    detected: Detected | None = None  # set when a saved model reads a later log

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        preset = PRESETS.get(str(values.get("preset")), {})
        if any(map(values.get, cuts := cls.keys_of_group("test"))):
            preset = {key: value for key, value in preset.items() if key not in cuts}
        if values.get("unknown_targets") == "miss":
            preset = {key: value for key, value in preset.items() if key != "filter_scope"}
        return preset | values

    @field_validator("train_fraction", mode="before")
    @classmethod
    def _ratio(cls, value: Any) -> Any:
        numerator, _, denominator = str(value).partition("/")
        try:
            return float(numerator) / float(denominator or 1)
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"--train-fraction takes 1/64 or 0.25, not {value!r}") from None

    @field_validator("validation_from", "test_from", mode="before")
    @classmethod
    def _iso_date(cls, value: Any) -> Any:
        # Pydantic alone would take 20240131 for a count of seconds.
        try:
            return datetime.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError(f"write the date as 2024-01-31, not {value!r}") from None

    @field_validator("validation_from", "test_from")
    @classmethod
    def _in_the_logs_zone(cls, value: datetime | None, info: ValidationInfo) -> datetime | None:
        zone = info.data.get("timezone")
        return value and value.replace(tzinfo=value.tzinfo or (ZoneInfo(zone) if zone else UTC))

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is None:
            return None
        known = {each.lower(): each for each in available_timezones()}
        if name.lower() not in known:
            hint = suggestion(name, known.values())
            raise ValueError(f"{name!r} is no time zone{hint}. Give one such as Europe/Berlin")
        return known[name.lower()]

    @field_validator(*PATH_KEYS)
    @classmethod
    def _disk_or_s3(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in (each for each in paths if "://" in each):
            remember_secrets(path)
            if not path.startswith("s3://"):
                raise ValueError("give a path on a disk, or an s3:// URI")
            if redact(path) != path:  # The options are stored with the results.
                raise ValueError("give S3's credentials in the environment, and not in the URI")
        return paths

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding. Try cp1252 or utf-16") from None

    @field_validator("time_format")
    @classmethod
    def _unit_or_pattern(cls, value: str | None) -> str | None:
        if value not in (None, "s", "ms", "us", "ns", "excel") and "%" not in str(value):
            raise ValueError(f"give s, ms, us, ns, excel or a pattern with %, not {value!r}")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.data and self.shop.model_dump(exclude_defaults=True):
            raise ValueError("--shop sets up the simulated shop, which --data replaces")
        for period in ("validation", "test"):
            given = [self.flag_of(key) for key in self.keys_of_group(period) if getattr(self, key)]
            if len(given) > 1:
                raise ValueError(f"{' and '.join(given)} each set the {period} period: give one")
        if self.windows > 1 and self.test_data:
            raise ValueError("--windows moves the test period through one log, so not --test-data")
        if (self.validation_share or 0) + (self.test_share or 0) >= 1:
            raise ValueError("--validation-share and --test-share leave nothing to train on")
        if len(self.domains) > 2 or len(set(self.domains)) < len(self.domains):
            raise ValueError("--domain takes one domain, or two different ones")
        if self.unknown_targets == "miss" and self.filter_scope == "log":
            raise ValueError("--filter-scope log drops rare targets, so they cannot be misses")
        return self

    @property
    def drops_held_out(self) -> bool:
        """Whether filters remove validation and test events, as in the papers."""
        return self.unknown_targets == "drop" or self.filter_scope == "log"

    def reading(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json", include=set(self.keys_marked("reading")), exclude_defaults=True
        )

    def over(self, inherited: Mapping[str, Any]) -> "DataOptions":
        """The inherited options, each replaced only if it was given here."""
        given = self.model_dump(exclude_unset=True)
        kept = DataOptions.parse(inherited, "stored options").model_dump(exclude_defaults=True)
        kept |= {key: tuple(map(found_here, kept[key])) for key in kept.keys() & PATH_KEYS}
        replaced = self.replaced_keys()
        if self.data:
            replaced.add("shop")
        if "preset" in given or given.get("unknown_targets") == "miss":
            preset = PRESETS.get(kept.get("preset", ""), {})
            replaced |= {key for key, value in preset.items() if kept.get(key) == value}
        if "shop" in given:
            if "data" in kept:
                raise InputError("--shop sets up the simulated shop, and the data is a file")
            given["shop"] = kept.get("shop", {}) | given["shop"]
        kept = {key: value for key, value in kept.items() if key not in replaced}
        return DataOptions.parse(kept | given, "Data options")

    def with_absolute_paths(self) -> Self:
        """These options with paths that mean the same files from any working directory.

        A file in a Ray job's upload stays relative, since the next upload lies elsewhere.
        """

        def stored(path: str) -> str:
            absolute = Path(path).expanduser().absolute()
            return path if "://" in path else str(within_upload(absolute) or absolute)

        paths = {key: tuple(map(stored, getattr(self, key))) for key in PATH_KEYS}
        return self.model_copy(update=paths)
