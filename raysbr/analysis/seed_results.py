"""A winner's test results under one seed, over all of the test windows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysbr.metrics import OBJECTIVES, Metrics, mean_metrics, metric_named
from raysbr.record.experiment import Experiment
from raysbr.record.schema import SearchPlan, Trial

CaseTable = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class SeedResult:
    experiment: Experiment
    seed: int
    refits: list[Trial]  # one for each window, oldest first

    @cached_property
    def cases(self) -> CaseTable:
        tables = [self.experiment.cases(refit) for refit in self.refits]
        joined = {key: np.concatenate([each[key] for each in tables]) for key in tables[0]}
        window = np.repeat(np.arange(len(tables)), [len(each["rank"]) for each in tables])
        return joined | {
            "window": window,
            "group": joined["group"] * np.int64(len(tables)) + window,
        }

    @cached_property
    def by_window(self) -> list[Metrics]:
        """Each window's metrics. Those that its refit did not store come from the ranks."""
        found = [dict(refit.test or {}) for refit in self.refits]
        for place, metrics in enumerate(found):
            for name in (*OBJECTIVES, *self.experiment.view.metrics):
                if name not in metrics:
                    own = self.cases["window"] == place
                    cases = self.cases["rank"][own], self.cases["domain"][own]
                    metrics[name] = metric_named(name).mean(*cases)
        return found

    @property
    def metrics(self) -> Metrics:
        return mean_metrics(self.by_window) if len(self.refits) > 1 else self.by_window[0]


def seed_results(experiment: Experiment, search: SearchPlan) -> list[SeedResult]:
    """The winner's test results, by seed. A seed that lacks a window is left out."""
    refits = sorted(experiment.tested_refits(search.id), key=lambda refit: refit.fold.scored)
    runs = [
        SeedResult(experiment, s, [r for r in refits if r.seed == s]) for s in search.test_seeds
    ]
    return [run for run in runs if len(run.refits) == search.windows]
