"""A comparison reuses the searches that another one has finished with the same identity."""

from contextlib import suppress

from raysbr.errors import InputError
from raysbr.record.experiment import Experiment, experiment_names, read_manifest
from raysbr.record.folder import Folder
from raysbr.record.schema import Manifest, SearchPlan
from raysbr.versions import __version__


def reuse_finished_searches(experiment: Experiment, out: Folder) -> None:
    """Copies searches from comparisons of some of its models.

    Adding a model then trains only that.
    """
    ours = experiment.manifest
    for name in experiment_names(out):
        with suppress(InputError):  # A damaged or later experiment is only no help.
            theirs = read_manifest(out / name)
            if theirs and theirs.finished and theirs.spaces.keys() < ours.spaces.keys():
                _reuse(experiment, Experiment(out / name, theirs))


def _reuse(experiment: Experiment, source: Experiment) -> None:
    source.require_whole()
    manifest, offered = experiment.manifest, {each.id: each for each in source.manifest.searches}
    for search in manifest.searches:
        same = search.id in offered and (
            _identity(offered[search.id], source.manifest) == _identity(search, manifest)
        )
        trials = [trial for trial in source.trials.values() if trial.search == search.id]
        if not same or experiment.search_trials(search.id):
            continue
        if any(trial.version != __version__ or trial.status == "failed" for trial in trials):
            continue
        experiment.save_manifest()  # First, so that a kill leaves a folder that can be continued.
        for trial in trials:
            if cases := source.folder.read(name := f"cases/{trial.id}.npz"):
                experiment.folder.write(name, cases)
            experiment.save(trial)
        manifest.notes.append(f"The trials of {search.label} are those of {source.manifest.name}.")


def _identity(search: SearchPlan, manifest: Manifest) -> object:
    asked = search.model_dump(exclude={"is_spent"})
    return asked, manifest.data.fingerprint, manifest.objective, manifest.code.get(search.model)
