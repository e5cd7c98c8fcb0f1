"""A saved model's config, fitted on all of a newer log in this process."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NotRequired, TypedDict

import numpy as np

from raysbr.data.dataset import CaseRules, FoldSpec, Log, Period, iso_time
from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames, fingerprint, read_events, remembered_reading, to_log
from raysbr.data.protocol.filters import apply_filters
from raysbr.data.protocol.folds import make_fold
from raysbr.data.protocol.item_join import with_items
from raysbr.data.protocol.split import TEST_SHARE
from raysbr.errors import InputError, RunError
from raysbr.jobs.options import RefitOptions
from raysbr.models.base import Model
from raysbr.models.config import ModelConfig
from raysbr.models.ensemble import ENSEMBLE, Ensemble, EnsembleConfig, Member
from raysbr.models.registry import config_of, model_class, short_name
from raysbr.planning.options import File
from raysbr.record.experiment import check_name
from raysbr.record.folder import Folder, is_partial
from raysbr.record.lock import DriverLock
from raysbr.record.schema import Epoch
from raysbr.redaction import describe
from raysbr.serving.loading import load_recommender
from raysbr.serving.logs import as_remembered, in_model_domains, refuse_cuts
from raysbr.serving.recommender import Recommender
from raysbr.tracking.store import Store, configure_mlflow
from raysbr.training.delivery import CAUSES, score_sample, shortfall
from raysbr.training.devices import Placement, pick_device
from raysbr.training.diagnosis import training_notes
from raysbr.training.fitting import Fit
from raysbr.training.saved import (
    DESCRIPTION,
    WEIGHTS,
    SavedModel,
    TrainingData,
    read_description,
    save_model,
)
from raysbr.training.trainer import Trainer, epochs_of

LEAST_SHARE = 0.5  # of the source's events
LOCKS = ".refits"  # No name of a sweep or a refit begins with a dot.
OnEpoch = Callable[[str, int, Epoch], None]  # It is told each epoch, with its model and number.


class RefitResult(TypedDict):
    name: str
    model: str  # its folder
    params: dict[str, Any]
    fitted_on: str
    notes: list[str]
    model_uri: NotRequired[str]
    model_version: NotRequired[str]


def refit(
    source_name: File,
    asked: RefitOptions,
    given: DataOptions,
    frames: Frames | None = None,
    on_epoch: OnEpoch = lambda *_: None,
) -> RefitResult:
    """The same command again trains nothing, so a job can repeat it after any failure."""
    placement, folder = Placement(pick_device(asked.device)), Folder.at(asked.results)
    folder, store = folder / check_name(asked.name), Store.choose(asked.tracking_uri, asked.results)
    source = load_recommender(source_name, asked.results, asked.trust_code)
    saved = source.saved
    log, fold, data, notes = _read_log(source, given, frames or {}, asked.fresh_reading)
    if lack := _less_than_the_source(data, saved):
        if not asked.allow_less_data:
            raise InputError(f"{lack}. Is the export whole? If so, give --allow-less-data")
        notes.append(f"{lack}.")
    config = model_class(saved.model).Config.parse(saved.config, saved.model)
    if isinstance(config, EnsembleConfig):
        members = [_resized(member, saved, data) for member in config.members]
        config = config.model_copy(update={"members": members})
    else:
        alone = Member(model=saved.model, params=config.model_dump(), epochs=saved.epochs or 0)
        members = [_resized(alone, saved, data)]
        config, data.epochs = config_of(members[0]), members[0].epochs or None
    result: RefitResult = {
        "name": folder.name,
        "model": str(folder),
        "params": config.model_dump(),
        "fitted_on": data.describe(),
        "notes": notes,
    }
    with _alone_under(folder) as lock:
        if not _is_fitted_already(folder, saved.model, config, data):
            fits = [_fitted(each, log, fold, saved.seed, placement, on_epoch) for each in members]
            for member, fit in zip(members, fits, strict=True):
                who = (
                    f"The member {short_name(member.model)}"
                    if saved.model == ENSEMBLE
                    else "The model"
                )
                notes += training_notes(who, [], fit.history[-1].health)
            models = [fit.trainer.model for fit in fits]
            model = Ensemble.of(config, models) if isinstance(config, EnsembleConfig) else models[0]
            if not lack:  # A model that was allowed less data may well be worse.
                _refuse_if_far_worse(model, source.model, log, fold.rules.min_prefix, placement)
            lock.confirm()
            if not _is_fitted_already(folder, saved.model, config, data):  # A sweep may have begun.
                save_model(folder, saved.model, model, data)
        if asked.register_as:
            result["model_uri"], result["model_version"] = _register(
                store, folder, asked.register_as
            )
    return result


def _read_log(
    source: Recommender, given: DataOptions, frames: Frames, fresh_reading: bool
) -> tuple[Log, FoldSpec, TrainingData, list[str]]:
    """The newer log as the source's was read, the fold that is all of it, and notes."""
    refuse_cuts(given, "fitted", also=("items",))
    tables, saved = [*given.items, *frames.get("items", ())], source.saved
    if not tables and any(each.source for each in source.model.catalogues):
        raise InputError("the model was fitted with a table of items: give today's as --items")
    if given.unknown_targets:
        raise InputError("The whole log is fitted, so --unknown-targets does not apply")
    with as_remembered(source, given, fresh_reading) as options:
        events, draft = read_events(options, frames.get("data", ()))
    log = to_log(apply_filters(events, options, False, draft), options, draft)
    log = in_model_domains(with_items(log, tables, options, draft), source)
    rules = CaseRules(saved.config["min_item_count"], options.min_prefix, True, saved.min_length)
    fold = FoldSpec((Period.TRAIN,), (), rules)
    data = TrainingData.of(
        log,
        fold,
        simulated=False,
        fingerprint=fingerprint(log, rules),
        reading=remembered_reading(options, draft),
        seed=saved.seed,
        epochs=saved.epochs,
    )
    if saved.training_cases and saved.events:
        data.training_cases = round(saved.training_cases * len(log.item) / saved.events)
    return log, fold, data, draft.notes


