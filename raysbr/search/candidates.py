"""The trials from which an ensemble is chosen."""

from collections.abc import Sequence

from raysbr.record.experiment import ranked
from raysbr.record.schema import SearchPlan, Trial

CANDIDATES = 10


def ensemble_candidates(plan: SearchPlan, tried: Sequence[Trial], objective: str) -> list[Trial]:
    """Each model's best trial, then each one's second, by the sessions that choose."""
    if plan.most_members < 2:
        return []

    def score(trial: Trial) -> float:
        epoch = trial.epochs[trial.best_epoch(objective) - 1]
        known = epoch.choosing_score
        return trial.best(objective)[objective] if known is None else known

    # POP reads no input, and would take the place of a model that does.
    ended = [t for t in ranked(tried, objective) if not t.barred and t.model != "pop"]
    by_model: dict[str, list[Trial]] = {}
    for trial in sorted(ended, key=lambda each: (-score(each), each.id)):
        by_model.setdefault(trial.model, []).append(trial)
    placed = [pair for own in by_model.values() for pair in enumerate(own)]
    placed.sort(key=lambda pair: (pair[0], -score(pair[1])))
    return [trial for _, trial in placed[: max(CANDIDATES, plan.most_members)]]
