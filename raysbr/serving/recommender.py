"""A saved model that speaks the user's own ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysbr.data.batches import Batcher
from raysbr.data.options import DataOptions
from raysbr.data.protocol.folds import UNKNOWN
from raysbr.errors import InputError
from raysbr.keywords import public
from raysbr.models.base import Model
from raysbr.models.ensemble import members_of
from raysbr.record.folder import Folder
from raysbr.serving.new_items import with_new_items
from raysbr.serving.queries import Query, Stock
from raysbr.serving.query_cases import cases_of
from raysbr.training.lists import NO_ITEM, Lister
from raysbr.training.ranking import top_items
from raysbr.training.saved import load_model

Id = str | float | np.number
Time = float | str | datetime


@dataclass(frozen=True)
class Recommendation:
    items: list[str]
    scores: list[float]
    unknown: list[str]  # input items that the model skipped
    popular: bool  # no input item was known, so these are the session's own and the most clicked


@dataclass(frozen=True)
class _Allowed:
    """What a `Stock` allows: as a mask over one catalogue, and for ids outside it."""

    mask: NDArray[np.bool_]
    only: set[str] | None
    excluded: set[str]

    def holds(self, item: str) -> bool:
        return (self.only is None or item in self.only) and item not in self.excluded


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
        """So that it can be sent to another process after it has answered."""
        return vars(self) | {"_listers": {}}

    @property
    def reading(self) -> dict[str, Any]:
        """The data options under which its log was read."""
        return {"detected": {}} | (self.saved.reading or {})

    @property
    def members(self) -> list[tuple[str, Model]]:
        """By name, the models of an ensemble, or else the model itself."""
        return members_of(self.saved.model, self.model)

    @public
    def add_items(
        self, *tables: str | PathLike[str] | pd.DataFrame, encoding: str | None = None
    ) -> int:
        """Takes in the items of a table that it does not have yet, and says how many those are.

        With two domains, give one table with a domain column, or one for each. Nothing is saved.
        """
        sources = [each if isinstance(each, pd.DataFrame) else fspath(each) for each in tables]
        given = {"items": [each for each in sources if isinstance(each, str)]}
        options = DataOptions.parse(
            self.reading | given | ({"encoding": encoding} if encoding else {}), "the items"
        )
        before = sum(map(len, self.index_of))
        self._serve(with_new_items(self.saved.model, self.model, sources, options))
        return sum(map(len, self.index_of)) - before

    def titles(self, items: Iterable[str], domain: str | None = None) -> list[str | None]:
        """From the item table, for the items that have one."""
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

    @public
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
        alike: dict[tuple[int, ...], list[int]] = {}
        for place, query in enumerate(queries):
            timed = (query.side(own)[1] is not None for own in (True, False))
            alike.setdefault((self.domain_of(query), *timed), []).append(place)
        answers = {}
        for (domain, *_), places in alike.items():
            group, for_all = [queries[p] for p in places], self._limits([stock], domain)
            collapses = self.reading.get("collapse_repeats", False)
            cases, unknown_ids = cases_of(group, domain, self.model, self.index_of, collapses)
            if domain not in self._listers:
                self._listers[domain] = Lister(self.model, domain)
            lister, batcher = self._listers[domain], Batcher(cases, self.model.config.max_length)
            for lists in lister.lists(cases, batcher, np.arange(len(group))):
                for row, scores, codes in zip(
                    lists.rows, lists.scores.numpy(), lists.unknown, strict=True
                ):
                    query = group[row]
                    seen = Stock(exclude=query.items) if exclude_seen else None
                    limits = for_all + self._limits([query, seen], domain)
                    if len(lister.dated):
                        released = np.ones(len(lister.catalogue), bool)
                        released[lister.unreleased(cases, np.array([row]))[1]] = False
                        limits.append(_Allowed(released, None, set()))
                    own = [
                        None if code == NO_ITEM else unknown_ids[UNKNOWN - code] for code in codes
                    ]
                    answers[places[row]] = self._listed(query, domain, scores, own, limits, top)
        return [answers[place] for place in range(len(queries))]

    def domain_index(self, name: str) -> int:
        for index, domain in enumerate(self.domains):
            if domain.casefold() == name.casefold():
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

    def _limits(self, stocks: Iterable[Stock | None], domain: int) -> list[_Allowed]:
        return [self._allowed(s, domain) for s in stocks if s and (s.only is not None or s.exclude)]

    def _allowed(self, stock: Stock, domain: int) -> _Allowed:
        index_of = self.index_of[domain]
        mask = np.full(len(index_of), stock.only is None)
        for items, allowed in ((stock.only or (), True), (stock.exclude, False)):
            mask[[index_of[item] for item in items if item in index_of]] = allowed
        return _Allowed(mask, None if stock.only is None else set(stock.only), set(stock.exclude))

    def _listed(
        self,
        query: Query,
        domain: int,
        scores: NDArray[np.float32],
        own: Sequence[str | None],
        limits: Sequence[_Allowed],
        top: int,
    ) -> Recommendation:
        """`own` has the ids of the scores that follow the catalogue's."""
        index_of, ids = self.index_of[domain], self.model.catalogues[domain].ids
        own_allowed = [
            item is not None and all(each.holds(item) for each in limits) for item in own
        ]
        if limits or own:
            mask = np.logical_and.reduce([np.ones(len(ids), bool), *(each.mask for each in limits)])
            columns = np.flatnonzero(np.r_[mask, np.array(own_allowed, bool)])
            if len(columns):
                columns = columns[top_items(scores[None, columns], top)[0]]
        else:
            columns = top_items(scores[None], top)[0]
        items = [
            ids[each] if each < len(ids) else str(own[each - len(ids)])
            for each in map(int, columns)
        ]
        unknown = [item for item in query.items if item not in index_of]
        none_known = len(unknown) == len(query.items)
        unknown += [item for item in query.other_items if item not in self.index_of[1 - domain]]
        return Recommendation(items, scores[columns].tolist(), unknown, none_known)
