"""A sweep's stages: it settles the other keys, and then runs a design over the explored ones."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from raysbr.record.experiment import best_of
from raysbr.record.schema import SearchPlan, Trial, design_rows
from raysbr.search.budget import Budget
from raysbr.search.proposals import Point, searched_defaults
from raysbr.spaces.design import (
    DESIGN_SHARE,
    LARGEST_SHARE,
    SETTLING_SHARE,
    balanced_rows,
    fewest_rows,
    fewest_trials,
    indicators,
)


class Exploring:
    """Its methods take the search's trials so far, and so decide alike after a restart."""

    def __init__(self, plan: SearchPlan, objective: str) -> None:
        self.plan, self.objective = plan, objective
        self.sizes = [len(values) for values in plan.explored.values()]
        self._endless = balanced_rows(self.sizes, plan.seed)
        self._rows: list[list[int]] = []

    def is_due(self, tried: Sequence[Trial], budget: Budget, is_spent: bool = False) -> bool:
        """Whether the next trial is the design's. `is_spent`: the sampler has no new config."""
        if not self.sizes:
            return False
        plan, fewest = self.plan, fewest_rows(self.sizes)
        share_of_hours = budget.elapsed / (3600 * plan.hours) if plan.hours else 0
        if designed := sum(trial.in_design for trial in tried):
            is_in_time = share_of_hours < SETTLING_SHARE + DESIGN_SHARE
            return designed < fewest or (designed < DESIGN_SHARE * plan.trials and is_in_time)
        has_settled = len(tried) >= SETTLING_SHARE * plan.trials or share_of_hours >= SETTLING_SHARE
        return (has_settled or is_spent) and self._has_room(tried, budget)

    def waits(self, tried: Sequence[Trial], is_due: bool) -> bool:
        """A stage starts from the best of the one before it, which must therefore have ended."""
        if not is_due:
            return any(trial.in_design and trial.status == "running" for trial in tried)
        has_begun = any(trial.in_design for trial in tried)
        return not has_begun and any(trial.status == "running" for trial in tried)

    def next_row(self, tried: Sequence[Trial]) -> tuple[Point, int]:
        """The design's next config and its seed. Each has its own, so that effects allow for it."""
        row = sum(trial.in_design for trial in tried)
        self._rows += islice(self._endless, max(row + 1 - len(self._rows), 0))
        return self._point(self._rows[row], tried), self.plan.seed + 1 + row

    def best_combination(self, tried: Sequence[Trial]) -> list[Point]:
        """Right after the design, each key at its best value: a config that it may not have had."""
        if not (tried and tried[-1].in_design):
            return []
        ended, rows = design_rows(self.plan, tried)
        if not ended:
            return []
        scores = np.array([max(trial.curve(self.objective)) for trial in ended])
        columns = indicators(rows, self.sizes)
        effects = np.linalg.lstsq(columns, scores - scores.mean(), rcond=1e-9)[0]
        effects[~columns.any(0)] = -np.inf  # The value's trials all failed.
        by_key = np.split(effects, np.cumsum(self.sizes)[:-1])
        return [self._point([int(each.argmax()) for each in by_key], tried)]

    def _has_room(self, tried: Sequence[Trial], budget: Budget) -> bool:
        """A design that is cut short says nothing, so it begins only if it can end."""
        plan, fewest = self.plan, fewest_rows(self.sizes)
        if plan.trials < max(fewest_trials(self.sizes), len(tried) + fewest):
            return False
        if plan.hours is None:
            return True
        seconds = fewest * budget.costs.whole_trial(plan.model) / budget.costs.slots
        return seconds <= min(budget.seconds_left, LARGEST_SHARE * 3600 * plan.hours)

    def _point(self, row: Sequence[int], tried: Sequence[Trial]) -> Point:
        space, explored = self.plan.space, self.plan.explored
        wanted = self._held(tried) | {
            key: values[place] for (key, values), place in zip(explored.items(), row, strict=True)
        }
        point: Point = {}
        for key, dimension in space.search.items():
            if key in wanted and dimension.applies(space.defaults | point):
                point[key] = wanted[key]
        return point

    def _held(self, tried: Sequence[Trial]) -> Point:
        """The best config before the design, changed only where an explored key needs it."""
        space = self.plan.space
        first = next((place for place, trial in enumerate(tried) if trial.in_design), len(tried))
        settled = best_of(tried[:first], self.objective)
        held = dict(settled.searched if settled else searched_defaults(space))
        for key in self.plan.explored:
            held |= _meeting(space.search[key].when, space.defaults | held)
        return held


def _meeting(conditions: Mapping[str, Sequence[Any]], params: Mapping[str, Any]) -> Point:
    return {key: values[0] for key, values in conditions.items() if params[key] not in values}
