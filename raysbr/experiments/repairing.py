"""Before a driver goes on: restores what the backup has, and forgets what must run again."""

from raysbr.errors import DamagedError
from raysbr.record.experiment import Experiment, model_folder
from raysbr.record.schema import Trial
from raysbr.training.saved import read_checked


def repair(experiment: Experiment) -> None:
    for trial in list(experiment.trials.values()):
        if experiment.restored and trial.status != "running":
            experiment.save(trial)
    # A lost trial's refits go too, since the trial that takes its place may differ.
    again = [*experiment.lost] + [
        trial.id
        for trial in experiment.trials.values()
        if (trial.is_final_fit and trial.parent in experiment.lost)
        or _has_damaged_output(experiment, trial)
    ]
    for key in again:
        experiment.forget(key)
    if again:
        experiment.restored.append(f"Lost files were made again, for {', '.join(again)}.")


def _has_damaged_output(experiment: Experiment, trial: Trial) -> bool:
    """Whether a current winner's final fit has lost a file. No other trial is trained again."""
    winner = trial.is_final_fit and trial.status == "completed" and experiment.winner(trial.search)
    if not winner or winner.id != trial.parent:
        return False
    try:
        if trial.test:
            experiment.cases(trial)
        if trial.saves_model:
            read_checked(model_folder(experiment.folder, trial))
    except DamagedError:
        return True
    return False
