"""Trains the configs that the search benchmark replays, to their end and on validation alone:

    python -m benchmarks.grid DATA_FOLDER CACHE_FOLDER [--configs 30]

Several processes share the work. Empty the cache when the code changes.
"""

import argparse
import json
import time
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from benchmarks.soundness import PAIR, SPARSE, WEEK, data_set
from raysbr.data.dataset import FoldSpec, Period
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.metrics import metric_named
from raysbr.models.registry import model_class
from raysbr.planning.data_keys import SEARCHED, searched_keys
from raysbr.planning.plan import digest
from raysbr.spaces.space import Dimension
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer

# DCMI takes five times as long as STAMP, and has the same head and training settings.
MODELS = {SPARSE: "srgtm", WEEK: "srgtm", PAIR: "stamp"}
RANGES = {
    key: Dimension.model_validate(written)
    for key, written in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()).items()
}
CONFIGS = 30
CHANGED = 0.6  # the share of the configs in which a key leaves its default


@dataclass(frozen=True)
class Run:
    params: dict[str, Any]
    seconds: NDArray[np.float64]  # of CPU time, for each epoch with its validation
    values: NDArray[np.float64]  # epochs by cases
    domain: NDArray[np.int8]
    group: NDArray[np.int32]

    def curve(self, cases: NDArray[np.bool_] | bool = True) -> NDArray[np.float64]:
        each = [self.values[:, cases & (self.domain == d)].mean(1) for d in np.unique(self.domain)]
        return np.mean(each, axis=0)


def drawn(data: Path, name: str, count: int) -> list[dict[str, Any]]:
    """The defaults, then a Latin hypercube in which a key has the same values on every data set."""
    points: list[dict[str, Any]] = [{} for _ in range(count)]
    idle = SEARCHED.keys() - searched_keys(data_set(data, name)).keys()
    for key in sorted(RANGES.keys() & model_class(MODELS[name]).Config.model_fields.keys() - idle):
        rng, each = np.random.default_rng(zlib.crc32(key.encode())), RANGES[key]
        shares = (rng.permutation(count) + 0.5) / count / CHANGED
        for point, share in zip(points, shares, strict=True):
            if share >= 1:
                continue
            if each.choices:
                point[key] = each.choices[int(share * len(each.choices))]
            else:
                low, high = np.log([each.low, each.high]) if each.log else (each.low, each.high)
                value = low + share * (high - low)
                point[key] = float(f"{np.exp(value) if each.log else value:.2g}")
    return [{}, *points]


@cache
def _fold(data: Path, name: str, threshold: int) -> Fold:
    dataset = data_set(data, name)
    spec = FoldSpec.scoring(Period.VALIDATION, dataset.rules).with_threshold(threshold)
    return make_fold(dataset.log, spec)


def trained(data: Path, folder: Path, name: str, model: str, point: dict[str, Any]) -> Run | None:
    """None while another process is training it."""
    file = folder / f"{name}-{model}-{digest(point, 12)}.npz"
    config = model_class(model).Config(**point)
    try:
        with FileLock(f"{file}.lock", blocking=False):
            if not file.exists():
                fold = _fold(data, name, config.min_item_count)
                clock, ranks = [time.process_time()], []
                trainer = Trainer(model, config, fold, seed=0)
                for _ in range(trainer.epochs):
                    trainer.train_epoch()
                    ranks.append(evaluate(trainer.model, fold).rank)
                    clock.append(time.process_time())
                cases = {"domain": fold.scored.domain, "group": fold.scored.group}
                np.savez(file, seconds=np.diff(clock), rank=ranks, **cases)
    except Timeout:
        return None
    stored = np.load(file)
    values = metric_named(DEFAULT_OBJECTIVE).of_cases(stored["rank"])
    return Run(config.model_dump(), stored["seconds"], values, stored["domain"], stored["group"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--configs", type=int, default=CONFIGS)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    tune_process(1)
    for index in range(options.configs + 1):
        for name, model in MODELS.items():
            point = drawn(options.data, name, options.configs)[index]
            if run := trained(options.data, options.cache, name, model, point):
                curve = np.round(100 * run.curve(), 2).tolist()
                print(
                    name, index, curve, f"{run.seconds.sum():.0f} s", json.dumps(point), flush=True
                )


if __name__ == "__main__":
    main()
