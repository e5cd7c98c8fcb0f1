"""One trial on one worker, an epoch at a time. Both launchers run this."""

import socket
import time
from functools import lru_cache, partial

from raysbr.data.dataset import Dataset
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.errors import InputError, RunError, StorageError
from raysbr.metrics import Metrics
from raysbr.models.registry import model_class
from raysbr.record.experiment import checkpoint_name, model_folder, write_cases
from raysbr.record.folder import Folder
from raysbr.record.schema import Epoch, Progress, Trial
from raysbr.redaction import describe
from raysbr.training.checkpoints import restore, to_checkpoint
from raysbr.training.devices import Placement
from raysbr.training.evaluation import Evaluation, case_table, evaluate
from raysbr.training.saved import TrainingData, save_model
from raysbr.training.trainer import Trainer

FOLDS_KEPT = 3


class TrialRun:
    def __init__(self, trial: Trial, worker: "Worker") -> None:
        self.trial, self.fold = trial, worker.fold(trial.fold)
        self.folder, self.dataset, self.placement = worker.folder, worker.dataset, worker.placement
        config = model_class(trial.model).Config.parse(trial.params, trial.id)
        self.trainer = Trainer(trial.model, config, self.fold, trial.seed, self.placement)
        self.last_epoch = trial.stop_after or self.trainer.epochs
        self.checkpoints = self.folder / "checkpoints"
        self.history = restore(self.trainer, self.checkpoints.read(checkpoint_name(trial.id)))

    def run_epoch(self) -> Progress:
        stats = self.trainer.train_epoch()
        done, is_refit = self.trainer.epoch >= self.last_epoch, self.trial.refits is not None
        validation, whole = (None, None) if is_refit else self._validate()
        self.history.append(
            Epoch(
                loss=stats.loss,
                seconds=stats.seconds,
                cpu_seconds=stats.cpu_seconds,
                ended=time.time(),
                validation=validation,
                whole_validation=whole,
                health=self.trainer.health(),
            )
        )
        progress = Progress(epochs=self.history, done=done, hosts=[socket.gethostname()])
        if done and is_refit:
            progress.test = self._finish_refit()
        elif not done and self.placement.rank == 0:
            checkpoint = to_checkpoint(self.trainer, self.history)
            self.checkpoints.write(checkpoint_name(self.trial.id), checkpoint)
        return progress

    def _validate(self) -> tuple[Metrics, Metrics | None]:
        """The score that steers the search, and under a screen perhaps that on all cases."""
        if (screen := self.trial.screen) is None:
            return self._evaluate(self.fold).metrics, None
        sampled = self._evaluate(self.fold.sampled(screen.cases)).metrics
        earlier = (each.validation[screen.objective] for each in self.history if each.validation)
        could_win = sampled[screen.objective] >= max([screen.bar, *earlier])
        return sampled, self._evaluate(self.fold).metrics if could_win else None

    def _evaluate(self, fold: Fold) -> Evaluation:
        evaluation = evaluate(self.trainer.model, fold, self.placement)
        if evaluation.has_nan:
            raise RunError(f"the scores became nan in epoch {self.trainer.epoch}")
        return evaluation

    def _finish_refit(self) -> Metrics | None:
        """Scores the fold's cases, if it has any, and stores what outlives the trial."""
        trial, evaluation = (
            self.trial,
            self._evaluate(self.fold) if self.trial.fold.scored else None,
        )
        if evaluation and self.placement.rank == 0:
            write_cases(self.folder, trial, case_table(self.fold, evaluation.rank))
        if trial.saves_model and self.placement.rank == 0:
            data = TrainingData.of(
                self.dataset.log,
                trial.fold,
                simulated=self.dataset.simulated,
                fingerprint=self.dataset.fingerprint,
                reading=self.dataset.summary["reading"],
                seed=trial.seed,
                epochs=self.last_epoch,
            )
            save_model(model_folder(self.folder, trial), trial.model, self.trainer.model, data)
        return evaluation.metrics if evaluation else None


class Worker:
    """Runs whichever trial it is asked for, and turns a failure into an answer."""

    def __init__(self, dataset: Dataset, folder: Folder, placement: Placement) -> None:
        self.dataset, self.folder, self.placement = dataset, folder, placement
        self.fold = lru_cache(FOLDS_KEPT)(partial(make_fold, dataset.log))
        self.run: TrialRun | None = None

    def run_epoch(self, trial: Trial) -> Progress:
        hosts = [socket.gethostname()]
        if self.run is None or self.run.trial.id != trial.id:
            self.run = None
        try:
            self.run = self.run or TrialRun(trial, self)
            return self.run.run_epoch()
        except StorageError as error:
            return Progress(done=True, hosts=hosts, storage_error=f"{hosts[0]}: {error}")
        except Exception as error:
            self.run = None
            message = str(error) if isinstance(error, InputError | RunError) else describe(error)
            return Progress(done=True, hosts=hosts, error=message)
