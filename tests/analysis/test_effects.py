"""The 5% promise and the power of effects, in simulation and on really trained models."""

import json
import re

import numpy as np
import pytest

import raysbr
from devtools.simulated_designs import DCMI, SRGTM, WORLDS, false_credits, power
from raysbr.analysis.crossed import split_effects
from raysbr.analysis.effects import is_clear
from raysbr.errors import InputError


@pytest.fixture(autouse=True)
def _few_designs(monkeypatch):
    monkeypatch.setattr("devtools.simulated_designs.DESIGNS", 10)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("sizes", "trials"), [(DCMI, 14), (SRGTM, 14), (DCMI, 30)])
def test_a_key_that_does_nothing_is_seldom_credited(sizes, trials, world):
    assert false_credits(sizes, trials, world, 600) <= 0.06  # 5%, and the simulation's own error


def test_a_strong_key_is_found_and_more_trials_find_a_weaker_one():
    assert power(DCMI, 14, 6, 200) > 0.9
    assert power(DCMI, 30, 3, 200) > 0.9


@pytest.mark.parametrize("seeds", [2, 5])
@pytest.mark.parametrize("spread", [1, [[1], [1], [1], [3]]], ids=["even", "one noisy value"])
def test_a_cross_seldom_credits_an_idle_key_or_an_interaction(seeds, spread):
    rng, credited = np.random.default_rng(0), 0
    for _ in range(1500):
        scores = spread * rng.standard_normal((seeds, 4, 4)) + rng.normal(0, 5, (seeds, 1, 1))
        _, *idle = split_effects(scores + rng.normal(0, 5, (4, 1)))
        credited += any((abs(deltas) > reach).any() for deltas, reach in idle)
    assert credited / 1500 <= 0.05


def test_a_cross_splits_its_cells_into_main_effects_and_the_rest():
    scores = np.array([[[0, 2], [4, 10]]] * 2) + np.array([0, 7])[:, None, None]
    deltas = [each.tolist() for each, _ in split_effects(scores)]
    assert deltas == [[-3, 3], [-2, 2], [1, -1, -1, 1]]


def test_a_trained_sweep_finds_a_planted_effect_and_sums_up_on_one_screen(
    cli, without_ray, tmp_path
):
    """In this shop only the third-last click tells the next."""
    (tmp_path / "space.yaml").write_text(
        "defaults: {dim: 16, memory: false, steps: 0, epochs: 5, batch_size: 64}\n"
        "search: {max_length: [2, 6], negatives: [1000, 2000], dropout: {low: 0, high: 0.2}}\n"
        "explore: [max_length, negatives]\n"
    )
    shop = ["sessions=150", "items=20", "order=1", "dwell=0", "transitions=0"]
    flags = [word for each in shop for word in ("--shop", each)]
    code, stdout, stderr = cli(
        "sweep", "srgtm", "--space", "space.yaml", "--trials", 12, "--json", *flags
    )
    assert code == 0, stderr
    effects = json.loads(stdout)["effects"]
    assert effects["max_length"][1]["interval"][0] > 0.03
    assert not is_clear(effects["negatives"])  # Either is more than the shop's items.
    summary = stderr[stderr.index("Effects on validation") :].splitlines()
    assert re.fullmatch(r"  max_length: 6 is [\d.]+ above 2", summary[1])
    assert len(summary) <= 42 and max(map(len, summary)) <= 100


def test_a_trained_cross_has_every_cell_on_every_seed_and_never_sees_the_test_set(
    without_ray, tmp_path
):
    space = {
        "defaults": {"dim": 8, "epochs": 4, "batch_size": 32},
        "search": {"negatives": [1000, 2000], "learning_rate": [1, 2]},
        "ablations": {"rate": {"curve": "learning_rate", "values": [1e-9, 0.02]}},
    }
    given = {
        "space": space,
        "data_options": {
            "shop": {"sessions": 100, "items": 20, "transitions": 1, "order": 0, "dwell": 0}
        },
    }
    done = raysbr.run_ablation(
        "stamp", cross="learning_rate,negatives", studies=["rate"], seeds=4, out=tmp_path, **given
    )
    curve, cross = done.result["crossed"]
    assert [tuple(cell["values"].values()) for cell in cross["cells"]] == [
        (rate, negatives) for rate in (1e-9, 0.02) for negatives in (1000, 2000)
    ]
    assert {cell["seeds"] for cell in cross["cells"]} == {4}
    assert not any(trial.is_final_fit for trial in done.experiment.trials.values())
    effects = cross["main_effects"]
    assert is_clear(effects["learning_rate"])
    assert not is_clear(effects["negatives"]) and not is_clear(cross["interaction"])
    assert (curve["keys"], curve["interaction"]) == (["learning_rate"], None)
    assert done.curves["mean"].tolist() == [cell["mean"] for cell in curve["cells"]]
    for cross, message in (("dimm", "did you mean 'dim'"), ("dim", "has no values")):
        with pytest.raises(InputError, match=message):
            raysbr.run_ablation("stamp", cross=cross, out=tmp_path, **given)