def _fitted(
    member: Member, log: Log, spec: FoldSpec, seed: int, placement: Placement, on_epoch: OnEpoch
) -> Fit:
    config = config_of(member)
    fold = make_fold(log, spec.with_threshold(config.min_item_count))
    fit = Fit(Trainer(member.model, config, fold, seed, placement), member.epochs)
    for number, epoch in enumerate(fit, start=1):
        on_epoch(short_name(member.model), number, epoch)
    return fit


def _less_than_the_source(data: TrainingData, source: SavedModel) -> str | None:
    """How the log looks like an export that was cut off, if it does."""
    if source.simulated:
        return None
    if data.events and source.events and data.events < LEAST_SHARE * source.events:
        return f"This log has {data.events:,} events, and the source model's had {source.events:,}"
    if data.fitted_until and source.fitted_until and data.fitted_until < source.fitted_until:
        return (
            f"This log ends at {iso_time(data.fitted_until)}, before the source model's, which "
            f"ended at {iso_time(source.fitted_until)}"
        )
    return None


def _resized(member: Member, source: SavedModel, data: TrainingData) -> Member:
    """A length that followed the source's log follows the new one, and stops at the same share."""
    if not (source.training_cases and data.training_cases and member.epochs):
        return member
    before = config_of(member)
    after = before.resized(source.training_cases, data.training_cases)
    epochs = max(round(member.epochs * epochs_of(after) / epochs_of(before)), 1)
    return member.model_copy(update={"params": after.model_dump(), "epochs": epochs})


@contextmanager
def _alone_under(folder: Folder) -> Iterator[DriverLock]:
    """The lock lies beside the model, whose folder must hold nothing else."""
    with ExitStack() as held:
        try:
            lock = held.enter_context(DriverLock(folder.parent / LOCKS / folder.name))
        except InputError:
            raise InputError(f"another refit is writing {folder}. Give another --name") from None
        yield lock


def _refuse_if_far_worse(
    model: Model, source: Model, log: Log, min_prefix: int, placement: Placement | None
) -> None:
    """Compares the two on the newest cases.

    There a sound refit is at least as good as its source.
    """
    moment = log.sequence if log.time is None else log.time
    newest = moment >= np.quantile(moment, 1 - TEST_SHARE)
    ours = score_sample(model, log, newest, min_prefix, placement)
    if worse := shortfall(ours, score_sample(source, log, newest, min_prefix)):
        raise RunError(
            "the new model is not saved, since it is far worse than its source on the newest "
            f"cases of the log: {worse}. {CAUSES}"
        )


def _is_fitted_already(folder: Folder, model: str, config: ModelConfig, data: TrainingData) -> bool:
    """Refuses a folder that holds anything else. Weights alone are from a run that was killed."""
    if folder.has(DESCRIPTION):
        there = read_description(folder)
        ours = model, config.model_dump(), data.seed, data.epochs, data.fingerprint
        if ours == (there.model, there.config, there.seed, there.epochs, there.fingerprint):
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
