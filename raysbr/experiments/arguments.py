"""From the arguments of a Python call to a request, as the command line makes one from flags."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike, environ, fspath
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.errors import InputError
from raysbr.execution.resources import Compute
from raysbr.experiments.options import RunOptions
from raysbr.experiments.requests import Request
from raysbr.models.base import Model
from raysbr.models.registry import name_of
from raysbr.record.folder import results_folder
from raysbr.redaction import redact_value
from raysbr.spaces.files import SpaceSource

File: TypeAlias = str | PathLike[str]
Source: TypeAlias = File | pd.DataFrame
# Two sources are two domains, and None is the simulated shop.
Data: TypeAlias = Source | Sequence[Source] | None
Values: TypeAlias = Mapping[str, Any] | None
RUN_KEYS = {*RunOptions.model_fields, *Compute.model_fields, "cutoffs", "metric"}
VARIABLES = {"tracking_uri": "MLFLOW_TRACKING_URI", "address": "RAY_ADDRESS"}


def model_name(model: str | type[Model]) -> str:
    if isinstance(model, str):
        return model
    if isinstance(model, type) and issubclass(model, Model):
        return name_of(model)
    raise InputError(f"a model is a name or a subclass of raysbr's Model, not {model!r:.60}")


def space_source(space: File | Values) -> SpaceSource | None:
    return space if space is None or isinstance(space, Mapping) else Path(space)


def sources(given: Values, **sides: Data) -> tuple[DataOptions, dict[str, list[pd.DataFrame]]]:
    """The options, which hold the paths, and each side's DataFrames."""
    values, frames = dict(given or {}), {}
    for key, side in sides.items():
        listed: list[Any] = (
            list(side) if isinstance(side, list | tuple) else [side] * (side is not None)
        )
        for odd in (each for each in listed if not isinstance(each, str | PathLike | pd.DataFrame)):
            raise InputError(f"{key} takes paths or pandas DataFrames, not a {type(odd).__name__}")
        frames[key] = [each for each in listed if isinstance(each, pd.DataFrame)]
        if paths := [fspath(each) for each in listed if not isinstance(each, pd.DataFrame)]:
            values[key] = paths
    if "shop" in values and (frames["data"] or values.get("data")):
        raise InputError("data_options: shop sets up the simulated shop, which the data replaces")
    return DataOptions.parse(values, "data_options"), frames


def run_options(given: Mapping[str, Any]) -> RunOptions:
    values = {key: environ.get(variable) for key, variable in VARIABLES.items()}
    values |= {key: value for key, value in given.items() if key in RUN_KEYS and value is not None}
    return RunOptions.from_flat(values | {"out": results_folder(given["out"])})


def request(call: Callable[..., object], given: Mapping[str, Any]) -> Request:
    """`given` has every argument of the call."""
    windows = {} if given.get("windows") is None else {"windows": given["windows"]}
    sides = {key: given[key] for key in PATH_KEYS}
    options, others = sources({**(given["data_options"] or {}), **windows}, **sides)
    command, frames = written(call, given), others.pop("data")
    settings, epochs = given["settings"] or {}, given["epochs"]
    return Request(options, run_options(given), command, settings, epochs, frames, others)


def written(call: Callable[..., object], given: Mapping[str, Any]) -> str:
    """The call as the report shows it, without its defaults and its secrets."""
    words = [
        f"{key}=" * (each.kind == each.KEYWORD_ONLY) + _written(given[key])
        for key, each in inspect.signature(call).parameters.items()
        if given[key] is not each.default
    ]
    return f"raysbr.{call.__name__}({', '.join(words)})"


def _written(value: Any) -> str:
    if isinstance(value, str | PathLike):
        return repr(redact_value(fspath(value)))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_written(k)}: {_written(v)}' for k, v in value.items())}}}"
    if isinstance(value, type):
        return value.__name__
    return repr(value) if isinstance(value, int | float | None) else f"<{type(value).__name__}>"
