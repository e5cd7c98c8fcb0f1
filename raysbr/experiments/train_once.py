"""One config, trained in this process without Ray."""

import time
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.data.protocol.folds import make_fold
from raysbr.errors import InputError, RunError
from raysbr.experiments.options import RunOptions
from raysbr.experiments.space_choice import SpaceChoice, idle_notes
from raysbr.metrics import DEFAULT_OBJECTIVE, Metrics
from raysbr.models.config import ModelConfig
from raysbr.spaces.space import Space
from raysbr.training.devices import Placement
from raysbr.training.diagnosis import has_stalled, is_still_rising, training_notes
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import EpochStats, Trainer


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


def train_choice(
    choice: SpaceChoice,
    dataset: Dataset,
    final: bool,
    run: RunOptions,
    placement: Placement,
    on_epoch: Callable[[int, EpochStats, Metrics | None], None] = lambda *_: None,
) -> TrainResult:
    """What `raysbr train` does."""
    if final and dataset.windows > 1:
        raise InputError("--final scores one test period. For --windows, use sweep or compare")
    if final and "objective" in run.model_fields_set:
        raise InputError("--objective picks an epoch on validation, and --final scores the last")
    config = choice.config_on(dataset)
    result = train_once(
        choice.model, config, dataset, final, run.seed, placement, on_epoch, run.objective
    )
    spaces = [(choice.model, Space(defaults=config.model_dump()))]
    result["notes"] += idle_notes(spaces, choice.fixed - {"epochs"}, choice.epochs, dataset)
    return result


def train_once(
    model: str,
    config: ModelConfig,
    dataset: Dataset,
    final: bool = False,
    seed: int = 0,
    placement: Placement | None = None,
    on_epoch: Callable[[int, EpochStats, Metrics | None], None] = lambda *_: None,
    objective: str = DEFAULT_OBJECTIVE,
) -> TrainResult:
    """The best validation epoch or, if `final`, the test result after the last epoch."""
    started = time.process_time()
    threshold = dataset.fixed_threshold or config.min_item_count
    period = Period.TEST if final else Period.VALIDATION
    fold = make_fold(dataset.log, FoldSpec.scoring(period, dataset.rules).with_threshold(threshold))
    config = config.sized(dataset.training_cases)
    trainer = Trainer(model, config, fold, seed, placement)
    epochs, scored, curve = [], {}, []
    for epoch in range(1, trainer.epochs + 1):
        epochs.append(trainer.train_epoch())
        if not final or epoch == trainer.epochs:
            fitted = time.process_time()
            evaluation = evaluate(trainer.model, fold, placement)
            if evaluation.has_nan:
                raise RunError(f"the scores became nan in epoch {epoch}")
            scored[epoch] = evaluation.metrics
            curve.append(evaluation.metrics[objective])
        on_epoch(epoch, epochs[-1], None if final else scored[epoch])
        if has_stalled(curve, getattr(config, "patience", 0)):
            break
    best = max(scored, key=lambda epoch: scored[epoch][objective])
    health = trainer.health()
    result: TrainResult = {
        "model": model,
        "params": config.model_dump(),
        "seed": seed,
        "epoch": best,
        "still_rising": is_still_rising(curve),
        "health": health,
        "training_cases": len(fold.fitted),
        "examples_per_second": sum(e.examples for e in epochs) / sum(e.seconds for e in epochs),
        "cpu_seconds": fitted - started,
        "simulated": dataset.simulated,
        "fingerprint": dataset.fingerprint,
        "leaks": dataset.summary["leaks"],
        "notes": [
            *dataset.notes,
            *config.notes(fold.has_time),
            *training_notes("The model", curve, health),
        ],
    }
    result["test" if final else "validation"] = scored[best]
    return result
