"""Decides which trial runs next and which one stops. All that it knows is in the record."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count

from raysbr.errors import StorageError
from raysbr.record.experiment import Experiment, kept_folder, model_folder, ranked, trial_id
from raysbr.record.schema import FINALISTS, Progress, Screen, SearchPlan, Trial
from raysbr.search.allocation import models_in_turn, trial_seconds
from raysbr.search.configs import Configs
from raysbr.search.finals import Finals, member_seconds, reason_to_drop, refits
from raysbr.search.proposals import Point, Sampler, searched_defaults
from raysbr.search.pruning import Pruner
from raysbr.training.delivery import fault_of
from raysbr.training.diagnosis import has_stalled
from raysbr.versions import __version__

# A trial has failed after this many deaths in a row, with no epoch and no lost node between them.
ATTEMPTS = 3
MOST_ATTEMPTS = 20  # at one epoch in all, since a trial may itself be what ends its nodes


class Coordinator:
    def __init__(
        self,
        experiment: Experiment,
        plans: Sequence[SearchPlan],
        on_change: Callable[[Trial], None] = lambda trial: None,
        elapsed: Callable[[], float] = lambda: 0.0,
        sampler: Sampler | None = None,
    ) -> None:
        self.experiment, self.on_change, self.elapsed = experiment, on_change, elapsed
        self.sampler = sampler
        self.objective = experiment.manifest.objective
        self.plans = {plan.id: plan for plan in plans}
        self.tried = {plan.id: experiment.search_trials(plan.id) for plan in plans}
        self.open_plans = list(plans)
        self.models = {model for plan in plans for model in plan.spaces}
        self.deaths: dict[str, list[bool]] = {}  # since its last epoch: whether a node was lost
        self.attempted: set[str] = set()  # by this driver
        self.pruners: dict[tuple[str, str], Pruner] = {}
        self.busy: set[str] = set()
        self.slots = 1  # the most trials that have run at once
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
        if not self.has_work():
            return None
        trial = self.waiting.popleft()
        self.busy.add(trial.id)
        self.attempted.add(trial.id)
        self.slots = max(self.slots, len(self.busy))
        return trial

    def on_progress(self, key: str, progress: Progress) -> bool:
        """Record an epoch. Returns whether the trial goes on."""
        if progress.storage_error:
            raise StorageError(progress.storage_error)
        trial = self.experiment.trials[key]
        new_epochs = progress.epochs[len(trial.epochs) :]
        if __version__ not in trial.version.split(" and "):
            trial.version = f"{trial.version} and {__version__}" if trial.epochs else __version__
        trial.epochs = trial.epochs + new_epochs
        if new_epochs:
            self.deaths.pop(key, None)
        trial.hosts, trial.test, trial.error = progress.hosts, progress.test, progress.error
        trial.devices, trial.fit_check = progress.devices or trial.devices, progress.fit_check
        if progress.choice:
            trial.choice, trial.params = progress.choice, progress.choice.params
            trial.fold = trial.fold.with_threshold(trial.params["min_item_count"])
        trial.barred = self._too_slow(trial) or reason_to_drop(trial)
        if progress.done:
            trial.status = "failed" if progress.error else "completed"
        elif has_stalled(trial.curve(self.objective), trial.params.get("patience", 0)):
            trial.status = "completed"
        elif new_epochs and self._loses(trial):
            trial.status = "pruned"
        if trial.fit_check:
            self._check_delivery(trial.refits)
        self._save(trial)
        if trial.status != "running":
            self.busy.discard(key)
            self._drop_kept_models(self.plans[trial.search])
        return trial.status == "running"

    def on_death(self, key: str, cause: str, node_was_lost: bool = False) -> None:
        """The trial's process is gone. It goes on from its checkpoint, unless it is at fault."""
        deaths = self.deaths.setdefault(key, [])
        deaths.append(node_was_lost)
        self.busy.discard(key)
        trial = self.experiment.trials[key]
        is_at_fault = deaths[-ATTEMPTS:] == [False] * ATTEMPTS or len(deaths) >= MOST_ATTEMPTS
        if not is_at_fault:
            self.waiting.append(trial)
            return
        trial.status = "failed"
        trial.error = f"its process died {len(deaths)} times, as when memory runs out: {cause}"
        self._save(trial)

    def _check_delivery(self, winner: str | None) -> None:
        """Once both of a winner's saved fits have ended, withdraws a delivered one that is bad."""
        checked = {
            bool(trial.fold.scored): (trial, trial.fit_check)
            for trial in self.experiment.trials.values()
            if trial.refits == winner and trial.status == "completed" and trial.fit_check
        }
        if len(checked) < 2:
            return
        (delivered, ours), (_, theirs) = checked[False], checked[True]
        if fault := fault_of(ours, theirs):
            delivered.status, delivered.error = "failed", fault
            self._save(delivered)
            model_folder(self.experiment.folder, delivered).delete()

    def _save(self, trial: Trial) -> Trial:
        trial.started = trial.started or time.time()
        trial.ended = None if trial.status == "running" else time.time()
        self.experiment.save(trial)
        self.on_change(trial)
        return trial

    def _too_slow(self, trial: Trial) -> str | None:
        limit = self.plans[trial.search].max_latency_ms
        if limit and trial.latency_ms and trial.latency_ms > limit:
            return f"a request takes {trial.latency_ms:.3g} ms"
        return None

    def _loses(self, trial: Trial) -> bool:
        plan = self.plans[trial.search]
        if trial.refits:
            return False
        if plan.contenders and (trial.barred or self._seconds_to_search(plan) <= 0):
            return True
        own = [each for each in self.tried[plan.id] if each.model == trial.model]
        # A model's first trial always runs to the end: it is the yardstick of the search.
        if trial is own[0]:
            return False
        if (key := (plan.id, trial.model)) not in self.pruners:
            space = plan.spaces[trial.model]
            self.pruners[key] = Pruner(
                space.pruning, int(space.defaults.get("epochs", 1)), self.objective
            )
        return bool(trial.barred) or self.pruners[key].stops(trial, own)

    def _finals(self, plan: SearchPlan) -> Finals:
        return Finals(plan, self.tried[plan.id], self.objective, self.slots)

    def _seconds_left(self, plan: SearchPlan) -> float | None:
        return None if plan.hours is None else 3600 * plan.hours - self.elapsed()

    def _seconds_to_search(self, plan: SearchPlan) -> float:
        """`auto` keeps back the time of its final fits, and goes on until it has a winner."""
        if (left := self._seconds_left(plan)) is None:
            return math.inf
        if not plan.contenders:
            return left
        finals = self._finals(plan)
        has_begun = len(finals.tried) >= len(plan.contenders) or any(
            trial.status != "failed" and not trial.barred for trial in finals.tried
        )
        return left - finals.seconds if has_begun else math.inf

    def _in_turn(self) -> list[SearchPlan]:
        """The baselines follow the first trial, so that the others can be judged against them."""
        baselines = {plan.id for plan in self.experiment.manifest.baselines}
        has_begun = any(tried for key, tried in self.tried.items() if key not in baselines)
        return sorted(self.open_plans, key=lambda plan: (plan.id in baselines) != has_begun)

    def _new_trial(self) -> Trial | None:
        for plan in self._in_turn():
            if plan.tried_in and not self._has_ended(plan.tried_in, plan.model):
                continue
            if trial := self._add(plan):
                return trial
            if all(trial.status != "running" for trial in self.tried[plan.id]):
                is_cut_short = len(self.tried[plan.id]) < plan.trials and not plan.is_spent
                if plan.hours and is_cut_short and not plan.closed:
                    plan.closed = True
                    self.experiment.save_manifest()
                if final := self._ensemble(plan) or self._refit(plan):
                    return self._save(final)
                if not any(
                    trial.status == "running" and trial.search == plan.id
                    for trial in self.experiment.trials.values()
                ):
                    self.open_plans.remove(plan)
        return None

    def _has_ended(self, search: str, model: str) -> bool:
        """Whether the search's first trial of this model has."""
        first = next((trial for trial in self.tried[search] if trial.model == model), None)
        return first is not None and first.status != "running"

    def _untried_baseline(self, plan: SearchPlan, tried: Sequence[Trial]) -> str | None:
        """Under `auto`, the baselines are the first trials, and run whatever the budget."""
        models = (each.model for each in self.plans.values() if each.tried_in == plan.id)
        return next((m for m in models if all(trial.model != m for trial in tried)), None)

    def _add(self, plan: SearchPlan) -> Trial | None:
        """Under the lowest free number, so that a lost trial gets its own back."""
        tried = self.tried[plan.id]
        if plan.tried_in:
            return None
        number = next(n for n in count() if trial_id(plan.id, n) not in self.experiment.trials)
        if plan.one_at_a_time and any(trial.status == "running" for trial in tried):
            return None
        if model := self._untried_baseline(plan, tried[:number]):
            return self._begin(plan, number, model, searched_defaults(plan.spaces[model]))
        seconds = math.inf
        if 0 < number == len(tried):
            if len(tried) >= plan.trials or plan.closed or plan.is_spent:
                return None
            seconds = self._seconds_to_search(plan)
        earlier, models = tried[:number], [plan.model] * (seconds > 0)
        if plan.contenders:
            if seconds < math.inf:
                seconds = self._finals(plan).longest_trial(self._seconds_left(plan) or 0)
            in_turn = models_in_turn(plan, earlier, self.objective)
            models = [model for model in in_turn if trial_seconds(plan, tried, model) < seconds]
        configs = Configs(plan, self.objective, self.sampler)
        for model in models:
            if (searched := configs.next_point(model, earlier)) is not None:
                return self._begin(plan, number, model, searched)
        plan.is_spent = bool(models) and not plan.contenders
        return None

    def _begin(self, plan: SearchPlan, number: int, model: str, searched: Point) -> Trial:
        tried, params = self.tried[plan.id], plan.spaces[model].defaults | searched
        # A baseline's score is reported, so no other trial sets it a bar for all of validation.
        is_baseline = self._untried_baseline(plan, tried[:number]) == model
        trial = Trial(
            id=trial_id(plan.id, number),
            search=plan.id,
            model=model,
            params=params,
            seed=plan.seed,
            fold=plan.validation_fold.with_threshold(int(params["min_item_count"])),
            searched=searched,
            screen=self._screen(plan, [] if is_baseline else tried[:number]),
            kept_by=self.objective if plan.most_members > 1 else None,
        )
        tried.insert(number, trial)
        return self._save(trial)

    def _screen(self, plan: SearchPlan, tried: Sequence[Trial]) -> Screen | None:
        """The bar only rises, so whichever trial ends as a finalist has passed its own."""
        if not plan.screened_cases:
            return None
        reached = sorted(
            max(t.curve(self.objective)) for t in ranked(tried, self.objective) if not t.barred
        )
        bar = reached[-FINALISTS] if len(reached) >= FINALISTS else 0.0
        return Screen(cases=plan.screened_cases, objective=self.objective, bar=bar)

    def _ensemble(self, plan: SearchPlan) -> Trial | None:
        """One for each end of the search. Without time, an earlier one stays while it leads."""
        earlier = self.experiment.ensembles(plan.id)
        if plan.most_members + len(earlier) < 2:
            return None
        if earlier and earlier[-1].id.startswith(f"{self.tried[plan.id][-1].id}-"):
            if not self._is_due(earlier[-1]):
                return None
            earlier.pop()
        finals = self._finals(plan)
        ensemble = finals.ensemble(self._seconds_left(plan) if plan.contenders else None)
        for trial in earlier:
            if not trial.barred and (ensemble or finals.is_overtaken(trial)):
                trial.barred = "the search went on after it"
                self._save(trial)
        return ensemble

    def _refit(self, plan: SearchPlan) -> Trial | None:
        trials, winner = self.experiment.trials, self.experiment.winner(plan.id)
        if not winner or any(t.status == "running" for t in self.experiment.ensembles(plan.id)):
            return None
        seconds = member_seconds(winner)
        due: list[tuple[Trial, float]] = []
        for refit, members in refits(plan, winner, self.objective):
            if not self._is_due(refit):
                continue
            due += [pair for pair in zip(members, seconds, strict=True) if self._is_due(pair[0])]
            if not any(m.id in trials and trials[m.id].status == "running" for m in members):
                due.append((refit, -math.inf))
        if not due:
            return None
        # The longest first, or the last one to start would keep the others' slots waiting.
        trial, _ = max(due, key=lambda pair: pair[1])
        return trial

    def _is_due(self, step: Trial) -> bool:
        """An ensemble or a refit that failed under an earlier driver gets another chance."""
        earlier = self.experiment.trials.get(step.id)
        return earlier is None or (earlier.status == "failed" and step.id not in self.attempted)

    def _drop_kept_models(self, plan: SearchPlan) -> None:
        """Those of trials that can no longer join an ensemble, and of members that have."""
        if plan.most_members < 2:
            return
        finals, trials = self._finals(plan), self.experiment.trials
        needed = {trial.id for trial in [*finals.candidates, finals.winner] if trial}
        for key in (self.experiment.folder / "members").names():
            if key not in trials or key in needed or trials[key].status == "running":
                continue
            whole = trials.get(key.rpartition("-member")[0])
            if not trials[key].refits or (whole and whole.status == "completed"):
                kept_folder(self.experiment.folder, key).delete()
