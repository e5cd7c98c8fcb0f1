"""From what a user asks for to a plan and its data. Bad input fails here, before Ray starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import pandas as pd

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames
from raysbr.data.protocol.folds import make_fold
from raysbr.errors import InputError
from raysbr.experiments import auto
from raysbr.experiments.driver import Job
from raysbr.experiments.inheriting import inherited_data, overlap_notes, under_stored_rule
from raysbr.experiments.loading import load_data
from raysbr.experiments.options import RunOptions, check_registered_name
from raysbr.experiments.plans import (
    AblationPlanner,
    Entry,
    Plan,
    chosen_studies,
    comparison_plan,
    started_from,
    sweep_plan,
    with_margin,
)
from raysbr.experiments.space_choice import SpaceChoice, idle_notes
from raysbr.models.registry import model_class, resolve, short_name
from raysbr.record.experiment import Experiment, check_name, ranked, read_manifest
from raysbr.record.folder import Folder
from raysbr.record.schema import (
    AUTO,
    MOST_MEMBERS,
    MOST_SEEDS,
    UNLIMITED,
    Given,
    Manifest,
    Trial,
    model_of,
)
from raysbr.search.proposals import Sampler
from raysbr.spaces.files import SpaceSource, with_sampler
from raysbr.spaces.space import Space, SpaceFile

DEFAULT_TRIALS, AUTO_MEMBERS = 20, 5
RANGES = {
    "trials": (1, 1_000_000),
    "tune": (0, 1_000_000),
    "hours": (1e-9, 1_000_000),
    "seeds": (1, MOST_SEEDS),
    "margin": (1e-6, 100),
    "ensemble": (1, MOST_MEMBERS),
    "max_latency": (1e-3, 1_000_000),
}


@dataclass
class Request:
    data: DataOptions
    run: RunOptions
    command: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    frames: Sequence[pd.DataFrame] = ()
    other_frames: Frames = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    origin: Manifest | None = None  # of `--from`

    def sweep(
        self,
        model: str,
        space: SpaceSource | None = None,
        preset: str | None = None,
        trials: int | None = None,
        hours: float | None = None,
        from_sweep: str | None = None,
        register: str | None = None,
        ensemble: int | None = None,
        max_latency: float | None = None,
        sampler: str | Sampler | None = None,
    ) -> Job:
        _check_ranges(trials=trials, hours=hours, ensemble=ensemble, max_latency=max_latency)
        check_registered_name(register)
        model = AUTO if model.lower() == AUTO else self._resolve(model)
        if model == AUTO and (space or preset):
            raise InputError("auto searches each model's own space: give no --space or --preset")
        if from_sweep:
            earlier, given = self._inherit(from_sweep, model)
            preset = preset or (None if space or model == AUTO else given.preset)
        if model == AUTO:
            dataset, files = self._auto_spaces()
        else:
            choice = SpaceChoice.read(model, space, preset, self.settings, self.epochs)
            dataset = self._load([model])
            files = {model: self._space(choice, dataset)}
            if not files[model].search and ((trials or 1) > 1 or hours):
                self.notes.append("The space has nothing to search, so the sweep is one trial.")
        if isinstance(sampler, str):
            files, sampler = {m: with_sampler(file, sampler) for m, file in files.items()}, None
        elif isinstance(sampler, Sampler):
            self.notes.append(f"Trials were proposed by a {type(sampler).__name__} from Python.")
        elif sampler is not None:
            raise InputError(f"sampler must be a name or one of Optuna's samplers, not {sampler!r}")
        if begun := self._stored and self._stored.searches[0]:
            ensemble, max_latency = (
                ensemble or begun.most_members,
                max_latency or begun.max_latency_ms,
            )
        plan = sweep_plan(
            model,
            files.get(model, Space()),
            dataset,
            trials or (UNLIMITED if hours else DEFAULT_TRIALS),
            hours,
            self.run.seed,
            ensemble or (AUTO_MEMBERS if model == AUTO else 1),
            max_latency,
            auto.contenders(files, dataset) if model == AUTO else None,
        )
        plan = replace(plan, register=register, sampler=sampler)
        plan = started_from(plan, from_sweep, earlier) if from_sweep else plan
        return self._job(plan, dataset, preset)

    def ablate(
        self,
        model: str,
        space: SpaceSource | None = None,
        preset: str | None = None,
        studies: Sequence[str] = (),
        seeds: int = 5,
        from_sweep: str | None = None,
        tune: int = 0,
        margin: float | None = None,
    ) -> Job:
        _check_ranges(seeds=seeds, tune=tune, margin=margin)
        if from_sweep and preset:
            raise InputError("--from and --preset each set the base: give one")
        model = self._resolve(model)
        winner = self._inherit(from_sweep, model)[0][0].params if from_sweep else {}
        choice = SpaceChoice.read(model, space, preset, self.settings, self.epochs, winner)
        dataset = self._load([model])
        declared = chosen_studies(model, choice.on(dataset), studies)
        stored = self._stored.searches if self._stored and model in self._stored.spaces else []
        base = self._space(choice, dataset)
        if tune and not base.search:
            base = base.model_copy(update={"search": choice.on(dataset).search})
        if tune and not base.search:
            self.notes.append("The space has nothing to search, so --tune has no effect.")
        planner = AblationPlanner(model, base, dataset, self.run.seed, seeds, tune, stored)
        return self._job(with_margin(planner.plan(declared), margin), dataset, preset)

    def compare(
        self,
        models: Sequence[str],
        spaces: Mapping[str, SpaceSource | None] | None = None,
        trials: int = 10,
        seeds: int = 5,
        margin: float | None = None,
    ) -> Job:
        """POP is added. A key of `spaces` is a model, or a model with its preset."""
        entries = [self.resolved(Entry.parse(written)) for written in [*models, "pop"]]
        spaces = spaces or {}
        for name in spaces.keys() - {n for e in entries for n in (e.label, short_name(e.model))}:
            raise InputError(f"--space names {name!r}, which is not among the models")
        own = [spaces.get(each.label, spaces.get(short_name(each.model))) for each in entries]
        entries = [replace(entry, space=path) for entry, path in zip(entries, own, strict=True)]
        return self.compare_entries(list(dict.fromkeys(entries)), trials, seeds, margin)

    def compare_entries(
        self, entries: Sequence[Entry], trials: int, seeds: int, margin: float | None
    ) -> Job:
        _check_ranges(trials=trials, seeds=seeds, margin=margin)
        choices = self._choices(entries)
        dataset, files = self._load([entry.model for entry in entries]), {}
        for entry, choice in zip(entries, choices, strict=True):
            file = self._space(choice, dataset, entry.key)
            files[entry] = file if entry.tune else file.model_copy(update={"search": {}})
        plan = comparison_plan(files, dataset, trials, seeds, self.run.seed)
        return self._job(with_margin(plan, margin), dataset)

    def resolved(self, entry: Entry) -> Entry:
        return replace(entry, model=self._resolve(entry.model))

    def _choices(self, entries: Sequence[Entry]) -> list[SpaceChoice]:
        """A setting applies to each model that has its key."""
        keys = [model_class(entry.model).Config.model_fields for entry in entries]
        for key in self.settings:
            if not any(key in known for known in keys):
                raise InputError(f"none of the models has the setting {key!r}")
        choices = []
        for entry, known in zip(entries, keys, strict=True):
            own = {k: v for k, v in self.settings.items() if k in known} | dict(entry.settings)
            epochs = None if "epochs" in entry.settings else self.epochs
            choices.append(SpaceChoice.read(entry.model, entry.space, entry.preset, own, epochs))
        return choices

    def _auto_spaces(self) -> tuple[Dataset, dict[str, SpaceFile]]:
        dataset, stored = self._load([]), self._stored
        begun = list(stored.searches[0].contenders) if stored else []
        choices = self._choices(list(map(Entry, begun or auto.suitable_models(dataset))))
        return dataset, {choice.model: self._space(choice, dataset) for choice in choices}

    @cached_property
    def _stored(self) -> Manifest | None:
        """The experiment that `--name` continues."""
        name = self.run.name
        return read_manifest(Folder.at(self.run.out) / check_name(name)) if name else None

    def _resolve(self, reference: str) -> str:
        stored = self._stored
        return resolve(reference, stored.spaces if stored and stored.first_format == 1 else ())

    def _space(self, choice: SpaceChoice, dataset: Dataset, key: str = "") -> SpaceFile:
        today, key = choice.on(dataset), key or choice.model
        if not self._stored or key not in self._stored.spaces:
            return today
        begun = choice.as_begun(self._stored.spaces[key], today)
        if changed := [k for k, value in today.defaults.items() if begun.defaults[k] != value]:
            self.notes.append(
                f"{short_name(choice.model)} continues with the space and defaults that it began "
                f"with. A new experiment would differ in {', '.join(changed)}."
            )
        return begun

    def _load(self, models: Sequence[str]) -> Dataset:
        if self._stored:
            self.data = under_stored_rule(self.data, self._stored)
        dataset, self.data = load_data(
            models, self.data, self.run.out, self.frames, self.other_frames
        )
        return dataset

    def _job(self, plan: Plan, dataset: Dataset, preset: str | None = None) -> Job:
        spaces = [pair for search in plan.searches for pair in search.spaces.items()]
        settings: dict[str, Any] = {}
        for key, space in plan.spaces.items():
            # As the model reads them, and not as its space has them: it may override them.
            own = {name: value for name, value in self.settings.items() if name in space.defaults}
            config = model_class(model_of(key)).Config.parse(space.defaults | own, key).pinned()
            settings |= config.model_dump(include=set(own))
        given = Given(preset=preset, settings=settings, epochs=self.epochs)
        self.notes += overlap_notes(self.origin, dataset) if self.origin else []
        self.notes += idle_notes(spaces, self.settings, self.epochs, dataset)
        fitted = cache(lambda: make_fold(dataset.log, plan.searches[0].validation_fold).fitted)
        for model, space in spaces:
            model_class(model).check_limits(
                model_class(model).Config.parse(space.defaults, model), fitted
            )
        plan = replace(plan, given=given, notes=self.notes)
        return Job(plan, dataset, self.data, self.run, self.command)

    def _inherit(self, name: str, model: str) -> tuple[list[Trial], Given]:
        """Takes over that sweep's flags. Returns its trials, best first, and what it was given."""
        sweep = Experiment.open(Folder.at(self.run.out), name)
        own = sweep.search_trials()
        if model != AUTO:
            ids = (short_name(model) + sweep.manifest.id_suffix, AUTO)
            own = [t for t in own if t.search in ids and short_name(t.model) == short_name(model)]
        trials = ranked(own, sweep.manifest.objective)
        if not trials:
            raise InputError(f"--from {name}: it has no winner for {model}")
        self.origin = sweep.manifest
        # An experiment that is continued has already inherited.
        origin, models = self._stored or sweep.manifest, auto.MODELS if model == AUTO else [model]
        keys = {key for each in models for key in model_class(each).Config.model_fields}
        self.data = inherited_data(self.data, origin, bool(self.frames), self.run.out)
        settings = {key: value for key, value in origin.given.settings.items() if key in keys}
        if self.data.min_item_count:
            settings.pop("min_item_count", None)
        if "epochs" not in self.settings:
            self.epochs = self.epochs or origin.given.epochs
        self.settings = {**settings, **self.settings}
        if "objective" not in self.run.model_fields_set:
            self.run = self.run.model_copy(update={"objective": origin.objective})
        return trials, origin.given


def _check_ranges(**values: float | None) -> None:
    for name, value in values.items():
        least, most = RANGES[name]
        if value is not None and not least <= value <= most:
            raise InputError(
                f"--{name.replace('_', '-')} must be from {least:g} to {most:,}, not {value}"
            )
