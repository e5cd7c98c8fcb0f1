"""A saved model that speaks the user's own ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from os import PathLike, fspath
from typing import Any

import numpy as np

from raysbr.data.batches import Batcher
from raysbr.data.options import DataOptions
from raysbr.data.protocol.folds import UNKNOWN
from raysbr.data.reading.arrow_tables import ArrowStream, as_frame
from raysbr.data.reading.columns import as_label
from raysbr.errors import InputError
from raysbr.keywords import checks_keywords
from raysbr.lists.lister import Lister
from raysbr.models.base import Model
from raysbr.models.ensemble import members_of
from raysbr.record.folder import Folder
from raysbr.serving.new_items import with_new_items
from raysbr.serving.queries import Query, Stock
from raysbr.serving.query_cases import cases_of
from raysbr.serving.stock_filter import InStock
from raysbr.training.saved import load_model

Id = str | float | np.number
Time = float | str | datetime


@dataclass(frozen=True)
class Recommendation:
    items: list[str]
    scores: list[float]
    unknown: list[str]  # input items that the model skipped
    popular: bool  # no input item was known, so these are the session's own and the most clicked


class Recommender:
    def __init__(self, folder: Folder, trust_code: bool = False) -> None:
        model, self.saved = load_model(folder, trust_code)
        self._serve(model)

    def _serve(self, model: Model) -> None:
        self.model = model
        self.domains = [catalogue.domain for catalogue in self.model.catalogues]
        self.index_of = [{item: i for i, item in enumerate(c.ids)} for c in self.model.catalogues]
        self._listers: dict[int, Lister] = {}

    def __repr__(self) -> str:
        return f"<Recommender {self.saved.model}, {self.saved.describe()}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the listers, so that it can be sent to another process at any time."""
        return vars(self) | {"_listers": {}}

    @property
    def reading(self) -> dict[str, Any]:
        """The data options under which its log was read."""
        return {"detected": {}} | (self.saved.reading or {})

    @property
    def members(self) -> list[tuple[str, Model]]:
        """By name, the models of an ensemble, or else the model itself."""
        return members_of(self.saved.model, self.model)

    @checks_keywords
    def add_items(
        self, *tables: str | PathLike[str] | ArrowStream, encoding: str | None = None
    ) -> int:
        """Takes in the items of a table that it does not have yet, and says how many those are.

        With two domains, give one table with a domain column, or one for each. Nothing is saved.
        """
        sources = [
            as_frame(each) if isinstance(each, ArrowStream) else fspath(each) for each in tables
        ]
        given = {"items": [each for each in sources if isinstance(each, str)]}
        options = DataOptions.parse(
            self.reading | given | ({"encoding": encoding} if encoding else {}), "the items"
        )
        before = sum(map(len, self.index_of))
        self._serve(with_new_items(self.saved.model, self.model, sources, options))
        return sum(map(len, self.index_of)) - before

    def titles(self, items: Iterable[str], domain: str | None = None) -> list[str | None]:
        """Each item's title in the item table, or None."""
        sides = range(len(self.domains)) if domain is None else [self.domain_index(domain)]
        tables = [
            (self.index_of[d], f.titles)
            for d in sides
            if (f := self.model.catalogues[d].features) and f.titles
        ]
        return [
            next((titles[place[item]] for place, titles in tables if item in place), None)
            for item in items
        ]

    @checks_keywords
    def recommend(
        self,
        items: Iterable[Id],
        *,
        times: Sequence[Time] | None = None,
        types: Sequence[str] | None = None,
        domain: str | None = None,
        other_items: Iterable[Id] = (),
        other_times: Sequence[Time] | None = None,
        other_types: Sequence[str] | None = None,
        top: int = 20,
        exclude_seen: bool = False,
        only: Iterable[Id] | None = None,
        exclude: Iterable[Id] = (),
    ) -> Recommendation:
        """The next items, among `only` and without `exclude`. Times are seconds or dates."""
        given = {"items": items, "times": times, "domain": domain, "only": only, "exclude": exclude}
        given |= {"other_items": other_items, "other_times": other_times}
        given |= {"types": types, "other_types": other_types}
        return self.answer([Query.parse(given, "the request")], top, exclude_seen)[0]

    def answer(
        self,
        queries: Sequence[Query],
        top: int = 20,
        exclude_seen: bool = False,
        stock: Stock | None = None,
    ) -> list[Recommendation]:
        """`stock` restricts every list, beside a query's own `only` and `exclude`."""
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        if self.reading.get("leading_zeros") == "drop":
            queries = [query.without_leading_zeros() for query in queries]
            stock = stock and stock.without_leading_zeros()
        alike: dict[tuple[int, ...], list[int]] = {}
        for place, query in enumerate(queries):
            timed = (query.side(own)[1] is not None for own in (True, False))
            alike.setdefault((self.domain_of(query), *timed), []).append(place)
        answers: dict[int, Recommendation] = {}
        for (domain, *_), places in alike.items():
            group = [queries[place] for place in places]
            answered = self._answer_alike(group, domain, top, exclude_seen, stock)
            answers |= dict(zip(places, answered, strict=True))
        return [answers[place] for place in range(len(queries))]

    def domain_index(self, name: str) -> int:
        for index, domain in enumerate(self.domains):
            if as_label(domain) == as_label(name):
                return index
        raise InputError(f"the model has no domain {name!r}. It has {' and '.join(self.domains)}")

    def domain_of(self, query: Query) -> int:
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
        fitting = [
            d
            for d in scored
            if len(scored) == 1 or not self.index_of[d].keys().isdisjoint(query.items)
        ]
        if len(fitting) != 1:
            raise InputError(f"name the domain to recommend in: {' or '.join(self.domains)}")
        return fitting[0]

    def _answer_alike(
        self,
        queries: Sequence[Query],
        domain: int,
        top: int,
        exclude_seen: bool,
        stock: Stock | None,
    ) -> Iterator[Recommendation]:
        """The answers to queries of one domain, which all have times or all lack them."""
        collapses = self.reading.get("collapse_repeats", False)
        cases, unknown_ids = cases_of(queries, domain, self.model, self.index_of, collapses)
        if domain not in self._listers:
            self._listers[domain] = Lister(self.model, domain)
        own = [[each, Stock(exclude=each.items)] if exclude_seen else [each] for each in queries]
        in_stock = InStock(self.model, domain, self.index_of[domain], unknown_ids, stock, own)
        batcher, rows = Batcher(cases, self.model.config.max_length), np.arange(len(queries))
        ids = self.model.catalogues[domain].ids
        for lists in self._listers[domain].lists(cases, batcher, rows, last_stages=[in_stock]):
            for row, listed in zip(lists.rows, lists.top(top), strict=True):
                items = [ids[i] if i >= 0 else unknown_ids[UNKNOWN - i] for i, _ in listed]
                # A later section has scores of another kind, and a caller may sort by them.
                scores = list(accumulate((score for _, score in listed), min))
                yield Recommendation(items, scores, *self._skipped(queries[row], domain))

    def _skipped(self, query: Query, domain: int) -> tuple[list[str], bool]:
        """The query's unknown items, and whether those are all of its own domain's."""
        unknown = [item for item in query.items if item not in self.index_of[domain]]
        others = [item for item in query.other_items if item not in self.index_of[1 - domain]]
        return unknown + others, len(unknown) == len(query.items)
