"""Small data and models for tests."""

import os
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest

from devtools.processes import run
from raysbr.data.batches import Batcher
from raysbr.data.dataset import FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import make_fold
from raysbr.data.shop import Shop
from raysbr.models.registry import model_class
from raysbr.training.trainer import Trainer

TINY = {"sessions": 80, "items": 30}
# A model, its domains and its settings, for every kind of training step.
STEP_CASES = [
    ("srgtm", 1, {"loss": "sampled", "negatives": 10, "repeat_bonus": True}),
    ("dcmi", 2, {"loss": "sampled", "negatives": 10, "candidates": 4}),
    ("dcmi", 2, {"label_smoothing": 0.1}),
    ("srgtm", 2, {"dwell": "weight"}),
    ("narm", 1, {"blend": 0.2, "recency": 2}),
    ("sriem", 1, {}),
    ("dpan4rec", 1, {}),
    ("cdhrm", 2, {}),
    ("datmdi", 2, {"loss": "sampled", "negatives": 10}),
    ("ddghm", 2, {}),
    ("mifn", 2, {"loss": "sampled", "negatives": 10, "recency": 2}),
]


def fold_of(dataset, period=Period.VALIDATION):
    return make_fold(dataset.log, FoldSpec.scoring(period, dataset.rules))


@cache
def shop_fold(**shop):
    return fold_of(prepare(DataOptions(shop=Shop(**shop))))


def frame(rows, columns=("session", "item", "time")):
    return pd.DataFrame(rows, columns=list(columns))


def trainer_for(model, fold, seed=0, placement=None, **settings):
    kind = model_class(model).Config
    small = {"dim": 8, "epochs": 5} if "dim" in kind.model_fields else {}
    return Trainer(model, kind.parse(small | settings, model), fold, seed, placement)


def trained(model, fold, epochs, **settings):
    trainer = trainer_for(model, fold, epochs=epochs, **settings)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer.model


def some_batch(cases, size=24, seed=0, max_length=20):
    order = np.random.default_rng(seed).permutation(len(cases))[:size]
    return next(Batcher(cases, max_length).batches(order, size))


def inputs(clicks, values=None):
    """Each row's items, or its part of `values`."""
    return list((clicks.item if values is None else values).split(clicks.length.tolist()))


def compile_latex(folder, body):
    """As `paper.pdf`, in two columns. Returns the log."""
    if not shutil.which("pdflatex") and not os.environ.get("CI"):
        pytest.skip("needs pdflatex")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (folder / "paper.ltx").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    options = ["-halt-on-error", "-interaction=nonstopmode"]
    return run("pdflatex", *options, "paper.ltx", cwd=folder, errors="replace").stdout
