"""The scores from which a user's list is drawn. Evaluation and serving both read them here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from raysbr.data.batches import Batcher
from raysbr.data.protocol.folds import Cases, Stream
from raysbr.models.base import Model
from raysbr.training.ranking import Scores, comparable, target_ranks

SCORES_PER_CHUNK = 1 << 21
FEWEST_ROWS, MOST_ROWS = 32, 512
OWN_CLICKS = 50  # the latest of an input, whose items the fallback lists
NO_ITEM = np.iinfo(np.int32).min


@dataclass(frozen=True)
class Lists:
    """A column for each item of the catalogue, then one for each column of `unknown`."""

    rows: NDArray[np.intp]  # of the cases
    scores: Scores
    unknown: NDArray[np.int32]  # codes of own items that only the fallback can list, or NO_ITEM
    has_nan: bool

    @property
    def catalogue_size(self) -> int:
        return self.scores.shape[1] - self.unknown.shape[1]

    def ranks(self, target: NDArray[np.int32]) -> NDArray[np.int32]:
        column = target.copy()
        row, place = np.nonzero(self.unknown == target[:, None])
        column[row] = self.catalogue_size + place
        return target_ranks(self.scores, column)


def score_cases(
    model: Model,
    cases: Cases,
    batcher: Batcher,
    domain: int,
    rows: NDArray[np.intp],
    size: int | None = None,
) -> Iterator[Lists]:
    """These cases of one domain, in chunks.

    What the model chose comes first, then the session's own items, then the popular ones. With no
    known input the model chooses nothing, and a neural model otherwise chooses every item.
    """
    counts = model.catalogues[domain].counts.astype(np.float32)
    clicks = (cases.with_unknown or cases.streams)[domain]
    size = size or int(np.clip(SCORES_PER_CHUNK // len(counts), FEWEST_ROWS, MOST_ROWS))
    model.eval()
    with torch.no_grad():
        score = model.scorer(domain)
    for first, batch in zip(range(0, len(rows), size), batcher.batches(rows, size), strict=True):
        with torch.no_grad():
            scores, has_nan = comparable(score(batch).cpu().numpy())
        chunk, floor = rows[first : first + size], np.full(len(scores), np.nan, np.float32)
        if model.candidate_floor is not None:
            floor[:] = model.candidate_floor
        if (cold := batch.sides[domain].host_length == 0).any():
            scores = np.where(cold[:, None], counts, scores)
            floor[cold] = counts.max() + OWN_CLICKS + 1
        unknown = np.empty((len(chunk), 0), np.int32)
        if model.config.fallback == "session" and not np.isnan(floor).all():
            own = np.where(np.isnan(floor)[:, None], NO_ITEM, _own_items(clicks, chunk))
            step = np.where(cold, 1, np.maximum(np.spacing(floor), 1e-15))
            scores, unknown = _below_floor(scores, own, floor, step)
        yield Lists(chunk, scores, unknown, has_nan)


def _own_items(clicks: Stream, rows: NDArray[np.intp]) -> NDArray[np.int32]:
    """Each input's latest clicks, newest first, with NO_ITEM for a repeat and past its start."""
    start, end = clicks.start[rows, None], clicks.end[rows, None]
    event = end - 1 - np.arange(min(int((end - start).max()), OWN_CLICKS))
    own = np.where(event >= start, clicks.item[np.maximum(event, 0)], NO_ITEM)
    return np.where(np.tril(own[:, :, None] == own[:, None, :], -1).any(2), NO_ITEM, own)


def _below_floor(
    scores: Scores, own: NDArray[np.int32], floor: Scores, step: Scores
) -> tuple[Scores, NDArray[np.int32]]:
    """Places the own items that the model did not choose just below those that it did."""
    filler = (floor[:, None] - step[:, None] * np.arange(1, own.shape[1] + 1)).astype(np.float32)
    is_unknown = (own < 0) & (own != NO_ITEM)
    needed = is_unknown.any(0)
    scores = np.hstack([scores, np.where(is_unknown, filler, -np.inf)[:, needed]], dtype=np.float32)
    row, place = np.nonzero(own >= 0)
    cells = row, own[row, place]
    scores[cells] = np.where(scores[cells] < floor[row], filler[row, place], scores[cells])
    return scores, np.where(is_unknown, own, NO_ITEM)[:, needed]
