"""One trial on one worker, an epoch at a time. Both launchers run this."""

import socket
import time
from collections.abc import Mapping
from functools import lru_cache, partial

from raysbr.data.dataset import Dataset, Period
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.errors import InputError, RunError, StorageError
from raysbr.metrics import Metrics, metric_named
from raysbr.models.base import Model
from raysbr.models.ensemble import ENSEMBLE, Ensemble, EnsembleConfig, Member
from raysbr.models.registry import build_model, model_class
from raysbr.record.experiment import (
    checkpoint_name,
    kept_folder,
    member_id,
    model_folder,
    write_cases,
)
from raysbr.record.folder import Folder
from raysbr.record.schema import Epoch, FitCheck, Pool, Progress, Role, Trial
from raysbr.redaction import describe
from raysbr.training.checkpoints import restore, to_checkpoint
from raysbr.training.delivery import score_sample
from raysbr.training.devices import Placement, device_name, gpu_memory, release_memory
from raysbr.training.ensembling import choose_ensemble, kept_or_trained
from raysbr.training.evaluation import case_table, evaluate_soundly
from raysbr.training.fitting import Fit
from raysbr.training.latency import measure_latency
from raysbr.training.saved import TrainingData, save_model
from raysbr.training.trainer import Trainer

FOLDS_KEPT = 3
TRAINING_PER_SAVE = 10  # A pause waits for this many times as long as the last checkpoint took.


class Run:
    def __init__(self, trial: Trial, worker: "Worker") -> None:
        self.trial, self.worker, self.started = trial, worker, time.perf_counter()
        self.fold, self.placement = worker.fold(trial.fold), worker.placement
        self.is_first = worker.placement.rank == 0

    def run_epoch(self, pause_after: float) -> Progress:
        raise NotImplementedError

    def _finish_refit(self, model: Model, epochs: int, progress: Progress) -> None:
        """Scores the fold's cases, if it has any, and stores what outlives the trial."""
        trial, folder = self.trial, self.worker.folder
        if trial.role == Role.TESTED:
            evaluation = evaluate_soundly(model, self.fold, self.placement, epochs)
            progress.test = evaluation.metrics
            if self.is_first:
                write_cases(folder, trial, case_table(self.fold, evaluation.rank))
        if trial.saves_model:
            progress.fit_check = self._check_fit(model)
            self._save(model, model_folder(folder, trial), epochs)
        if trial.keeps_model:
            self._save(model, kept_folder(folder, trial.id), epochs)

    def _check_fit(self, model: Model) -> FitCheck:
        log, spec = self.worker.dataset.log, self.trial.fold

        def scores_on(period: int) -> Metrics | None:
            targets = log.period == period
            return score_sample(model, log, targets, spec.rules.min_prefix, self.placement)

        newest = scores_on(spec.fitted[-1]) if self.trial.role == Role.DELIVERED else None
        return FitCheck(shared=scores_on(Period.VALIDATION), newest=newest)

    def _save(self, model: Model, folder: Folder, epochs: int) -> None:
        dataset = self.worker.dataset
        data = TrainingData.of(
            dataset.log,
            self.trial.fold,
            simulated=dataset.simulated,
            fingerprint=dataset.fingerprint,
            reading=dataset.summary["reading"],
            seed=self.trial.seed,
            epochs=epochs,
            training_cases=dataset.training_cases,
        )
        if self.is_first:
            save_model(folder, self.trial.model, model, data)


class TrialRun(Run):
    def __init__(self, trial: Trial, worker: "Worker") -> None:
        super().__init__(trial, worker)
        config = model_class(trial.model).Config.parse(trial.params, trial.id)
        self.trainer = Trainer(trial.model, config, self.fold, trial.seed, self.placement)
        self.checkpoints, self.saving_seconds = worker.folder / "checkpoints", 0.0
        history = restore(self.trainer, self.checkpoints.read(checkpoint_name(trial.id)))
        validate = self._validate if trial.role == Role.SEARCH else None
        self.fit = Fit(self.trainer, trial.stop_after, validate, trial.objective, self.started)
        self.fit.history = history

    def run_epoch(self, pause_after: float) -> Progress:
        if not self.fit.is_done:
            self.fit.run_epoch(max(pause_after, TRAINING_PER_SAVE * self.saving_seconds))
        progress = Progress(epochs=self.fit.history, done=self.fit.is_done)
        progress.begun = self.trainer.begun_share
        if progress.done and self.trial.is_final_fit:
            self._finish_refit(self.trainer.model, self.fit.last_epoch, progress)
        elif not progress.done and self.is_first:
            started, checkpoint = time.perf_counter(), to_checkpoint(self.trainer, self.fit.history)
            self.checkpoints.write(checkpoint_name(self.trial.id), checkpoint)
            self.saving_seconds = time.perf_counter() - started
        return progress

    def _validate(self, epoch: Epoch) -> None:
        """Fills in the score that steers the search, and under a screen perhaps the whole one."""
        model, number, screen = self.trainer.model, self.trainer.epoch, self.trial.screen
        fold = self.fold.sampled(screen.cases) if screen else self.fold
        evaluation = evaluate_soundly(model, fold, self.placement, number)
        epoch.validation, score = evaluation.metrics, evaluation.metrics[self.trial.objective]
        if screen and score >= max([screen.bar, *self.fit.curve]):
            epoch.whole_validation = evaluate_soundly(
                model, self.fold, self.placement, number
            ).metrics
        if self.trial.keeps_model:
            chooses = ~fold.scored.is_held_back
            cases = evaluation.rank[chooses], fold.scored.domain[chooses]
            epoch.choosing_score = metric_named(self.trial.objective).mean(*cases)
            if score > max(self.fit.curve, default=-1):
                self._save(model, kept_folder(self.worker.folder, self.trial.id), number)
        if not self.fit.history:
            epoch.latency_ms = measure_latency(self._on_cpu(model), self.fold.scored)

    def _on_cpu(self, model: Model) -> Model:
        if self.placement.device.type == "cpu":
            return model
        copy = build_model(self.trial.model, model.config, model.catalogues, model.has_time)
        copy.load_state_dict(model.state_dict())
        return copy


