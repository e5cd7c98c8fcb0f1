"""About how long an experiment still needs."""

import statistics
from collections import Counter

from raysbr.models.ensemble import ENSEMBLE
from raysbr.record.schema import UNLIMITED, SearchPlan, Trial
from raysbr.search.allocation import GROWTH
from raysbr.search.coordinator import Coordinator
from raysbr.search.finals import Finals

NEWEST = 50  # trials of a search whose times count


def seconds_left(coordinator: Coordinator) -> float | None:
    """None until a trial has ended, unless the budget is in hours."""
    experiment = coordinator.experiment
    own = {search.id for search in experiment.manifest.searches}
    plans = [plan for plan in coordinator.open_plans if plan.id in own]
    ended = {
        key: [t for t in tried if t.status != "running" and t.epochs][-NEWEST:]
        for key, tried in coordinator.tried.items()
        if key in own
    }
    if not (timed := [trial for trials in ended.values() for trial in trials]):
        hours = [plan.hours for plan in plans if plan.hours and plan.trials >= UNLIMITED]
        return max(3600 * hours[0] - coordinator.elapsed(), 0) if hours else None
    fitted = Counter(
        trial.search
        for trial in experiment.trials.values()
        if trial.refits and trial.model != ENSEMBLE and trial.status != "running"
    )
    return sum(
        _of_search(coordinator, plan, ended[plan.id] or timed, fitted[plan.id]) for plan in plans
    )


def _of_search(
    coordinator: Coordinator, plan: SearchPlan, timed: list[Trial], fitted: int
) -> float:
    tried = coordinator.tried[plan.id]
    trials = len(tried) if plan.closed or plan.is_spent else max(plan.trials, len(tried))
    trials -= sum(trial.status != "running" for trial in tried)
    searching = trials * statistics.mean(map(_seconds, timed)) / coordinator.slots
    fits = len(plan.test_seeds) * plan.windows + bool(plan.delivered_fold)
    longest_first = sorted(_fit_times(coordinator, plan, timed, trials > 0) * fits, reverse=True)
    fitting = GROWTH * sum(longest_first[0 if trials else fitted :]) / coordinator.slots
    if plan.hours is None:
        return searching + fitting
    left = max(3600 * plan.hours - coordinator.elapsed(), 0)
    return min(searching + fitting, left) if plan.contenders else min(searching, left) + fitting


def _fit_times(
    coordinator: Coordinator, plan: SearchPlan, timed: list[Trial], is_searching: bool
) -> list[float]:
    """Of each model that will be fitted again. In `auto`, they can differ a hundredfold."""
    experiment = coordinator.experiment
    if is_searching:
        finals = Finals(plan, coordinator.tried[plan.id], coordinator.objective)
        sources = finals.candidates[: plan.most_members]
    elif (winner := experiment.winner(plan.id)) and winner.choice:
        sources = [
            t for t in coordinator.tried[plan.id] if t.id in winner.choice.trials and t.epochs
        ]
    else:
        sources = [winner] if winner else []
    whole = [trial for trial in timed if trial.status == "completed"] or timed
    return list(map(_seconds, sources)) or [statistics.median(map(_seconds, whole))]


def _seconds(trial: Trial) -> float:
    """By its median epoch, since a process's first one also loads or compiles code."""
    return len(trial.epochs) * statistics.median_low(
        e.seconds + e.other_seconds for e in trial.epochs
    )
