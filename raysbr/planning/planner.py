"""A request's plan. It follows from the arguments and the models' spaces, and changes neither."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from raysbr.data.dataset import Dataset
from raysbr.data.protocol.folds import make_fold
from raysbr.errors import InputError
from raysbr.models.registry import model_class, short_name
from raysbr.planning.ablations import AblationPlanner, chosen_studies
from raysbr.planning.auto import suitable_models
from raysbr.planning.comparisons import comparison_plan, with_own_spaces
from raysbr.planning.inheriting import overlap_notes
from raysbr.planning.options import AblationOptions, ComparisonOptions, SweepOptions
from raysbr.planning.plan import Plan
from raysbr.planning.request import Entry, Origin, Request
from raysbr.planning.space_choice import SpaceChoice, idle_notes
from raysbr.planning.sweeps import started_from, sweep_plan
from raysbr.record.schema import AUTO, Manifest, model_of
from raysbr.search.proposals import Sampler
from raysbr.spaces.files import with_sampler
from raysbr.spaces.space import SpaceFile

Choices = dict[Entry, SpaceChoice]


def space_choices(request: Request, origin: Origin | None) -> Choices:
    """The spaces that the request names. They need no data, so a mistake in one shows at once."""
    options = request.options
    if isinstance(options, ComparisonOptions):
        return _of_several(request, with_own_spaces(request.models, options.spaces))
    assert isinstance(options, SweepOptions | AblationOptions)
    if request.model == AUTO:
        if options.space or options.preset:
            raise InputError("auto searches each model's own space: give no --space or --preset")
        if isinstance(options, SweepOptions) and options.explore:
            raise InputError("auto explores nothing. Name a model, whose keys --explore can vary")
        return {}
    base = origin.base if origin and isinstance(options, AblationOptions) else None
    choice = SpaceChoice.read(
        request.model, options.space, options.preset, options.settings, options.epochs, base
    )
    return {Entry(request.model): choice}


def make_plan(
    request: Request, dataset: Dataset, stored: Manifest | None, origin: Origin | None
) -> Plan:
    """`stored` is the experiment that the request continues, if it continues one."""
    options, choices = request.options, space_choices(request, origin)
    if request.model == AUTO:
        models = list(stored.searches[0].models) if stored else []
        models = models if len(models) > 1 else suitable_models(dataset)
        choices = _of_several(request, list(map(Entry, models)))
    files, notes = _spaces(choices, dataset, stored, getattr(options, "preset", None))
    if isinstance(options, SweepOptions):
        if options.sampler and not (options.space or stored):
            # The built-in design would leave a sampler that was asked for hardly a trial.
            files = {key: file.model_copy(update={"explore": []}) for key, file in files.items()}
        plan = _sweep(options, files, dataset)
        plan = started_from(plan, origin.best_first) if origin else plan
    else:
        if isinstance(options, AblationOptions):
            [choice], [base] = choices.values(), files.values()
            plan = _ablation(options, choice, base, dataset, stored)
        else:
            assert isinstance(options, ComparisonOptions)
            plan = comparison_plan(files, dataset, options.trials, options.seeds, options.seed)
        studies = [each.model_copy(update={"margin": options.margin}) for each in plan.studies]
        plan = replace(plan, studies=studies)

    for search in plan.searches:
        search.one_at_a_time = request.part is not None  # A suite's results must repeat.
    spaces = [pair for search in plan.searches for pair in search.spaces.items()]
    fitted = cache(lambda: make_fold(dataset.log, plan.searches[0].validation_fold).fitted)
    for model, space in spaces:
        kind = model_class(model)
        kind.check_limits(kind.Config.parse(space.defaults, model), fitted)
    notes += plan.notes
    notes += overlap_notes(origin.manifest, dataset) if origin else []
    notes += idle_notes(spaces, options.settings, options.epochs, dataset)
    return replace(plan, notes=notes)


def stored_options(request: Request, plan: Plan) -> dict[str, Any]:
    """The options that the manifest holds, for continuing and for `--from`."""
    options = request.options
    settings: dict[str, Any] = {}
    for key, space in plan.spaces.items():
        # As the model reads them, and not as its space has them: it may override them.
        own = {name: value for name, value in options.settings.items() if name in space.defaults}
        config = model_class(model_of(key)).Config.parse(space.defaults | own, key).pinned()
        settings |= config.model_dump(include=set(own))
    keys = set(options.keys_marked("kept", "identity", "inherited"))
    return options.model_copy(update={"settings": settings}).model_dump(mode="json", include=keys)


def _of_several(request: Request, entries: Sequence[Entry]) -> Choices:
    """A setting applies to each model that has its key."""
    settings = request.options.settings
    keys = {entry: model_class(entry.model).Config.model_fields for entry in entries}
    for key in settings:
        if not any(key in known for known in keys.values()):
            raise InputError(f"none of the models has the setting {key!r}")
    choices = {}
    for entry, known in keys.items():
        own = {k: v for k, v in settings.items() if k in known} | dict(entry.settings)
        epochs = None if "epochs" in entry.settings else request.options.epochs
        choices[entry] = SpaceChoice.read(entry.model, entry.space, entry.preset, own, epochs)
    return choices


def _spaces(
    choices: Choices, dataset: Dataset, stored: Manifest | None, preset: str | None
) -> tuple[dict[Entry, SpaceFile], list[str]]:
    """Each model's space on this data, or the one that it began with, and notes on the latter."""
    files, notes = {}, []
    for entry, choice in choices.items():
        files[entry] = today = choice.on(dataset)
        if not stored or entry.key not in stored.spaces:
            continue
        has_new_preset = preset not in (None, stored.options.get("preset"))
        explored = list(stored.searches[0].explored)
        begun = choice.as_begun(stored.spaces[entry.key], explored, today, has_new_preset)
        files[entry] = begun
        given = {*stored.options.get("settings", ())}  # These would be given to a new one too.
        given |= set(choice.file.presets.get(stored.options.get("preset") or "", ()))
        if stored.options.get("epochs"):
            given |= {"epochs", "patience"}
        changed = [
            k for k, v in today.defaults.items() if begun.defaults[k] != v and k not in given
        ]
        if changed:
            notes.append(
                f"{short_name(choice.model)} continues with the space and defaults that it began "
                f"with. A new experiment would differ in {', '.join(changed)}."
            )
    return files, notes


