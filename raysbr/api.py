"""The commands as Python calls. `import raysbr` offers them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from raysbr.analysis.cells import Table
from raysbr.analysis.data_tables import summary_tables
from raysbr.analysis.results import summarise
from raysbr.analysis.shown import shown
from raysbr.analysis.suite_report import SuiteResult
from raysbr.analysis.tables import metrics_table
from raysbr.data.prepare import inspect_data
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.data.summary import DataSummary
from raysbr.experiments.arguments import (
    Data,
    File,
    Values,
    model_name,
    request,
    run_options,
    sources,
    space_source,
    written,
)
from raysbr.experiments.driver import Job, run_experiment
from raysbr.experiments.evaluating import LogScore, score_models, score_tables
from raysbr.experiments.loading import load_data
from raysbr.experiments.notebook_progress import python_progress
from raysbr.experiments.refitting import RefitResult, refit
from raysbr.experiments.result import Result
from raysbr.experiments.space_choice import SpaceChoice
from raysbr.experiments.suites import Suite
from raysbr.experiments.train_once import TrainResult, train_choice
from raysbr.keywords import public
from raysbr.metrics import View
from raysbr.models.base import Model
from raysbr.models.registry import resolve, short_name
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder, results_folder
from raysbr.search.proposals import Sampler
from raysbr.serving.loading import load_recommender
from raysbr.serving.recommender import Recommender
from raysbr.training.devices import Placement, pick_device, with_threads


@public
def run_sweep(
    model: str | type[Model],
    data: Data = None,
    *,
    trials: int | None = None,
    hours: float | None = None,
    space: File | Values = None,
    preset: str | None = None,
    from_sweep: str | None = None,
    register: str | None = None,
    ensemble: int | None = None,
    max_latency: float | None = None,
    sampler: str | Sampler | None = None,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
    settings: Values = None,
    epochs: int | None = None,
    seed: int = 0,
    objective: str | None = None,
    out: File | None = None,
    windows: int | None = None,
    name: str | None = None,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int = 1,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    parallel: int | None = None,
) -> Result:
    """Search a model's settings, then test the winner and fit it on all of the log.

    `model` is a name, a class, or "auto" to search over models too. `data` is a path or a
    DataFrame, a list of two for two domains, or None for a simulated shop. `space` is a YAML file
    or a dictionary, and `sampler` a name or one of Optuna's samplers. `settings` fixes the model's
    settings, and `data_options` holds the data flags. The others are the flags of `raysbr sweep`.
    """
    job = request(run_sweep, locals()).sweep(
        model_name(model), space_source(space), preset, trials, hours,
        from_sweep, register, ensemble, max_latency, sampler,
    )  # fmt: skip
    return _run(job)


@public
def run_ablation(
    model: str | type[Model],
    data: Data = None,
    *,
    studies: Sequence[str] = (),
    seeds: int = 5,
    margin: float | None = None,
    from_sweep: str | None = None,
    tune: int = 0,
    space: File | Values = None,
    preset: str | None = None,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
    settings: Values = None,
    epochs: int | None = None,
    seed: int = 0,
    objective: str | None = None,
    out: File | None = None,
    windows: int | None = None,
    name: str | None = None,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int = 1,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    parallel: int | None = None,
) -> Result:
    """Run the studies that a model's space declares. The arguments are as for `run_sweep`."""
    job = request(run_ablation, locals()).ablate(
        model_name(model),
        space_source(space),
        preset,
        _listed(studies),
        seeds,
        from_sweep,
        tune,
        margin,
    )
    return _run(job)


@public
def run_comparison(
    models: Sequence[str | type[Model]],
    data: Data = None,
    *,
    trials: int = 10,
    seeds: int = 5,
    margin: float | None = None,
    spaces: Mapping[Any, File | Values] | None = None,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
    settings: Values = None,
    epochs: int | None = None,
    seed: int = 0,
    objective: str | None = None,
    out: File | None = None,
    windows: int | None = None,
    name: str | None = None,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int = 1,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    parallel: int | None = None,
) -> Result:
    """Tune each model on one budget, then test the winners against the first.

    A name may have a preset, as in "srgnn:paper". `spaces` has a space for any of the models, by
    its name or class. The other arguments are as for `run_sweep`.
    """
    asked = request(run_comparison, locals())
    own = {short_name(model_name(k)): space_source(v) for k, v in (spaces or {}).items()}
    return _run(asked.compare(list(map(model_name, _listed(models))), own, trials, seeds, margin))


