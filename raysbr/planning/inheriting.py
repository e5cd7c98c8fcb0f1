"""What a command takes over from a stored experiment: by `--from`, or by continuing it."""

from dataclasses import replace

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.summary import DataSummary
from raysbr.errors import InputError
from raysbr.models.registry import model_class, short_name
from raysbr.planning.auto import MODELS
from raysbr.planning.options import AblationOptions, SweepOptions
from raysbr.planning.request import Origin, Request
from raysbr.record.experiment import Experiment, ranked
from raysbr.record.schema import AUTO, Manifest, model_of


def origin_of(earlier: Experiment, request: Request) -> Origin:
    """What the experiment that `--from` names has for the request's model."""
    manifest, model = earlier.manifest, short_name(request.model)
    if manifest.kind == "ablation" and isinstance(request.options, AblationOptions):
        for key, space in manifest.spaces.items():
            if short_name(model_of(key)) == model:
                return Origin(manifest, [], space.defaults)
    trials = earlier.search_trials()
    if model != AUTO:
        # A comparison's rows with a preset or a name of their own are other models.
        plain = {search.id for search in manifest.searches if search.label in (model, AUTO)}
        trials = [t for t in trials if t.search in plain and short_name(t.model) == model]
    best_first = ranked(trials, manifest.objective)
    # A sweep that ended no trial still has its data and flags to hand on.
    is_same_sweep = manifest.kind == "sweep" and manifest.searches[0].label == model
    if not (best_first or (is_same_sweep and isinstance(request.options, SweepOptions))):
        raise InputError(f"--from {manifest.name}: it has no winner for {request.model}")
    return Origin(manifest, best_first, best_first[0].params if best_first else {})


def completed(request: Request, stored: Manifest | None, origin: Origin | None) -> Request:
    """The request, with what it leaves open taken from the stored experiment or the origin."""
    options = request.options
    if stored and request.part:  # A suite's file states everything, and must agree with its parts.
        return replace(
            request, data=_data_over(request, origin.manifest) if origin else request.data
        )
    if stored:
        options = options.completed(stored.options, options.keys_marked("kept", "identity"))
        return replace(request, options=options, data=_data_over(request, stored, as_prepared=True))
    if origin is None:
        return request

    data, theirs = _data_over(request, origin.manifest), origin.manifest.options
    models = MODELS if request.model == AUTO else [request.model]
    known = {key for model in models for key in model_class(model).Config.model_fields}
    settings = {key: value for key, value in theirs.get("settings", {}).items() if key in known}
    keys = set(options.keys_marked("inherited"))
    if data.min_item_count:
        settings.pop("min_item_count", None)
    if "epochs" in options.settings:
        keys.remove("epochs")
    if not isinstance(options, SweepOptions) or options.space or request.model == AUTO:
        keys.remove("preset")  # An ablation's base has it already, and other spaces may lack it.
    options = options.completed(theirs, keys)
    options = options.model_copy(update={"settings": settings | dict(request.options.settings)})
    return replace(request, options=options, data=data)


def _data_over(request: Request, earlier: Manifest, as_prepared: bool = False) -> DataOptions:
    """The earlier experiment's data and reading, except for the flags and frames that are given."""
    theirs = dict(earlier.data.options_as_prepared if as_prepared else earlier.data.options)
    for side, frames in request.frames.items():
        if len(frames):
            theirs |= {side: ()} | ({"shop": {}} if side == "data" else {})
    if earlier.data.has_frames and not (request.data.data or request.frames.get("data")):
        raise InputError(f"{earlier.name} ran on a DataFrame, so give the data again")
    return request.data.over(theirs)


def overlap_notes(origin: Manifest, dataset: Dataset) -> list[str]:
    """Notes on a test period that reaches into the validation which chose the origin's trials."""
    if not _tests_on_validation_of(origin.data.summary, dataset.summary):
        return []
    cause = f"{origin.name} chose its settings on events that are now test events"
    if dataset.windows > 1:
        raise InputError(f"--from: {cause}. Run it with the same --windows, and start from that")
    return [f"{cause}, so the test scores flatter those settings."]


def _tests_on_validation_of(earlier: DataSummary, now: DataSummary) -> bool:
    sizes = [[source["events"] for source in each["sources"]] for each in (earlier, now)]
    before, after = earlier["periods"], now["periods"]
    if earlier["has_time"] and now["has_time"]:
        # A later export of a log has more events, and the same first one.
        is_same_log = sizes[0] == sizes[1] or before["train"]["start"] == after["train"]["start"]
        return is_same_log and str(before["validation"]["end"]) > str(after["validation"]["end"])
    tested = [
        sum(period["sessions"] for name, period in each.items() if name.startswith("test"))
        for each in (before, after)
    ]
    return sizes[0] == sizes[1] and tested[1] > tested[0]
