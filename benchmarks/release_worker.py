"""Runs with release 0.1.0 on its path, on a fold that today's code built.

Each input line is a number of training steps, or 0 for one evaluation. Each answer is the CPU
seconds that it took.
"""

import dataclasses
import itertools
import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from raysbr.data.folds import Cases, Catalogue, Fold, Stream
from raysbr.training.machine import tune_process

from raysbr.models.registry import model_class
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer


def built(kind: type, fields: dict) -> object:
    """From those of today's fields that the release has."""
    return kind(**{field.name: fields[field.name] for field in dataclasses.fields(kind)})


def cases_from(fields: dict) -> Cases:
    return built(Cases, fields | {"streams": tuple(built(Stream, s) for s in fields["streams"])})


def main(folder: str, name: str, settings: str) -> None:
    tune_process(1)
    given = pickle.loads(Path(folder, "fold").read_bytes())
    catalogues = tuple(built(Catalogue, each) for each in given["catalogues"])
    fold = Fold(catalogues, cases_from(given["fitted"]), cases_from(given["scored"]), 0.0)
    kind = model_class(name).Config
    config = kind(**{k: v for k, v in json.loads(settings).items() if k in kind.model_fields})
    learner, size = Trainer(name, config, fold, 0).learners[0], config.batch_size
    rng, whole = np.random.default_rng(0), len(learner.rows) // size * size
    batches = itertools.chain.from_iterable(
        learner.batcher.batches(rng.permutation(learner.rows)[:whole], size)
        for _ in itertools.count()
    )
    print(len(catalogues[0]), flush=True)
    for line in sys.stdin:
        started = time.process_time()
        learner.model.train()
        for batch in itertools.islice(batches, int(line)):
            learner.step(batch, 1e-3)
        if not int(line):
            evaluate(learner.model, fold)
        print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