@public
def run_suite(
    file: File,
    *,
    data_root: File | None = None,
    out: File | None = None,
    name: str | None = None,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int = 1,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    parallel: int | None = None,
) -> SuiteResult:
    """Compare models on several data sets, and write the tables for a paper."""
    run, command = run_options(locals()), written(run_suite, locals())
    suite = Suite(Path(file), None if data_root is None else Path(data_root), run, command)
    with python_progress() as progress:
        return shown(*suite.run_all(progress))


@public
def train_model(
    model: str | type[Model],
    data: Data = None,
    *,
    final: bool = False,
    space: File | Values = None,
    preset: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "cpu",
    threads: int = 1,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
    settings: Values = None,
    epochs: int | None = None,
    seed: int = 0,
    objective: str | None = None,
    out: File | None = None,
) -> TrainResult:
    """Train one config in this process, without Ray. With `final`, score the test set."""
    asked, name = request(train_model, locals()), resolve(model_name(model))
    choice = SpaceChoice.read(name, space_source(space), preset, settings, epochs)
    placement = Placement(pick_device(device))
    dataset, _ = load_data([name], asked.data, asked.run.out, asked.frames, asked.other_frames)
    with with_threads(threads):
        result = train_choice(choice, dataset, final, asked.run, placement)
    scores = {"validation": result.get("validation"), "test": result.get("test")}
    return shown(result, [metrics_table(scores)])


@public
def inspect_log(
    data: Data = None,
    *,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
) -> DataSummary:
    """How the data is read, filtered and split, and its audit."""
    options, frames = sources(
        data_options, data=data, validation_data=validation_data, test_data=test_data, items=items
    )
    summary = inspect_data(options, None, frames.pop("data"), frames).summary
    tables = [Table("", t, [], list(map(list, rows))) for t, rows in summary_tables(summary)]
    return shown(summary, tables)


@public
def evaluate_model(
    recommender: Recommender | Mapping[str, Recommender],
    data: Data,
    *,
    data_options: Values = None,
    objective: str | None = None,
    fresh_reading: bool = False,
) -> LogScore:
    """Score a stored model on a newer log, or several by name, with verdicts against the first."""
    options, frames = sources(data_options, data=data)
    named = recommender if isinstance(recommender, Mapping) else {"model": recommender}
    result = score_models(named, options, frames["data"], objective, fresh_reading)
    return shown(result, score_tables(result))


@public
def refit_model(
    source: str,
    data: Data,
    *,
    name: str,
    items: Data = None,
    out: File | None = None,
    data_options: Values = None,
    fresh_reading: bool = False,
    allow_less_data: bool = False,
    register: str | None = None,
    tracking_uri: str | None = None,
    trust_code: bool = False,
    threads: int = 1,
) -> RefitResult:
    """Fit a stored model's config on all of a log, in this process, and save it under `name`."""
    run = run_options(locals())
    options, frames = sources(data_options, data=data, items=items)
    recommender = load_recommender(source, run.out, trust_code)
    with with_threads(threads):
        return refit(
            recommender, options, run, frames["data"], fresh_reading, register,
            item_frames=frames["items"], allow_less_data=allow_less_data,
        )  # fmt: skip


@public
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


def simulate_shop(shop: Values = None) -> pd.DataFrame:
    """A simulated log to try things on. `shop` has the keys of `--shop`, such as `sessions`."""
    return simulate(Shop.parse(shop or {}, "the shop"))


def _run(job: Job) -> Result:
    with python_progress() as progress:
        return run_experiment(job, progress)


def _listed(values: Sequence[Any]) -> Sequence[Any]:
    """One name is not a list of its letters."""
    return [values] if isinstance(values, str | type) else values
