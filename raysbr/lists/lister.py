"""The scores from which a user's list is drawn. Evaluation and serving both read them here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysbr.data.batches import Batch, Batcher
from raysbr.data.protocol.folds import Cases, Stream
from raysbr.models.base import Model
from raysbr.models.layers.head import HeadScorer
from raysbr.training.ranking import comparable, ranks_and_top_items

SCORES_PER_CHUNK = {"cpu": 1 << 21, "cuda": 1 << 27}
FEWEST_ROWS, MOST_ROWS = 32, 512
OWN_CLICKS = 50  # the latest of an input, whose items the fallback lists
NO_ITEM = np.iinfo(np.int32).min


class Ranked(NamedTuple):
    rows: NDArray[np.intp]  # of the cases
    rank: NDArray[np.int32]  # of each one's target
    top: NDArray[np.intp]  # the columns of each list's first items
    has_nan: bool


@dataclass(frozen=True)
class Lists:
    """A column for each item of the catalogue, then one for each column of `unknown`."""

    rows: NDArray[np.intp]  # of the cases
    scores: Tensor
    unknown: NDArray[np.int32]  # codes of own items that only the fallback can list, or NO_ITEM
    has_nan: bool

    @property
    def catalogue_size(self) -> int:
        return self.scores.shape[1] - self.unknown.shape[1]

    def ranked(self, target: NDArray[np.int32], count: int) -> Ranked:
        column = target.copy()
        row, place = np.nonzero(self.unknown == target[:, None])
        column[row] = self.catalogue_size + place
        return Ranked(self.rows, *ranks_and_top_items(self.scores, column, count), self.has_nan)


class Lister:
    """One domain's lists. What the model chose comes first, then the session's own items, then
    the popular ones.

    With no known input the model chooses nothing, and a neural model otherwise chooses every item.
    Under `new_repeats`, the session's own unknown items take their places among those.
    """

    @torch.no_grad()
    def __init__(self, model: Model, domain: int) -> None:
        self.model, self.domain = model.eval(), domain
        self.score = model.scorer(domain)
        self.new_repeats: float = getattr(model.config, "new_repeats", 0)
        self.catalogue = catalogue = model.catalogues[domain]
        self.counts = torch.tensor(catalogue.counts, dtype=torch.float32)
        dates = catalogue.available_from
        self.dated = np.flatnonzero([item in dates for item in catalogue.ids] if dates else [])
        self.dates = np.array([dates[catalogue.ids[column]] for column in self.dated], np.int64)

    def lists(
        self, cases: Cases, batcher: Batcher, rows: NDArray[np.intp], size: int | None = None
    ) -> Iterator[Lists]:
        """These cases, in chunks."""
        fitting = SCORES_PER_CHUNK[batcher.device.type] // len(self.counts)
        size = size or min(max(fitting, FEWEST_ROWS), MOST_ROWS)
        clicks = (cases.with_unknown or cases.streams)[self.domain]
        for first, batch in zip(
            range(0, len(rows), size), batcher.batches(rows, size), strict=True
        ):
            lists = self._lists(batch, clicks, rows[first : first + size])
            if len(self.dated):
                row, column = self.unreleased(cases, lists.rows)
                scores = lists.scores.clone()  # POP's rows share their memory.
                scores[row, column] = -torch.inf
                lists = replace(lists, scores=scores)
            yield lists

    def unreleased(
        self, cases: Cases, rows: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The cells of these cases' scores whose item is not available yet."""
        row, place = np.nonzero(cases.request_times(self.domain, rows)[:, None] < self.dates)
        return row, self.dated[place]

    @torch.no_grad()
    def ranked(
        self, cases: Cases, batcher: Batcher, rows: NDArray[np.intp], count: int, size: int | None
    ) -> Iterator[Ranked]:
        """Where the head alone makes a list, its scores are ranked a block at a time."""
        score, is_plain = self.score, np.zeros(len(rows), bool)
        lists_all = self.model.candidate_floor is None and not len(self.dated)
        if isinstance(score, HeadScorer) and lists_all:
            is_plain = (cases.input_length[rows] > 0) & bool(score.items.sum().isfinite())
            if self.new_repeats:
                is_plain &= ~cases.has_unknown_input[rows]
            plain, step = rows[is_plain], size or MOST_ROWS
            for first, batch in zip(
                range(0, len(plain), step), batcher.batches(plain, step), strict=True
            ):
                chunk = plain[first : first + step]
                scores = score.factored(batch)
                if (scores.queries.sum() + scores.bonus.sum()).isfinite():
                    yield Ranked(
                        chunk, *ranks_and_top_items(scores, cases.target[chunk], count), False
                    )
                else:
                    is_plain &= ~np.isin(rows, chunk)
        for lists in self.lists(cases, batcher, rows[~is_plain], size):
            yield lists.ranked(cases.target[lists.rows], count)

    @torch.no_grad()
    def _lists(self, batch: Batch, clicks: Stream, rows: NDArray[np.intp]) -> Lists:
        scores, has_nan = comparable(self.score(batch).float())
        floor = np.full(len(rows), np.nan, np.float32)
        if self.model.candidate_floor is not None:
            floor[:] = self.model.candidate_floor
        if (cold := batch.sides[self.domain].host_length == 0).any():
            is_cold = torch.from_numpy(cold[:, None]).to(scores.device)
            scores = torch.where(is_cold, self.counts.to(scores.device), scores)
            floor[cold] = float(self.counts.max()) + OWN_CLICKS + 1
        unknown = np.empty((len(rows), 0), np.int32)
        has_floor, odds = ~np.isnan(floor)[:, None], self.new_repeats
        if self.model.config.fallback == "session" and (odds or has_floor.any()):
            own = np.where(has_floor | bool(odds), _own_items(clicks, rows), NO_ITEM)
            step = np.where(cold, 1, np.maximum(np.spacing(floor), 1e-15))
            back = np.arange(1, own.shape[1] + 1)
            filler = floor[:, None] - step[:, None] * back
            if odds:
                total = scores[:, self.catalogue.original].logsumexp(1, keepdim=True).cpu().numpy()
                filler = np.where(has_floor, filler, total + np.log(odds / back))
            scores, unknown = _with_own(scores, own, floor, filler.astype(np.float32))
        return Lists(rows, scores, unknown, has_nan)


