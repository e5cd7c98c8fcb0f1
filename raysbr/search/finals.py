"""What follows a search: the choice of an ensemble, and the winner's final fits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from raysbr.models.ensemble import ENSEMBLE, EnsembleConfig, Member
from raysbr.record.experiment import member_id, model_folder, trial_id
from raysbr.record.schema import Candidate, Pool, Role, Trial
from raysbr.search.attempts import Attempts
from raysbr.search.searching import Search
from raysbr.training.delivery import fault_of


class FinalFit(NamedTuple):
    whole: Trial
    members: list[Trial]  # of an ensemble, which must end before the whole starts


class Finals:
    def __init__(self, search: Search, attempts: Attempts, save: Callable[[Trial], None]) -> None:
        self.search, self.attempts, self.save = search, attempts, save
        self.experiment, self.plan, self.objective = (
            search.experiment,
            search.plan,
            search.objective,
        )

    def new_trial(self) -> Trial | None:
        """The next step after the search, or None while none can start."""
        return self._ensemble() or self._final_fit()

    def fits(self) -> Iterator[FinalFit]:
        """The current winner's final fits, whether or not they have run."""
        plan, winner = self.plan, self.experiment.winner(self.plan.id)
        if winner is None:
            return
        folds = []
        for seed in plan.test_seeds:
            for place, fold in enumerate(plan.test_folds):
                name = f"refit{seed}-window{place + 1}" if place else f"refit{seed}"
                folds.append((Role.TESTED, name, seed, fold))
        if plan.delivered_fold:
            folds.append((Role.DELIVERED, "delivered", plan.seed, plan.delivered_fold))
        members = []
        if winner.role == Role.ENSEMBLE:
            members = EnsembleConfig.parse(winner.params, winner.id).members
        # A baseline's winner may also be that of the search which tried it.
        stem = trial_id(plan.id, 0) if plan.tried_in else winner.id
        for role, name, seed, fold in folds:
            whole = Trial(
                id=f"{stem}-{name}",
                search=plan.id,
                number=winner.number,
                role=role,
                parent=winner.id,
                model=winner.model,
                params=winner.params,
                seed=seed,
                fold=fold.with_threshold(winner.params["min_item_count"]),
                objective=self.objective,
                stop_after=winner.best_epoch(self.objective),
                saves_model=plan.saves_model and fold not in plan.test_folds[:-1],
            )
            yield FinalFit(whole, [_member_fit(whole, *each) for each in enumerate(members)])

    def still_to_fit(self) -> list[Trial]:
        """For each final fit that has not ended, the trial on validation that has its config."""
        budget, winner = self.search.budget, self.experiment.winner(self.plan.id)
        if winner is None or self.search.is_running or budget.trials_left:
            likely = budget.candidates[: self.plan.most_members] or filter(None, [budget.winner])
            return list(likely) * self.plan.final_fits
        trials = self.experiment.trials
        sources = [trials.get(key) for key in winner.choice.trials] if winner.choice else [winner]
        return [
            source
            for whole, members in self.fits()
            for fit, source in zip(members or [whole], sources, strict=True)
            if source and source.epochs and trials.get(fit.id, fit).status == "running"
        ]

    def check_delivery(self, ended: Trial) -> None:
        """Once both of a winner's saved fits have ended, withdraws a delivered one that is bad."""
        checked = {
            trial.role: (trial, trial.fit_check)
            for trial in self.experiment.trials.values()
            if trial.parent == ended.parent and trial.status == "completed" and trial.fit_check
        }
        if len(checked) < 2:
            return
        (delivered, ours), (_, theirs) = checked[Role.DELIVERED], checked[Role.TESTED]
        if fault := fault_of(ours, theirs):
            delivered.status, delivered.error = "failed", fault
            self.save(delivered)
            model_folder(self.experiment.folder, delivered).delete()

    def _ensemble(self) -> Trial | None:
        """One for each end of the search. Without time, an earlier one stays while it leads."""
        earlier = self.experiment.ensembles(self.plan.id)
        if self.plan.most_members + len(earlier) < 2:
            return None
        last = self.search.tried[-1]
        if earlier and earlier[-1].parent == last.id and not self.attempts.is_due(earlier.pop()):
            return None
        ensemble = self._choosing_trial(last)
        for trial in earlier:
            if not trial.barred and (ensemble or self._is_overtaken(trial)):
                trial.barred = "the search went on after it"
                self.save(trial)
        return ensemble

    def _choosing_trial(self, last: Trial) -> Trial | None:
        """None if there is too little to choose from, or no time."""
        budget = self.search.budget
        if (rival := budget.winner) is None or len(budget.candidates) < 2:
            return None
        if not (seconds := budget.for_members(rival)):
            return None
        pool = Pool(
            candidates=list(map(self._candidate, budget.candidates)),
            rival=self._candidate(rival),
            most_members=self.plan.most_members,
            max_latency_ms=self.plan.max_latency_ms,
            most_seconds=seconds if seconds < math.inf else None,
        )
        return Trial(
            id=f"{last.id}-{ENSEMBLE}",
            search=self.plan.id,
            number=last.number,
            role=Role.ENSEMBLE,
            parent=last.id,
            model=ENSEMBLE,
            params={},
            seed=self.plan.seed,
            fold=rival.fold,
            objective=self.objective,
            pool=pool,
        )

    def _candidate(self, trial: Trial) -> Candidate:
        epochs = trial.best_epoch(self.objective)
        return Candidate(
            trial=trial.id,
            member=Member(model=trial.model, params=trial.params, epochs=epochs),
            latency_ms=trial.latency_ms or 0,
            final_seconds=self.search.costs.as_member(trial),
        )

    def _is_overtaken(self, ensemble: Trial) -> bool:
        both = (ensemble, self.search.budget.winner)
        scores = [trial.confirmed(self.objective) for trial in both if trial and trial.epochs]
        values = [each[self.objective] for each in scores if each]
        return len(values) == 2 and values[1] > values[0]

    def _final_fit(self) -> Trial | None:
        trials, winner = self.experiment.trials, self.experiment.winner(self.plan.id)
        if not winner or any(
            t.status == "running" for t in self.experiment.ensembles(self.plan.id)
        ):
            return None
        seconds = _expected_seconds(winner)
        due: list[tuple[Trial, float]] = []
        for whole, members in self.fits():
            if not self.attempts.is_due(trials.get(whole.id)):
                continue
            for member, expected in zip(members, seconds, strict=True):
                if self.attempts.is_due(trials.get(member.id)):
                    due.append((member, expected))
            if not any(m.id in trials and trials[m.id].status == "running" for m in members):
                due.append((whole, -math.inf))
        # The longest first, or the last one to start would keep the others' slots waiting.
        return max(due, key=lambda pair: pair[1])[0] if due else None


def _member_fit(whole: Trial, place: int, member: Member) -> Trial:
    return Trial(
        id=member_id(whole.id, place),
        search=whole.search,
        number=whole.number,
        role=Role.MEMBER,
        parent=whole.parent,
        model=member.model,
        params=member.params,
        seed=whole.seed,
        fold=replace(whole.fold, scored=()).with_threshold(member.params["min_item_count"]),
        objective=whole.objective,
        stop_after=member.epochs,
        keeps_model=True,
    )


def _expected_seconds(winner: Trial) -> list[float]:
    """What each member's final fits were expected to take. A single trial has no members."""
    if not (winner.pool and winner.choice):
        return []
    expected = {each.trial: each.final_seconds for each in winner.pool.candidates}
    return [expected[key] for key in winner.choice.trials]
