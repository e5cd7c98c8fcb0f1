"""Decides which trial runs next and which one stops. All that it knows is in the record."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import count

from raysbr.errors import StorageError
from raysbr.record.experiment import Experiment, ranked, trial_id
from raysbr.record.schema import FINALISTS, Progress, Screen, SearchPlan, Trial
from raysbr.search.proposals import propose, searched_defaults
from raysbr.search.pruning import should_prune
from raysbr.training.diagnosis import has_stalled
from raysbr.versions import __version__

ATTEMPTS = 3  # a trial whose process dies this often, as when it is out of memory, has failed


class Coordinator:
    def __init__(
        self,
        experiment: Experiment,
        plans: Sequence[SearchPlan],
        on_change: Callable[[Trial], None] = lambda trial: None,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self.experiment, self.on_change, self.out_of_time = experiment, on_change, out_of_time
        self.objective = experiment.manifest.objective
        self.plans = {plan.id: plan for plan in plans}
        self.tried = {plan.id: experiment.search_trials(plan.id) for plan in plans}
        self.open_plans = list(plans)
        self.deaths: Counter[str] = Counter()
        for tried in self.tried.values():
            # Where nothing got going, the cause may have been the machine, and be mended by now.
            if all(trial.status == "failed" and not trial.epochs for trial in tried):
                for trial in tried:
                    trial.status, trial.error = "running", None
        self.waiting = deque(
            trial
            for trial in experiment.trials.values()
            if trial.status == "running" and trial.search in self.plans
        )

    def has_work(self) -> bool:
        if not self.waiting and (trial := self._new_trial()):
            self.waiting.append(trial)
        return bool(self.waiting)

    def next_trial(self) -> Trial | None:
        """None means that nothing can start until a running trial ends."""
        return self.waiting.popleft() if self.has_work() else None

    def on_progress(self, key: str, progress: Progress) -> bool:
        """Record an epoch. Returns whether the trial goes on."""
        if progress.storage_error:
            raise StorageError(progress.storage_error)
        trial = self.experiment.trials[key]
        new_epochs = progress.epochs[len(trial.epochs) :]
        if __version__ not in trial.version.split(" and "):
            trial.version = f"{trial.version} and {__version__}" if trial.epochs else __version__
        trial.epochs = trial.epochs + new_epochs
        trial.hosts, trial.test, trial.error = progress.hosts, progress.test, progress.error
        if progress.done:
            trial.status = "failed" if progress.error else "completed"
        elif has_stalled(trial.curve(self.objective), trial.params.get("patience", 0)):
            trial.status = "completed"
        elif new_epochs and self._loses(trial):
            trial.status = "pruned"
        self._save(trial)
        return trial.status == "running"

    def on_death(self, key: str, cause: str) -> None:
        """The trial's process is gone. It goes on from its checkpoint, a few times."""
        self.deaths[key] += 1
        trial = self.experiment.trials[key]
        if self.deaths[key] < ATTEMPTS:
            self.waiting.append(trial)
            return
        trial.status = "failed"
        trial.error = f"its process died {ATTEMPTS} times, perhaps out of memory: {cause}"
        self._save(trial)

    def _save(self, trial: Trial) -> Trial:
        trial.started = trial.started or time.time()
        trial.ended = None if trial.status == "running" else time.time()
        self.experiment.save(trial)
        self.on_change(trial)
        return trial

    def _loses(self, trial: Trial) -> bool:
        tried = self.tried[trial.search]
        # The defaults always run to the end: they are the yardstick of the search.
        if trial.refits or trial is tried[0]:
            return False
        rivals = (t.curve(self.objective) for t in tried if t is not trial and t.status != "failed")
        rule = self.plans[trial.search].space.pruning
        return should_prune(trial.curve(self.objective), rivals, rule)

    def _new_trial(self) -> Trial | None:
        for plan in list(self.open_plans):
            tried = self.tried[plan.id]
            has_gap = bool(tried) and tried[-1].id != trial_id(plan.id, len(tried) - 1)
            if not tried or has_gap or (len(tried) < plan.trials and not self.out_of_time()):
                return self._add(plan)
            if all(trial.status != "running" for trial in tried):
                if refit := self._refit(plan):
                    return self._save(refit)
                self.open_plans.remove(plan)
        return None

    def _add(self, plan: SearchPlan) -> Trial:
        """Under the lowest free number, so that a lost trial gets its own back."""
        tried = self.tried[plan.id]
        number = next(n for n in count() if trial_id(plan.id, n) not in self.experiment.trials)
        tried.insert(number, self._proposal(plan, tried[:number]))
        return self._save(tried[number])

    def _proposal(self, plan: SearchPlan, tried: Sequence[Trial]) -> Trial:
        space = plan.space
        done = [trial.searched for trial in tried]
        if not tried:
            searched = searched_defaults(space)
        elif starts := [point for point in plan.starts if point not in done]:
            searched = starts[0]
        else:
            searched = propose(space, tried, self.objective, plan.seed)
        params = space.defaults | searched
        return Trial(
            id=trial_id(plan.id, len(tried)),
            search=plan.id,
            model=plan.model,
            params=params,
            seed=plan.seed,
            fold=plan.validation_fold.with_threshold(int(params["min_item_count"])),
            searched=searched,
            screen=self._screen(plan, tried),
        )

    def _screen(self, plan: SearchPlan, tried: Sequence[Trial]) -> Screen | None:
        """The bar only rises, so whichever trial ends as a finalist has passed its own."""
        if not plan.screened_cases:
            return None
        reached = sorted(max(t.curve(self.objective)) for t in ranked(tried, self.objective))
        bar = reached[-FINALISTS] if len(reached) >= FINALISTS else 0.0
        return Screen(cases=plan.screened_cases, objective=self.objective, bar=bar)

    def _refit(self, plan: SearchPlan) -> Trial | None:
        for winner in ranked(self.tried[plan.id], self.objective)[:1]:
            refits = [(f"refit{seed}", seed, plan.test_fold) for seed in plan.test_seeds]
            if plan.delivered_fold:
                refits.append(("delivered", plan.seed, plan.delivered_fold))
            for name, seed, fold in refits:
                refit = Trial(
                    id=f"{winner.id}-{name}",
                    search=plan.id,
                    model=plan.model,
                    params=winner.params,
                    seed=seed,
                    fold=fold.with_threshold(winner.params["min_item_count"]),
                    refits=winner.id,
                    stop_after=winner.best_epoch(self.objective),
                    saves_model=plan.saves_model,
                )
                earlier = self.experiment.trials.get(refit.id)
                # A refit that failed under an earlier driver gets another chance.
                retry = earlier and earlier.status == "failed" and refit.id not in self.deaths
                if earlier is None or retry:
                    self.deaths[refit.id] = 0
                    return refit
        return None
