"""Training length, width scaling, and the signs that training went wrong."""

import json

import pytest
import torch

import raysbr
from raysbr.analysis.results import summarise
from raysbr.models.config import NeuralConfig
from raysbr.report.result_tables import study_tables
from raysbr.training.diagnosis import collapse, is_still_rising
from tests.helpers import TINY, shop_fold, some_batch, trainer_for

SHOP = {"data_options": {"shop": TINY}}


@pytest.mark.parametrize(
    ("cases", "epochs", "patience"), [(500, 40, 13), (10_000, 16, 5), (10**7, 4, 3)]
)
def test_the_default_length_follows_the_data(cases, epochs, patience):
    config = NeuralConfig().sized(cases)
    assert (config.epochs, config.patience) == (epochs, patience)
    assert NeuralConfig(epochs=7).sized(cases) == NeuralConfig(epochs=7)


def test_train_stops_when_validation_stops_improving(cli):
    raysbr.simulate_shop({"sessions": 50}).to_csv("clicks.csv", index=False)
    words = ["--data", "clicks.csv", "--set", "learning_rate=1e-12", "--threads", 1, "--json"]
    _, stdout, stderr = cli("train", "stamp", "--set", "dim=4", *words)
    assert (json.loads(stdout)["params"]["epochs"], json.loads(stdout)["epoch"]) == (40, 1)
    assert ("epoch 14:" in stderr, "epoch 15:" in stderr) == (True, False)


@pytest.mark.parametrize("model", ["srgnn", "narm", "stamp"])
def test_a_step_moves_the_session_vector_about_as_far_at_any_width(model):
    fold = shop_fold(**TINY)

    def moved(dim, **settings):
        learner = trainer_for(model, fold, dim=dim, dropout=0, **settings).learners[0]
        batch, encoder = some_batch(fold.fitted, 64), learner.model.eval()
        before = encoder.encode(batch).detach()
        learner.step(batch, 1e-4)
        return (encoder.encode(batch).detach() - before).norm() / before.norm()

    assert 0.5 < moved(256) / moved(32) < 2
    assert moved(256, width_scaling=False) > 3 * moved(256)


@pytest.mark.parametrize(
    ("curve", "rising"),
    [
        ([5], False),
        ([5, 6], True),
        ([5, 7, 6], False),
        ([5, 6, 6.5, 6.6], True),
        ([5, 6, 6.01], False),
    ],
)
def test_still_rising(curve, rising):
    assert is_still_rising(curve) == rising


def test_a_short_run_says_that_it_was_still_rising(tmp_path, without_ray):
    options = {"epochs": 2, "settings": {"dim": 16, "batch_size": 32}, "out": tmp_path} | SHOP
    sweep = raysbr.run_sweep("stamp", trials=1, **options).result
    alone = raysbr.train_model("stamp", **options)
    for figures, notes in ((sweep["best"], sweep["notes"]), (alone, alone["notes"])):
        assert figures["still_rising"]
        assert any("Try --epochs 4" in note for note in notes)


def test_health_shows_long_vectors_and_saturated_gates():
    trainer = trainer_for("srgtm", shop_fold(**TINY))
    trainer.train_epoch()
    sound = trainer.health()
    assert (collapse(sound), sound["gate_saturation"]) == (None, 0)
    with torch.no_grad():
        for parameter in trainer.model.project.parameters():
            parameter *= 1e4
        trainer.model.fusion.from_own.bias += 99
    broken = trainer.health()
    assert broken["session_length"] == pytest.approx(1e4 * sound["session_length"], rel=0.2)
    assert (broken["gate_saturation"], broken["item_length"]) == (1, sound["item_length"])
    assert "grew to a length" in collapse(broken)


def test_a_collapsed_run_stays_in_the_mean_and_is_flagged(tmp_path, without_ray):
    space = tmp_path / "space.yaml"
    space.write_text(
        "ablations: {rate: {variants: {wild: {learning_rate: 10, width_scaling: false}}}}"
    )
    options = {"epochs": 1, "settings": {"dim": 8}, "out": tmp_path} | SHOP
    experiment = raysbr.run_ablation("srgnn", space=space, seeds=2, **options).experiment
    result = summarise(experiment)
    [base], [wild] = result["bases"], result["rows"]
    assert (base["collapsed"], wild["collapsed"], wild["seeds"]) == (0, 2, 2)
    assert wild["delta"] == pytest.approx(wild["mean"] - base["mean"])
    assert study_tables(result)[0].rows[1][1] == "wild (2 of 2 collapsed)"
