"""Makes a parcel of a request or a suite, and puts the files that it names into an outbox."""

import json
from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.errors import InputError
from raysbr.experiments.suites import Suite
from raysbr.models.plugins import Plugin
from raysbr.models.registry import PLUGINS
from raysbr.options.declaration import declared
from raysbr.planning.options import RunOptions, SpaceGiven
from raysbr.planning.request import Request
from raysbr.remote.parcel import OPTIONS, Kind, Parcel
from raysbr.remote.sent_files import Outbox
from raysbr.spaces.files import own_space, whole_space

FILE_SETTINGS = ("graph",)  # the settings of built-in models that name a file


def pack_request(request: Request, outbox: Outbox) -> Parcel:
    """The request's models are resolved."""
    kind = next(kind for kind, each in OPTIONS.items() if isinstance(request.options, each))
    given = request.data.model_dump(mode="json", exclude_unset=True)
    frames = {
        side: [outbox.place_content(_as_parquet(each), "frame.parquet") for each in frames]
        for side, frames in request.frames.items()
    }
    return Parcel(
        kind=kind,
        options=_options(kind, request.options, outbox),
        command=request.command,
        plugins=_plugins([entry.model for entry in request.models], outbox),
        models=[(entry.model, entry.preset) for entry in request.models],
        data=given | _placed_paths(request.data, outbox),
        frames=frames,
    )


def pack_suite(suite: Suite, outbox: Outbox) -> Parcel:
    file = suite.file.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
    for name, given in file["data"].items():
        given |= _placed_paths(suite.file.options(name, suite.root), outbox)
    for given, entry in zip(file.get("models", ()), suite.entries, strict=True):
        given["model"] = entry.model
        if entry.space:
            given["space"] = _placed_yaml(_space(entry.space), "space.yaml", outbox)
    for given, model in zip(file.get("studies", ()), suite.studied, strict=True):
        given["model"] = model
    return Parcel(
        kind="suite",
        options=_options("suite", suite.run, outbox),
        command=suite.command,
        plugins=_plugins([*(entry.model for entry in suite.entries), *suite.studied], outbox),
        suite_file=_placed_yaml(file, f"{suite.name}.yaml", outbox),
    )


def _options(kind: Kind, options: RunOptions, outbox: Outbox) -> dict[str, Any]:
    keys = options.model_fields_set & declared(OPTIONS[kind]).keys()
    keys -= {"out", "address", "data_root"}  # They are places of this machine.
    given = {key: getattr(options, key) for key in sorted(keys)}
    given["cluster"] = fspath(given["cluster"])
    if given.get("space") is not None:
        given["space"] = _space(given["space"])
    if spaces := given.get("spaces"):
        given["spaces"] = {model: each and _space(each) for model, each in spaces.items()}
    # What JSON lacks, such as NumPy's numbers, is read from its text as a flag would be.
    return dict(json.loads(json.dumps(_with_placed_files(given, outbox), default=str)))


def _plugins(models: list[str], outbox: Outbox) -> list[Plugin]:
    plugins = []
    for model in filter(PLUGINS.__contains__, dict.fromkeys(models)):
        space = own_space(model)
        placed = space and Path(_placed_yaml(_space(space), space.name, outbox))
        plugins.append(PLUGINS[model].model_copy(update={"space": placed}))
    return plugins


def _placed_paths(data: DataOptions, outbox: Outbox) -> dict[str, list[str]]:
    paths = {key: getattr(data, key) for key in PATH_KEYS}
    return {key: list(map(outbox.place, each)) for key, each in paths.items() if each}


def _space(given: SpaceGiven) -> dict[str, Any]:
    return whole_space(given if isinstance(given, Mapping) else Path(given))


def _placed_yaml(values: Mapping[str, Any], name: str, outbox: Outbox) -> str:
    """JSON is YAML without aliases, which spaces and suites refuse."""
    text = json.dumps(_with_placed_files(values, outbox), ensure_ascii=False)
    return outbox.place_content(text.encode(), name)


def _with_placed_files(value: Any, outbox: Outbox, key: object = None) -> Any:
    if isinstance(value, Mapping):
        return {k: _with_placed_files(each, outbox, k) for k, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_placed_files(each, outbox, key) for each in value]
    is_path = key in FILE_SETTINGS and isinstance(value, str | Path)
    return outbox.place(str(value)) if is_path and Path(value).expanduser().is_file() else value


def _as_parquet(frame: pd.DataFrame) -> bytes:
    """A column of numbers and text is text, as it is when a frame is read."""
    frame = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "mixed-integer":
            frame.isetitem(place, column.astype(str).where(column.notna()))
    try:
        return bytes(frame.to_parquet())
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(
            f"a DataFrame goes to the cluster as Parquet, which cannot hold this one: {error}"
        ) from None
