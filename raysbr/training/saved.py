"""A trained model as two files, without pickle. Loading one needs no Ray and no training data."""

import hashlib
from typing import Any, Self

import numpy as np
import safetensors.torch
from pydantic import BaseModel
from torch import Tensor

from raysbr.data.dataset import FoldSpec, Log, describe_periods, iso_time
from raysbr.data.protocol.folds import Catalogue
from raysbr.errors import DamagedError, InputError
from raysbr.models.base import Model
from raysbr.models.ensemble import ENSEMBLE, Ensemble, EnsembleConfig, members_of
from raysbr.models.plugins import Plugin, entry_point_names, from_entry_point
from raysbr.models.registry import (
    PLUGINS,
    build_model,
    config_of,
    model_class,
    register,
    short_name,
)
from raysbr.record.folder import Folder
from raysbr.record.migrations import format_1
from raysbr.record.stored import parse_stored
from raysbr.training import saved_features
from raysbr.training.saved_features import SavedFeatures

FORMAT = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
WHOLE_LOG = "all of the log"
COLUMNS = "member_columns"  # of an ensemble: each member's items, as places in the catalogue


class SavedDomain(BaseModel):
    name: str
    items: list[str]
    clicks: list[int]
    event_types: list[str] = []
    features: SavedFeatures | None = None
    available_from: dict[str, int] = {}  # by id, in microseconds since 1970


class TrainingData(BaseModel):
    """What a model was fitted on, and how, so that it can be fitted again on a later log."""

    simulated: bool
    has_time: bool = True
    fitted_until: int | None = None  # microseconds since 1970
    fitted_on: str = "train and validation"
    events: int | None = None
    fingerprint: str | None = None
    reading: dict[str, Any] | None = None  # data options
    min_length: int = 1
    seed: int = 0
    epochs: int | None = None  # of its config's, those that it trained
    training_cases: int | None = None  # which the default number of epochs follows

    @classmethod
    def of(cls, log: Log, fold: FoldSpec, **others: Any) -> Self:
        fitted = np.isin(log.period, fold.fitted)
        return cls(
            fitted_until=None if log.time is None else int(log.time[fitted].max()),
            fitted_on=describe_periods(fold.fitted) if not fitted.all() else WHOLE_LOG,
            events=int(fitted.sum()),
            min_length=fold.rules.min_length,
            **others,
        )

    def describe(self) -> str:
        text = f"fitted on {self.fitted_on}"
        if self.events:
            text += f", {self.events:,} events"
        return text + (f", until {iso_time(self.fitted_until)}" if self.fitted_until else "")


class SavedModel(TrainingData):
    format: int = FORMAT
    model: str
    config: dict[str, Any]
    weights_sha256: str
    plugin: Plugin | None = None
    domains: list[SavedDomain]


def save_model(folder: Folder, name: str, model: Model, data: TrainingData) -> None:
    tensors, domains = dict(model.state_dict()), []
    for index, each in enumerate(model.catalogues):
        domain = SavedDomain(
            name=each.domain,
            items=each.ids,
            clicks=each.counts.tolist(),
            event_types=list(each.kinds),
            available_from=dict(each.available_from),
        )
        if each.features:
            domain.features, arrays = saved_features.stored(each.features, index)
            tensors |= arrays
        domains.append(domain)
    members = members_of(name, model)
    if name == ENSEMBLE and isinstance(model, Ensemble):
        for place, member in enumerate(model.members):
            tensors |= {f"{COLUMNS}.{place}.{d}": c for d, c in enumerate(model.columns(member))}
    plugin = next((PLUGINS[each] for each, _ in members if each in PLUGINS), None)
    weights = safetensors.torch.save(tensors)
    description = SavedModel(
        **data.model_dump() | {"has_time": model.has_time},
        model=name,
        config=model.config.model_dump(),
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        plugin=plugin.model_copy(update={"space": None}) if plugin else None,
        domains=domains,
    )
    folder.write(WEIGHTS, weights)
    folder.write(DESCRIPTION, description.model_dump_json())


def read_description(folder: Folder) -> SavedModel:
    if (content := folder.read(DESCRIPTION)) is None:
        raise DamagedError(f"{folder} has no {DESCRIPTION}")
    return parse_stored(content, SavedModel, str(folder / DESCRIPTION), [format_1.saved_model])


def read_checked(folder: Folder) -> tuple[SavedModel, bytes]:
    """The description and the weights. It runs no stored code."""
    saved = read_description(folder)
    if (weights := folder.read(WEIGHTS)) is None:
        raise DamagedError(f"{folder} has no {WEIGHTS}")
    if hashlib.sha256(weights).hexdigest() != saved.weights_sha256:
        raise DamagedError(f"{folder / WEIGHTS} is damaged: its checksum is wrong")
    if any(len(domain.items) != len(domain.clicks) for domain in saved.domains):
        raise DamagedError(f"{folder / DESCRIPTION} is damaged: its item lists differ in length")
    return saved, weights


def load_model(folder: Folder, trust_code: bool = False) -> tuple[Model, SavedModel]:
    saved, weights = read_checked(folder)
    if saved.plugin:
        _provide(saved.plugin, trust_code, folder)
    config = model_class(saved.model).Config.parse(saved.config, str(folder / DESCRIPTION))
    tensors = safetensors.torch.load(weights)
    try:
        catalogues = [
            Catalogue(
                d.name,
                d.items,
                np.array(d.clicks, np.int64),
                tuple(d.event_types),
                saved_features.restored(d.features, index, tensors) if d.features else None,
                d.available_from,
            )
            for index, d in enumerate(saved.domains)
        ]
        if isinstance(config, EnsembleConfig):
            model: Model = _ensemble(config, catalogues, saved.has_time, tensors)
        else:
            model = build_model(saved.model, config, catalogues, saved.has_time)
        own = {
            k: v for k, v in tensors.items() if not k.startswith((saved_features.PREFIX, COLUMNS))
        }
        model.load_state_dict(format_1.migrate_tensors(own, saved.config))
    except (RuntimeError, LookupError) as error:
        raise InputError(f"{folder} is damaged: the weights do not fit it. {error}") from None
    return model.eval(), saved


def _ensemble(
    config: EnsembleConfig, catalogues: list[Catalogue], has_time: bool, tensors: dict[str, Tensor]
) -> Ensemble:
    members = []
    for place, member in enumerate(config.members):
        columns = [tensors[f"{COLUMNS}.{place}.{d}"].numpy() for d in range(len(catalogues))]
        own = [
            whole if np.array_equal(rows, np.arange(len(whole))) else whole.take(rows)
            for whole, rows in zip(catalogues, columns, strict=True)
        ]
        members.append(build_model(member.model, config_of(member), own, has_time))
    return Ensemble.of(config, members)


def _provide(plugin: Plugin, trust_code: bool, folder: Folder) -> None:
    """A model folder is data, so the code in it runs only on the user's word."""
    if short_name(plugin.name) in entry_point_names():
        installed = from_entry_point(short_name(plugin.name))
        if installed.name == plugin.name and installed.files == plugin.files:
            register(installed)
        elif installed.name == plugin.name:
            register(installed.model_copy(update={"files": format_1.plugin_files(installed.files)}))
    if plugin.name in PLUGINS:
        return
    if not trust_code:
        raise InputError(
            f"{folder} holds a model with its own Python code. If you trust where it came from, "
            "give --trust-code (in Python, trust_code=True)"
        )
    register(plugin)
