"""A saved model's config, fitted on all of a newer log in this process."""

from collections.abc import Callable, Sequence
from typing import Any, NotRequired, TypedDict

import pandas as pd

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import fingerprint, read_events, remembered_reading, to_log
from raysbr.data.protocol.filters import apply_filters
from raysbr.data.protocol.folds import make_fold
from raysbr.data.protocol.item_join import with_items
from raysbr.errors import InputError, RunError
from raysbr.experiments.options import RunOptions, check_registered_name
from raysbr.models.ensemble import Ensemble, EnsembleConfig, Member
from raysbr.models.registry import config_of, short_name
from raysbr.record.experiment import check_name
from raysbr.record.folder import Folder, is_partial
from raysbr.redaction import describe
from raysbr.serving.logs import as_remembered, in_model_domains, refuse_cuts
from raysbr.serving.recommender import Recommender
from raysbr.tracking.store import Store, configure_mlflow
from raysbr.training.devices import Placement
from raysbr.training.diagnosis import training_notes
from raysbr.training.saved import (
    DESCRIPTION,
    WEIGHTS,
    SavedModel,
    TrainingData,
    read_description,
    save_model,
)
from raysbr.training.trainer import EpochStats, Trainer


class RefitResult(TypedDict):
    name: str
    model: str  # its folder
    params: dict[str, Any]
    fitted_on: str
    notes: list[str]
    model_uri: NotRequired[str]
    model_version: NotRequired[str]


def refit(
    source: Recommender,
    given: DataOptions,
    run: RunOptions,
    frames: Sequence[pd.DataFrame] = (),
    fresh_reading: bool = False,
    register: str | None = None,
    placement: Placement | None = None,
    on_epoch: Callable[[str, int, EpochStats], None] = lambda *_: None,
    item_frames: Sequence[pd.DataFrame] = (),
) -> RefitResult:
    """The same command again trains nothing, so a job can repeat it after any failure."""
    check_registered_name(register)
    refuse_cuts(given, "fitted", also=("items",))
    tables = [*given.items, *item_frames]
    if not tables and any(each.source for each in source.model.catalogues):
        raise InputError("the model was fitted with a table of items: give today's as --items")
    if given.unknown_targets:
        raise InputError("The whole log is fitted, so --unknown-targets does not apply")
    folder, store = (
        Folder.at(run.out) / check_name(run.name or ""),
        Store.choose(run.tracking_uri, run.out),
    )
    with as_remembered(source, given, fresh_reading) as options:
        events, draft = read_events(options, frames)
    saved, config = source.saved, source.model.config
    log = to_log(apply_filters(events, options, False, draft), options, draft)
    log = in_model_domains(with_items(log, tables, options, draft), source)
    rules = CaseRules(config.min_item_count, options.min_prefix, True, saved.min_length)
    fold, notes = FoldSpec((Period.TRAIN,), (), rules), draft.notes
    data = TrainingData.of(
        log,
        fold,
        simulated=False,
        fingerprint=fingerprint(log, rules),
        reading=remembered_reading(options, draft),
        seed=saved.seed,
        epochs=saved.epochs,
    )
    if not _is_fitted_already(folder, saved, data):
        alone = Member(model=saved.model, params=config.model_dump(), epochs=saved.epochs or 0)
        models = []
        for member in config.members if isinstance(config, EnsembleConfig) else [alone]:
            own = config_of(member)
            fitted = make_fold(log, fold.with_threshold(own.min_item_count))
            trainer = Trainer(member.model, own, fitted, saved.seed, placement)
            for epoch in range(1, (member.epochs or trainer.epochs) + 1):
                on_epoch(short_name(member.model), epoch, trainer.train_epoch())
            who = "The model" if member is alone else f"The member {short_name(member.model)}"
            notes += training_notes(who, [], trainer.health())
            models.append(trainer.model)
        model = Ensemble.of(config, models) if isinstance(config, EnsembleConfig) else models[0]
        save_model(folder, saved.model, model, data)
    if data.fitted_until and saved.fitted_until and data.fitted_until < saved.fitted_until:
        notes.append("This log ends before the one that the source model was fitted on.")
    result: RefitResult = {
        "name": folder.name,
        "model": str(folder),
        "params": config.model_dump(),
        "fitted_on": data.describe(),
        "notes": notes,
    }
    if register:
        result["model_uri"], result["model_version"] = _register(store, folder, register)
    return result


def _is_fitted_already(folder: Folder, source: SavedModel, data: TrainingData) -> bool:
    """Refuses a folder that holds anything else. Weights alone are from a run that was killed."""
    if folder.has(DESCRIPTION):
        there = read_description(folder)
        recipes = [(m.model, m.config, m.seed, m.epochs) for m in (there, source)]
        if recipes[0] == recipes[1] and there.fingerprint == data.fingerprint:
            return True
    elif all(name == WEIGHTS or is_partial(name) for name in folder.names()):
        return False
    raise InputError(f"{folder} exists, and is never overwritten. Give another --name")


def _register(store: Store, folder: Folder, name: str) -> tuple[str, str]:
    configure_mlflow()
    from raysbr.tracking.registry import log_refit

    saved = read_description(folder)
    params = saved.config | {"model": saved.model, "data_fingerprint": saved.fingerprint}
    try:
        return log_refit(store, folder, saved.weights_sha256, params, name)
    except Exception as error:
        raise RunError(
            f"the model is saved in {folder}, but not registered at {store}: {describe(error)}. "
            "The same command registers it without training again"
        ) from None
