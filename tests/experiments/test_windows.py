"""Test windows that move through the log, and other views of the stored ranks."""

import json

import numpy as np
import pytest

import raysbr
from devtools.simulated_studies import false_verdicts_over_windows
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError
from raysbr.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("without_ray")
LOG = simulate(Shop(sessions=300, items=30))
LAST_CLICK = LOG.groupby("session_id")["timestamp"].transform("max")
SMALL = {"settings": {"dim": 8}, "epochs": 1, "trials": 2, "seeds": 2}


def compare(out, log=LOG, models=("stamp", "itemknn"), **options):
    return raysbr.run_comparison(models, log, out=out, **SMALL | options)


def by_window(result):
    return {
        row["model"]: row["by_window"] for row in result.result["bases"] + result.result["rows"]
    }


def test_events_after_a_window_change_neither_it_nor_the_settings(tmp_path):
    first = compare(tmp_path, windows=3)
    starts = first.experiment.manifest.data.summary["window_starts"]
    changed, is_later = LOG.copy(), starts[2] <= LAST_CLICK * 1e6
    changed.loc[is_later, "item_id"] = changed["item_id"][is_later].to_numpy()[::-1]
    second = compare(tmp_path, changed, windows=3)
    assert first.result["winners"] == second.result["winners"]
    for model, scores in by_window(first).items():
        assert scores[:2] == by_window(second)[model][:2]
        assert scores[2] != by_window(second)[model][2]
    row = first.result["rows"][0]
    assert (row["windows"], row["mean"]) == (3, pytest.approx(np.mean(row["by_window"])))
    assert row["interval"][0] < row["delta"] == pytest.approx(row["mean"] - row["base_mean"])


def test_the_last_window_is_the_usual_test_period(tmp_path):
    usual, moving = (
        raysbr.run_sweep("itemknn", LOG, trials=1, out=tmp_path, windows=n) for n in (1, 4)
    )
    best = moving.result["best"]
    assert best["windows"][-1] == usual.result["best"]["test"]
    assert best["test"]["cases"] == sum(each["cases"] for each in best["windows"])
    assert len(moving.result["baselines"]["pop"]["windows"]) == 4
    for tested in (True, False):
        models = [result.recommender(tested=tested) for result in (usual, moving)]
        assert models[0].saved.events == models[1].saved.events


@pytest.mark.parametrize(
    ("options", "sessions"),
    [({}, [180, 30, 30, 30, 30]), ({"test_share": 0.05}, [225, 30, 15, 15, 15])],
)
def test_windows_have_the_test_period_s_size(options, sessions):
    periods = raysbr.inspect_log(LOG, data_options={"windows": 3} | options)["periods"]
    assert [period["sessions"] for period in periods.values()] == sessions


def test_windows_by_days_or_from_a_date():
    days = raysbr.inspect_log(LOG, data_options={"windows": 3, "test_days": 0.5})
    assert np.diff(days["window_starts"]).tolist() == [43_200_000_000] * 2
    start = days["periods"]["validation"]["start"]
    dated = raysbr.inspect_log(LOG, data_options={"windows": 2, "test_from": start})["periods"]
    assert abs(dated["test"]["sessions"] - dated["test 2"]["sessions"]) <= 1


def test_windows_that_cannot_be_cut_are_refused(cli):
    LOG.to_csv("log.csv", index=False)
    for flags, message in (
        (["--windows", 3, "--test-data", "log.csv"], "not --test-data"),
        (["--windows", 9], "nothing to train on"),
        (["--windows", 20], "nothing to train on"),
        (["--windows", 0], "windows"),
        (["--cutoffs", "5,x"], "--cutoffs takes"),
        (["--metric", "auc"], "--metric takes"),
    ):
        code, _, error = cli("compare", "stamp", "--data", "log.csv", *flags)
        assert (code, message in error) == (2, True)


@pytest.mark.parametrize(("spread", "windows"), [(0, 3), (0.3, 2), (1, 5)])
def test_windows_that_differ_give_few_false_verdicts(spread, windows):
    assert false_verdicts_over_windows(spread, windows, seeds=3, studies=400) < 0.05 + 3 * 0.011


def test_other_cutoffs_and_metrics_need_no_training(tmp_path, cli, monkeypatch):
    first = compare(tmp_path, name="c")
    monkeypatch.setattr(Trainer, "train_for", None)
    _, printed, _ = cli(
        "report",
        "c",
        "--out",
        tmp_path,
        "--cutoffs",
        "1,20,50",
        "--metric",
        "recall_at_1",
        "--json",
    )
    row = json.loads(printed)["rows"][0]
    assert row["test"]["recall_at_50"] == 1  # The shop has 30 items.
    assert row["mean"] == row["test"]["recall_at_1"] == row["test"]["mrr_at_1"]
    assert "chosen afterwards" in row["note"]
    assert "afterwards" not in (first.result["rows"][0]["note"] or "")
    assert raysbr.load_result("c", tmp_path).result["rows"] == first.result["rows"]


@pytest.mark.parametrize("name", [{}, {"name": "c"}])
def test_a_model_that_is_added_is_the_only_one_that_trains(name, tmp_path):
    first = compare(tmp_path, **name)
    second = compare(tmp_path, models=("stamp", "itemknn", "stamp:paper"), **name)
    for key, trial in first.experiment.trials.items():
        assert second.experiment.trials[key].model_dump() == trial.model_dump()
    winners = second.result["winners"]
    assert [winners[m]["params"]["scoring"] for m in ("stamp", "stamp:paper")] == ["cosine", "dot"]
    assert [row["model"] for row in second.result["rows"]] == ["itemknn", "stamp:paper", "pop"]


def test_another_seed_or_budget_is_not_taken_over(tmp_path):
    compare(tmp_path)
    for change in ({"seed": 1}, {"trials": 3}):
        notes = compare(tmp_path, models=("stamp", "itemknn", "spop"), **change).result["notes"]
        assert not any("trials of stamp are those" in note for note in notes)
    with pytest.raises(InputError, match="no preset 'papr'"):
        compare(tmp_path, models=["stamp:papr"])
