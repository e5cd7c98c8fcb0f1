"""Runs plans to their end, or on from wherever an earlier driver stopped."""

import signal
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from raysbr.analysis.seed_results import seed_results
from raysbr.data.dataset import Dataset
from raysbr.environment import in_notebook
from raysbr.errors import RunError, Stopped, StorageError
from raysbr.execution.packing import Seat
from raysbr.execution.resources import Compute
from raysbr.experiments.activity import ActivityLog
from raysbr.experiments.description import description
from raysbr.experiments.opening import open_experiment
from raysbr.experiments.preparing import Job
from raysbr.experiments.publishing import publish
from raysbr.experiments.result import Result
from raysbr.planning.options import SweepOptions
from raysbr.planning.plan import Plan
from raysbr.record.experiment import Experiment, refuse_foreign
from raysbr.record.folder import Folder
from raysbr.record.lock import DriverLock
from raysbr.record.schema import Role, Trial
from raysbr.search.coordinator import Coordinator
from raysbr.search.coordinators import Coordinators
from raysbr.search.proposals import Sampler
from raysbr.tracking.mirror import Mirror
from raysbr.tracking.store import Store

if TYPE_CHECKING:
    from raysbr.execution.dispatch import Report
    from raysbr.tracking.runs import RunWriter

GO_ON = "Run the same command to go on"


class Observer:
    """Hears of progress. This one stays silent."""

    def started(self, coordinator: Coordinator, plan: Plan) -> None: ...

    def linked(self, links: Mapping[str, str]) -> None:
        """MLflow has the experiment's views. The call comes from another thread."""

    def changed(self, experiment: Experiment, trial: Trial) -> None: ...

    def waits(self, reason: str | None) -> None:
        """What the trials are queued for, if they are. The call comes about once a second."""