def _own_items(clicks: Stream, rows: NDArray[np.intp]) -> NDArray[np.int32]:
    """Each input's latest clicks, newest first, with NO_ITEM for a repeat and past its start."""
    start, end = clicks.start[rows, None], clicks.end[rows, None]
    event = end - 1 - np.arange(min(int((end - start).max()), OWN_CLICKS))
    own = np.where(event >= start, clicks.item[np.maximum(event, 0)], NO_ITEM)
    return np.where(np.tril(own[:, :, None] == own[:, None, :], -1).any(2), NO_ITEM, own)


def _with_own(
    scores: Tensor, own: NDArray[np.int32], floor: NDArray[np.float32], filler: NDArray[np.float32]
) -> tuple[Tensor, NDArray[np.int32]]:
    """Gives the own items that the model did not choose, or does not know, the filler's scores."""
    is_unknown = (own < 0) & (own != NO_ITEM)
    needed = is_unknown.any(0)
    row, place = np.nonzero(own >= 0)
    on_device = partial(torch.as_tensor, device=scores.device)
    of_unknown = np.where(is_unknown, filler, np.float32(-np.inf))[:, needed]
    scores = torch.cat([scores, on_device(of_unknown)], dim=1)
    cells = on_device(row), on_device(own[row, place])
    is_left_out = scores[cells] < on_device(floor[row])
    scores[cells] = torch.where(is_left_out, on_device(filler[row, place]), scores[cells])
    return scores, np.where(is_unknown, own, NO_ITEM)[:, needed]
