"""What follows a search: the choice of an ensemble, and the winner's final fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from raysbr.models.ensemble import ENSEMBLE, EnsembleConfig, Member
from raysbr.record.experiment import best_of, member_id, ranked, trial_id
from raysbr.record.schema import Candidate, Pool, SearchPlan, Trial
from raysbr.search.allocation import GROWTH, fit_seconds, scoring_seconds

CANDIDATES = 10
CLOSING_SECONDS = 20  # for the report and MLflow
ENSEMBLE_SHARE = 1 / 3  # of the hours, at the most
PARTNER_ROOM = 1.5  # times a dear winner's own final fits, where that is more


@dataclass(frozen=True)
class Finals:
    plan: SearchPlan
    tried: Sequence[Trial]
    objective: str
    slots: int = 1  # trials that run at once

    @cached_property
    def winner(self) -> Trial | None:
        return best_of(self.tried, self.objective)

    @cached_property
    def candidates(self) -> list[Trial]:
        """Each model's best trial, then each one's second, by the sessions that choose."""
        if self.plan.most_members < 2:
            return []

        def score(trial: Trial) -> float:
            epoch = trial.epochs[trial.best_epoch(self.objective) - 1]
            known = epoch.choosing_score
            return trial.best(self.objective)[self.objective] if known is None else known

        ended = [trial for trial in ranked(self.tried, self.objective) if not trial.barred]
        # POP reads no input, and would take the place of a model that does.
        ended = [trial for trial in ended if trial.model != "pop"]
        by_model: dict[str, list[Trial]] = {}
        for trial in sorted(ended, key=lambda each: (-score(each), each.id)):
            by_model.setdefault(trial.model, []).append(trial)
        placed = [pair for own in by_model.values() for pair in enumerate(own)]
        placed.sort(key=lambda pair: (pair[0], -score(pair[1])))
        return [trial for _, trial in placed[: max(CANDIDATES, self.plan.most_members)]]

    @property
    def seconds(self) -> float:
        """What `auto` keeps back from its search."""
        if self.winner is None:
            return 0
        members = map(self._member_seconds, self.candidates[: self.plan.most_members])
        together = self._choosing_seconds + sum(members)
        alone = self._seconds_alone(self.winner)
        most = max(ENSEMBLE_SHARE * 3600 * (self.plan.hours or 0), PARTNER_ROOM * alone)
        return CLOSING_SECONDS + max(alone, min(together, most))

    def longest_trial(self, seconds_left: float) -> float:
        """That can still start: it may win, and then needs final fits of its own."""
        rounds = -(-self._fits // self.slots)
        if_it_wins = (seconds_left - CLOSING_SECONDS) / (1 + GROWTH * rounds)
        return min(seconds_left - self.seconds, if_it_wins)

    def ensemble(self, seconds_left: float | None) -> Trial | None:
        """The trial that chooses one, unless there is too little to choose from, or no time."""
        if self.winner is None or len(self.candidates) < 2:
            return None
        if seconds_left is not None:
            seconds_left -= self._choosing_seconds + CLOSING_SECONDS
            if seconds_left < self._seconds_alone(self.winner) / 2:
                return None
            # The best trial is fitted in any case, so it is never too dear, nor are cheap partners.
            seconds_left = max(seconds_left, 1.1 * self._member_seconds(self.winner))
        pool = Pool(
            candidates=list(map(self._candidate, self.candidates)),
            rival=self._candidate(self.winner),
            objective=self.objective,
            most_members=self.plan.most_members,
            max_latency_ms=self.plan.max_latency_ms,
            most_seconds=seconds_left,
        )
        return Trial(
            id=f"{self.tried[-1].id}-{ENSEMBLE}",
            search=self.plan.id,
            model=ENSEMBLE,
            params={},
            seed=self.plan.seed,
            fold=self.winner.fold,
            pool=pool,
        )

    def is_overtaken(self, ensemble: Trial) -> bool:
        scores = [t.confirmed(self.objective) for t in (ensemble, self.winner) if t and t.epochs]
        values = [each[self.objective] for each in scores if each]
        return len(values) == 2 and values[1] > values[0]

    def _candidate(self, trial: Trial) -> Candidate:
        epochs = trial.best_epoch(self.objective)
        return Candidate(
            trial=trial.id,
            member=Member(model=trial.model, params=trial.params, epochs=epochs),
            latency_ms=trial.latency_ms or 0,
            final_seconds=self._member_seconds(trial),
        )

    @property
    def _fits(self) -> int:
        return len(self.plan.test_seeds) * self.plan.windows + bool(self.plan.delivered_fold)

    @property
    def _choosing_seconds(self) -> float:
        """Candidates score half of validation, and the rival all of it."""
        halves = sum(map(scoring_seconds, self.candidates)) / 2
        return halves + scoring_seconds(self.winner) if self.winner and halves else 0

    def _member_seconds(self, trial: Trial) -> float:
        """It scores validation and the test set too."""
        fits = self._fits * fit_seconds(trial, self.objective)
        return fits / min(self.slots, 2 * self._fits) + 2 * scoring_seconds(trial)

    def _seconds_alone(self, trial: Trial) -> float:
        rounds = -(-self._fits // self.slots)
        return rounds * fit_seconds(trial, self.objective) + scoring_seconds(trial)


def reason_to_drop(ensemble: Trial) -> str | None:
    if (choice := ensemble.choice) is None:
        return None
    if choice.is_one_trial:
        return "no second member added enough"
    if choice.score <= choice.rival_score:
        return "it did not beat the best single trial"
    return None


def member_seconds(winner: Trial) -> list[float]:
    """What each member's final fits were expected to take. A single trial has no members."""
    if not (winner.pool and winner.choice):
        return []
    expected = {each.trial: each.final_seconds for each in winner.pool.candidates}
    return [expected[key] for key in winner.choice.trials]


def refits(plan: SearchPlan, winner: Trial, objective: str) -> Iterator[tuple[Trial, list[Trial]]]:
    """Each final fit, with the fits of its members, which must end before it starts."""
    folds = [
        (f"refit{seed}" + f"-window{place + 1}" * bool(place), seed, fold)
        for seed in plan.test_seeds
        for place, fold in enumerate(plan.test_folds)
    ]
    if plan.delivered_fold:
        folds.append(("delivered", plan.seed, plan.delivered_fold))
    members = EnsembleConfig.parse(winner.params, winner.id).members if winner.pool else []
    for name, seed, fold in folds:
        refit = Trial(
            id=f"{trial_id(plan.id, 0) if plan.tried_in else winner.id}-{name}",
            search=plan.id,
            model=winner.model,
            params=winner.params,
            seed=seed,
            fold=fold.with_threshold(winner.params["min_item_count"]),
            refits=winner.id,
            stop_after=winner.best_epoch(objective),
            saves_model=plan.saves_model and fold not in plan.test_folds[:-1],
        )
        unscored = replace(fold, scored=())
        fits = [
            Trial(
                id=member_id(refit.id, place),
                search=plan.id,
                model=member.model,
                params=member.params,
                seed=seed,
                fold=unscored.with_threshold(member.params["min_item_count"]),
                refits=winner.id,
                stop_after=member.epochs,
                kept_by=objective,
            )
            for place, member in enumerate(members)
        ]
        yield refit, fits
