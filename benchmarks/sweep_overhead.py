"""A default sweep against a bare loop over the same trials, baselines and final fits."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.public_data import ready_made
from raysbr.data.dataset import FoldSpec
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.models.registry import model_class
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.record.schema import Trial
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer


@cache
def _bare_fold(folder: Path, spec: FoldSpec) -> Fold:
    return make_fold(ready_made(folder).log, spec)


def _bare_trial(folder: Path, trial: Trial) -> None:
    tune_process(1)
    fold, config = _bare_fold(folder, trial.fold), model_class(trial.model).Config(**trial.params)
    trainer = Trainer(trial.model, config, fold, trial.seed)
    for epoch in range(1, len(trial.epochs) + 1):
        trainer.train_epoch()
        if trial.fold.scored and (not trial.is_final_fit or epoch == len(trial.epochs)):
            evaluate(trainer.model, fold)


def sweep_overhead(data: Path) -> None:
    folder, cores = data / "yoochoose-100k", multiprocessing.cpu_count()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "raysbr.sweep", "srgtm", "--trials", "20", "--json"]
        command += ["--data", folder / "train.tsv", "--test-data", folder / "test.tsv"]
        started = time.perf_counter()
        result = json.loads(
            subprocess.check_output([*command, "--out", out], stderr=subprocess.DEVNULL)
        )
        swept = time.perf_counter() - started
        trials = Experiment.open(Folder.at(out), result["name"]).trials.values()
    started = time.perf_counter()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for refit in (False, True):
            chosen = [trial for trial in trials if trial.is_final_fit == refit]
            for job in [pool.submit(_bare_trial, folder, trial) for trial in chosen]:
                job.result()
    bare = time.perf_counter() - started
    print(
        f"A sweep of 20 SR-GTM trials on yoochoose-100k ({result['outcomes']}), {cores} cores: "
        f"{swept:.0f} s, against {bare:.0f} s in a bare loop: {swept / bare:.2f}x"
    )
