"""Decides which trial runs next. All that it knows is in the record."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from raysbr.errors import StorageError
from raysbr.record.experiment import Experiment
from raysbr.record.schema import Progress, SearchPlan, Trial
from raysbr.search.attempts import Attempts
from raysbr.search.finals import Finals
from raysbr.search.proposals import Sampler
from raysbr.search.searching import Search
from raysbr.search.stopping import Stopping
from raysbr.search.tidying import drop_kept_models


class Coordinator:
    def __init__(
        self,
        experiment: Experiment,
        plans: Sequence[SearchPlan],
        on_change: Callable[[Trial], None] = lambda trial: None,
        elapsed: Callable[[], float] = lambda: 0.0,
        sampler: Sampler | None = None,
    ) -> None:
        self.experiment, self.on_change, self.attempts = experiment, on_change, Attempts()
        self.searches: dict[str, Search] = {}
        for plan in plans:
            baselines = [each.model for each in plans if each.tried_in == plan.id]
            self.searches[plan.id] = Search(experiment, plan, elapsed, baselines, sampler)
        self.stopping = {key: Stopping(each) for key, each in self.searches.items()}
        self.finals = {k: Finals(s, self.attempts, self._save) for k, s in self.searches.items()}
        self.open_searches = list(self.searches.values())
        self.busy: set[str] = set()
        for search in self.searches.values():
            # Where nothing got going, the cause may have been the machine, and be mended by now.
            if all(trial.status == "failed" and not trial.epochs for trial in search.tried):
                for trial in search.tried:
                    trial.status, trial.error = "running", None
        self.waiting = deque(
            trial
            for trial in experiment.trials.values()
            if trial.status == "running" and trial.search in self.searches
        )

    def has_work(self) -> bool:
        if not self.waiting and (trial := self._new_trial()):
            self._save(trial)
            self.waiting.append(trial)
        return bool(self.waiting)

    def next_trial(self) -> Trial | None:
        """None means that nothing can start until a running trial ends."""
        if not self.has_work():
            return None
        trial = self.waiting.popleft()
        self.attempts.started.add(trial.id)
        self.busy.add(trial.id)
        for search in self.open_searches:
            search.slots = max(search.slots, len(self.busy))
        return trial

    def on_progress(self, trial: Trial, progress: Progress) -> bool:
        """Records the answer for a trial that `next_trial` gave. Returns whether it goes on."""
        if progress.storage_error:
            raise StorageError(progress.storage_error)
        stopping, finals = self.stopping[trial.search], self.finals[trial.search]
        has_new_epoch = len(progress.epochs) > len(trial.epochs)
        trial.take_in(progress)
        trial.barred = stopping.reason_to_bar(trial)
        if has_new_epoch or progress.begun:
            self.attempts.note_checkpoint(trial)
        if progress.done:
            trial.status = "failed" if progress.error else "completed"
        elif has_new_epoch and stopping.stops(trial):
            trial.status = "pruned"
        if trial.fit_check:
            finals.check_delivery(trial)
        self._save(trial)
        if trial.status != "running":
            self.busy.discard(trial.id)
            drop_kept_models(finals)
        return trial.status == "running"

    def put_back(self, trial: Trial) -> None:
        """The trial leaves its worker, and is the next to start, from its checkpoint."""
        self.busy.discard(trial.id)
        self.waiting.appendleft(trial)

    @property
    def trials_left(self) -> int:
        """That the budgets still allow and that have no worker, without final fits."""
        return len(self.waiting) + sum(each.budget.trials_left for each in self.open_searches)

    def on_death(self, trial: Trial, cause: str, is_blameless: bool = False) -> None:
        """The trial's process is gone. It goes on from its checkpoint, unless it is at fault."""
        self.busy.discard(trial.id)
        if error := self.attempts.failure_after_death(trial, cause, is_blameless):
            trial.status, trial.error = "failed", error
            self._save(trial)
        else:
            self.waiting.append(trial)

    def _save(self, trial: Trial) -> None:
        trial.started = trial.started or time.time()
        trial.ended = None if trial.status == "running" else time.time()
        self.experiment.save(trial)
        self.on_change(trial)

    def _new_trial(self) -> Trial | None:
        for search in self._in_turn():
            if trial := search.new_trial():
                return trial
            if self._waits_for_validation(search):
                continue
            search.close()
            if trial := self.finals[search.plan.id].new_trial():
                return trial
            own = (t for t in self.experiment.trials.values() if t.search == search.plan.id)
            if all(trial.status != "running" for trial in own):
                self.open_searches.remove(search)
        return None

    def _in_turn(self) -> list[Search]:
        """The baselines follow the first trial, so that the others can be judged against them."""
        baselines = {plan.id for plan in self.experiment.manifest.baselines}
        has_begun = any(each.tried for key, each in self.searches.items() if key not in baselines)
        return sorted(self.open_searches, key=lambda s: (s.plan.id in baselines) != has_begun)

    def _waits_for_validation(self, search: Search) -> bool:
        if not search.plan.tried_in:
            return search.is_running
        first = self.searches[search.plan.tried_in].first_of(search.plan.model)
        return first is None or first.status == "running"
