"""The stage that keeps a list to what a request allows."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from raysbr.data.protocol.folds import UNKNOWN, Cases
from raysbr.lists.sections import Lists
from raysbr.lists.stages import Stage
from raysbr.models.base import Model
from raysbr.serving.queries import Stock


class _Allowed:
    """What one `Stock` allows: as a mask over a catalogue, and for ids outside it."""

    def __init__(self, stock: Stock, index_of: Mapping[str, int]) -> None:
        self.only = None if stock.only is None else set(stock.only)
        self.excluded = set(stock.exclude)
        self.mask = np.full(len(index_of), stock.only is None)
        for items, allowed in ((stock.only or (), True), (stock.exclude, False)):
            self.mask[[index_of[item] for item in items if item in index_of]] = allowed

    def holds(self, item: str) -> bool:
        return (self.only is None or item in self.only) and item not in self.excluded


class InStock(Stage):
    """Filters every list by the `shared` stock, and each by its `own` ones."""

    def __init__(
        self,
        model: Model,
        domain: int,
        index_of: Mapping[str, int],
        unknown_ids: Sequence[str],
        shared: Stock | None,
        own: Sequence[Sequence[Stock]],
    ) -> None:
        super().__init__(model, domain)
        self.index_of, self.unknown_ids = index_of, unknown_ids
        self.shared = [_Allowed(shared, index_of)] if shared and shared.restricts else []
        self.own = [[stock for stock in stocks if stock.restricts] for stocks in own]

    def changes(self, cases: Cases, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.array([bool(self.shared or self.own[row]) for row in rows])

    def apply(self, lists: Lists) -> Lists:
        limits = [
            self.shared + [_Allowed(stock, self.index_of) for stock in self.own[row]]
            for row in lists.rows
        ]
        allowed = np.ones(lists.scores.shape, bool)
        for mask, of_row in zip(allowed, limits, strict=True):
            for each in of_row:
                mask &= each.mask

        def allows_unknown(row: int, code: int) -> bool:
            return all(each.holds(self.unknown_ids[UNKNOWN - code]) for each in limits[row])

        return lists.keeping(allowed, allows_unknown)
