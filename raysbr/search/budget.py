"""What a search's trials and hours still allow, and how long it still needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from raysbr.record.experiment import best_of
from raysbr.record.schema import SearchPlan, Trial
from raysbr.search.candidates import ensemble_candidates
from raysbr.search.costs import GROWTH, Costs

CLOSING_SECONDS = 20  # for the report and MLflow
ENSEMBLE_SHARE = 1 / 3  # of the hours, at the most
PARTNER_ROOM = 1.5  # times a dear winner's own final fits, where that is more


@dataclass(frozen=True)
class Budget:
    """A search's budget at one moment."""

    costs: Costs
    elapsed: float

    @property
    def plan(self) -> SearchPlan:
        return self.costs.plan

    @cached_property
    def winner(self) -> Trial | None:
        return best_of(self.costs.tried, self.costs.objective)

    @cached_property
    def candidates(self) -> list[Trial]:
        return ensemble_candidates(self.plan, self.costs.tried, self.costs.objective)

    @property
    def seconds_left(self) -> float:
        return math.inf if self.plan.hours is None else 3600 * self.plan.hours - self.elapsed

    @property
    def trials_left(self) -> int:
        if self.plan.closed or self.plan.is_spent:
            return 0
        return max(self.plan.trials - len(self.costs.tried), 0)

    @property
    def ends_in_time(self) -> bool:
        """Whether the hours are for everything, and not only for starting trials."""
        return self.plan.hours is not None and self.plan.hours_cover_finals

    def allows(self, model: str) -> bool:
        """Whether another trial of this model may start."""
        if not self.trials_left:
            return False
        if not self.ends_in_time:
            return self.seconds_left > 0
        if not self._has_begun:
            return True
        # The trial may win, and then needs final fits of its own.
        if_it_wins = (self.seconds_left - CLOSING_SECONDS) / (1 + GROWTH * self.costs.rounds)
        return self.costs.whole_trial(model) < min(self.seconds_left - self._reserve, if_it_wins)

    @property
    def stops_running_trials(self) -> bool:
        return self.ends_in_time and self._has_begun and self.seconds_left <= self._reserve

    def for_members(self, rival: Trial) -> float:
        """The seconds that an ensemble's final fits may take. 0 leaves no time to choose one."""
        if not self.ends_in_time:
            return math.inf
        left = self.seconds_left - self.costs.choosing(self.candidates, rival) - CLOSING_SECONDS
        if left < self.costs.alone(rival) / 2:
            return 0
        # The best trial is fitted in any case, so it is never too dear, nor are cheap partners.
        return max(left, 1.1 * self.costs.as_member(rival))

    def forecast(self, timed: Costs, to_fit: Sequence[Trial]) -> float:
        """The seconds that the search still needs.

        `timed` has trials that have ended, and `to_fit` a trial for each final fit that is to come.
        """
        running = sum(trial.status == "running" for trial in self.costs.tried)
        trials = self.trials_left + running
        searching = trials * timed.usual_trial() / timed.slots
        fitting = sum(timed.fit(trial) + timed.scoring(trial) for trial in to_fit) / timed.slots
        left = max(self.seconds_left, 0)
        if self.ends_in_time:
            return min(searching + fitting, left)
        return min(searching, left) + fitting

    @cached_property
    def _has_begun(self) -> bool:
        """Until a trial may win, or each model has had one, the search goes on at any hour."""
        tried = self.costs.tried
        may_win = any(trial.status != "failed" and not trial.barred for trial in tried)
        return may_win or len(tried) >= len(self.plan.models)

    @cached_property
    def _reserve(self) -> float:
        """The seconds that are kept back for what follows the search."""
        if self.winner is None:
            return 0
        members = map(self.costs.as_member, self.candidates[: self.plan.most_members])
        together = self.costs.choosing(self.candidates, self.winner) + sum(members)
        alone = self.costs.alone(self.winner)
        most = max(ENSEMBLE_SHARE * 3600 * (self.plan.hours or 0), PARTNER_ROOM * alone)
        return CLOSING_SECONDS + max(alone, min(together, most))