class _Running:
    """An experiment whose lock this driver holds until `held` is closed."""

    def __init__(
        self, job: Job, observer: Observer, stop: threading.Event, held: ExitStack
    ) -> None:
        options = job.request.options
        store = Store.choose(options.tracking_uri, options.results)
        folder = Folder.at(options.results) / job.name
        refuse_foreign(folder)
        self.lock = lock = held.enter_context(DriverLock(folder, stop))
        self.experiment = experiment = open_experiment(job, lock.confirm)
        # The stored searches know what earlier drivers did.
        planned = {search.id for search in job.plan.searches}
        searches = [search for search in experiment.manifest.searches if search.id in planned]
        self.plan = plan = replace(job.plan, searches=searches)
        self.register, sampler = None, None
        if isinstance(options, SweepOptions):
            self.register = options.register_as
            sampler = options.sampler if isinstance(options.sampler, Sampler) else None

        def on_first_contact(writer: "RunWriter") -> None:
            store.describe(experiment.manifest.tracked_as, description([(experiment, None)]))
            observer.linked(writer.links)

        self.mirror, self.is_published = Mirror(store, experiment, on_first_contact), False
        held.push(self._close_mirror)

        def on_change(trial: Trial) -> None:
            self.mirror.note(trial)
            observer.changed(experiment, trial)

        searches = plan.searches + experiment.manifest.baselines
        self.coordinator = Coordinator(
            experiment, searches, on_change, lambda: lock.seconds, sampler
        )
        self.activity = ActivityLog(self.coordinator, lock)
        observer.started(self.coordinator, plan)

    def finish(self) -> Result:
        experiment, plan = self.experiment, self.plan
        _check_outcome(experiment, plan)
        experiment.tidy()  # A worker may have been killed while it wrote a checkpoint.
        experiment.manifest.finished = True
        experiment.save_manifest()
        result = publish(
            experiment, self.mirror, [each.name for each in plan.studies], self.register
        )
        self.is_published = True
        if self.register and "model_version" not in result:
            raise RunError(f"the sweep is whole, but not registered: {self.mirror.error}. {GO_ON}")
        return Result(experiment, result)

    def _close_mirror(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.lock.is_lost:  # The runs are the other driver's now.
            self.mirror.stop()
        elif not self.is_published:
            status = "stopped" if isinstance(error, Stopped | KeyboardInterrupt) else "failed"
            self.mirror.close(lambda writer: writer.write_parent(status))


def run_experiment(job: Job, observer: Observer | None = None) -> Result:
    return run_experiments([job], observer)[0]


def run_experiments(jobs: Sequence[Job], observer: Observer | None = None) -> list[Result]:
    """They share the cluster, and `raysbr stop` on one stops them all."""
    stop, observer = threading.Event(), observer or Observer()

    def report(at_work: Sequence[Seat], waits_for: str | None) -> None:
        observer.waits(waits_for)
        for each in running:
            each.activity.update(at_work, waits_for)

    try:
        with ExitStack() as held:
            running = [_Running(job, observer, stop, held) for job in jobs]
            coordinator = Coordinators([each.coordinator for each in running])
            datasets, first = {job.name: job.dataset for job in jobs}, jobs[0].request
            if coordinator.has_work():
                mirrors = [each.mirror for each in running]
                _run_on_ray(coordinator, datasets, first.options.compute, stop, mirrors, report)
                if stop.is_set():
                    for each in running:
                        each.lock.confirm()
                    name = first.part.suite if first.part else jobs[0].name
                    raise Stopped(f"{name} is stopped, and its finished epochs are kept. {GO_ON}")
                if coordinator.has_work() or any(
                    each.coordinator.open_searches for each in running
                ):
                    raise RunError(f"Ray ended before the trials did. {GO_ON}")
            return [each.finish() for each in running]
    except StorageError as error:
        raise StorageError(f"{error}. Nothing finished is lost. {GO_ON}") from None


def _run_on_ray(
    coordinator: Coordinators,
    datasets: Mapping[str, Dataset],
    compute: Compute,
    stop: threading.Event,
    mirrors: Sequence[Mirror],
    report: "Report",
) -> None:
    # Not at the top, since a finished experiment needs no Ray.
    from raysbr.execution.runtime import ray_session
    from raysbr.execution.tuning import run_trials

    # Twice, because Ray takes over SIGTERM when it starts.
    with _signals_set(stop), ray_session(compute.address) as embedded, _signals_set(stop):
        for mirror in mirrors:
            mirror.start()
        run_trials(coordinator, datasets, compute, stop, embedded, report)


def _check_outcome(experiment: Experiment, plan: Plan) -> None:
    """One variant of many may fail. An experiment with no result at all has failed."""
    for search in (each for each in plan.searches if each.delivered_fold):
        winner = experiment.winner(search.id)
        if experiment.tested_refits(search.id) and not experiment.saved_refit(winner=winner):
            fits = (t for t in experiment.trials.values() if winner and t.parent == winner.id)
            cause = next(trial.error for trial in fits if trial.role == Role.DELIVERED)
            raise RunError(
                f"the winner's fit on all of the log is not delivered: {cause}. The tested model "
                "serves in its place, and the same command tries again"
            )
    if any(
        seed_results(experiment, s) if s.test_seeds else experiment.winner(s.id)
        for s in plan.searches
    ):
        return
    has_winner = any(experiment.winner(search.id) for search in plan.searches)
    own = [t for t in experiment.trials.values() if t.search in {s.id for s in plan.searches}]
    if not has_winner and (slow := [t.latency_ms for t in own if t.barred and t.latency_ms]):
        raise RunError(
            f"no trial answers a request within --max-latency {plan.searches[0].max_latency_ms:g}. "
            f"The fastest takes {min(slow):.3g} ms"
        )
    failed = [trial for trial in own if trial.error and trial.is_final_fit == has_winner]
    cause, count = Counter(trial.error for trial in failed).most_common(1)[0]
    if has_winner:
        raise RunError(f"the winner's refit failed: {cause}")
    raise RunError(f"no trial succeeded. {count} of {len(failed)} failed with: {cause}")


@contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM stop the run cleanly. A second one ends the process, but no notebook's."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def request_stop(number: int, frame: object) -> None:
        stop.set()
        if number != signal.SIGINT or not in_notebook():
            signal.signal(number, signal.SIG_DFL)

    for number in usual:
        signal.signal(number, request_stop)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
