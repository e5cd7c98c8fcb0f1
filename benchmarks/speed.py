"""All speed figures of docs/speed.md. Run it on an idle machine:

    python -m benchmarks.speed DATA_FOLDER [--only steps ...]

The folder holds yoochoose-1-64, yoochoose-100k and amazon-food-kitchen, as the page describes.
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from benchmarks.steps import Ours, RecBole, median_speeds, product_rate
from raysbr.data.batches import Batch
from raysbr.data.dataset import CaseRules, Dataset, FoldSpec, Log, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.experiments.train_once import train_once
from raysbr.models.registry import model_class
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.record.schema import Trial
from raysbr.spaces.files import load_space
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer

PLAIN = {"loss": "full", "repeat_bonus": False}
PLAIN |= {"input_skip": False, "width_scaling": False, "unit_fusion": False}
EQUAL = PLAIN | {"dim": 100, "batch_size": 100}
AS_RECBOLE = {
    "narm": EQUAL | {"scoring": "dot", "dropout": 0.25, "state_dropout": 0.5},
    "srgnn": EQUAL | {"scoring": "dot", "dropout": 0},
}
NO_CHANNELS = {"contrastive": False, "adversarial": False, "attention": False}


def ready_made(folder: Path, **options: Any) -> Dataset:
    train, test = (str(next(folder.glob(f"{side}.*"))) for side in ("train", "test"))
    return prepare(DataOptions(data=(train,), test_data=(test,), **options))


def fold_of(dataset: Dataset, period: Period = Period.TEST) -> Fold:
    return make_fold(dataset.log, FoldSpec.scoring(period, dataset.rules))


def show(runners: dict[str, Ours | RecBole], examples: int) -> dict[str, float]:
    speeds, rate = median_speeds(runners, examples), product_rate("auto")
    base = next(iter(speeds.values()))
    for name, runner in runners.items():
        line = f"  {name:<38}{speeds[name]:>8,.0f} examples/s{speeds[name] / base:>7.2f}x"
        if isinstance(runner, Ours) and runner.device.type == "cpu":
            limit = product_rate(runner.config.precision) / runner.flops_per_example()
            line += f"{speeds[name] / limit:>7.0%} of the limit"
        print(line, flush=True)
    print(f"  (matrix products: {rate / 1e9:.0f} GFLOP/s)")
    return speeds


def against_recbole(data: Path, environment: Path, fit_preset: bool) -> None:
    dataset = ready_made(data / "yoochoose-1-64")
    fold = fold_of(dataset)
    for model, equal in AS_RECBOLE.items():
        print(f"{model} on yoochoose-1-64: d 100, batch 100, full softmax")
        recbole = RecBole(model, fold, environment)
        runners: dict[str, Ours | RecBole] = {"RecBole 1.2.1": recbole}
        for precision in ("auto", "fp32"):
            runners[f"raysbr, {precision}"] = Ours(model, fold, precision=precision, **equal)
        if torch.cuda.is_available():
            runners["raysbr, CUDA"] = Ours(model, fold, "cuda", **equal)
        speeds = show(runners, 5000)
        recbole.close()
    if fit_preset:
        config = model_class("srgtm").Config.parse(load_space("srgtm", preset="fast").defaults, "")
        result = train_once("srgtm", config, dataset, final=True)
        four_epochs, test = 4 * len(fold.fitted) / speeds["RecBole 1.2.1"], result["test"]
        print(
            f"srgtm, preset fast: test {test['recall_at_20']:.2%} / {test['mrr_at_20']:.2%} "
            f"after {result['cpu_seconds']:.0f} CPU s, "
            f"{result['cpu_seconds'] / four_epochs:.3f} of "
            f"the {four_epochs:.0f} s that RecBole's SR-GNN needs for four epochs"
        )


def models(data: Path) -> None:
    for name in ("yoochoose-1-64", "yoochoose-100k"):
        print(f"SR-GTM on {name}: d 100, batch 100")
        fold = fold_of(ready_made(data / name))
        without = Ours("srgtm", fold, memory=False, **EQUAL)
        memory = Ours("srgtm", fold, memory_size=10_000, neighbors=256, **EQUAL)
        show({"without memory": without, "10,000 entries, k 256": memory}, 3000)

    print("DCMI on amazon-food-kitchen: d 64, batch 256")
    files = tuple(str(data / "amazon-food-kitchen" / f"{d}.csv.gz") for d in ("food", "kitchen"))
    fold = fold_of(prepare(DataOptions(data=files)), Period.VALIDATION)
    dcmi = partial(Ours, "dcmi", fold, dim=64, **PLAIN)
    runners: dict[str, Ours | RecBole] = {
        "both encoders on every example": _with_both_encoders(dcmi(**NO_CHANNELS)),
        "only the target's encoder": dcmi(**NO_CHANNELS),
        "without eq. 12": dcmi(adversarial=False),
        "whole": dcmi(),
    }
    show(runners, 4096)


def _with_both_encoders(runner: Ours) -> Ours:
    """Without channels DCMI skips the other domain's input. This runs it, forward and backward."""
    model = runner.learner.model

    def loss(batch: Batch) -> torch.Tensor:
        parts = []
        for domain, tower in model.towers.items():
            rows = batch.domain_rows[domain]
            own = tower.encode(batch.sides[domain]).split(batch.domain_rows)[domain]
            vectors, candidates = tower.vectors(own, None), tower.head.candidates()
            parts.append(
                tower.head.loss(vectors, own.clicks, batch.target[rows], candidates).mean()
            )
        return parts[0] + parts[1]

    runner.learner.loss_of = loss
    return runner


