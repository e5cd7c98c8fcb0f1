from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError, RunError
from raysbr.jobs.train_once import train_once
from raysbr.models.config import NeuralConfig
from raysbr.models.session.srgtm import SrGtmConfig
from raysbr.record.folder import Folder
from raysbr.record.schema import Epoch
from raysbr.training.checkpoints import restore, to_checkpoint
from raysbr.training.devices import Placement
from raysbr.training.evaluation import evaluate
from raysbr.training.optimizer import learning_rate
from raysbr.training.saved import TrainingData, load_model, save_model
from raysbr.training.trainer import drawn_places
from tests.helpers import (
    STEP_CASES,
    TINY,
    fold_of,
    frame,
    shop_fold,
    some_batch,
    trained,
    trainer_for,
)


def same_state(first, second):
    return all(
        torch.equal(tensor, second.tensors()[key]) for key, tensor in first.tensors().items()
    )


@pytest.mark.parametrize(("name", "domains", "settings"), STEP_CASES)
def test_one_seed_gives_one_result_even_across_a_checkpoint(name, domains, settings):
    fold = shop_fold(**TINY, domains=domains)
    whole, cut, resumed, other = (trainer_for(name, fold, s, **settings) for s in (1, 1, 1, 2))
    for trainer in (whole, cut, other, whole, other):
        trainer.train_epoch()
    history = [Epoch(loss=1, seconds=1, cpu_seconds=1, ended=1)]
    assert restore(resumed, to_checkpoint(cut, history)) == history
    resumed.train_epoch()
    assert same_state(whole, resumed)
    assert not same_state(whole, other)


@pytest.mark.parametrize(("name", "domains", "settings"), STEP_CASES)
def test_a_checkpoint_within_an_epoch_changes_nothing(name, domains, settings):
    fold, settings = shop_fold(**TINY, domains=domains), settings | {"batch_size": 32}
    whole, cut, resumed = (trainer_for(name, fold, 1, **settings) for _ in range(3))
    expected = whole.train_epoch()
    assert (cut.train_for(0), cut.train_for(0)) == (None, None)
    assert restore(resumed, to_checkpoint(cut, [])) == []
    assert 0 < resumed.begun_share < 1
    found = resumed.train_epoch()
    assert same_state(whole, resumed)
    assert found.loss == pytest.approx(expected.loss)
    assert found.loss_terms == pytest.approx(expected.loss_terms, abs=1e-6)


@pytest.mark.parametrize("kept", [0, 5, 500, -1])
def test_a_cut_off_checkpoint_means_starting_over(kept):
    fold = shop_fold(**TINY)
    trainer, fresh = trainer_for("srgtm", fold), trainer_for("srgtm", fold)
    trainer.train_epoch()
    assert (
        restore(
            fresh, to_checkpoint(trainer, [Epoch(loss=1, seconds=1, cpu_seconds=1, ended=1)])[:kept]
        )
        == []
    )
    assert same_state(fresh, trainer_for("srgtm", fold))


@pytest.mark.parametrize(("name", "domains", "settings"), STEP_CASES)
def test_a_step_reads_nothing_back_from_the_device(name, domains, settings):
    """Meta tensors have no values, so whatever would wait for a GPU raises here."""
    fold, device = shop_fold(**TINY, domains=domains), Placement(torch.device("meta"))
    learner = trainer_for(name, fold, placement=device, precision="bf16", **settings).learners[0]
    assert learner.step(next(learner.batcher.batches(learner.rows, 16)), 1e-3).is_meta


@pytest.mark.parametrize(
    ("kind", "plain"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)]
)
def test_the_optimiser_is_torchs(kind, plain):
    fold = shop_fold(**TINY)
    settings = {"dropout": 0, "weight_decay": 0.01, "optimizer": kind, "precision": "fp32"}
    settings |= {"width_scaling": False, "bonus_rate": 1}
    ours, theirs = (trainer_for("srgnn", fold, **settings).learners[0] for _ in range(2))
    theirs.model.head.items.deferring = False
    optimizer = plain(theirs.model.parameters(), lr=0.01, weight_decay=0.01)
    for seed in range(3):
        ours.step(some_batch(fold.fitted, seed=seed), 0.01)
        optimizer.zero_grad()
        theirs.model(some_batch(fold.fitted, seed=seed)).backward()
        optimizer.step()
    assert_close(ours.model.state_dict(), theirs.model.state_dict(), rtol=1e-3, atol=1e-4)


def test_a_sampled_step_moves_only_the_rows_that_it_touched():
    fold = shop_fold(sessions=400, items=300)
    learner = trainer_for("srgnn", fold, loss="sampled", negatives=10, weight_decay=0.1).learners[0]
    learner.step(some_batch(fold.fitted, 4, seed=1), 0.01)
    table, batch = learner.model.head.items.weight, some_batch(fold.fitted, 4)
    before = table.detach().clone()
    learner.step(batch, 0.01)
    moved = set((table != before).any(1).nonzero().flatten().tolist())
    in_batch = set(batch.clicks.item.tolist()) | set(batch.target.tolist())
    assert in_batch < moved
    assert len(moved - in_batch) <= 10


