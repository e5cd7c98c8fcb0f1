"""Lists while they are being made: a few sections, one after another, each in its own order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysbr.data.protocol.folds import Cases
from raysbr.lists.ranking import MISS, ranks_and_top_items, top_items

NO_ITEM = np.iinfo(np.int32).min
# An item's place in the catalogue or, for one outside it, the negative code that its cases give it.
Items = NDArray[np.int32]


@dataclass(frozen=True)
class Section:
    """A stretch of each list, by falling score and then by column.

    The columns are the catalogue's items, if the section has those, and then each row's `extra`.
    """

    scores: Tensor
    extra: Items
    holds: Tensor | None = None  # which cells are listed; None for all of them

    @classmethod
    def of_catalogue(cls, scores: Tensor, holds: Tensor | None = None) -> "Section":
        return cls(scores, np.empty((len(scores), 0), np.int32), holds)

    @property
    def first_extra(self) -> int:
        return self.scores.shape[1] - self.extra.shape[1]

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        if self.holds is None:
            return np.full(len(self.scores), self.scores.shape[1])
        return np.array([np.count_nonzero(row) for row in self.holds.cpu().numpy()])

    def keeping(self, allowed: NDArray[np.bool_]) -> "Section":
        """The section without the cells that are not allowed."""
        cells = torch.as_tensor(allowed, device=self.scores.device)
        return replace(self, holds=cells if self.holds is None else self.holds & cells)

    def sortable(self, rows: NDArray[np.intp]) -> Tensor:
        """These rows' scores, with every listed cell above every other."""
        chosen = slice(None) if len(rows) == len(self.scores) else rows
        if self.holds is None:
            return self.scores[chosen]
        scores = self.scores[chosen].clamp(min=torch.finfo(self.scores.dtype).min)
        return torch.where(self.holds[chosen], scores, -torch.inf)

    def items_at(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Items:
        items = columns.astype(np.int32)
        row, place = np.nonzero(columns >= self.first_extra)
        items[row, place] = self.extra[rows[row], columns[row, place] - self.first_extra]
        return items

    def column_of(self, items: Items) -> NDArray[np.int32]:
        """Where each row lists its item, or -1."""
        column = np.where((items >= 0) & (items < self.first_extra), items, -1)
        row, place = np.nonzero(self.extra == items[:, None])
        column[row] = self.first_extra + place
        if self.holds is not None:
            is_held = self.holds[np.arange(len(items)), column.astype(np.int64)]
            column[~is_held.cpu().numpy()] = -1
        return column


class Ranks(NamedTuple):
    rows: NDArray[np.intp]  # of the cases
    rank: NDArray[np.int32]  # of each one's target
    top: NDArray[np.integer]  # each list's first items; a short list ends in NO_ITEM
    has_nan: bool


@dataclass(frozen=True)
class Lists:
    """The lists of some of one domain's cases. An item is in at most one section of a list."""

    cases: Cases
    domain: int
    rows: NDArray[np.intp]  # of the cases
    scores: Tensor  # the model's, for the whole catalogue
    sections: tuple[Section, ...]
    has_nan: bool

    def keeping(
        self, allowed: NDArray[np.bool_], allows_unknown: Callable[[int, int], bool] | None = None
    ) -> "Lists":
        """The lists with only the catalogue's items that are `allowed` in each row.

        `allows_unknown(row, code)` judges the items outside the catalogue, which otherwise stay.
        """
        sections = []
        for each in self.sections:
            is_known = each.extra >= 0
            extra = np.take_along_axis(allowed, each.extra.clip(min=0), axis=1) | ~is_known
            if allows_unknown:
                for row, place in np.argwhere(~is_known & (each.extra != NO_ITEM)).tolist():
                    extra[row, place] = allows_unknown(row, int(each.extra[row, place]))
            sections.append(each.keeping(np.hstack([allowed[:, : each.first_extra], extra])))
        return replace(self, sections=tuple(sections))

    def top(self, count: int) -> list[list[tuple[int, float]]]:
        """Each list's first items with their scores, on the CPU."""
        listed: list[list[tuple[int, float]]] = [[] for _ in self.rows]
        for section in self.sections:
            rows = np.flatnonzero((np.array(list(map(len, listed))) < count) & (section.sizes > 0))
            if not len(rows):
                continue
            scores = section.sortable(rows).numpy()
            columns = top_items(scores, count)
            found = section.items_at(rows, columns), np.take_along_axis(scores, columns, axis=1)
            for row, items, values in zip(rows, *(each.tolist() for each in found), strict=True):
                room = min(count - len(listed[row]), section.sizes[row])
                listed[row] += zip(items[:room], values[:room], strict=True)
        return listed

    def ranks(self, count: int) -> Ranks:
        """Each target's place in its list, and the first `count` items. Scores stay on a GPU."""
        target = self.cases.target[self.rows]
        rank, ahead = np.full(len(target), MISS, np.int32), np.zeros(len(target), np.int64)
        top = np.full((len(target), count), NO_ITEM, np.int32)
        for section in self.sections:
            column = section.column_of(target)
            rows = np.flatnonzero((column >= 0) | ((ahead < count) & (section.sizes > 0)))
            if len(rows):
                within, columns = ranks_and_top_items(section.sortable(rows), column[rows], count)
                is_here = column[rows] >= 0
                rank[rows[is_here]] = (ahead[rows] + within)[is_here]
                room = np.minimum(count - ahead[rows], section.sizes[rows])
                row, place = np.nonzero(np.arange(columns.shape[1]) < room[:, None])
                items = section.items_at(rows, columns)
                top[rows[row], ahead[rows[row]] + place] = items[row, place]
            ahead += section.sizes
        return Ranks(self.rows, rank, top, self.has_nan)
