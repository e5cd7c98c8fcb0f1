"""A batch's scores as the factors of their product. At a million items, they would fill memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from raysbr.models.layers.kernels import chosen_products
from raysbr.models.layers.products import exact_products


@dataclass(frozen=True)
class FactoredScores:
    """`queries @ items.T`, plus a `bonus` in a few distinct cells."""

    queries: Tensor
    items: Tensor
    row: Tensor
    column: Tensor
    bonus: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.items)

    def whole(self) -> Tensor:
        scores = exact_products(self.queries, self.items)
        return scores.index_put_((self.row, self.column), self.bonus, accumulate=True)

    def blocks(self, size: int) -> Iterator[Tensor]:
        """The scores of this many items at a time."""
        column, order = self.column.sort()
        starts = torch.arange(0, len(self.items) + size, size, device=column.device)
        counts = torch.searchsorted(column, starts).diff().tolist()
        cells = (each.split(counts) for each in (self.row[order], column % size, self.bonus[order]))
        for items, row, place, bonus in zip(self.items.split(size), *cells, strict=True):
            block = exact_products(self.queries, items)
            yield block.index_put_((row, place), bonus, accumulate=True) if len(row) else block

    def at(self, columns: Tensor) -> Tensor:
        """Each row's scores in its own columns."""
        if columns.shape[1] == 1:  # By the kernel of `blocks`, so that equal items tie exactly.
            scores = exact_products(self.queries, self.items[columns[:, 0]]).diagonal()[:, None]
        else:
            scores = chosen_products(self.items, columns, self.queries)
        cell, place = (columns[self.row] == self.column[:, None]).nonzero(as_tuple=True)
        return scores.index_put((self.row[cell], place), self.bonus[cell], accumulate=True)
