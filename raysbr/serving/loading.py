"""From a sweep's name, or a folder's path, to a saved model."""

from raysbr.errors import InputError
from raysbr.record.experiment import Experiment, model_folder
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.training.saved import DESCRIPTION, WEIGHTS


def load_recommender(name: str, out: str = "runs", trust_code: bool = False) -> Recommender:
    """The winner of the sweep with this name, or the model in the folder with this path."""
    folder = Folder.at(name)
    if folder.has(DESCRIPTION) or folder.has(WEIGHTS):
        return Recommender(folder, trust_code)
    experiment = Experiment.open(Folder.at(out), name)
    # While a sweep is being extended, its last tested winner still serves.
    saved = [trial for trial in experiment.trials.values() if trial.saves_model and trial.test]
    if not saved:
        raise InputError(f"{name} has no saved model. A sweep saves one when it finishes")
    newest = max(saved, key=lambda trial: trial.ended or 0)
    return Recommender(model_folder(experiment.folder, newest), trust_code)
