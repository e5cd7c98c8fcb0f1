"""From a sweep's name, a refit's name or a folder's path, to a saved model."""

from os import PathLike, fspath

from raysbr.errors import InputError
from raysbr.keywords import checks_keywords
from raysbr.record.experiment import Experiment, model_folder
from raysbr.record.folder import Folder, results_folder
from raysbr.record.migrations.from_the_record import missing_from_saved_model
from raysbr.serving.recommender import Recommender
from raysbr.training.saved import DESCRIPTION, WEIGHTS, WHOLE_LOG


@checks_keywords
def load_recommender(
    name: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    trust_code: bool = False,
    tested: bool = False,
) -> Recommender:
    """A sweep's delivered model or, if `tested`, the one that was scored on the test set."""
    name, results = fspath(name), Folder.at(results_folder(out))
    for folder in (Folder.at(name), results / name):
        if folder.has(DESCRIPTION) or folder.has(WEIGHTS):
            recommender = Recommender(folder, trust_code)
            if tested and recommender.saved.fitted_on == WHOLE_LOG:
                raise InputError(f"{name} was fitted on {WHOLE_LOG}, so it has no tested model")
            return recommender
    return load_from(Experiment.open(results, name), trust_code, tested)


def load_from(
    experiment: Experiment, trust_code: bool = False, tested: bool = False
) -> Recommender:
    manifest = experiment.manifest
    if (refit := experiment.saved_refit(tested)) is None:
        raise InputError(f"{manifest.name} has no saved model. A sweep saves one when it finishes")
    recommender = Recommender(model_folder(experiment.folder, refit), trust_code)
    recorded = recommender.saved.model_dump(exclude={"domains", "plugin"})
    missing = missing_from_saved_model(recorded, manifest, refit)
    recommender.saved = recommender.saved.model_copy(update=missing)
    return recommender
