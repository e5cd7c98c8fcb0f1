"""The compiled kernels against the plain torch forms that a GPU runs."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raysbr.models.layers.blocks import GatedGnn, Readout
from raysbr.models.layers.fused.own_items import _recency_sum
from raysbr.models.layers.kernels import MASKED, top_indices, weighted_sum
from raysbr.models.layers.products import exact_products
from raysbr.models.layers.speed import with_compiled_kernels
from raysbr.training.evaluation import evaluate
from tests.helpers import STEP_CASES, TINY, shop_fold, some_batch, trainer_for
from tests.models.checks import learner_for

SAMPLED = {"loss": "sampled", "negatives": 10}
CASES = [
    *STEP_CASES,
    ("srgnn", 1, {"steps": 3, "scoring": "dot", "dim": 37, "max_length": 3}),
    ("srgtm", 1, SAMPLED | {"unit_fusion": False, "intensity": 20, "weight_decay": 0.1}),
    ("csrm", 1, SAMPLED | {"neighbors": 4, "optimizer": "adamw", "weight_decay": 0.1}),
    ("dcmi", 2, SAMPLED | {"divergence": "literal", "candidates": 4, "input_skip": False}),
]


@pytest.mark.parametrize(("name", "domains", "settings"), CASES)
def test_steps_with_and_without_the_kernels_agree(name, domains, settings):
    fold, seen = shop_fold(**TINY, domains=domains), []
    for fused in (True, False):
        learner = learner_for(name, fold, **settings | {"dropout": 0.3})
        learner.speed = learner.speed if fused else nullcontext
        losses = []
        for size in (33, 1, 24):
            order = np.random.default_rng(size).permutation(learner.rows)[:size]
            losses.append(learner.step(next(learner.batcher.batches(order, size)), 0))
        seen.append((losses, learner.optimizer.state | learner.model.state_dict()))
    (losses, ours), (expected, theirs) = seen
    assert_close(losses, expected, rtol=1e-5, atol=1e-5)
    for (
        key,
        tensor,
    ) in theirs.items():  # By norm, since rounding may put one ReLU on its other side.
        assert (ours[key] - tensor).float().norm() <= 0.01 * tensor.float().norm() + 1e-6, key


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_rows_move_alike_with_and_without_the_kernels(optimizer):
    fold, tables = shop_fold(**TINY), []
    for fused in (True, False):
        learner = learner_for("fpmc", fold, **SAMPLED, optimizer=optimizer, weight_decay=0.1)
        learner.speed = learner.speed if fused else nullcontext
        for seed in range(3):
            learner.step(some_batch(fold.fitted, seed=seed), 0.01)
        tables.append([table.weight for table in learner.tables])
    assert_close(*tables, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("name", "domains"), [("srgtm", 1), ("dcmi", 2)])
def test_evaluation_ranks_alike_with_and_without_the_kernels(name, domains):
    fold = shop_fold(**TINY, domains=domains)
    trainer = trainer_for(name, fold)
    trainer.train_epoch()
    plain = evaluate.__wrapped__(trainer.model, fold)
    assert evaluate(trainer.model, fold).rank.tolist() == plain.rank.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("width", "count"), [(1, 1), (5, 5), (40, 7), (1003, 7), (10_000, 256)])
def test_top_indices_are_torchs(width, count, dtype):
    scores = torch.randn(9, width, generator=torch.Generator().manual_seed(0)).to(dtype)
    scores[0, -1], scores[1], scores[2, 3:], scores[3] = 99, 0, MASKED, -scores[3].abs()
    with with_compiled_kernels():
        chosen = top_indices(scores, count)
    assert all(len(set(row)) == count for row in chosen.tolist())
    highest = scores.gather(1, chosen).sort(descending=True).values
    assert torch.equal(highest, scores.topk(count).values)


def test_a_second_backward_pass_gives_the_same_gradient():
    clicks = some_batch(shop_fold(**TINY).fitted).clicks
    nodes = torch.randn(len(clicks.graph.item), 8, requires_grad=True)
    with with_compiled_kernels():
        total = Readout(8)(GatedGnn(8, 2)(nodes, clicks.graph), clicks).square().sum()
        first, second = (torch.autograd.grad(total, nodes, retain_graph=True) for _ in range(2))
    assert_close(first, second)


def test_a_wrong_shape_or_index_is_an_error_and_never_a_stray_read():
    clicks, three = some_batch(shop_fold(**TINY).fitted).clicks, torch.zeros(3, 8)
    with with_compiled_kernels():
        with pytest.raises(ValueError, match="one state for each click"):
            Readout(8)(three, clicks)
        with pytest.raises(ValueError, match="one vector for each node"):
            GatedGnn(8, 1)(three, clicks.graph)
        with pytest.raises(IndexError):
            weighted_sum(three, torch.tensor([[3]]))


def test_exact_products_keep_all_of_fp32():
    generator = torch.Generator().manual_seed(0)
    queries, table = (torch.randn(rows, 6, generator=generator) for rows in (16, 500))
    expected = (queries.double() @ table.double().T).float()
    assert_close(exact_products(queries, table), expected, rtol=1e-5, atol=1e-5)


def test_a_sum_does_not_depend_on_where_its_tensors_lie():
    generator, clicks = torch.Generator().manual_seed(0), 19
    node, length, memory = torch.arange(clicks), torch.tensor([clicks]), torch.zeros(999)
    for _ in range(20):
        log_weight = memory[clicks:][:20].normal_(generator=generator)
        embeddings, results = torch.randn(clicks, 8, generator=generator), torch.zeros(2, 1, 8)
        for start, result in zip((0, 900), results, strict=True):
            _recency_sum(log_weight, embeddings, node, length, memory[start:][:clicks], result)
        assert torch.equal(*results)
