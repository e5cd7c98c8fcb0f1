import pytest
import torch
from torch.testing import assert_close

from raysbr.models.layers.blocks import Fusion
from raysbr.training.evaluation import evaluate
from tests.helpers import TINY, shop_fold, some_batch, trained, trainer_for


def test_the_memory_is_read_in_evaluation_and_not_written():
    fold = shop_fold(**TINY)
    model = trained("srgtm", fold, epochs=1)
    before = {key: value.clone() for key, value in model.memory.state_dict().items()}
    ranks = evaluate(model, fold).rank
    assert all(torch.equal(value, before[key]) for key, value in model.memory.state_dict().items())
    model.memory.keys.neg_()
    model.memory.values.neg_()
    assert (evaluate(model, fold).rank != ranks).mean() > 0.1


def test_the_memory_holds_the_newest_queries():
    fold = shop_fold(**TINY)
    learner = trainer_for("srgtm", fold, memory_size=30).learners[0]
    batches = [some_batch(fold.fitted, size, seed=size) for size in (50, 7, 20)]
    for batch in batches:
        learner.step(batch, 1e-3)
    newest = torch.cat([batch.group for batch in batches])[-30:]
    assert sorted(learner.model.memory.group.tolist()) == sorted(newest.tolist())


def test_an_example_never_reads_its_own_session():
    fold = shop_fold(**TINY)
    learner = trainer_for("srgtm", fold, dropout=0).learners[0]
    batch = some_batch(fold.fitted.take(fold.fitted.group == 3))
    with_empty_memory = learner.model(batch).item()
    learner.model.after_step()
    assert (learner.model.memory.group == 3).sum() == len(batch.target)
    assert learner.model(batch).item() == with_empty_memory
    learner.model.memory.group[learner.model.memory.group == 3] = 4
    assert learner.model(batch).item() != with_empty_memory


@pytest.mark.parametrize("kind", ["gate", "bilinear", "max", "mean", "concat"])
def test_no_vector_wins_a_fusion_by_its_length(kind):
    fusion, (own, other) = Fusion(kind, 8, 1, unit_length=True), torch.randn(2, 5, 8)
    joins = torch.ones(5, dtype=torch.bool)
    assert_close(fusion(own, [1000 * other], joins), fusion(own, [other], joins))
    assert_close(fusion(1000 * own, [other], joins) / 1000, fusion(own, [other], joins))


@pytest.mark.parametrize("model", ["srgtm", "csrm"])
def test_the_memory_holds_unit_vectors(model):
    memory = trained(model, shop_fold(**TINY), epochs=1, memory_size=50).memory
    assert_close(memory.values.norm(dim=1), torch.ones(50))
