from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from raysbr.lists.ranking import MISS, comparable, ranks_and_top_items
from raysbr.metrics import OBJECTIVES, metric_named, rank_metrics
from raysbr.models.base import Model
from raysbr.models.config import ModelConfig
from raysbr.models.layers.factored_scores import FactoredScores
from raysbr.models.layers.speed import with_compiled_kernels
from raysbr.training.evaluation import evaluate
from tests.helpers import TINY, shop_fold, trained

VALUES = st.sampled_from([0.0, 1.0, 2.0, np.nan, np.inf, -np.inf]) | st.floats(-3, 3, width=32)


@given(
    arrays(np.float32, st.tuples(st.integers(1, 4), st.integers(1, 400)), elements=VALUES),
    st.data(),
)
def test_ranks_and_lists_follow_one_stable_sort(scores, data):
    lists = np.argsort(-np.where(np.isnan(scores), -np.inf, scores), axis=1, kind="stable")
    target = np.array([data.draw(st.integers(-1, scores.shape[1] - 1)) for _ in scores])
    expected = [
        list(row).index(t) + 1 if t >= 0 else MISS for row, t in zip(lists, target, strict=True)
    ]
    cleaned, has_nan = comparable(torch.tensor(scores))
    assert has_nan == np.isnan(scores).any()
    for speed in (nullcontext, with_compiled_kernels):
        with speed():
            ranks, top = ranks_and_top_items(cleaned, target, 20)
        assert (ranks.tolist(), top.tolist()) == (expected, lists[:, :20].tolist())


@pytest.mark.parametrize("speed", [nullcontext, with_compiled_kernels])
@pytest.mark.parametrize("levels", [2, 30])
def test_ranks_and_lists_are_exact_across_blocks_and_groups(levels, speed):
    """Small whole numbers have exact products, and many ties."""
    generator, width = torch.Generator().manual_seed(0), 100_003
    queries, items = (
        torch.randint(levels, (n, 3), generator=generator).float() for n in (9, width)
    )
    cells = torch.tensor([[0, 1, 1, 2], [width - 1, 0, 70_000, 5]])
    factored = FactoredScores(queries, items, *cells, torch.tensor([5000.0, 1, 9000, -1]))
    target = np.r_[width - 1, 0, 5, np.random.default_rng(0).integers(width, size=6)]
    lists = np.argsort(-factored.whole().numpy(), axis=1, kind="stable")
    for scores in (factored, factored.whole()):
        with speed():
            ranks, top = ranks_and_top_items(scores, target, 20)
        assert ranks.tolist() == (1 + (lists == target[:, None]).argmax(1)).tolist()
        assert top.tolist() == lists[:, :20].tolist()


def test_a_head_that_holds_nan_is_reported():
    fold = shop_fold(**TINY)
    for name in ("project.bias", "head.items.weight"):
        model = trained("srgnn", fold, epochs=1)
        model.get_parameter(name).data[0] = torch.nan
        assert evaluate(model, fold).has_nan


class Constant(Model):
    def scorer(self, domain):
        return lambda batch: torch.full((len(batch.target), len(self.catalogues[0])), self.value)


@pytest.mark.parametrize("value", [0.0, float("nan"), float("inf")])
def test_a_constant_scorer_is_no_better_than_chance(value):
    fold = shop_fold(sessions=4000, items=400, transitions=0, order=0, dwell=0)
    model = Constant(ModelConfig(), fold.catalogues, True)
    model.value = value
    evaluation = evaluate(model, fold)
    assert evaluation.metrics["recall_at_20"] == pytest.approx(20 / 400, abs=0.012)
    assert evaluation.has_nan == np.isnan(value)


def test_ties_are_not_broken_by_popularity():
    counts = (
        shop_fold(sessions=4000, items=400, transitions=0, order=0, dwell=0).catalogues[0].counts
    )
    assert abs(np.corrcoef(counts, np.arange(400))[0, 1]) < 0.15


@pytest.mark.parametrize("metric", OBJECTIVES)
def test_the_cutoff_is_the_last_rank_that_counts(metric):
    cutoff = int(metric[-2:])
    counted = metric_named(metric).of_cases(np.array([0, 1, cutoff, cutoff + 1])) > 0
    assert counted.tolist() == [False, True, True, False]


def test_metrics_by_hand():
    shown = np.array([[4, 0, 0, 0], [4, 4, 0, 0]])
    repeat = np.array([True, True, False, False])
    metrics = rank_metrics(
        np.array([1, 15, 3, MISS]), repeat, np.arange(4) < 3, shown, np.array([10, 5, 1, 1])
    )
    expected = {
        "recall_at_10": 2 / 4,
        "recall_at_20": 3 / 4,
        "mrr_at_10": (1 + 1 / 3) / 4,
        "mrr_at_20": (1 + 1 / 15 + 1 / 3) / 4,
        "ndcg_at_10": (1 + 1 / 2) / 4,
        "ndcg_at_20": (1 + 1 / 4 + 1 / 2) / 4,
        "repeat_recall_at_10": 1 / 2,
        "repeat_recall_at_20": 1,
        "new_recall_at_10": 1 / 2,
        "new_recall_at_20": 1 / 2,
        "coverage_at_10": 1 / 4,
        "coverage_at_20": 2 / 4,
        "popularity_at_10": 1,
        "popularity_at_20": 3 / 4,
        "known_share": 3 / 4,
        "known_recall_at_20": 1,
        "known_mrr_at_20": (1 + 1 / 15 + 1 / 3) / 3,
        "cases": 4,
    }
    assert metrics == pytest.approx(expected)


@pytest.mark.parametrize(("name", "domains"), [("srgtm", 1), ("dcmi", 2), ("srgnn", 2)])
def test_batch_sizes_1_and_512_agree(name, domains):
    fold = shop_fold(**TINY, domains=domains)
    model = trained(name, fold, epochs=1)
    assert (
        evaluate(model, fold, batch_size=1).metrics == evaluate(model, fold, batch_size=512).metrics
    )


def test_two_domains_report_their_mean_on_the_same_cases_for_every_model():
    fold = shop_fold(**TINY, domains=2)
    results = [evaluate(trained(name, fold, epochs=1), fold).metrics for name in ("dcmi", "srgtm")]
    for metrics in results:
        books, films = metrics["domains"]["books"], metrics["domains"]["films"]
        assert metrics["mrr_at_20"] == pytest.approx((books["mrr_at_20"] + films["mrr_at_20"]) / 2)
        assert [books["cases"], films["cases"]] == np.bincount(fold.scored.domain).tolist()
        assert metrics["cases"] == len(fold.scored)
