"""One config, trained in this process without Ray."""

import time
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames
from raysbr.data.protocol.folds import make_fold
from raysbr.errors import InputError
from raysbr.experiments.loading import load_data
from raysbr.jobs.options import TrainOptions
from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.metrics import Metrics
from raysbr.models.config import ModelConfig
from raysbr.models.registry import resolve
from raysbr.planning.space_choice import SpaceChoice, idle_notes
from raysbr.record.schema import Epoch, best_epoch_of
from raysbr.spaces.space import Space
from raysbr.training.devices import Placement, pick_device
from raysbr.training.diagnosis import is_still_rising, training_notes
from raysbr.training.evaluation import evaluate_soundly
from raysbr.training.fitting import Fit
from raysbr.training.trainer import Trainer

OnEpoch = Callable[[int, Epoch], None]  # It is told each epoch, with its number.


class TrainResult(TypedDict):
    model: str
    params: dict[str, Any]
    seed: int
    epoch: int
    validation: NotRequired[Metrics]
    test: NotRequired[Metrics]
    still_rising: bool
    health: dict[str, float]
    training_cases: int
    examples_per_second: float
    cpu_seconds: float
    simulated: bool
    fingerprint: str
    leaks: str
    notes: list[str]


def train(
    reference: str,
    options: TrainOptions,
    data: DataOptions,
    frames: Frames | None = None,
    on_epoch: OnEpoch = lambda *_: None,
) -> TrainResult:
    """What `raysbr train` does."""
    model, placement = resolve(reference), Placement(pick_device(options.device))
    choice = SpaceChoice.read(
        model, options.space, options.preset, options.settings, options.epochs
    )
    if options.final and "objective" in options.model_fields_set:
        raise InputError("--objective picks an epoch on validation, and --final scores the last")
    dataset, _ = load_data([model], data, options.results, frames)
    if options.final and dataset.windows > 1:
        raise InputError("--final scores one test period. For --windows, use sweep or compare")
    config = choice.config_on(dataset)
    result = train_once(
        model, config, dataset, options.final, options.seed, placement, on_epoch, options.objective
    )
    spaces = [(model, Space(defaults=config.model_dump()))]
    result["notes"] += idle_notes(spaces, choice.fixed - {"epochs"}, choice.epochs, dataset)
    return result


def train_once(
    model: str,
    config: ModelConfig,
    dataset: Dataset,
    final: bool = False,
    seed: int = 0,
    placement: Placement | None = None,
    on_epoch: OnEpoch = lambda *_: None,
    objective: str = DEFAULT_OBJECTIVE,
) -> TrainResult:
    """The best validation epoch or, if `final`, the test result after the last epoch."""
    started = trained = time.process_time()
    threshold = dataset.fixed_threshold or config.min_item_count
    period = Period.TEST if final else Period.VALIDATION
    fold = make_fold(dataset.log, FoldSpec.scoring(period, dataset.rules).with_threshold(threshold))
    config = config.sized(dataset.training_cases)
    trainer = Trainer(model, config, fold, seed, placement)

    def score() -> Metrics:
        nonlocal trained
        trained = time.process_time()
        return evaluate_soundly(trainer.model, fold, placement, trainer.epoch).metrics

    def validate(epoch: Epoch) -> None:
        epoch.validation = score()

    fit = Fit(trainer, validate=None if final else validate, objective=objective)
    for epoch in fit:
        on_epoch(trainer.epoch, epoch)
    curve, health = fit.curve, fit.history[-1].health
    best = trainer.epoch if final else best_epoch_of(curve)
    scores = fit.history[best - 1].validation or score()
    result: TrainResult = {
        "model": model,
        "params": config.model_dump(),
        "seed": seed,
        "epoch": best,
        "still_rising": is_still_rising(curve),
        "health": health,
        "training_cases": len(fold.fitted),
        "examples_per_second": trainer.examples / sum(epoch.seconds for epoch in fit.history),
        "cpu_seconds": trained - started,
        "simulated": dataset.simulated,
        "fingerprint": dataset.fingerprint,
        "leaks": dataset.summary["leaks"],
        "notes": [
            *dataset.notes,
            *config.notes(fold.has_time),
            *training_notes("The model", curve, health),
        ],
    }
    result["test" if final else "validation"] = scores
    return result
