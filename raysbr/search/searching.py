"""One search under way: its trials on validation, and the next of them."""

from collections.abc import Callable, Sequence
from itertools import count

from raysbr.record.experiment import Experiment, ranked, trial_id
from raysbr.record.schema import FINALISTS, Screen, SearchPlan, Trial
from raysbr.search.budget import Budget
from raysbr.search.configs import Configs
from raysbr.search.costs import Costs
from raysbr.search.exploring import Exploring
from raysbr.search.proposals import Point, Sampler, searched_defaults
from raysbr.search.turns import models_in_turn


class Search:
    def __init__(
        self,
        experiment: Experiment,
        plan: SearchPlan,
        elapsed: Callable[[], float],
        baselines: Sequence[str] = (),
        sampler: Sampler | None = None,
    ) -> None:
        """`baselines` are models whose defaults come first, whatever the budget."""
        self.experiment, self.plan = experiment, plan
        self.elapsed, self.baselines = elapsed, baselines
        self.objective = experiment.manifest.objective
        self.configs = Configs(plan, self.objective, sampler)
        self.exploring = Exploring(plan, self.objective)
        self.tried = experiment.search_trials(plan.id)
        self.slots = 1  # the most trials that have run at once

    @property
    def costs(self) -> Costs:
        return Costs(self.plan, self.tried, self.objective, self.slots)

    @property
    def budget(self) -> Budget:
        return Budget(self.costs, self.elapsed())

    @property
    def is_running(self) -> bool:
        return any(trial.status == "running" for trial in self.tried)

    def first_of(self, model: str) -> Trial | None:
        return next((trial for trial in self.tried if trial.model == model), None)

    def new_trial(self) -> Trial | None:
        """The next trial, under the lowest free number, so that a lost one gets its own back."""
        plan = self.plan
        if plan.tried_in or (plan.one_at_a_time and self.is_running):
            return None
        number = next(n for n in count() if trial_id(plan.id, n) not in self.experiment.trials)
        earlier = self.tried[:number]
        for model in self.baselines:
            if all(trial.model != model for trial in earlier):
                # Its score is reported, so no other trial sets it a bar for all of validation.
                return self._add(number, model, searched_defaults(plan.spaces[model]), rivals=[])
        budget, is_owed = self.budget, number == 0 or number < len(self.tried)
        if not (is_owed or budget.trials_left):
            return None
        models = models_in_turn(budget.costs, earlier)
        allowed = [model for model in models if is_owed or budget.allows(model)]
        is_design = bool(allowed) and self.exploring.is_due(earlier, budget)
        if self.exploring.waits(earlier, is_design):
            return None
        if not is_design:
            preferred = self.exploring.best_combination(earlier)
            for model in allowed:
                if (searched := self.configs.next_point(model, earlier, preferred)) is not None:
                    return self._add(number, model, searched, rivals=earlier)
            if not (allowed and self.exploring.is_due(earlier, budget, is_spent=True)):
                plan.is_spent = len(allowed) == len(plan.models)
                return None
        return self._design_trial(number, earlier)

    def close(self) -> None:
        """Records that its hours ran out, so that a restart does not search on."""
        if self.plan.hours and self.budget.trials_left:
            self.plan.closed = True
            self.experiment.save_manifest()

    def _design_trial(self, number: int, earlier: Sequence[Trial]) -> Trial | None:
        if self.exploring.waits(earlier, is_due=True):
            return None
        searched, seed = self.exploring.next_row(earlier)
        trial = self._add(number, self.plan.model, searched, rivals=earlier)
        trial.in_design, trial.seed = True, seed
        return trial

    def _add(self, number: int, model: str, searched: Point, rivals: Sequence[Trial]) -> Trial:
        plan, params = self.plan, self.plan.spaces[model].defaults | searched
        trial = Trial(
            id=trial_id(plan.id, number),
            search=plan.id,
            number=number,
            model=model,
            params=params,
            seed=plan.seed,
            fold=plan.validation_fold.with_threshold(int(params["min_item_count"])),
            objective=self.objective,
            searched=searched,
            screen=self._screen(rivals),
            keeps_model=plan.most_members > 1,
        )
        self.tried.insert(number, trial)
        return trial

    def _screen(self, rivals: Sequence[Trial]) -> Screen | None:
        """The bar only rises, so whichever trial ends as a finalist has passed its own."""
        if not self.plan.screened_cases:
            return None
        reached = sorted(
            max(t.curve(self.objective)) for t in ranked(rivals, self.objective) if not t.barred
        )
        bar = reached[-FINALISTS] if len(reached) >= FINALISTS else 0.0
        return Screen(cases=self.plan.screened_cases, bar=bar)