class EnsembleRun(Run):
    """One step, since other trials have trained the members."""

    def __init__(self, trial: Trial, worker: "Worker") -> None:
        super().__init__(trial, worker)
        # Under DDP each worker does all of it, so that none waits for a choice that differs.
        self.placement = Placement(worker.placement.device)

    def run_epoch(self, pause_after: float) -> Progress:
        epoch = Epoch(loss=0, seconds=0, cpu_seconds=0, ended=0)
        progress = Progress(epochs=[epoch], done=True)
        if self.trial.pool:
            self._choose(self.trial.pool, epoch, progress)
        else:
            config = EnsembleConfig.parse(self.trial.params, self.trial.id)
            members = [
                self._member(member, member_id(self.trial.id, place))
                for place, member in enumerate(config.members)
            ]
            self._finish_refit(Ensemble.of(config, members), 1, progress)
        epoch.ended, epoch.other_seconds = time.time(), time.perf_counter() - self.started
        return progress

    def _choose(self, pool: Pool, epoch: Epoch, progress: Progress) -> None:
        needed = {each.trial: each.member for each in [*pool.candidates, pool.rival]}
        models = {trial: self._member(member, trial) for trial, member in needed.items()}
        candidates, rival = [models[c.trial] for c in pool.candidates], models[pool.rival.trial]
        ensemble, progress.choice, evaluation = choose_ensemble(
            pool, self.trial.objective, candidates, rival, self._fold_at, self.placement
        )
        cases = self._fold_at(ensemble.config.min_item_count).scored
        epoch.validation = evaluation.metrics
        epoch.latency_ms = measure_latency(ensemble.cpu(), cases)

    def _fold_at(self, threshold: int) -> Fold:
        return self.worker.fold(self.trial.fold.with_threshold(threshold))

    def _member(self, member: Member, trial_id: str) -> Model:
        kept = kept_folder(self.worker.folder, trial_id)
        return kept_or_trained(member, kept, self._fold_at, self.trial.seed, self.placement)


class Worker:
    """Runs whichever trial it is asked for, and turns a failure into an answer."""

    def __init__(self, datasets: Mapping[str, Dataset], out: Folder, placement: Placement) -> None:
        """`datasets` has one for each experiment under `out` whose trials it may be given."""
        self.datasets, self.out, self.placement = datasets, out, placement
        self._turn_to(next(iter(datasets)))

    def _turn_to(self, experiment: str) -> None:
        self.dataset, self.folder = self.datasets[experiment], self.out / experiment
        self.fold = lru_cache(FOLDS_KEPT)(partial(make_fold, self.dataset.log))
        self.run: Run | None = None

    def run_epoch(self, trial: Trial) -> Progress:
        """Trains to the end of an epoch, or until the trial's `pause_after`."""
        host, device = socket.gethostname(), self.placement.device
        if trial.experiment != self.folder.name:
            self._turn_to(trial.experiment)
        try:
            if self.run is None or self.run.trial.id != trial.id:
                self.run = None
                release_memory(device)
                self.run = (EnsembleRun if trial.model == ENSEMBLE else TrialRun)(trial, self)
            progress = self.run.run_epoch(trial.pause_after)
            progress.devices, progress.gpu_memory = [device_name(device)], gpu_memory(device)
        except StorageError as error:
            progress = Progress(done=True, storage_error=f"{host}: {error}")
        except Exception as error:
            self.run = None
            message = str(error) if isinstance(error, InputError | RunError) else describe(error)
            progress = Progress(done=True, error=message)
        progress.hosts = [host]
        return progress
