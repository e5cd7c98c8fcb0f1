"""The speed figures of docs/speed.md. Run it on an idle machine, in a clone with its history:

python -m benchmarks.speed DATA_FOLDER [--only recbole release ...]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.large_catalogue import ddp_steps, evaluation
from benchmarks.public_data import fold_of, food_kitchen, ready_made
from benchmarks.rivals import RecBole, Release
from benchmarks.steps import Ours, Runner, median_speeds, product_rate
from benchmarks.sweep_overhead import sweep_overhead
from raysbr.data.batches import Batcher
from raysbr.data.dataset import Period
from raysbr.jobs.train_once import train_once
from raysbr.models.registry import model_class
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.spaces.files import load_space
from raysbr.training.devices import tune_process
from raysbr.training.saved import TrainingData, save_model

EQUAL = {"dim": 100, "batch_size": 100, "loss": "full", "scoring": "dot", "repeat_bonus": False}
EQUAL |= {"input_skip": False, "width_scaling": False}
AS_RECBOLE = {
    "srgnn": EQUAL | {"dropout": 0},
    "narm": EQUAL | {"dropout": 0.25, "state_dropout": 0.5},
}
REQUESTS = 300


def show(runners: dict[str, Runner], examples: int) -> None:
    speeds = median_speeds(runners, examples)
    base = next(iter(speeds.values()))
    for name, runner in runners.items():
        line = f"  {name:<16}{speeds[name]:>8,.0f} examples/s{speeds[name] / base:>7.2f}x"
        if isinstance(runner, Ours):
            rate = product_rate(runner.config.precision)
            share = speeds[name] * runner.flops_per_example() / rate
            line += f"{share:>7.0%} of the limit at {rate / 1e9:.0f} GFLOP/s"
        print(line, flush=True)


def against_recbole(data: Path, environment: Path) -> None:
    fold = fold_of(ready_made(data / "yoochoose-1-64"))
    for model, equal in AS_RECBOLE.items():
        print(f"{model} on yoochoose-1-64: d 100, batch 100, full softmax")
        recbole = RecBole(model, fold, environment)
        ours = {f"raysbr, {p}": Ours(model, fold, precision=p, **equal) for p in ("auto", "fp32")}
        show({"RecBole 1.2.1": recbole, **ours}, 3000)
        recbole.close()


def against_the_release(data: Path) -> None:
    work = {"srgtm": ready_made(data / "yoochoose-1-64"), "dcmi": food_kitchen(data)}
    for model, dataset in work.items():
        print(f"{model} with its defaults")
        fold = fold_of(dataset, Period.VALIDATION)
        ours = Ours(model, fold, **load_space(model).defaults)
        release = Release(model, fold, ours.config)
        show({"0.1.0": release, "today": ours}, 10_240)
        release.close()


def with_features(data: Path) -> None:
    fold = fold_of(food_kitchen(data, items=(str(data / "amazon-titles"),)), Period.VALIDATION)
    for model in ("dcmi", "srgtm"):
        print(f"{model} on Food-Kitchen, with the titles' catalogue")
        defaults = load_space(model).defaults
        show(
            {
                f"features {each}": Ours(model, fold, **defaults | {"features": each})
                for each in (False, True)
            },
            5120,
        )


def time_to_a_published_figure(data: Path) -> None:
    config = model_class("srgtm").Config.parse(load_space("srgtm", preset="fast").defaults, "")
    result = train_once("srgtm", config, ready_made(data / "yoochoose-1-64"), final=True)
    scores = f"{result['test']['recall_at_20']:.2%} / {result['test']['mrr_at_20']:.2%}"
    print(f"srgtm, preset fast: test {scores} after {result['cpu_seconds']:.0f} CPU s")


@torch.no_grad()
def _median_ms(work: dict[str, Callable[[int], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in work}
    for request in range(REQUESTS):
        for name, function in work.items():
            started = time.perf_counter()
            function(request)
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(each) for name, each in times.items()}


def latency(data: Path) -> None:
    fold = fold_of(ready_made(data / "retailrocket", min_prefix=2))
    ids, stream = fold.catalogues[0].ids, fold.scored.streams[0]
    rows = np.flatnonzero(fold.scored.input_length)[:REQUESTS]
    requests = [[ids[i] for i in stream.item[stream.start[r] : stream.end[r]]] for r in rows]
    with tempfile.TemporaryDirectory() as folder:
        trained = Ours("srgtm", fold).learner.model
        save_model(Folder.at(folder), "srgtm", trained, TrainingData(simulated=False))
        recommender = Recommender(Folder.at(folder))
    model, batches = recommender.model, list(Batcher(fold.scored, 20).batches(rows, 1))
    items, query = model.head.all_items().detach(), torch.randn(1, model.config.dim)
    ms = _median_ms(
        {
            "request": lambda n: recommender.recommend(requests[n]),
            "encoder": lambda n: model.encode(batches[n]),
            "product": lambda n: query @ items.T,
        }
    )
    print(
        f"One request to default SR-GTM with {len(ids):,} items: {ms['request']:.2f} ms, "
        f"{ms['request'] / (ms['encoder'] + ms['product']):.2f}x the encoder's "
        f"{ms['encoder']:.2f} ms plus the catalogue product's {ms['product']:.2f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recbole-env", type=Path, default=Path(".venv-recbole"))
    parts = {
        "recbole": lambda: against_recbole(options.data, options.recbole_env),
        "release": lambda: against_the_release(options.data),
        "features": lambda: with_features(options.data),
        "preset": lambda: time_to_a_published_figure(options.data),
        "latency": lambda: latency(options.data),
        "evaluation": evaluation,
        "ddp": ddp_steps,
        "sweep": lambda: sweep_overhead(options.data),
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    tune_process(1)
    for name in options.only:
        parts[name]()


if __name__ == "__main__":
    main()
