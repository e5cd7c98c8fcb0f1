"""A saved model that speaks the user's own ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from raysbr.data.batches import Batcher
from raysbr.data.dataset import MICROSECONDS
from raysbr.data.protocol.folds import Cases, Stream
from raysbr.errors import InputError
from raysbr.record.folder import Folder
from raysbr.settings import Settings
from raysbr.training.evaluation import score_cases
from raysbr.training.ranking import comparable, top_items
from raysbr.training.saved import load_model

Seconds = Annotated[float, Field(gt=-1e11, lt=1e11)]  # milliseconds since 1970 are larger


class Query(Settings):
    """Clicks, oldest first. `other_items` are those in the model's other domain."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    items: list[str]
    times: list[Seconds] | None = None
    domain: str | None = None
    other_items: list[str] = Field(default_factory=list)
    other_times: list[Seconds] | None = None

    def side(self, own: bool) -> tuple[list[str], list[float] | None]:
        if own:
            return self.items, self.times
        return self.other_items, self.other_times if self.other_items else []

    @model_validator(mode="after")
    def _times_fit(self) -> Self:
        sides = {"": (self.items, self.times), "other ": (self.other_items, self.other_times)}
        for side, (items, times) in sides.items():
            if times is not None and len(times) != len(items):
                raise ValueError(f"there are {len(items)} {side}items and {len(times)} {side}times")
            if times is not None and times != sorted(times):
                raise ValueError(f"{side}times must not decrease: give the oldest click first")
        return self


@dataclass(frozen=True)
class Recommendation:
    items: list[str]
    scores: list[float]
    unknown: list[str]  # input items that were skipped
    popular: bool  # no input item was known, so these are the most clicked, scored by clicks


class Recommender:
    def __init__(self, folder: Folder, trust_code: bool = False) -> None:
        self.model, self.saved = load_model(folder, trust_code)
        self.domains = [catalogue.domain for catalogue in self.model.catalogues]
        self.index_of = [{item: i for i, item in enumerate(c.ids)} for c in self.model.catalogues]

    def recommend(
        self,
        items: Sequence[str],
        *,
        times: Sequence[float] | None = None,
        domain: str | None = None,
        other_items: Sequence[str] = (),
        other_times: Sequence[float] | None = None,
        top: int = 20,
        exclude_seen: bool = False,
    ) -> Recommendation:
        """The next items after these clicks. Times are in seconds."""
        given = {"items": items, "times": times, "domain": domain}
        given |= {"other_items": other_items, "other_times": other_times}
        return self.answer([Query.parse(given, "the request")], top, exclude_seen)[0]

    def answer(
        self, queries: Sequence[Query], top: int = 20, exclude_seen: bool = False
    ) -> list[Recommendation]:
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        alike: dict[tuple[int, ...], list[int]] = {}
        for place, query in enumerate(queries):
            timed = (query.side(own)[1] is not None for own in (True, False))
            alike.setdefault((self._domain_of(query), *timed), []).append(place)
        answers = {}
        for (domain, *_), places in alike.items():
            group = [queries[place] for place in places]
            batcher = Batcher(self._cases(group, domain), self.model.config.max_length)
            rows = chain.from_iterable(
                score_cases(self.model, batcher, domain, np.arange(len(group)))
            )
            for place, query, scores in zip(places, group, rows, strict=True):
                answers[place] = self._listed(query, domain, scores, top, exclude_seen)
        return [answers[place] for place in range(len(queries))]

    def domain_index(self, name: str) -> int:
        for index, domain in enumerate(self.domains):
            if domain.casefold() == name.casefold():
                return index
        raise InputError(f"the model has no domain {name!r}. It has {' and '.join(self.domains)}")

    def _domain_of(self, query: Query) -> int:
        """Unless it is named, the one domain that knows the items."""
        scored = self.model.scored_domains
        if query.other_items and len(self.domains) == 1:
            raise InputError("the model has one domain, so it takes no items of another")
        if query.domain is not None:
            if (index := self.domain_index(query.domain)) not in scored:
                raise InputError(
                    f"the model reads {query.domain}, but recommends only in the other"
                )
            return index
        fitting = [d for d in scored if len(scored) == 1 or self.index_of[d].keys() & query.items]
        if len(fitting) != 1:
            raise InputError(f"name the domain to recommend in: {' or '.join(self.domains)}")
        return fitting[0]

    def _cases(self, queries: Sequence[Query], domain: int) -> Cases:
        streams = []
        for side, index_of in enumerate(self.index_of):
            items, times, ends, has_time = [], [], [0], self.model.has_time
            for query in queries:
                clicks, seconds = query.side(own=side == domain)
                has_time &= seconds is not None
                for place, item in enumerate(clicks):
                    if item in index_of:
                        items.append(index_of[item])
                        times.append(seconds[place] if seconds else 0)
                ends.append(len(items))
            time = np.rint(np.array(times) * MICROSECONDS).astype(np.int64)
            edges = np.array(ends, np.int32)
            stream = Stream(
                np.array(items, np.int32), time if has_time else None, edges[:-1], edges[1:], edges
            )
            streams.append(stream)
        nothing = np.zeros(len(queries), np.int32)
        domains = np.full(len(queries), domain, np.int8)
        return Cases(tuple(streams), domains, nothing, nothing, nothing.astype(bool))

    def _listed(
        self, query: Query, domain: int, scores: np.ndarray, top: int, exclude_seen: bool
    ) -> Recommendation:
        index_of, ids = self.index_of[domain], self.model.catalogues[domain].ids
        seen = {index_of[item] for item in query.items if item in index_of}
        left_out = seen if exclude_seen else set()
        ordered = top_items(comparable(scores[None])[0], top + len(left_out))[0]
        chosen = [index for index in ordered.tolist() if index not in left_out][:top]
        unknown = [item for item in query.items if item not in index_of]
        unknown += [item for item in query.other_items if item not in self.index_of[1 - domain]]
        return Recommendation([ids[i] for i in chosen], scores[chosen].tolist(), unknown, not seen)
