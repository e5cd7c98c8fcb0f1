"""How long a search's steps take. The scheduler and the progress line both read it here."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from raysbr.models.registry import is_neural
from raysbr.record.schema import SearchPlan, Trial

GROWTH = 1.25  # of a final fit's data over a trial's
NEWEST = 50  # trials whose times count for the usual one


@dataclass(frozen=True)
class Costs:
    """Seconds, as the trials that have run suggest them."""

    plan: SearchPlan
    tried: Sequence[Trial]
    objective: str
    slots: int = 1  # trials that run at once

    def whole_trial(self, model: str) -> float:
        """A trial that is not pruned. Until the model has run, similar models' trials tell."""
        guesses = {name: each.seconds for name, each in self.plan.models.items()}
        timed = [t for t in self.tried if t.epochs and is_neural(t.model) == is_neural(model)]
        timed = [trial for trial in timed if trial.model == model] or timed
        ratios = [_epoch(t) * int(t.params.get("epochs", 1)) / guesses[t.model] for t in timed]
        return guesses[model] * statistics.median(ratios or [1])

    def usual_trial(self) -> float:
        """A trial of this search, which may be pruned. It needs one that has ended."""
        ended = [trial for trial in self.tried if trial.epochs and trial.status != "running"]
        return statistics.mean(_epoch(trial) * len(trial.epochs) for trial in ended[-NEWEST:])

    def fit(self, trial: Trial) -> float:
        """One final fit of this trial's config."""
        each = statistics.median_low(epoch.seconds for epoch in trial.epochs)
        return GROWTH * each * trial.best_epoch(self.objective)

    def scoring(self, trial: Trial) -> float:
        return max(epoch.other_seconds for epoch in trial.epochs)

    @property
    def rounds(self) -> int:
        """How many of one config's final fits must follow each other."""
        return -(-self.plan.final_fits // self.slots)

    def alone(self, trial: Trial) -> float:
        """All final steps, if this trial wins by itself."""
        return self.rounds * self.fit(trial) + self.scoring(trial)

    def as_member(self, trial: Trial) -> float:
        """What this trial adds to an ensemble's final steps. It scores validation and the test."""
        fits = self.plan.final_fits
        return fits * self.fit(trial) / min(self.slots, 2 * fits) + 2 * self.scoring(trial)

    def choosing(self, candidates: Sequence[Trial], rival: Trial) -> float:
        """The choice of an ensemble: candidates score half of validation, and the rival all."""
        if not candidates:
            return 0
        return sum(map(self.scoring, candidates)) / 2 + self.scoring(rival)


def _epoch(trial: Trial) -> float:
    """The median one, since a process's first epoch also loads or compiles code."""
    return statistics.median_low(epoch.seconds + epoch.other_seconds for epoch in trial.epochs)