def test_recency_draws_new_cases_more_often_and_keeps_an_epochs_length():
    rng = np.random.default_rng(0)
    assert drawn_places(5, 0, rng).tolist() == [0, 1, 2, 3, 4]
    tenths = np.bincount(drawn_places(100_000, 2, rng) // 10_000)
    assert tenths.sum() == 100_000
    assert tenths[1:] / tenths[:-1] == pytest.approx(np.exp(0.2), rel=1e-3)


def test_recency_goes_by_time_and_not_by_session_id():
    rows = [(f"s{99 - s:02}", "abcde"[c], 1000 * s + c) for s in range(50) for c in range(5)]
    fold = fold_of(prepare(DataOptions(), frames=[frame(rows)]))
    learner = trainer_for("srgnn", fold).learners[0]
    times = fold.fitted.streams[0].time[fold.fitted.streams[0].end]
    assert (np.diff(times[learner.by_age]) > 0).all()


@pytest.mark.parametrize(("name", "domains"), [("srgnn", 1), ("srgnn", 2), ("dcmi", 2)])
def test_a_blend_adds_stans_votes_and_survives_saving(name, domains, tmp_path):
    fold = shop_fold(**TINY, domains=domains)
    plain, blended = (trained(name, fold, epochs=1, blend=weight).eval() for weight in (0, 0.5))
    stan = trainer_for("stan", fold, position_decay=1.5)
    stan.train_epoch()
    last = domains - 1
    batch = some_batch(fold.scored.take(fold.scored.domain == last))
    votes = stan.model.scorer(last)(batch).clamp(min=0)
    expected = plain.scorer(last)(batch) + 0.5 * (votes / votes.sum(1, keepdim=True) + 1e-3).log()
    save_model(Folder.at(tmp_path), name, blended, TrainingData(simulated=True))
    for model in (blended, load_model(Folder.at(tmp_path))[0]):
        assert_close(model.scorer(last)(batch), expected)


def test_schedules():
    step = NeuralConfig(schedule="step", learning_rate=1, decay_factor=0.1, decay_every=3)
    assert [learning_rate(step, s, 10) for s in (0, 29, 30, 60)] == pytest.approx([1, 1, 0.1, 0.01])
    cycle = [learning_rate(NeuralConfig(learning_rate=1, epochs=2), s, 500) for s in range(1000)]
    assert (cycle[0], cycle[100], cycle[-1]) == pytest.approx((0, 1, 0), abs=0.01)


def test_a_nan_loss_is_an_error():
    trainer = trainer_for("srgnn", shop_fold(**TINY))
    trainer.model.project.bias.data.fill_(torch.nan)
    with pytest.raises(RunError, match="nan in epoch 1"):
        trainer.train_epoch()


def test_dcmi_on_one_domain_is_a_clear_error():
    with pytest.raises(InputError, match="dcmi needs two domains"):
        trainer_for("dcmi", shop_fold(**TINY))


def test_srgtm_without_timestamps_runs_without_dwell_and_says_so():
    dataset = prepare(DataOptions(), frames=[simulate(Shop(**TINY)).drop(columns="timestamp")])
    results = [
        train_once("srgtm", SrGtmConfig(dim=8, epochs=1, dwell=dwell), dataset)
        for dwell in ("query", "none")
    ]
    assert results[0]["validation"] == results[1]["validation"]
    assert "without dwell time" in results[0]["notes"][-1]


def test_replacing_the_test_file_changes_no_validation_figure():
    train, figures = simulate(Shop(**TINY)), []
    for shop in (Shop(sessions=20, items=30, seed=1), Shop(sessions=50, items=90, seed=2)):
        test = simulate(shop).eval("timestamp = timestamp + 40 * 86400")
        dataset = prepare(DataOptions(), frames=[train], other_frames={"test_data": [test]})
        figures.append(train_once("srgtm", SrGtmConfig(dim=8, epochs=2), dataset)["validation"])
    assert figures[0] == figures[1]


@pytest.mark.parametrize(("name", "domains"), [("srgtm", 1), ("dcmi", 2), ("mifn", 2)])
def test_a_target_and_its_time_change_no_input(name, domains):
    dataset = prepare(DataOptions(shop=Shop(**TINY, domains=domains)))
    log, fold = dataset.log, fold_of(dataset, Period.TEST)
    model = trained(name, fold, epochs=1).eval()
    last = np.flatnonzero((np.diff(log.sequence, append=-1) != 0) & (log.period == Period.TEST))
    item, time = log.item.copy(), log.time.copy()
    for domain in range(domains):
        changed = last[log.domain[last] == domain]
        item[changed] = np.roll(item[changed], 1)
    time[last] += 500_000_000
    altered = fold_of(replace(dataset, log=replace(log, item=item, time=time)), Period.TEST)
    assert (altered.scored.target != fold.scored.target).any()
    for domain in range(domains):
        batches = [
            some_batch(each.scored.take(each.scored.domain == domain), 999)
            for each in (fold, altered)
        ]
        assert torch.equal(*map(model.scorer(domain), batches))


def test_a_ready_made_split_is_scored_as_given():
    train = frame([(s, item) for s in range(20) for item in "aaabbc"], ("session", "item"))
    test = frame([(90, "new"), (90, "b"), (90, "other"), (90, "c")], ("session", "item"))
    fold = fold_of(
        prepare(DataOptions(), frames=[train], other_frames={"test_data": [test]}), Period.TEST
    )
    ranks = evaluate(trained("srgnn", fold, epochs=1), fold).rank
    assert fold.scored.input_length.tolist() == [0, 1, 1]
    assert ranks[0] == 3, "an input with no known item gets its own, then the popular ones"
    assert ranks[1] > 20, "an unknown target is a miss"
