"""From what a user asks for to a plan and its data. Bad input fails here, before Ray starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.experiments.driver import Observer, run_experiment
from raysbr.experiments.loading import load_data
from raysbr.experiments.options import RunOptions
from raysbr.experiments.plans import (
    AblationPlanner,
    Plan,
    chosen_studies,
    comparison_plan,
    started_from,
    sweep_plan,
)
from raysbr.experiments.result import Result
from raysbr.experiments.space_choice import SpaceChoice
from raysbr.models.registry import model_class, resolve, short_name
from raysbr.record.experiment import Experiment, check_name, ranked, read_manifest
from raysbr.record.folder import Folder
from raysbr.record.schema import UNLIMITED, Given, Manifest, Trial
from raysbr.spaces.files import load_space, stated_keys
from raysbr.spaces.space import SpaceFile

DEFAULT_TRIALS = 20


@dataclass
class Request:
    data: DataOptions
    run: RunOptions
    command: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    observer: Observer = field(default_factory=Observer)
    frames: Sequence[pd.DataFrame] = ()
    test_frames: Sequence[pd.DataFrame] = ()
    notes: list[str] = field(default_factory=list)

    def sweep(
        self,
        model: str,
        space: Path | None = None,
        preset: str | None = None,
        trials: int | None = None,
        hours: float | None = None,
        from_sweep: str | None = None,
    ) -> Result:
        _at_least(trials=(trials, 1), hours=(hours, 1e-9))
        model = self._resolve(model)
        choice = self._choose(model, space, preset, self.settings)
        trials = trials or (UNLIMITED if hours else DEFAULT_TRIALS)
        earlier = self._best_trials(from_sweep, model) if from_sweep else []
        dataset = self._load([model])
        plan = sweep_plan(
            model, self._space(choice, dataset), dataset, trials, hours, self.run.seed
        )
        return self._run(
            started_from(plan, from_sweep, earlier) if from_sweep else plan, dataset, preset
        )

    def ablate(
        self,
        model: str,
        space: Path | None = None,
        preset: str | None = None,
        studies: Sequence[str] = (),
        seeds: int = 5,
        from_sweep: str | None = None,
        tune: int = 0,
    ) -> Result:
        _at_least(seeds=(seeds, 1), tune=(tune, 0))
        if from_sweep and preset:
            raise InputError("--from and --preset each set the base: give one")
        model = self._resolve(model)
        winner = self._best_trials(from_sweep, model)[0].params if from_sweep else {}
        choice = self._choose(model, space, preset, self.settings, winner)
        declared = chosen_studies(model, choice.file, studies)
        dataset = self._load([model])
        stored = self._stored.searches if self._stored and model in self._stored.spaces else []
        base = self._space(choice, dataset)
        if tune and not base.search:
            base = base.model_copy(update={"search": choice.file.search})
        planner = AblationPlanner(model, base, dataset, self.run.seed, seeds, tune, stored)
        return self._run(planner.plan(declared), dataset, preset)

    def compare(
        self,
        models: Sequence[str],
        spaces: Mapping[str, Path] | None = None,
        trials: int = 10,
        seeds: int = 5,
    ) -> Result:
        """A setting applies to each model that has its key."""
        _at_least(trials=(trials, 1), seeds=(seeds, 1))
        models, spaces = list(dict.fromkeys([*map(self._resolve, models), "pop"])), spaces or {}
        keys = {model: model_class(model).Config.model_fields for model in models}
        for key in self.settings:
            if not any(key in known for known in keys.values()):
                raise InputError(f"none of the models has the setting {key!r}")
        for name in spaces.keys() - map(short_name, models):
            raise InputError(f"--space names {name!r}, which is not among the models")
        choices = []
        for model in models:
            own = {key: value for key, value in self.settings.items() if key in keys[model]}
            choices.append(self._choose(model, spaces.get(short_name(model)), None, own))
        dataset = self._load(models)
        files = {choice.model: self._space(choice, dataset) for choice in choices}
        return self._run(comparison_plan(files, dataset, trials, seeds, self.run.seed), dataset)

    @cached_property
    def _stored(self) -> Manifest | None:
        """The experiment that `--name` continues."""
        name = self.run.name
        return read_manifest(Folder.at(self.run.out) / check_name(name)) if name else None

    def _resolve(self, reference: str) -> str:
        stored = self._stored
        return resolve(reference, stored.spaces if stored and stored.first_format == 1 else ())

    def _choose(
        self,
        model: str,
        path: Path | None,
        preset: str | None,
        settings: Mapping[str, Any],
        base: Mapping[str, Any] | None = None,
    ) -> SpaceChoice:
        file = load_space(model, path, preset, settings, self.epochs, base)
        fixed = {*settings, *(["epochs"] if self.epochs else [])} & file.defaults.keys()
        stated = {*fixed, *(base or ()), *(stated_keys(path, preset) if path else ())}
        return SpaceChoice(model, file, fixed, stated, from_own_file=path is not None)

    def _space(self, choice: SpaceChoice, dataset: Dataset) -> SpaceFile:
        today = choice.on(dataset)
        if not self._stored or choice.model not in self._stored.spaces:
            return today
        begun = choice.as_begun(self._stored.spaces[choice.model], today)
        if changed := [
            key for key, value in today.defaults.items() if begun.defaults[key] != value
        ]:
            self.notes.append(
                f"{short_name(choice.model)} continues with the space and defaults that it began "
                f"with. A new experiment would differ in {', '.join(changed)}."
            )
        return begun

    def _load(self, models: Sequence[str]) -> Dataset:
        dataset, self.data = load_data(
            models, self.data, self.run.out, self.frames, self.test_frames
        )
        return dataset

    def _run(self, plan: Plan, dataset: Dataset, preset: str | None = None) -> Result:
        values = {k: v for space in plan.spaces.values() for k, v in space.defaults.items()}
        settings = {key: values[key] for key in self.settings}
        given = Given(preset=preset, settings=settings, epochs=self.epochs)
        plan = replace(plan, given=given, notes=self.notes)
        return run_experiment(plan, dataset, self.data, self.run, self.command, self.observer)

    def _best_trials(self, name: str, model: str) -> list[Trial]:
        """Best first. With no data of its own, the request takes the sweep's."""
        sweep = Experiment.open(Folder.at(self.run.out), name)
        trials = ranked(sweep.search_trials(short_name(model)), sweep.manifest.objective)
        if not trials:
            raise InputError(f"--from {name}: it has no winner for {model}")
        if self.data == DataOptions() and not self.frames:
            self.data = DataOptions.parse(sweep.manifest.data.options, name)
            if not self.data.data and not sweep.manifest.data.simulated:
                raise InputError(f"--from {name}: it ran on a DataFrame, so give the data again")
        return trials


def _at_least(**values: tuple[float | None, float]) -> None:
    for name, (value, least) in values.items():
        if value is not None and not value >= least:
            raise InputError(f"--{name} is too low: {value}")
