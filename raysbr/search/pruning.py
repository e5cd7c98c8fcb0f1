"""Which trials stop early. It is decided from the record, so that it survives a restart."""

import math
from collections.abc import Iterable, Sequence

import optuna
from optuna.trial import TrialState

from raysbr.record.schema import Trial
from raysbr.spaces.space import Pruning

MEDIAN_NEEDS = 3  # completed trials


def loses_under_asha(
    curve: Sequence[float], rivals: Iterable[Sequence[float]], rule: Pruning
) -> bool:
    """Whether a trial stops after its latest epoch. Curves are compared by their best so far."""
    epoch, rung = len(curve), rule.grace_epochs
    while rung < epoch:
        rung *= rule.reduction_factor
    if rung != epoch:
        return False
    reached = [max(rival[:epoch]) for rival in rivals if len(rival) >= epoch]
    better = sum(value > max(curve) for value in reached)
    return better >= math.ceil((len(reached) + 1) / rule.reduction_factor)


class Pruner:
    """Judges the trials of one space."""

    def __init__(self, rule: Pruning, epochs: int, objective: str) -> None:
        self.rule, self.objective = rule, objective
        self.kind = rule.kind if rule.enabled else "none"
        self.heard: dict[str, tuple[optuna.Trial, int] | None] = {}  # None once it has ended
        pruner: optuna.pruners.BasePruner = optuna.pruners.MedianPruner(
            MEDIAN_NEEDS, n_warmup_steps=rule.grace_epochs
        )
        if self.kind == "hyperband":
            most = max(epochs, rule.grace_epochs)
            pruner = optuna.pruners.HyperbandPruner(rule.grace_epochs, most, rule.reduction_factor)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # Hyperband draws a trial's bracket from the study's name and the trial's number.
        self.study = optuna.create_study(
            study_name="raysbr",
            direction="maximize",
            sampler=optuna.samplers.RandomSampler(),
            pruner=pruner,
        )

    def stops(self, trial: Trial, tried: Sequence[Trial]) -> bool:
        """`tried` holds the trial too."""
        if self.kind == "none":
            return False
        if self.kind == "asha":
            rivals = (t for t in tried if t is not trial and t.status != "failed" and not t.barred)
            curves = (rival.curve(self.objective) for rival in rivals)
            return loses_under_asha(trial.curve(self.objective), curves, self.rule)
        for each in tried:
            if each.id not in self.heard:
                self.heard[each.id] = self.study.ask(), 0
            if each is not trial:
                self._report(each)
        return self._report(trial)

    def _report(self, trial: Trial) -> bool:
        """Tells Optuna the epochs that it has not heard of, and returns its last verdict."""
        if (heard := self.heard[trial.id]) is None:
            return False
        (theirs, known), loses = heard, False
        curve = [] if trial.barred else trial.curve(self.objective)
        for epoch in range(known + 1, len(curve) + 1):
            theirs.report(max(curve[:epoch]), epoch)
            loses = theirs.should_prune()
        self.heard[trial.id] = (theirs, len(curve)) if trial.status == "running" else None
        if trial.status == "completed" and curve:
            self.study.tell(theirs, max(curve))
        elif trial.status != "running":
            self.study.tell(theirs, state=TrialState.PRUNED)
        return loses
