"""The check on a model that is delivered, which has no held-out cases left to be scored on."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from raysbr.data.dataset import CaseRules, FoldSpec, Log, Period
from raysbr.data.protocol.folds import fold_with_vocabulary
from raysbr.metrics import Metrics, metric_label
from raysbr.models.base import Model
from raysbr.record.schema import FitCheck
from raysbr.training.devices import Placement
from raysbr.training.evaluation import evaluate

SAMPLED_CASES = 2000
CHECKED_METRICS = ("recall_at_20", "mrr_at_20")
FAR_WORSE = 0.7  # of the other model's score
STANDARD_ERRORS = 4  # so many, since the cases of one session are alike
CAUSES = "Look for wrong times, or a flood of odd events, at the end of the log"


def score_sample(
    model: Model,
    log: Log,
    targets: NDArray[np.bool_],
    min_prefix: int,
    placement: Placement | None = None,
) -> Metrics | None:
    """The model's scores on a sample of the cases with these targets, or None if there are none.

    The sample does not depend on the model.
    """
    period = np.where(targets, Period.TEST, Period.TRAIN).astype(np.int8)
    spec = FoldSpec.scoring(Period.TEST, CaseRules(1, min_prefix, score_unknown=True))
    fold = fold_with_vocabulary(replace(log, period=period), model.catalogues, spec)
    if not len(fold.scored):
        return None
    fold = fold.sampled(SAMPLED_CASES)
    if not np.isin(model.scored_domains, fold.scored.domain).all():
        return None
    metrics = evaluate(model, fold, placement).metrics
    return {key: metrics[key] for key in (*CHECKED_METRICS, "cases")}


def fault_of(delivered: FitCheck, tested: FitCheck) -> str | None:
    """Why a sweep's fit on all of the log must not be delivered, if it must not.

    A model that favours new clicks rightly forgets the shared cases, and then does as well on its
    own newest ones.
    """
    worse = shortfall(delivered.shared, tested.shared)
    if not worse or (delivered.newest and not shortfall(delivered.newest, tested.shared)):
        return None
    return (
        f"it is far worse than the tested model on cases that both have fitted: {worse}. {CAUSES}"
    )


def shortfall(ours: Metrics | None, theirs: Metrics | None) -> str | None:
    """Both scores in words, if ours are far worse than theirs, and by more than chance."""
    if not (ours and theirs):
        return None
    for metric in CHECKED_METRICS:
        # No value between 0 and 1 varies more than a coin with the same mean.
        variance = sum(each[metric] * (1 - each[metric]) / each["cases"] for each in (ours, theirs))
        is_certain = theirs[metric] - ours[metric] > STANDARD_ERRORS * math.sqrt(variance)
        if is_certain and ours[metric] < FAR_WORSE * theirs[metric]:
            return (
                f"its {metric_label(metric)} is {100 * ours[metric]:.2f}, "
                f"against {100 * theirs[metric]:.2f}"
            )
    return None