@cache
def _bare_fold(folder: Path, spec: FoldSpec) -> Fold:
    return make_fold(ready_made(folder).log, spec)


def _bare_trial(folder: Path, trial: Trial) -> None:
    tune_process(1)
    fold, config = _bare_fold(folder, trial.fold), model_class(trial.model).Config(**trial.params)
    trainer = Trainer(trial.model, config, fold, trial.seed)
    for epoch in range(1, len(trial.epochs) + 1):
        trainer.train_epoch()
        if not trial.refits or epoch == len(trial.epochs):
            evaluate(trainer.model, fold)


def sweep_overhead(data: Path) -> None:
    """The bare loop gets the same configs and epochs, on as many processes, then the refits."""
    folder, cores = data / "yoochoose-100k", multiprocessing.cpu_count()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "raysbr.sweep", "srgtm", "--trials", "20", "--json"]
        command += [
            "--data",
            folder / "train.tsv",
            "--test-data",
            folder / "test.tsv",
            "--out",
            out,
        ]
        started = time.perf_counter()
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        swept = time.perf_counter() - started
        trials = Experiment.open(Folder.at(out), result["name"]).trials.values()
    started = time.perf_counter()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for refit in (False, True):
            chosen = [trial for trial in trials if bool(trial.refits) == refit]
            for job in [pool.submit(_bare_trial, folder, trial) for trial in chosen]:
                job.result()
    bare = time.perf_counter() - started
    print(
        f"A sweep of 20 SR-GTM trials on yoochoose-100k ({result['outcomes']}), {cores} cores: "
        f"{swept:.0f} s, against {bare:.0f} s in a bare loop: {swept / bare:.2f}x"
    )


def _large_catalogue(items: int) -> tuple[float, float, float]:
    tune_process(1)
    rng, scored = np.random.default_rng(0), 2500
    popular = (items ** rng.random(2_000_000 - items + scored)).astype(np.int32) - 1
    item = np.concatenate([rng.permutation(np.r_[:items, popular[scored:]]), popular[:scored]])
    log = Log(
        sequence=np.arange(len(item), dtype=np.int32) // 5,
        item=item.astype(np.int32),
        domain=np.zeros(len(item), np.int8),
        period=(np.arange(len(item)) >= len(item) - scored).astype(np.int8),
        time=None,
        item_ids=pa.array(np.arange(items)).cast(pa.string()),
        domains=("all",),
    )
    fold = make_fold(log, FoldSpec.scoring(Period.VALIDATION, CaseRules(1, 1, False)))
    assert len(fold.catalogues[0]) == items
    runner = Ours("srgnn", fold, dim=64, loss="sampled")
    step = runner.batch_size / median_speeds({"": runner}, 10_240)[""]
    started = time.process_time()
    cases = evaluate(runner.learner.model, fold).metrics["cases"]
    per_case = (time.process_time() - started) / cases
    return step, per_case, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def catalogue() -> None:
    print("SR-GNN on generated clicks: d 64, batch 256, 2,048 sampled negatives")
    steps = []
    for items in (100_000, 1_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            step, per_case, gigabytes = pool.submit(_large_catalogue, items).result()
        steps.append(step)
        print(
            f"  {items:>9,} items: {1000 * step:.1f} ms a step ({step / steps[0]:.2f}x), "
            f"{1000 * per_case:.2f} ms an evaluated case, peak {gigabytes:.2f} GB"
        )


def main() -> None:
    parts = ["steps", "preset", "models", "catalogue", "sweep"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--recbole-env", type=Path, default=Path(".venv-recbole"))
    options = parser.parse_args()
    tune_process(1)
    # First, while this process is small: a child's peak memory starts from its parent's.
    if "catalogue" in options.only:
        catalogue()
    if {"steps", "preset"} & set(options.only):
        against_recbole(options.data, options.recbole_env, "preset" in options.only)
    if "models" in options.only:
        models(options.data)
    if "sweep" in options.only:
        sweep_overhead(options.data)


if __name__ == "__main__":
    main()
