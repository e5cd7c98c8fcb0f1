"""A GPU against the CPU. `python -m benchmarks.cuda` runs these with few packages installed."""

import os
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from raysbr.lists.ranking import ranks_and_top_items
from raysbr.models.registry import model_class
from raysbr.training.devices import Placement
from raysbr.training.evaluation import evaluate
from tests.helpers import STEP_CASES, TINY, shop_fold, trainer_for

DEVICE = torch.device(os.environ.get("RAYSBR_TEST_DEVICE", "cuda"))
# The devices draw different random numbers.
NO_NOISE = {"dropout": 0, "state_dropout": 0, "mask_rate": 1e-12}

pytestmark = pytest.mark.skipif(
    DEVICE.type == "cuda" and not torch.cuda.is_available(), reason="needs a CUDA device"
)


def trained_on(device, name, fold, settings):
    known = model_class(name).Config.model_fields
    quiet = {key: value for key, value in NO_NOISE.items() if key in known}
    trainer = trainer_for(name, fold, 0, Placement(device), **settings | quiet)
    for learner in trainer.learners:
        if device.type == "cpu":  # The plain forms need no Numba.
            learner.speed = nullcontext
    return trainer, trainer.train_epoch().loss


@pytest.mark.parametrize(("name", "domains", "settings"), STEP_CASES)
def test_an_epoch_and_its_ranks_match_the_cpus(name, domains, settings):
    fold, settings = shop_fold(**TINY, domains=domains), settings | {"precision": "fp32"}
    ours, loss = trained_on(DEVICE, name, fold, settings)
    theirs, expected = trained_on(torch.device("cpu"), name, fold, settings)
    assert loss == pytest.approx(expected, rel=1e-3)
    theirs.model.load_state_dict(ours.model.state_dict())
    ranks = evaluate(ours.model, fold, ours.placement).rank
    assert (ranks == evaluate.__wrapped__(theirs.model, fold).rank).mean() > 0.98


@pytest.mark.parametrize(("name", "domains"), [("srgtm", 1), ("narm", 1), ("dcmi", 2)])
def test_bf16_trains_as_fp32_does(name, domains):
    fold = shop_fold(sessions=400, items=300, domains=domains)
    rough, exact = (
        trained_on(DEVICE, name, fold, {"dim": 96, "precision": each})[1]
        for each in ("bf16", "fp32")
    )
    assert rough == pytest.approx(exact, rel=0.02)


def test_ranks_and_lists_are_exact_on_the_device():
    scores = np.random.default_rng(0).integers(5000, size=(4, 1_100_003)).astype(np.float32)
    lists, target = np.argsort(-scores, axis=1, kind="stable"), np.array([0, 7, 900_000, 1_100_002])
    ranks, top = ranks_and_top_items(torch.tensor(scores, device=DEVICE), target, 20)
    assert ranks.tolist() == (1 + (lists == target[:, None]).argmax(1)).tolist()
    assert top.tolist() == lists[:, :20].tolist()
