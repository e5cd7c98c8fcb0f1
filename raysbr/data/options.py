"""What to read and how to shape it. Imports nothing heavy, so that `--help` starts at once."""

import codecs
import io
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from raysbr.data.shop import Shop
from raysbr.errors import InputError
from raysbr.redaction import redact, remember_secrets
from raysbr.settings import Settings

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
_CUTS = {
    period: (f"{period}_share", f"{period}_days", f"{period}_from", f"{period}_data")
    for period in ("validation", "test")
}


PATH_KEYS = ("data", "validation_data", "test_data", "items")
# What a saved model remembers, and applies to a later log.
READING_KEYS = (
    "format", "session_column", "user_column", "item_column", "time_column", "order_column",
    "domain_column", "event_column", "time_format", "skip_incomplete", "group_by", "session_gap",
    "event_types", "domains", "drop_duplicates", "min_prefix", "encoding", "prefix_column",
    "rating_column", "min_rating", "collapse_repeats", "target_event", "item_kinds", "trust_times",
)  # fmt: skip


class Detected(Settings):
    """What a model's log showed about itself. One day of it may be too little to show it again."""

    group_by: GroupBy | None = None
    sessions_within_users: bool = False
    sorted_ties: bool = False
    lists: bool = False
    day_first: bool | None = None


class DataOptions(Settings):
    """`None` means the protocol's default, which can depend on the data."""

    data: tuple[str, ...] = ()
    validation_data: tuple[str, ...] = ()
    test_data: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    item_kinds: dict[str, Literal["text", "category", "list", "number", "vector", "ignore"]] = {}
    shop: Shop = Shop.model_validate({})
    preset: Preset | None = None

    format: Format | None = None
    encoding: str | None = None
    session_column: str | None = None
    user_column: str | None = None
    item_column: str | None = None
    time_column: str | None = None
    order_column: str | None = None
    domain_column: str | None = None
    event_column: str | None = None
    prefix_column: str | None = None
    rating_column: str | None = None
    time_format: str | None = None
    trust_times: bool = False
    skip_incomplete: bool = False

    group_by: GroupBy | None = None
    session_gap: Span | None = None  # minutes
    event_types: tuple[str, ...] = ()
    target_event: str | None = None
    domains: tuple[str, ...] = ()
    drop_duplicates: bool = False
    collapse_repeats: bool = False
    min_rating: float | None = Field(default=None, allow_inf_nan=False)
    min_item_count: int | None = Field(default=None, ge=1)
    min_length: int | None = Field(default=None, ge=1)
    filter_scope: FilterScope = "fitted"
    min_prefix: int = Field(default=1, ge=1, le=1_000_000)
    unknown_targets: Literal["miss", "drop"] | None = None
    # For sweeps of format 1 on a ready-made split, where `min_length` chose validation too.
    filters_held_out: bool = False
    # For sweeps of format 1, whose logs must keep the order that they were read in.
    literal_order: bool = False
    detected: Detected | None = None  # set when a saved model reads a later log

    validation_share: Share | None = None
    validation_days: Span | None = None
    validation_from: datetime | None = None
    test_share: Share | None = None
    test_days: Span | None = None
    test_from: datetime | None = None
    windows: int = Field(default=1, ge=1, le=MOST_WINDOWS)
    train_fraction: float = Field(default=1.0, gt=0, le=1)
    leaks: Literal["refuse", "drop", "keep"] = "refuse"

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        preset = PRESETS.get(str(values.get("preset")), {})
        if any(values.get(key) for key in _CUTS["test"]):
            preset = {key: value for key, value in preset.items() if key not in _CUTS["test"]}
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
    def _utc_unless_stated(cls, value: datetime | None) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)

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
        for period, keys in _CUTS.items():
            given = [flag(key) for key in keys if getattr(self, key)]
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
        return self.unknown_targets == "drop" or self.filter_scope == "log" or self.filters_held_out

    def reading(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(READING_KEYS), exclude_defaults=True)

    def over(self, inherited: Mapping[str, Any]) -> "DataOptions":
        """The inherited options, each replaced only if it was given here."""
        given = self.model_dump(exclude_unset=True)
        kept = DataOptions.parse(inherited, "stored options").model_dump(exclude_defaults=True)
        replaced: set[str] = set()
        for keys in _CUTS.values():
            replaced |= set(keys) if given.keys() & keys else set()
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
        """So that they mean the same files from any working directory."""
        paths = {
            key: tuple(
                path if "://" in path else str(Path(path).expanduser().absolute())
                for path in getattr(self, key)
            )
            for key in PATH_KEYS
        }
        return self.model_copy(update=paths)


def flag(key: str) -> str:
    irregular = {
        "event_types": "event_type",
        "domains": "domain",
        "preset": "data_preset",
        "item_kinds": "item_kind",
    }
    return "--" + irregular.get(key, key).replace("_", "-")
