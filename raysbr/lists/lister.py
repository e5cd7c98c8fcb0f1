"""Makes one domain's lists: the model scores, and then each stage has its turn."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from raysbr.data.batches import Batch, Batcher
from raysbr.data.protocol.folds import Cases
from raysbr.lists.ranking import comparable, ranks_and_top_items
from raysbr.lists.sections import Lists, Ranks, Section
from raysbr.lists.stages import STAGES, Stage
from raysbr.models.base import Model
from raysbr.models.layers.head import HeadScorer

SCORES_PER_CHUNK = {"cpu": 1 << 21, "cuda": 1 << 27}
FEWEST_ROWS, MOST_ROWS = 32, 512


class Lister:
    @torch.no_grad()
    def __init__(self, model: Model, domain: int) -> None:
        self.model, self.domain = model.eval(), domain
        self.score = model.scorer(domain)
        self.stages = [kind(model, domain) for kind in STAGES]

    @torch.no_grad()
    def lists(
        self,
        cases: Cases,
        batcher: Batcher,
        rows: NDArray[np.intp],
        size: int | None = None,
        last_stages: Sequence[Stage] = (),
    ) -> Iterator[Lists]:
        """These cases' lists, in chunks. `last_stages` are those that a request adds."""
        fitting = SCORES_PER_CHUNK[batcher.device.type] // len(self.model.catalogues[self.domain])
        size = size or min(max(fitting, FEWEST_ROWS), MOST_ROWS)
        for chunk, batch in _chunks(batcher, rows, size):
            scores, has_nan = comparable(self.score(batch).float())
            sections = (Section.of_catalogue(scores),)
            lists = Lists(cases, self.domain, chunk, scores, sections, has_nan)
            for stage in (*self.stages, *last_stages):
                if stage.changes(cases, chunk).any():
                    lists = stage.apply(lists)
            yield lists

    @torch.no_grad()
    def ranks(
        self, cases: Cases, batcher: Batcher, rows: NDArray[np.intp], count: int, size: int | None
    ) -> Iterator[Ranks]:
        """The targets' ranks and the lists' first `count` items, in chunks of any order."""
        left = rows
        if isinstance(self.score, HeadScorer) and self.score.items.sum().isfinite():
            is_changed = np.any([stage.changes(cases, rows) for stage in self.stages], axis=0)
            ranked = [rows[:0]]
            for ranks in _by_blocks(self.score, cases, batcher, rows[~is_changed], count, size):
                ranked.append(ranks.rows)
                yield ranks
            left = rows[~np.isin(rows, np.concatenate(ranked))]
        for lists in self.lists(cases, batcher, left, size):
            yield lists.ranks(count)


def _by_blocks(
    score: HeadScorer,
    cases: Cases,
    batcher: Batcher,
    rows: NDArray[np.intp],
    count: int,
    size: int | None,
) -> Iterator[Ranks]:
    """A shortcut where the head's scores are the list, which never holds all of them at once.

    It passes over a chunk whose scores are not finite.
    """
    for chunk, batch in _chunks(batcher, rows, size or MOST_ROWS):
        scores = score.factored(batch)
        if (scores.queries.sum() + scores.bonus.sum()).isfinite():
            yield Ranks(chunk, *ranks_and_top_items(scores, cases.target[chunk], count), False)


def _chunks(
    batcher: Batcher, rows: NDArray[np.intp], size: int
) -> Iterator[tuple[NDArray[np.intp], Batch]]:
    for first, batch in zip(range(0, len(rows), size), batcher.batches(rows, size), strict=True):
        yield rows[first : first + size], batch
