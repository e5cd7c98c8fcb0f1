"""From a request to a job: reads what planning needs. Bad input fails here, before Ray starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.errors import InputError
from raysbr.experiments.loading import load_data
from raysbr.models.plugins import entry_point_names
from raysbr.models.registry import MODELS, resolve, short_name
from raysbr.planning.inheriting import completed, origin_of
from raysbr.planning.naming import default_name, way_to_start_anew
from raysbr.planning.options import AblationOptions, SweepOptions
from raysbr.planning.plan import Plan
from raysbr.planning.planner import make_plan, space_choices
from raysbr.planning.request import Entry, Origin, Request
from raysbr.record.experiment import Experiment, check_name, read_manifest
from raysbr.record.folder import Folder, local_folder
from raysbr.record.schema import AUTO, Manifest


@dataclass(frozen=True)
class Job:
    name: str
    request: Request  # with its models resolved, and with all that it inherits
    plan: Plan
    dataset: Dataset
    way_on: str = ""  # should a stored experiment of that name be unable to continue


def prepare_job(request: Request) -> Job:
    options, out = request.options, Folder.at(request.options.results)
    stored = read_manifest(out / check_name(options.name)) if options.name else None
    written = request.models or _stored_model(request, stored)
    request = replace(request, models=[resolved(entry, request) for entry in written])
    origin = _origin(request, stored)
    request = completed(request, stored, origin)
    space_choices(request, origin)  # A mistake in a space shows before the log is read.
    models = [entry.model for entry in request.models if entry.model != AUTO]
    dataset, data = load_data(models, request.data, options.results, request.frames)
    request = replace(request, data=data)
    plan = make_plan(request, dataset, stored, origin)
    name = check_name(options.name or default_name(request, plan, dataset))
    way_on = way_to_start_anew(replace(request, models=written), name)
    return Job(name, request, plan, dataset, way_on)


def _stored_model(request: Request, stored: Manifest | None) -> Sequence[Entry]:
    """The model of the sweep that is continued. A stored name never leads to code being run."""
    name = request.options.name
    if name is None:
        raise InputError("give a model, or the --name of a sweep to continue")
    if stored is None:
        raise InputError(
            f"{request.options.results} holds no sweep {name!r} to continue, so give a model. "
            "`raysbr status` lists what it holds"
        )
    search = stored.searches[0]
    model = AUTO if search.has_several_models else short_name(search.model)
    if model != AUTO and search.model not in MODELS and model not in entry_point_names():
        raise InputError(f"{name} trains your own model {model}, so give it again as FILE.py:Class")
    return [Entry(model)]


def resolved(entry: Entry, request: Request) -> Entry:
    if isinstance(request.options, SweepOptions) and entry.model.lower() == AUTO:
        return Entry(AUTO)
    return replace(entry, model=resolve(entry.model))


def _origin(request: Request, stored: Manifest | None) -> Origin | None:
    options = request.options
    if not (isinstance(options, SweepOptions | AblationOptions) and options.from_sweep):
        return None
    if isinstance(options, AblationOptions) and options.preset:
        raise InputError("--from and --preset each set the base: give one")
    origin = origin_of(Experiment.open(Folder.at(options.results), options.from_sweep), request)
    if not (stored or request.data.data or request.frames.get("data")):
        _check_unchanged(origin.manifest, options.results)
    return origin


def _check_unchanged(origin: Manifest, out: str) -> None:
    if origin.data.simulated or origin.data.has_frames:
        return
    options, where = DataOptions().over(origin.data.options_as_prepared), f"--from {origin.name}"
    try:
        found = inspect_data(options, local_folder(out) / "cache").fingerprint
    except InputError as error:
        raise InputError(f"{where}: its data cannot be read ({error}). Give --data") from None
    if found != origin.data.fingerprint:
        files = " and ".join(options.data + options.test_data)
        raise InputError(
            f"{where}: {files} no longer holds the events that it ran on. "
            "To use the data as it is now, give it as --data"
        )
