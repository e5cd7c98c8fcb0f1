"""A Python call's arguments are the fields of an `Options` class, as a command's flags are."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar, cast

import pandas as pd
from pydantic import SkipValidation

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.data.prepare import Frames
from raysbr.data.reading.arrow_tables import ArrowStream, as_frame
from raysbr.errors import InputError
from raysbr.keywords import checks_keywords
from raysbr.models.base import Model
from raysbr.models.registry import name_of
from raysbr.options.declaration import Options, from_environment
from raysbr.planning.options import File
from raysbr.redaction import redact_value

FileOrFrame: TypeAlias = File | pd.DataFrame | ArrowStream
# Two are two domains, and None is the simulated shop. They are checked when they are read.
Tables: TypeAlias = Annotated[FileOrFrame | Sequence[FileOrFrame] | None, SkipValidation]
ModelGiven: TypeAlias = str | type[Model]
Arguments = ParamSpec("Arguments")
Call = TypeVar("Call", bound="PythonCall")
Returned = TypeVar("Returned")


class PythonCall(Options):
    """All arguments of one call. A field with `kw_only=False` may be given by its place."""

    _command: str = ""  # the call as a report shows it, without its secrets


class LogArguments(PythonCall):
    """A subclass has a field for each of the sides in `PATH_KEYS` that its call takes."""

    data_options: Mapping[str, Any] | None = None

    def sources(self, **more_options: Any) -> tuple[DataOptions, Frames]:
        """The data's options, which hold the paths, and each side's DataFrames."""
        values, frames = {**(self.data_options or {}), **more_options}, {}
        for key in PATH_KEYS:
            side = getattr(self, key, None)
            listed = [] if side is None else side if isinstance(side, list | tuple) else [side]
            for odd in (e for e in listed if not isinstance(e, str | PathLike | ArrowStream)):
                raise InputError(
                    f"{key} takes paths, DataFrames or Arrow tables, not a {type(odd).__name__}"
                )
            frames[key] = [as_frame(each) for each in listed if isinstance(each, ArrowStream)]
            if paths := [fspath(each) for each in listed if not isinstance(each, ArrowStream)]:
                values[key] = paths
        if "shop" in values and (frames["data"] or values.get("data")):
            raise InputError(
                "data_options: shop sets up the simulated shop, which the data replaces"
            )
        return DataOptions.parse(values, "data_options"), frames


class SplitArguments(LogArguments):
    validation_data: Tables = None
    test_data: Tables = None
    items: Tables = None


def called_with(
    kind: Callable[Arguments, Call],
) -> Callable[[Callable[[Call], Returned]], Callable[Arguments, Returned]]:
    """Gives a function of one `PythonCall` that class's fields as its own typed parameters."""
    fields = cast(type[PythonCall], kind)

    def decorate(function: Callable[[Call], Returned]) -> Callable[Arguments, Returned]:
        signature = _signature(fields, inspect.signature(function).return_annotation)

        @functools.wraps(function)
        def call(*values: Arguments.args, **named: Arguments.kwargs) -> Returned:
            arguments = signature.bind(*values, **named).arguments
            given = {key: value for key, value in arguments.items() if value is not None}
            parsed = fields.parse(from_environment(fields) | given, function.__name__)
            words = [*map(_written, values), *(f"{k}={_written(v)}" for k, v in named.items())]
            parsed._command = f"raysbr.{function.__name__}({', '.join(words)})"
            return function(cast(Call, parsed))

        call.__signature__ = signature  # type: ignore[attr-defined]
        return checks_keywords(call)

    return decorate


def model_name(model: ModelGiven) -> str:
    if isinstance(model, str):
        return model
    if isinstance(model, type) and issubclass(model, Model):
        return name_of(model)
    raise InputError(f"a model is a name or a subclass of raysbr's Model, not {model!r:.60}")


def _signature(fields: type[PythonCall], returned: Any) -> inspect.Signature:
    by_place: list[inspect.Parameter] = []
    by_name = []
    # A call's own options come before those that it shares with others.
    for key, field in reversed(fields.model_fields.items()):
        default = inspect.Parameter.empty if field.is_required() else field.default
        parameter = inspect.Parameter(
            field.alias or key,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=field.annotation,
        )
        if field.kw_only is False:
            by_place.insert(0, parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD))
        else:
            by_name.append(parameter)
    return inspect.Signature(by_place + by_name, return_annotation=returned)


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
