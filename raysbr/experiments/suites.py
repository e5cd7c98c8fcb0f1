"""A suite: for each data set a comparison, and then the ablations around its winners."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from raysbr.analysis.cells import Table
from raysbr.analysis.suite_report import SuiteResult, suite_files, suite_result, suite_tables
from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.experiments.driver import Job, Observer, run_experiments
from raysbr.experiments.loading import load_data
from raysbr.experiments.options import RunOptions
from raysbr.experiments.plans import Entry, chosen_studies
from raysbr.experiments.requests import Request
from raysbr.experiments.space_choice import SpaceChoice
from raysbr.experiments.suite_file import SuiteFile, SuiteStudy
from raysbr.models.registry import model_class, resolve, short_name
from raysbr.record.experiment import Experiment, check_name
from raysbr.record.folder import Folder, is_partial

RESULT = "suite.json"


@dataclass(frozen=True)
class _Ablation:
    data: str
    entry: Entry
    study: SuiteStudy


class Suite:
    """Its parts are ordinary experiments, whose names begin with the suite's."""

    def __init__(self, path: Path, root: Path | None, run: RunOptions, command: str) -> None:
        self.file, self.command = SuiteFile.read(path), command
        self.home, self.root = path.parent, root or path.parent
        self.name = check_name(run.name or path.stem)
        chosen = {"seed": self.file.seed, "objective": self.file.objective}
        if (run.seed, run.objective) != (RunOptions().seed, RunOptions().objective):
            raise InputError("a suite's seed and objective belong in its file")
        self.run = RunOptions.parse(dict(run) | chosen, str(path))
        entries = [each.entry(self.home) for each in self.file.models]
        self.entries = [replace(entry, model=resolve(entry.model)) for entry in entries]
        self.studied = [resolve(study.located(self.home)) for study in self.file.studies]
        _refuse_twice("models", [entry.label for entry in self.entries])
        _refuse_twice("data sets", [self._part(name).lower() for name in self.file.data])

    def run_all(self, observer: Observer | None = None) -> tuple[SuiteResult, list[Table]]:
        folder = Folder.at(self.run.out) / self.name
        if not folder.has(RESULT) and not all(map(is_partial, folder.names())):
            raise InputError(f"{folder} holds something other than a suite. Give another --name")
        comparisons = [self._comparison(name) for name in self.file.data if self.entries]
        ablations = self._ablations()
        first = comparisons + [self._ablation(a) for a in ablations if not a.study.needs_comparison]
        parts = run_experiments(first, observer)
        if around_winners := [self._ablation(a) for a in ablations if a.study.needs_comparison]:
            parts += run_experiments(around_winners, observer)
        labels = [entry.label for entry in self.entries]
        done = [(part.experiment, part.result) for part in parts]
        result = suite_result(self.name, folder, labels, done)
        folder.write(RESULT, json.dumps(result, indent=1))
        tables = suite_tables(result, done)
        for name, content in suite_files(result, done, tables).items():
            folder.write(f"report/{name}", content)
        return result, tables

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        options = {name: self.file.options(name, self.root) for name in self.file.data}
        return {name: load_data([], each, self.run.out)[0] for name, each in options.items()}

    def _suits(self, entry: Entry, data: str) -> bool:
        kind, log = model_class(entry.model), self._datasets[data].log
        return len(log.domains) > kind.cross_domain and (bool(log.items) or not kind.needs_items)

    def _part(self, *names: str) -> str:
        return "-".join([self.name, *(re.sub(r"\W+", "-", name) for name in names)])

    def _request(self, data: str, name: str, models: Sequence[str]) -> Request:
        known, everyone = _keys(models), _keys([*(e.model for e in self.entries), *self.studied])
        settings = {k: v for k, v in self.file.set.items() if k in known or k not in everyone}
        run = self.run.model_copy(update={"name": name})
        return Request(
            self.file.options(data, self.root), run, self.command, settings, self.file.epochs
        )

    def _in_suite(self, job: Job, data: str) -> Job:
        for search in job.plan.searches:
            search.one_at_a_time = True
        return replace(job, plan=replace(job.plan, suite=self.name, data_name=data))

    def _comparison(self, data: str) -> Job:
        """Of the models that can run on this data set."""
        if not (entries := [entry for entry in self.entries if self._suits(entry, data)]):
            raise InputError(f"none of the models can run on the data set {data!r}")
        request = self._request(data, self._part(data), [entry.model for entry in entries])
        file = self.file
        return self._in_suite(
            request.compare_entries(entries, file.trials, file.seeds, file.margin), data
        )

    def _ablations(self) -> list[_Ablation]:
        """Checked before any training."""
        found = []
        for study, model in zip(self.file.studies, self.studied, strict=True):
            listed = next((entry for entry in self.entries if entry.key == model), None)
            if study.needs_comparison and not listed:
                raise InputError(
                    f"studies: add {short_name(model)} to the models, without a preset, or give "
                    "its study `from` or `tuned: false`"
                )
            entry = listed or Entry(model)
            for data in self._data_of(study, entry):
                file = SpaceChoice.read(model, entry.space).on(self._datasets[data])
                chosen_studies(model, file, study.studies)
                found.append(_Ablation(data, entry, study))
        _refuse_twice("studies", [f"{each.entry.label} on {each.data}" for each in found])
        return found

    def _data_of(self, study: SuiteStudy, entry: Entry) -> list[str]:
        suited = [name for name in self.file.data if self._suits(entry, name)]
        why = f"{entry.label} cannot run"
        if study.origin:
            # The study inherits that experiment's data flags, which must not change the data set.
            theirs = Experiment.open(Folder.at(self.run.out), study.origin).manifest.data
            suited = [n for n in suited if self._datasets[n].fingerprint == theirs.fingerprint]
            why = f"{study.origin} did not run, with these data options,"
        for name in study.data or suited or self.file.data:
            if name not in suited:
                raise InputError(f"studies: {why} on the data set {name!r}")
        return study.data or suited

    def _ablation(self, each: _Ablation) -> Job:
        entry, study = each.entry, each.study
        request = self._request(each.data, self._part(each.data, entry.label), [entry.model])
        request.settings = {**request.settings, **entry.settings}
        job = request.ablate(
            study.located(self.home),
            entry.space,
            studies=study.studies,
            seeds=self.file.seeds,
            from_sweep=self._part(each.data) if study.needs_comparison else study.origin,
            tune=study.trials,
            margin=self.file.margin,
        )
        return self._in_suite(job, each.data)


def _keys(models: Sequence[str]) -> set[str]:
    return {key for model in models for key in model_class(model).Config.model_fields}


def _refuse_twice(what: str, names: Sequence[str]) -> None:
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"two of the suite's {what} are {twice!r}. Join them, or name them apart")
