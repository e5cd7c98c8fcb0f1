"""Ranks the whole catalogue, in fp32, for every scored case."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from raysbr.data.batches import Batcher
from raysbr.data.protocol.folds import Cases, Fold
from raysbr.errors import RunError
from raysbr.lists.lister import Lister
from raysbr.metrics import CUTOFFS, Metrics, combine_domains, rank_metrics
from raysbr.models.base import Model
from raysbr.models.layers.speed import with_compiled_kernels
from raysbr.training.devices import Placement


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    rank: NDArray[np.int32]  # per case of the fold; 0 in a domain that the model does not score
    has_nan: bool


@with_compiled_kernels()
def evaluate(
    model: Model, fold: Fold, placement: Placement | None = None, batch_size: int | None = None
) -> Evaluation:
    """Scores the fold's cases.

    Under DDP each worker scores its share of the cases, and all get the same result.
    """
    placement, cases = placement or Placement(), fold.scored
    batcher = Batcher(cases, model.config.max_length, placement.device)
    rank = np.zeros(len(cases), np.int64)
    by_domain, nan_chunks = {}, np.zeros(1, np.int64)
    for domain in model.scored_domains:
        catalogue = model.catalogues[domain]
        rows = np.flatnonzero(cases.domain == domain)
        share = np.array_split(rows, placement.workers)[placement.rank]
        shown = np.zeros((len(CUTOFFS), len(catalogue)), np.int64)
        for ranked in Lister(model, domain).ranks(cases, batcher, share, max(CUTOFFS), batch_size):
            nan_chunks += ranked.has_nan
            rank[ranked.rows] = ranked.rank
            for times_shown, cutoff in zip(shown, CUTOFFS, strict=True):
                listed = ranked.top[:, :cutoff].ravel()
                np.add.at(times_shown, listed[listed >= 0], 1)
        rank[rows] = _sum_over_workers(rank[rows], placement)
        shown = _sum_over_workers(shown, placement)
        metrics = rank_metrics(
            rank[rows], cases.repeat[rows], cases.target[rows] >= 0, shown, catalogue.counts
        )
        by_domain[catalogue.domain] = metrics
    metrics = combine_domains(by_domain, named=len(model.catalogues) > 1)
    metrics["unknown_event_share"] = fold.unknown_share
    has_nan = bool(_sum_over_workers(nan_chunks, placement)[0])
    return Evaluation(metrics, rank.astype(np.int32), has_nan)


def evaluate_soundly(
    model: Model, fold: Fold, placement: Placement | None, epoch: int
) -> Evaluation:
    """As `evaluate`, for a model in training, which has failed if a score is NaN."""
    evaluation = evaluate(model, fold, placement)
    if evaluation.has_nan:
        raise RunError(f"the scores became nan in epoch {epoch}")
    return evaluation


def case_table(fold: Fold, rank: NDArray[np.int32]) -> dict[str, NDArray[np.generic]]:
    """What statistics and reports need to know of each case, so that they never retrain."""
    cases: Cases = fold.scored
    clicks = np.zeros(len(cases), np.int64)
    for domain, catalogue in enumerate(fold.catalogues):
        known = (cases.domain == domain) & (cases.target >= 0)
        clicks[known] = catalogue.counts[cases.target[known]]
    return {
        "rank": rank,
        "domain": cases.domain,
        "group": cases.group,
        "repeat": cases.repeat,
        "input_length": cases.input_length,
        "target_clicks": clicks,
    }


def _sum_over_workers(values: NDArray[np.int64], placement: Placement) -> NDArray[np.int64]:
    if placement.workers == 1:
        return values
    total = torch.tensor(values, device=placement.device)
    dist.all_reduce(total)
    return total.cpu().numpy()
