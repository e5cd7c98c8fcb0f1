"""A trained model as two files, without pickle. Loading one needs no Ray and no training data."""

import hashlib
from typing import Any

import numpy as np
import safetensors.torch
from pydantic import BaseModel

from raysbr.data.protocol.folds import Catalogue, Fold
from raysbr.errors import InputError
from raysbr.models.base import Model
from raysbr.models.plugins import Plugin, entry_point_names
from raysbr.models.registry import (
    PLUGINS,
    build_model,
    model_class,
    register,
    resolve,
    short_name,
)
from raysbr.record.folder import Folder
from raysbr.record.migrations import migrate_config
from raysbr.record.stored import Json, parse_stored

FORMAT = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


class SavedDomain(BaseModel):
    name: str
    items: list[str]
    clicks: list[int]


class SavedModel(BaseModel):
    format: int = FORMAT
    model: str
    config: dict[str, Any]
    fitted_until: int | None  # microseconds since 1970; None if the data had no times
    simulated: bool
    weights_sha256: str
    plugin: Plugin | None = None
    domains: list[SavedDomain]


def save_model(folder: Folder, name: str, model: Model, fold: Fold, simulated: bool) -> None:
    weights = safetensors.torch.save(model.state_dict())
    times = [int(stream.time.max()) for stream in fold.fitted.streams if stream.time is not None]
    description = SavedModel(
        model=name,
        config=model.config.model_dump(),
        fitted_until=max(times, default=None),
        simulated=simulated,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        plugin=PLUGINS[name].model_copy(update={"space": None}) if name in PLUGINS else None,
        domains=[
            SavedDomain(name=each.domain, items=each.ids, clicks=each.counts.tolist())
            for each in model.catalogues
        ],
    )
    folder.write(WEIGHTS, weights)
    folder.write(DESCRIPTION, description.model_dump_json())


def load_model(folder: Folder, trust_code: bool = False) -> tuple[Model, SavedModel]:
    content, weights = folder.read(DESCRIPTION), folder.read(WEIGHTS)
    if content is None or weights is None:
        raise InputError(f"{folder} has no {DESCRIPTION if content is None else WEIGHTS}")
    saved = parse_stored(content, SavedModel, str(folder / DESCRIPTION), _from_format_1)
    if hashlib.sha256(weights).hexdigest() != saved.weights_sha256:
        raise InputError(f"{folder / WEIGHTS} is damaged: its checksum is wrong")
    if any(len(domain.items) != len(domain.clicks) for domain in saved.domains):
        raise InputError(f"{folder / DESCRIPTION} is damaged: its item lists differ in length")
    if saved.plugin:
        _provide(saved.plugin, trust_code, folder)
    config = model_class(saved.model).Config.parse(saved.config, str(folder / DESCRIPTION))
    catalogues = [Catalogue(d.name, d.items, np.array(d.clicks, np.int64)) for d in saved.domains]
    model = build_model(saved.model, config, catalogues, saved.fitted_until is not None)
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise InputError(f"{folder} is damaged: the weights do not fit it. {error}") from None
    return model.eval(), saved


def _from_format_1(stored: Json) -> Json:
    plugin = stored.get("plugin")
    return stored | {
        "config": migrate_config(stored["config"]),
        "plugin": plugin and Plugin.model_validate(plugin).from_format_1(),
    }


def _provide(plugin: Plugin, trust_code: bool, folder: Folder) -> None:
    """A model folder is data, so the code in it runs only on the user's word."""
    if short_name(plugin.name) in entry_point_names():
        resolve(short_name(plugin.name))
    if plugin.name in PLUGINS:
        return
    if not trust_code:
        raise InputError(
            f"{folder} holds a model with its own Python code. If you trust where it came from, "
            "give --trust-code (in Python, trust_code=True)"
        )
    register(plugin)
