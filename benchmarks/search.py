"""How many epochs the default search needs to match random search without pruning:

    python -m benchmarks.search DATA_FOLDER [--model stamp] [--trials 20] [--seeds 3]

Both use the model's own space on yoochoose-100k, one trial at a time, and validation alone.
With --cache, a second run trains only what the first did not. Empty it when the code changes.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from benchmarks.public_data import ready_made
from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.data.protocol.folds import make_fold
from raysbr.experiments.plans import digest
from raysbr.metrics import DEFAULT_OBJECTIVE
from raysbr.models.registry import model_class
from raysbr.record.schema import Epoch, Trial
from raysbr.search.proposals import ask, propose, searched_defaults
from raysbr.search.pruning import should_prune
from raysbr.spaces.files import load_space
from raysbr.spaces.space import Pruning, Space
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer

RULES = [Pruning(grace_epochs=g, reduction_factor=r) for g in (1, 2) for r in (2, 3, 4)]
REPLAYS = 500


class Curves:
    def __init__(self, model: str, dataset: Dataset, cache: Path) -> None:
        self.model, self.cache = model, cache
        self.spec = FoldSpec.scoring(Period.VALIDATION, dataset.rules)
        self.fold = make_fold(dataset.log, self.spec)
        cache.mkdir(parents=True, exist_ok=True)

    def epochs(self, params: dict[str, Any], seed: int) -> Iterator[float]:
        file = self.cache / f"{digest([self.model, params, seed], 16)}.json"
        curve = json.loads(file.read_text()) if file.exists() else []
        yield from curve
        trainer = Trainer(self.model, model_class(self.model).Config(**params), self.fold, seed)
        for epoch in range(params["epochs"] * (len(curve) < params["epochs"])):
            trainer.train_epoch()
            if epoch >= len(curve):
                curve.append(evaluate(trainer.model, self.fold).metrics[DEFAULT_OBJECTIVE])
                file.write_text(json.dumps(curve))
                yield curve[-1]


def random_search(curves: Curves, space: Space, trials: int, seed: int) -> list[list[float]]:
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(1000 + seed))
    points = [ask(study.ask(), space) for _ in range(trials)]
    return [list(curves.epochs(space.defaults | point, seed)) for point in points]


def default_search(curves: Curves, space: Space, seed: int) -> Iterator[float]:
    """Each epoch's value, under the decisions that a sweep's coordinator makes."""
    trials: list[Trial] = []
    while True:
        point = (
            propose(space, trials, DEFAULT_OBJECTIVE, seed) if trials else searched_defaults(space)
        )
        params = space.defaults | point
        trial = Trial(
            id="", search="", model="", params=params, seed=seed, fold=curves.spec, searched=point
        )
        trial.status, rivals = "completed", [each.curve(DEFAULT_OBJECTIVE) for each in trials]
        for value in curves.epochs(params, seed):
            yield value
            metrics = {DEFAULT_OBJECTIVE: value}
            trial.epochs.append(
                Epoch(loss=0, seconds=0, cpu_seconds=0, ended=0, validation=metrics)
            )
            curve = trial.curve(DEFAULT_OBJECTIVE)
            if len(curve) < params["epochs"] and should_prune(curve, rivals, space.pruning):
                trial.status = "pruned"
                break
        trials.append(trial)


def replay_rules(searches: list[list[list[float]]]) -> None:
    """Random search's own trials in other orders, under each rule: what it saves and loses."""
    rng = np.random.default_rng(0)
    print("Grace  Factor  Share of epochs  MRR@20 lost")
    for rule in RULES:
        spent, lost = [], []
        for whole in searches * REPLAYS:
            kept: list[list[float]] = []
            for curve in (whole[index] for index in rng.permutation(len(whole))):
                stops = (n for n in range(1, len(curve)) if should_prune(curve[:n], kept, rule))
                kept.append(curve[: next(stops, None)])
            spent.append(sum(map(len, kept)) / sum(map(len, whole)))
            lost.append(max(map(max, whole)) - max(map(max, kept)))
        share, points = statistics.mean(spent), 100 * statistics.mean(lost)
        print(f"{rule.grace_epochs:>5}{rule.reduction_factor:>8}{share:>17.2f}{points:>13.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="stamp")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only-pruning", action="store_true")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    options.cache = options.cache or Path(scratch.name)
    tune_process(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    dataset = ready_made(options.data / "yoochoose-100k")
    curves, space = (
        Curves(options.model, dataset, options.cache),
        load_space(options.model, epochs=5),
    )
    searches = [random_search(curves, space, options.trials, s) for s in range(options.seeds)]
    replay_rules(searches)
    for seed, whole in enumerate([] if options.only_pruning else searches):
        values, needed, best = list(itertools.chain(*whole)), None, 0.0
        goal = max(values)
        for epoch, value in zip(
            range(1, len(values) + 1), default_search(curves, space, seed), strict=False
        ):
            if (best := max(best, value)) >= goal:
                needed = epoch
                break
        outcome = f"matched it in {needed}" if needed else f"ended at {100 * best:.2f}"
        print(
            f"seed {seed}: random search reached {100 * goal:.2f} in {len(values)} epochs (first "
            f"in epoch {values.index(goal) + 1}), and the default search {outcome}",
            flush=True,
        )


if __name__ == "__main__":
    main()
