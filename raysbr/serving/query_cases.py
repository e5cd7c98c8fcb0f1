"""Requests as the cases that a model scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from raysbr.data.dataset import MICROSECONDS, now
from raysbr.data.protocol.folds import UNKNOWN, Cases, Stream
from raysbr.data.reading.columns import as_label
from raysbr.data.reading.times import SMALL_SECONDS
from raysbr.models.base import Model
from raysbr.serving.queries import Query


def cases_of(
    queries: Sequence[Query],
    domain: int,
    model: Model,
    index_of: Sequence[Mapping[str, int]],
    collapses: bool,
) -> tuple[Cases, list[str]]:
    """The queries' cases, and the unknown ids in the order of their negative codes."""
    known, whole = [], []
    unknown: dict[str, int] = {}
    for side, places in enumerate(index_of):
        sides = [query.side(own=side == domain) for query in queries]
        inputs = [_events(*each, model.catalogues[side].kinds, collapses) for each in sides]
        items, kinds, seconds = (
            [event[part] for events in inputs for event in events] for part in range(3)
        )
        codes = np.array(
            [
                places[i] if i in places else unknown.setdefault(i, UNKNOWN - len(unknown))
                for i in map(str, items)
            ],
            np.int32,
        )
        edges = np.cumsum([0, *map(len, inputs)], dtype=np.int32)
        whole.append(Stream(codes, None, edges[:-1], edges[1:], edges))
        kept, time = codes >= 0, None
        if model.has_time and all(times is not None for _, times, _ in sides):
            time = np.rint(np.array(seconds)[kept] * MICROSECONDS).astype(np.int64)
        edges, kind = np.r_[0, kept.cumsum()].astype(np.int32)[edges], np.array(kinds, np.int8)
        known.append(Stream(codes[kept], time, edges[:-1], edges[1:], edges, kind[kept]))
    nothing = np.zeros(len(queries), np.int32)
    domains = np.full(len(queries), domain, np.int8)
    per_case = domains, nothing, nothing, nothing.astype(bool)
    asked_at = np.array([_asked_at(query) for query in queries], np.int64)
    return Cases(tuple(known), *per_case, tuple(whole), asked_at=asked_at), list(unknown)


def _asked_at(query: Query) -> int:
    """The time of the last click. Small numbers give dwell times, and tell no date."""
    if query.times and query.times[-1] > SMALL_SECONDS:
        return round(query.times[-1] * MICROSECONDS)
    return now()


def _events(
    items: list[str],
    times: list[float] | None,
    types: list[str] | None,
    known_types: Sequence[str],
    collapses: bool,
) -> list[tuple[str, int, float]]:
    """As in a log, a type that the model was not trained with is one that is not known."""
    names = list(map(as_label, types or [""] * len(items)))
    known_types = list(map(as_label, known_types))
    kinds = [known_types.index(name) if name in known_types else -1 for name in names]
    events = list(zip(items, kinds, times or [0.0] * len(items), strict=True))
    return [e for n, e in enumerate(events) if not (collapses and n and e[:2] == events[n - 1][:2])]
