"""The fast, packed models against a slow, literal reading: loss and every gradient."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raysbr.models.layers.kernels import dropout
from tests.helpers import TINY, inputs, shop_fold, some_batch
from tests.models import literal
from tests.models.checks import assert_same_loss_and_gradients, learner_for, mean_loss


@pytest.mark.parametrize(
    "settings",
    [
        {"scoring": "dot"},
        {"steps": 3, "input_skip": False},
        {"label_smoothing": 0.2, "repeat_bonus": True},
    ],
    ids=str,
)
def test_srgnn(settings):
    fold = shop_fold(sessions=80, items=6)  # few items, so that nodes and edges repeat
    learner, batch = learner_for("srgnn", fold, **settings), some_batch(fold.fitted)
    vectors = [literal.srgnn(learner.model, items) for items in inputs(batch.clicks)]
    assert_same_loss_and_gradients(learner, batch, mean_loss(learner.model, batch, vectors))


@pytest.mark.parametrize(
    "settings",
    [
        {"neighbors": 5, "intensity": 3},
        {"neighbors": 500},  # more than the memory holds
        {"neighbors": 5, "memory_size": 30, "fusion": "max", "positions": "forward"},
        {"fusion": "concat", "positions": "none", "dwell": "none"},
        {"dwell": "weight"},
        {"neighbors": 5, "unit_fusion": False, "input_skip": False},
        {"dwell": "weight", "memory": False},
    ],
    ids=str,
)
def test_srgtm(settings):
    fold = shop_fold(**TINY)
    learner, batch = learner_for("srgtm", fold, **settings), some_batch(fold.fitted)
    for seed in (0, 1, 2):
        learner.step(some_batch(fold.fitted, seed=seed), 1e-3)
    rows = zip(
        inputs(batch.clicks), inputs(batch.clicks, batch.clicks.time), batch.group, strict=True
    )
    vectors = [literal.srgtm(learner.model, *row) for row in rows]
    assert_same_loss_and_gradients(learner, batch, mean_loss(learner.model, batch, vectors))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"unit_fusion": False, "input_skip": False},
        {"scoring": "dot", "divergence": "literal", "fusion": "concat"},
        {"attention": False, "adversarial": False, "fusion": "max"},
        {"contrastive": False, "attention": False},
        {"contrastive": False, "adversarial": False, "fusion": "mean"},
        {"contrastive": False, "adversarial": False, "attention": False},
        {"direction": "second", "repeat_bonus": True},
    ],
    ids=str,
)
def test_dcmi(settings):
    fold = shop_fold(**TINY, domains=2)
    learner = learner_for("dcmi", fold, alpha=0.7, beta=5, tau=0.3, candidates=7, **settings)
    batch = some_batch(
        fold.fitted.take(
            learner.rows[np.argsort(fold.fitted.group[learner.rows], kind="stable")[:200]]
        ),
        size=80,
    )
    assert len(set(batch.group.tolist())) < 80, "some user must have two prefixes here"
    assert any(0 in side.host_length for side in batch.sides), "some side must be empty"
    domains = [d for d, count in enumerate(batch.global_counts) for _ in range(count)]
    sides = zip(*map(inputs, batch.sides), strict=True)
    examples = zip(domains, sides, batch.target, batch.group.tolist(), strict=True)
    assert_same_loss_and_gradients(learner, batch, literal.dcmi_loss(learner.model, examples))


def test_evaluation_scores_are_the_training_logits():
    fold = shop_fold(**TINY)
    model, batch = learner_for("srgnn", fold, repeat_bonus=True).model, some_batch(fold.scored)
    expected = [
        literal.logits(model.head, literal.srgnn(model, i), i) for i in inputs(batch.clicks)
    ]
    assert_close(model.scorer(0)(batch), torch.stack(expected), rtol=1e-4, atol=1e-4)


def test_the_sampled_loss_and_its_gradient_converge_to_the_full_ones():
    fold = shop_fold(sessions=400, items=300)
    settings = {"repeat_bonus": True, "label_smoothing": 0.1, "scale": 3}
    full, batch = learner_for("srgnn", fold, **settings), some_batch(fold.fitted)
    exact, expected = float(full.backward(batch)), full.model.head.items.weight.grad

    def errors(negatives):
        sampled = learner_for("srgnn", fold, loss="sampled", negatives=negatives, **settings)
        losses, gradient = [], torch.zeros_like(expected)
        for _ in range(100):
            losses.append(float(sampled.backward(batch)))
            gradient.index_add_(0, *sampled.model.head.items.row_gradients)
        return abs(np.mean(losses) - exact), (gradient / 100 - expected).norm() / expected.norm()

    (few_loss, few_gradient), (many_loss, many_gradient) = errors(30), errors(250)
    assert many_loss < 0.002 < few_loss < 0.1
    assert many_gradient < 0.02 < few_gradient < 0.2


@pytest.mark.parametrize("model", ["srgtm", "narm", "dcmi"])
def test_bf16_gradients_are_close_to_fp32(model):
    fold = shop_fold(sessions=400, items=300, domains=1 + (model == "dcmi"))
    learners = [learner_for(model, fold, precision=each, dim=96) for each in ("fp32", "bf16")]
    for learner in learners:
        torch.manual_seed(0)
        learner.step(some_batch(fold.fitted, 256, seed=1), 0)  # fills a memory
        learner.backward(some_batch(fold.fitted, 256))
    exact, rough = (torch.cat([p.grad.flatten() for p in e.model.parameters()]) for e in learners)
    assert 0 < (exact - rough).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 201), rate, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
