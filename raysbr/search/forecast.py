"""About how long an experiment still needs, by its searches' budgets."""

from dataclasses import replace

from raysbr.record.schema import UNLIMITED
from raysbr.search.coordinator import Coordinator


def seconds_left(coordinator: Coordinator) -> float | None:
    """None until a trial has ended, unless the budget is in hours alone."""
    own = {plan.id for plan in coordinator.experiment.manifest.searches}
    searches = [each for each in coordinator.open_searches if each.plan.id in own]
    ended = {
        key: [trial for trial in each.tried if trial.status in ("completed", "pruned")]
        for key, each in coordinator.searches.items()
        if key in own
    }
    if not (everyones := [trial for trials in ended.values() for trial in trials]):
        by_hours = [each.budget.seconds_left for each in searches if each.plan.trials >= UNLIMITED]
        return max(by_hours[0], 0) if by_hours else None
    seconds = 0.0
    for search in searches:
        timed, to_fit = search.costs, coordinator.finals[search.plan.id].still_to_fit()
        if not ended[search.plan.id]:  # The other searches' trials stand in for its own.
            timed, to_fit = replace(timed, tried=everyones), everyones[-1:] * search.plan.final_fits
        seconds += search.budget.forecast(timed, to_fit)
    return seconds
