"""The commands as Python calls. `import raysbr` offers them."""

from collections.abc import Mapping, Sequence
from os import PathLike, environ, fspath
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import pandas as pd

from raysbr.analysis.results import summarise
from raysbr.analysis.suite_report import SuiteResult
from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.data.summary import DataSummary
from raysbr.errors import InputError
from raysbr.experiments.driver import run_experiment
from raysbr.experiments.evaluating import LogScore, score_models
from raysbr.experiments.loading import load_data
from raysbr.experiments.options import RunOptions
from raysbr.experiments.refitting import RefitResult, refit
from raysbr.experiments.requests import Request
from raysbr.experiments.result import Result
from raysbr.experiments.space_choice import SpaceChoice
from raysbr.experiments.suites import Suite
from raysbr.experiments.train_once import TrainResult, train_choice
from raysbr.metrics import View
from raysbr.models.registry import resolve
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.redaction import redact_value
from raysbr.search.proposals import Sampler
from raysbr.serving.loading import load_recommender
from raysbr.serving.recommender import Recommender
from raysbr.training.devices import Placement, pick_device, with_threads

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
# Two sources are two domains, and None is the simulated shop.
Data: TypeAlias = Source | Sequence[Source] | None
Values = Mapping[str, Any] | None


class TrainOptions(TypedDict, total=False):
    """The commands' shared flags. `data_options` and `settings` hold the data flags and `--set`."""

    items: Data
    validation_data: Data
    test_data: Data
    data_options: Values
    settings: Values
    epochs: int
    out: str | PathLike[str]
    seed: int
    objective: str


class SuiteOptions(TypedDict, total=False):
    name: str
    out: str | PathLike[str]
    cutoffs: Sequence[int]
    metric: str
    tracking_uri: str
    address: str
    workers: int
    cpus_per_trial: int
    gpus_per_trial: float
    parallel: int


class Options(TrainOptions, SuiteOptions, total=False):
    windows: int