def _sweep(options: SweepOptions, files: dict[Entry, SpaceFile], dataset: Dataset) -> Plan:
    spaces, sampler, notes = {e.model: file for e, file in files.items()}, options.sampler, []
    wants_many = (options.trials or 1) > 1 or options.hours
    if wants_many and not any(file.search for file in spaces.values()):
        notes.append("The space has nothing to search, so the sweep is one trial.")
    if isinstance(sampler, str):
        spaces = {model: with_sampler(file, sampler) for model, file in spaces.items()}
    elif isinstance(sampler, Sampler):
        notes.append(f"Trials were proposed by a {type(sampler).__name__} from Python.")
    elif sampler is not None:
        raise InputError(f"sampler must be a name or one of Optuna's samplers, not {sampler!r}")
    return replace(sweep_plan(spaces, dataset, options), notes=notes)


def _ablation(
    options: AblationOptions,
    choice: SpaceChoice,
    base: SpaceFile,
    dataset: Dataset,
    stored: Manifest | None,
) -> Plan:
    today, notes = choice.on(dataset), []
    if options.tune and not base.search:
        base = base.model_copy(update={"search": today.search})
    if options.tune and not base.search:
        notes.append("The space has nothing to search, so --tune has no effect.")
    begun = stored.searches if stored and choice.model in stored.spaces else []
    planner = AblationPlanner(
        choice.model, base, dataset, options.seed, options.seeds, options.tune, begun
    )
    studies = chosen_studies(choice.model, today, options.studies, options.cross)
    return replace(planner.plan(studies), notes=notes)
