"""What a sweep, an ablation or a comparison returns."""

from dataclasses import dataclass

import pandas as pd

from raysbr.analysis.result_types import ExperimentResult
from raysbr.models.registry import short_name
from raysbr.record.experiment import Experiment
from raysbr.serving.loading import load_from
from raysbr.serving.recommender import Recommender


@dataclass(frozen=True, repr=False)
class Result:
    experiment: Experiment
    result: ExperimentResult  # what `--json` prints

    def __repr__(self) -> str:
        return f"<{self.result['kind']} {self.name}: {self.result['outcomes']}>"

    def _repr_html_(self) -> str:
        from raysbr.report.page import notebook_html

        return notebook_html(self.experiment, self.result)

    @property
    def name(self) -> str:
        return self.experiment.manifest.name

    @property
    def trials(self) -> pd.DataFrame:
        """Params and best-epoch validation metrics, in the leaderboard's order."""
        objective = self.experiment.manifest.objective
        rows = [
            {
                "trial": trial.id,
                "model": short_name(trial.model),
                "status": trial.status,
                "cannot_win": trial.barred,
                "seed": trial.seed,
                objective: None,
            }
            | (trial.best(objective) if trial.epochs and not trial.error else {})
            | trial.params
            | {"epochs_run": len(trial.epochs), "seconds": trial.seconds, "error": trial.error}
            | {"latency_ms": trial.latency_ms, "device": ", ".join(dict.fromkeys(trial.devices))}
            for trial in self.experiment.standings()
        ]
        return pd.DataFrame(rows).drop(columns="domains", errors="ignore")

    @property
    def rows(self) -> pd.DataFrame:
        """An ablation's or a comparison's differences, intervals and verdicts."""
        return pd.json_normalize(self.result.get("rows", []))

    @property
    def curves(self) -> pd.DataFrame:
        return pd.DataFrame(self.result.get("curves", []))

    @property
    def effects(self) -> pd.DataFrame:
        """A sweep's effects, with a row for each value of each explored key."""
        effects = self.result.get("effects", {})
        return pd.DataFrame([{"key": key, **row} for key in effects for row in effects[key]])

    def recommender(self, trust_code: bool = False, tested: bool = False) -> Recommender:
        return load_from(self.experiment, trust_code, tested)
