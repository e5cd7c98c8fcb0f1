"""The calls that run an experiment, or open a stored one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, SkipValidation

from raysbr.analysis.results import summarise
from raysbr.analysis.suite_result import SuiteResult
from raysbr.api.calls import ModelGiven, PythonCall, SplitArguments, Tables, called_with, model_name
from raysbr.experiments.driver import run_experiment
from raysbr.experiments.preparing import prepare_job
from raysbr.experiments.result import Result
from raysbr.experiments.suites import Suite
from raysbr.keywords import checks_keywords
from raysbr.metrics import View
from raysbr.models.registry import short_name
from raysbr.notebook.progress import python_follower, python_progress
from raysbr.notebook.tables import with_tables
from raysbr.planning.options import (
    AblationOptions,
    ComparisonOptions,
    ExperimentOptions,
    File,
    SuiteOptions,
    SweepOptions,
)
from raysbr.planning.request import Entry, Request
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder, results_folder
from raysbr.remote.running import run_experiment_there, run_suite_there


class ExperimentCall(ExperimentOptions, SplitArguments):
    windows: int | None = None


class SweepCall(SweepOptions, ExperimentCall):
    model: Annotated[ModelGiven | None, SkipValidation] = Field(default=None, kw_only=False)
    data: Tables = Field(default=None, kw_only=False)


class AblationCall(AblationOptions, ExperimentCall):
    model: Annotated[ModelGiven, SkipValidation] = Field(kw_only=False)
    data: Tables = Field(default=None, kw_only=False)


class ComparisonCall(ComparisonOptions, ExperimentCall):
    models: Annotated[Sequence[ModelGiven], SkipValidation] = Field(kw_only=False)
    data: Tables = Field(default=None, kw_only=False)


class SuiteCall(SuiteOptions, PythonCall):
    file: File = Field(kw_only=False)


@called_with(SweepCall)
def run_sweep(call: SweepCall) -> Result:
    """Search a model's settings, then test the winner and fit it on all of the log.

    `model` is a name, a class, or "auto" to search over models too. `data` is a path or a
    DataFrame, a list of two for two domains, or None for a simulated shop. With the `name` of a
    stored sweep, both default to that sweep's. `space` is a YAML file or a dictionary, and
    `sampler` a name or one of Optuna's samplers. `settings` fixes the model's settings, and
    `data_options` holds the data flags. The others are the flags of `raysbr sweep`.
    """
    return _run(call, [] if call.model is None else [Entry(model_name(call.model))])


@called_with(AblationCall)
def run_ablation(call: AblationCall) -> Result:
    """Run the studies that a model's space declares. The arguments are as for `run_sweep`."""
    return _run(call, [Entry(model_name(call.model))])


@called_with(ComparisonCall)
def run_comparison(call: ComparisonCall) -> Result:
    """Tune each model on one budget, then test the winners against the first.

    A name may have a preset, as in "srgnn:paper". `spaces` has a space for any of the models, by
    its name or class. The other arguments are as for `run_sweep`.
    """
    # One name is not a list of its letters.
    models = [call.models] if isinstance(call.models, str | type) else call.models
    spaces = {short_name(model_name(model)): space for model, space in call.spaces.items()}
    entries = [Entry.parse(model_name(model)) for model in (*models, "pop")]
    return _run(call.model_copy(update={"spaces": spaces}), entries)


@called_with(SuiteCall)
def run_suite(call: SuiteCall) -> SuiteResult:
    """Compare models on several data sets, and write the tables for a paper."""
    suite = Suite(Path(call.file), call, call._command)
    if call.cluster:
        return with_tables(*run_suite_there(suite, python_follower()))
    with python_progress() as progress:
        return with_tables(*suite.run_all(progress))


@checks_keywords
def load_result(
    name: str,
    out: File | None = None,
    *,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
) -> Result:
    """A stored experiment. Other cutoffs, and verdicts on another metric, need no training."""
    experiment = Experiment.open(Folder.at(results_folder(out)), name)
    experiment.view = View.parse(cutoffs, metric)
    return Result(experiment, summarise(experiment))


def _run(call: ExperimentCall, models: Sequence[Entry]) -> Result:
    data, frames = call.sources() if call.windows is None else call.sources(windows=call.windows)
    request = Request(call, models, data, call._command, frames)
    if call.cluster:
        return run_experiment_there(request, python_follower())
    job = prepare_job(request)
    with python_progress() as progress:
        return run_experiment(job, progress)
