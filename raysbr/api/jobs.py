"""The calls that work in this process."""

from collections.abc import Mapping
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, SkipValidation

from raysbr.api.calls import (
    LogArguments,
    ModelGiven,
    SplitArguments,
    Tables,
    called_with,
    model_name,
)
from raysbr.data.prepare import inspect_data
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.data.summary import DataSummary
from raysbr.jobs.evaluating import LogScore, score_models, score_tables
from raysbr.jobs.options import Device, EvaluateOptions, RefitOptions, TrainOptions
from raysbr.jobs.refitting import RefitResult, refit
from raysbr.jobs.train_once import TrainResult, train
from raysbr.notebook.tables import with_tables
from raysbr.planning.options import File
from raysbr.report.data_tables import summary_tables
from raysbr.report.result_tables import metrics_table
from raysbr.report.table import Table
from raysbr.serving.recommender import Recommender
from raysbr.training.devices import with_threads


class TrainCall(TrainOptions, SplitArguments):
    model: Annotated[ModelGiven, SkipValidation] = Field(kw_only=False)
    data: Tables = Field(default=None, kw_only=False)
    device: Device = "cpu"  # The caller's own process takes a GPU only when it is asked to.


class InspectCall(SplitArguments):
    data: Tables = Field(default=None, kw_only=False)


class EvaluateCall(EvaluateOptions, LogArguments):
    recommender: Recommender | Mapping[str, Recommender] = Field(kw_only=False)
    data: Tables = Field(kw_only=False)


class RefitCall(RefitOptions, LogArguments):
    source: File = Field(kw_only=False)
    data: Tables = Field(kw_only=False)
    items: Tables = None
    device: Device = "cpu"


@called_with(TrainCall)
def train_model(call: TrainCall) -> TrainResult:
    """Train one config in this process, without Ray. With `final`, score the test set."""
    with with_threads(call.threads):
        result = train(model_name(call.model), call, *call.sources())
    scores = {"validation": result.get("validation"), "test": result.get("test")}
    return with_tables(result, [metrics_table(scores)])


@called_with(InspectCall)
def inspect_log(call: InspectCall) -> DataSummary:
    """How the data is read, filtered and split, and its audit."""
    options, frames = call.sources()
    summary = inspect_data(options, None, frames["data"], frames).summary
    tables = [Table("", t, [], list(map(list, rows))) for t, rows in summary_tables(summary)]
    return with_tables(summary, tables)


@called_with(EvaluateCall)
def evaluate_model(call: EvaluateCall) -> LogScore:
    """Score a stored model on a newer log, or several by name, with verdicts against the first."""
    (options, frames), given = call.sources(), call.recommender
    named = given if isinstance(given, Mapping) else {"model": given}
    result = score_models(named, call, options, frames["data"])
    return with_tables(result, score_tables(result))


@called_with(RefitCall)
def refit_model(call: RefitCall) -> RefitResult:
    """Fit a stored model's config on all of a log, in this process, and save it under `name`."""
    with with_threads(call.threads):
        return refit(call.source, call, *call.sources())


def simulate_shop(shop: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A simulated log to try things on. `shop` has the keys of `--shop`, such as `sessions`."""
    return simulate(Shop.parse(shop or {}, "the shop"))
