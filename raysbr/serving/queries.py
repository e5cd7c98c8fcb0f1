"""One request for recommendations, with ids that mean what they mean in a log."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from raysbr.data.reading.cleaning import PADDING
from raysbr.data.reading.columns import without_leading_zeros
from raysbr.settings import Settings


def _as_text(item: Any) -> str:
    if isinstance(item, str):
        return item.strip(PADDING)
    if isinstance(item, float | np.floating):
        if not (abs(float(item)) < 2.0 ** (np.finfo(type(item)).nmant + 1) and item == int(item)):
            raise ValueError(f"{item} is a float that may have lost digits. Give ids as text")
    elif isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise ValueError(f"{item!r:.60} is not an id. Give text or a whole number")
    return str(int(item))


def _as_ids(items: Any) -> list[str]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise ValueError(f"give a list of ids, not {items!r:.60}")
    # A Series would hand out its values as Python's floats, and so hide how few digits they have.
    return [_as_text(item) for item in (np.asarray(items) if hasattr(items, "dtype") else items)]


def _as_seconds(time: Any) -> Any:
    """A date in ISO 8601 is in UTC unless it has an offset, as in a log."""
    if isinstance(time, str) and not re.fullmatch(r"[\d.]+", time := time.strip()):
        try:
            time = datetime.fromisoformat(time)
        except ValueError:
            raise ValueError(
                f"{time!r:.60} is no time. Give seconds since 1970, or 2024-01-31T12:00:00Z"
            ) from None
    if isinstance(time, datetime | np.datetime64):
        return pd.to_datetime(time, utc=True).timestamp()
    return time


Ids = Annotated[list[str], BeforeValidator(_as_ids)]
# Milliseconds since 1970 are larger.
Seconds = Annotated[float, Field(gt=-1e11, lt=1e11), BeforeValidator(_as_seconds)]


class Stock(Settings):
    """The items that a list may hold."""

    only: Ids | None = None
    exclude: Ids = Field(default_factory=list)

    @property
    def restricts(self) -> bool:
        return self.only is not None or bool(self.exclude)

    def without_leading_zeros(self) -> Self:
        """For a model whose log was read so."""
        lists = {
            key: getattr(self, key, None) for key in ("only", "exclude", "items", "other_items")
        }
        bare = {
            key: without_leading_zeros(pa.array(ids)).to_pylist()
            for key, ids in lists.items()
            if ids
        }
        return self.model_copy(update=bare)


class ListOptions(Settings):
    """What a request asks of all of its lists."""

    top: int = 20
    exclude_seen: bool = False


class Query(Stock):
    """Clicks, oldest first. `other_items` are those in the model's other domain."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    items: Ids
    times: list[Seconds] | None = None
    types: list[str] | None = None
    domain: str | None = None
    other_items: Ids = Field(default_factory=list)
    other_times: list[Seconds] | None = None
    other_types: list[str] | None = None

    def side(self, own: bool) -> tuple[list[str], list[float] | None, list[str] | None]:
        if own:
            return self.items, self.times, self.types
        return self.other_items, self.other_times if self.other_items else [], self.other_types

    @model_validator(mode="after")
    def _times_fit(self) -> Self:
        for side in ("", "other "):
            items, times, types = self.side(own=not side)
            for name, values in (("times", self.other_times if side else times), ("types", types)):
                if values is not None and len(values) != len(items):
                    raise ValueError(
                        f"there are {len(items)} {side}items and {len(values)} {side}{name}"
                    )
            if times is not None and times != sorted(times):
                raise ValueError(f"{side}times must not decrease: give the oldest click first")
        return self
