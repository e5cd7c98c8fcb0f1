"""A suite: for each data set a comparison, and then the ablations around its winners."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from raysbr.analysis.suite_result import SuiteResult, suite_result
from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.experiments.description import description
from raysbr.experiments.driver import Observer, run_experiments
from raysbr.experiments.loading import load_data
from raysbr.experiments.preparing import Job, prepare_job
from raysbr.models.registry import model_class, resolve, short_name
from raysbr.options.declaration import declared
from raysbr.planning.ablations import chosen_studies
from raysbr.planning.options import (
    AblationOptions,
    ComparisonOptions,
    ExperimentOptions,
    RunOptions,
    SuiteOptions,
)
from raysbr.planning.request import Entry, Request, SuitePart
from raysbr.planning.space_choice import SpaceChoice
from raysbr.planning.suite_file import SuiteFile, SuiteStudy
from raysbr.record.experiment import SUITE_RESULT, Experiment, check_name
from raysbr.record.folder import Folder, is_partial
from raysbr.report.page import REPORT
from raysbr.report.suite_page import suite_files, suite_tables
from raysbr.report.table import Table
from raysbr.tracking.store import Store


@dataclass(frozen=True)
class _Ablation:
    data: str
    entry: Entry
    study: SuiteStudy


class Suite:
    """A suite file's work.

    Its parts are ordinary experiments, whose names begin with the suite's.
    """

    def __init__(self, path: Path, run: SuiteOptions, command: str) -> None:
        self.file, self.run, self.command = SuiteFile.read(path), run, command
        self.home, self.root = path.parent, Path(run.data_root or path.parent)
        self.name = check_name(run.name or path.stem)
        entries = [each.entry(self.home) for each in self.file.models]
        self.entries = [replace(entry, model=resolve(entry.model)) for entry in entries]
        self.studied = [resolve(study.located(self.home)) for study in self.file.studies]
        _refuse_twice("models", [entry.label for entry in self.entries])
        _refuse_twice("data sets", [self._part(name).lower() for name in self.file.data])

    def first_jobs(self) -> list[Job]:
        """The parts that need no other's winner. Making them checks the whole suite."""
        folder = Folder.at(self.run.results) / self.name
        if not folder.has(SUITE_RESULT) and not all(map(is_partial, folder.names())):
            raise InputError(f"{folder} holds something other than a suite. Give another --name")
        comparisons = [self._comparison(name) for name in self.file.data if self.entries]
        alone = [each for each in self._ablations() if not each.study.needs_comparison]
        return comparisons + list(map(self._ablation, alone))

    def run_all(self, observer: Observer | None = None) -> tuple[SuiteResult, list[Table]]:
        folder = Folder.at(self.run.results) / self.name
        parts, ablations = run_experiments(self.first_jobs(), observer), self._ablations()
        if around_winners := [self._ablation(a) for a in ablations if a.study.needs_comparison]:
            parts += run_experiments(around_winners, observer)
        labels = [entry.label for entry in self.entries]
        done = [(part.experiment, part.result) for part in parts]
        result = suite_result(self.name, str(folder / "report" / REPORT), labels, done)
        folder.write(SUITE_RESULT, json.dumps(result, indent=1))
        tables = suite_tables(result, done)
        for name, content in suite_files(result, done, tables).items():
            folder.write(f"report/{name}", content)
        if result["synced"]:
            store = Store.choose(self.run.tracking_uri, self.run.results)
            with suppress(Exception):  # Its last part's description stays, and nothing is lost.
                store.describe(self.name, description(done))
        return result, tables

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        options = {name: self.file.options(name, self.root) for name in self.file.data}
        return {name: load_data([], each, self.run.results)[0] for name, each in options.items()}

    def _suits(self, entry: Entry, data: str) -> bool:
        kind, log = model_class(entry.model), self._datasets[data].log
        return len(log.domains) > kind.cross_domain and (bool(log.items) or not kind.needs_items)

    def _part(self, *names: str) -> str:
        return "-".join([self.name, *(re.sub(r"\W+", "-", name) for name in names)])

    def _job(
        self, kind: type[ExperimentOptions], data: str, entries: Sequence[Entry], **own: Any
    ) -> Job:
        """A part's options are the command's, then the file's, and then its own."""
        known = _keys([entry.model for entry in entries])
        everyone = _keys([*(entry.model for entry in self.entries), *self.studied])
        settings = {k: v for k, v in self.file.settings.items() if k in known or k not in everyone}
        values = {key: getattr(self.run, key) for key in declared(RunOptions)}
        values |= {
            key: getattr(self.file, key) for key in declared(kind).keys() & declared(SuiteFile)
        }
        values |= own | {"settings": settings | own.get("settings", {})}
        options = kind.parse({k: v for k, v in values.items() if v is not None}, self.name)
        given, part = self.file.options(data, self.root), SuitePart(self.name, data)
        return prepare_job(Request(options, entries, given, self.command, part=part))

    def _comparison(self, data: str) -> Job:
        """The comparison of the models that can run on this data set."""
        if not (entries := [entry for entry in self.entries if self._suits(entry, data)]):
            raise InputError(f"none of the models can run on the data set {data!r}")
        return self._job(ComparisonOptions, data, entries, name=self._part(data))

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
            theirs = Experiment.open(Folder.at(self.run.results), study.origin).manifest.data
            suited = [n for n in suited if self._datasets[n].fingerprint == theirs.fingerprint]
            why = f"{study.origin} did not run, with these data options,"
        for name in study.data or suited or self.file.data:
            if name not in suited:
                raise InputError(f"studies: {why} on the data set {name!r}")
        return study.data or suited

    def _ablation(self, each: _Ablation) -> Job:
        entry, study = each.entry, each.study
        return self._job(
            AblationOptions,
            each.data,
            [Entry(entry.model)],
            name=self._part(each.data, entry.label),
            space=entry.space,
            settings=dict(entry.settings),
            studies=study.studies,
            from_sweep=self._part(each.data) if study.needs_comparison else study.origin,
            tune=study.trials,
        )


def _keys(models: Sequence[str]) -> set[str]:
    return {key for model in models for key in model_class(model).Config.model_fields}


def _refuse_twice(what: str, names: Sequence[str]) -> None:
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"two of the suite's {what} are {twice!r}. Join them, or name them apart")