def run_sweep(
    model: str,
    data: Data = None,
    *,
    trials: int | None = None,
    hours: float | None = None,
    from_sweep: str | None = None,
    register: str | None = None,
    ensemble: int | None = None,
    max_latency: float | None = None,
    sampler: str | Sampler | None = None,
    space: str | PathLike[str] | None = None,
    preset: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Search a model's settings, then test the winner and fit it on all of the log.

    The model `auto` searches over models too. `sampler` is a name or one of Optuna's samplers.
    """
    own = {"trials": trials, "hours": hours, "space": space, "preset": preset}
    own |= {"ensemble": ensemble, "max_latency": max_latency, "from_sweep": from_sweep}
    own["sampler"] = type(sampler).__name__ if isinstance(sampler, Sampler) else sampler
    job = _request("run_sweep", model, data, own, options).sweep(
        model,
        _path(space),
        preset,
        trials,
        hours,
        from_sweep,
        register,
        ensemble,
        max_latency,
        sampler,
    )
    return run_experiment(job)


def run_ablation(
    model: str,
    data: Data = None,
    *,
    studies: Sequence[str] = (),
    seeds: int = 5,
    margin: float | None = None,
    from_sweep: str | None = None,
    tune: int = 0,
    space: str | PathLike[str] | None = None,
    preset: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Run the studies that a model's space declares."""
    own = {
        "studies": studies,
        "seeds": seeds,
        "margin": margin,
        "from_sweep": from_sweep,
        "tune": tune,
    }
    request = _request(
        "run_ablation", model, data, own | {"space": space, "preset": preset}, options
    )
    return run_experiment(
        request.ablate(model, _path(space), preset, studies, seeds, from_sweep, tune, margin)
    )


def run_comparison(
    models: Sequence[str],
    data: Data = None,
    *,
    trials: int = 10,
    seeds: int = 5,
    margin: float | None = None,
    spaces: Mapping[str, str | PathLike[str]] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Tune each model on one budget, then test the winners against the first.

    A model may name a preset, as in "srgnn:paper".
    """
    own = {"trials": trials, "seeds": seeds, "margin": margin, "spaces": spaces}
    request = _request("run_comparison", models, data, own, options)
    files = {model: Path(file) for model, file in (spaces or {}).items()}
    return run_experiment(request.compare(models, files, trials, seeds, margin))


def run_suite(
    file: str | PathLike[str],
    *,
    data_root: str | PathLike[str] | None = None,
    **options: Unpack[SuiteOptions],
) -> SuiteResult:
    """Compare models on several data sets, and write the tables for a paper."""
    run = _run_options(dict(options))
    return Suite(Path(file), _path(data_root), run, f"raysbr.run_suite({fspath(file)!r})").run_all()


def train_model(
    model: str,
    data: Data = None,
    *,
    final: bool = False,
    space: str | PathLike[str] | None = None,
    preset: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "cpu",
    threads: int = 1,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """One config in this process, without Ray."""
    for key in sorted(options.keys() - TrainOptions.__annotations__.keys()):
        raise InputError(
            f"train_model runs in this process and stores nothing, so it takes no {key!r}"
            + ". For a GPU, give device='cuda'" * ("gpu" in key)
        )
    it, model = _request("train_model", model, data, {}, options), resolve(model)
    choice = SpaceChoice.read(model, _path(space), preset, it.settings, it.epochs)
    placement = Placement(pick_device(device))
    dataset, _ = load_data([model], it.data, it.run.out, it.frames, it.other_frames)
    with with_threads(threads):
        return train_choice(choice, dataset, final, it.run, placement)


def inspect_log(
    data: Data = None,
    *,
    validation_data: Data = None,
    test_data: Data = None,
    items: Data = None,
    data_options: Values = None,
) -> DataSummary:
    """How the data is read, filtered and split, and its audit."""
    options, frames = _sources(
        data_options, data=data, validation_data=validation_data, test_data=test_data, items=items
    )
    return inspect_data(options, None, frames.pop("data"), frames).summary


def evaluate_model(
    recommender: Recommender | Mapping[str, Recommender],
    data: Data,
    *,
    data_options: Values = None,
    objective: str | None = None,
    fresh_reading: bool = False,
) -> LogScore:
    """Score a stored model on a newer log, or several by name, with verdicts against the first."""
    options, frames = _sources(data_options, data=data)
    named = recommender if isinstance(recommender, Mapping) else {"model": recommender}
    return score_models(named, options, frames["data"], objective, fresh_reading)


def refit_model(
    source: str,
    data: Data,
    *,
    name: str,
    items: Data = None,
    out: str | PathLike[str] = "runs",
    data_options: Values = None,
    fresh_reading: bool = False,
    register: str | None = None,
    tracking_uri: str | None = None,
    trust_code: bool = False,
    threads: int = 1,
) -> RefitResult:
    """Fit a stored model's config on all of a log, in this process, and save it under `name`."""
    options, frames = _sources(data_options, data=data, items=items)
    run = RunOptions(
        name=name, out=fspath(out), tracking_uri=tracking_uri or environ.get("MLFLOW_TRACKING_URI")
    )
    recommender = load_recommender(source, run.out, trust_code)
    with with_threads(threads):
        return refit(
            recommender,
            options,
            run,
            frames["data"],
            fresh_reading,
            register,
            item_frames=frames["items"],
        )


def load_result(
    name: str,
    out: str | PathLike[str] = "runs",
    *,
    cutoffs: Sequence[int] = (),
    metric: str | None = None,
) -> Result:
    """A stored experiment. Other cutoffs, and verdicts on another metric, need no training."""
    experiment = Experiment.open(Folder.at(fspath(out)), name)
    experiment.view = View.parse(cutoffs, metric)
    return Result(experiment, summarise(experiment))


def _sources(given: Values, **sides: Data) -> tuple[DataOptions, dict[str, list[pd.DataFrame]]]:
    values, frames = dict(given or {}), {}
    for key, side in sides.items():
        sources: list[Any] = (
            list(side) if isinstance(side, list | tuple) else [side] * (side is not None)
        )
        frames[key] = [each for each in sources if isinstance(each, pd.DataFrame)]
        if paths := [fspath(each) for each in sources if not isinstance(each, pd.DataFrame)]:
            values[key] = paths
    if "shop" in values and (frames["data"] or values.get("data")):
        raise InputError("data_options: shop sets up the simulated shop, which the data replaces")
    return DataOptions.parse(values, "data_options"), frames


def _request(
    call: str, model: Any, data: Data, own: dict[str, Any], options: TrainOptions
) -> Request:
    given: dict[str, Any] = dict(options)
    shown = {key: value for key, value in (own | given).items() if key not in PATH_KEYS and value}
    shown = {k: redact_value(v) if isinstance(v, str) else v for k, v in shown.items()}
    arguments = "".join(f", {key}={value!r}" for key, value in shown.items())
    sides = {key: given.pop(key, None) for key in PATH_KEYS} | {"data": data}
    data_options = dict(given.pop("data_options", None) or {})
    data_options |= {"windows": given.pop("windows")} if "windows" in given else {}
    sources, others = _sources(data_options, **sides)
    frames = others.pop("data")
    settings, epochs = given.pop("settings", None) or {}, given.pop("epochs", None)
    source = "<DataFrame>" if frames else list(sources.data) or None
    command = f"raysbr.{call}({model!r}, {source}{arguments})"
    return Request(sources, _run_options(given), command, settings, epochs, frames, others)


def _run_options(given: dict[str, Any]) -> RunOptions:
    given["out"] = fspath(given.get("out", environ.get("RAYSBR_OUT", "runs")))
    given.setdefault("tracking_uri", environ.get("MLFLOW_TRACKING_URI"))
    given.setdefault("address", environ.get("RAY_ADDRESS"))
    return RunOptions.from_flat(given)


def _path(file: str | PathLike[str] | None) -> Path | None:
    return None if file is None else Path(file)
