"""An ensemble is a model like any other."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import raysbr
from devtools.processes import FAULTY
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError, RunError
from raysbr.training.worker import Worker

pytestmark = pytest.mark.usefixtures("without_ray")
SMALL = {"settings": {"dim": 8}, "epochs": 2}
LOG = simulate(Shop(sessions=500, items=60))


@pytest.fixture
def always_kept(monkeypatch):
    """So small a log cannot tell whether a mix is better."""
    monkeypatch.setattr("raysbr.search.stopping.reason_to_drop", lambda trial: None)


def auto(out, log=LOG, **options):
    return raysbr.run_sweep("auto", log, **{"trials": 5, "out": out, "name": "a"} | SMALL | options)


def essence(result):
    best = result.result["best"]
    return best["members"], best["validation"], best["test"]


def test_it_is_tested_once_delivered_served_and_refitted(tmp_path, cli, always_kept):
    result = auto(tmp_path)
    best, trials = result.result["best"], result.experiment.trials.values()
    assert (result.result["trials"], result.result["test_scorings"]) == (5, 1)
    assert len({member["model"] for member in best["members"]}) > 1
    assert sum(member["weight"] for member in best["members"]) == pytest.approx(1)
    assert [t.model for t in trials if t.test and t.search == "auto"] == ["ensemble"]
    assert best["latency_ms"] > 0
    assert set(result.trials["device"]) == {"cpu"}
    assert not list(tmp_path.glob("a/members/*-member*"))

    newest = LOG.groupby("session_id")["timestamp"].transform("max")
    tested = result.recommender(tested=True)
    later = LOG[newest > tested.saved.fitted_until / 1e6]
    again = raysbr.evaluate_model(tested, later)["test"]
    assert (again["cases"], again["mrr_at_20"]) == (
        best["test"]["cases"],
        best["test"]["mrr_at_20"],
    )

    session = LOG["item_id"][:3].tolist()
    raysbr.refit_model("a", LOG, name="night", out=tmp_path)
    lists = [raysbr.load_recommender(n, tmp_path).recommend(session) for n in ("a", "night")]
    assert lists[0] == lists[1] != tested.recommend(session)
    code, printed, _ = cli("recommend", "a", *session, "--out", tmp_path, "--json")
    assert (code, json.loads(printed)["items"]) == (0, lists[0].items)


@pytest.mark.slow
def test_kills_and_lost_members_change_nothing(tmp_path, monkeypatch, always_kept):
    whole, run_epoch, steps = auto(tmp_path / "whole"), Worker.run_epoch, []

    def killed_once_in_each_trial(worker, trial):
        progress = run_epoch(worker, trial)
        steps.append(trial.id)
        if trial.search == "auto" and "ensemble" in trial.id and steps.count(trial.id) == 1:
            raise KeyboardInterrupt
        return progress

    monkeypatch.setattr(Worker, "run_epoch", killed_once_in_each_trial)
    for kills in range(99):
        try:
            cut = auto(tmp_path / "cut")
            break
        except KeyboardInterrupt:
            if kills % 3 == 0:
                shutil.rmtree(tmp_path / "cut/a/members", ignore_errors=True)
    assert kills > 5
    assert essence(cut) == essence(whole)


def test_any_sweep_can_end_with_one_even_afterwards(tmp_path):
    space = tmp_path / "space.yaml"
    space.write_text("search: {min_item_count: [1, 8], dropout: [0.2, 0.5]}\npruning: {kind: none}")
    options = {"space": space, "out": tmp_path, "trials": 4, "epochs": 2}
    options["settings"] = {"dim": 8, "memory": False}
    at_once = raysbr.run_sweep(FAULTY, LOG, name="once", ensemble=3, **options)
    assert (
        not raysbr.run_sweep(FAULTY, LOG, name="later", **options)
        .result["best"]["params"]
        .get("members")
    )
    later = raysbr.run_sweep(FAULTY, LOG, name="later", ensemble=3, **options)
    choices = [[t.choice for t in r.experiment.trials.values() if t.pool] for r in (at_once, later)]
    assert len(choices[0]) == 1
    assert choices[0] == choices[1]
    with pytest.raises(InputError, match="under --ensemble 3"):
        raysbr.run_sweep(FAULTY, LOG, name="later", ensemble=2, **options)


def test_two_domains_and_new_items(tmp_path, always_kept):
    shop = {"sessions": 300, "items": 40, "domains": 2, "items_table": True}
    result = auto(tmp_path, None, data_options={"shop": shop}, trials=6)
    recommender = result.recommender()
    assert len(recommender.members) > 1
    catalogue = recommender.model.catalogues[0]
    row = {
        name: ["anything"] for name, e in catalogue.features.encoders.items() if e.kind != "number"
    }
    row |= {name: [1] for name in catalogue.features.encoders.keys() - row.keys()}
    assert (
        recommender.add_items(pd.DataFrame({"item_id": ["new"], "domain": catalogue.domain, **row}))
        == 1
    )
    answer = recommender.recommend(["new", catalogue.ids[0]], domain=catalogue.domain, top=99)
    assert ("new" in answer.items, answer.unknown) == (True, [])


def test_a_session_s_own_new_items_are_listed_where_they_come_again(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for session in range(400):
        known, new = rng.integers(30, size=2), f"new-{session}"
        rows += [(session, str(item)) for item in (known[0], new, known[1], new)]
    log = pd.DataFrame(rows, columns=["session", "item"])
    result = auto(tmp_path, log)
    assert result.result["best"]["params"]["new_repeats"] > 0
    assert result.result["best"]["test"]["repeat_recall_at_20"] == 1
    assert "later" in result.recommender().recommend(["1", "later", "2"], top=10).items
    plain, bold = (
        raysbr.train_model("stamp", log, epochs=1, settings={"new_repeats": odds})["validation"]
        for odds in (0, 10)
    )
    assert (plain["repeat_recall_at_20"] < 0.2, bold["repeat_recall_at_20"]) == (True, 1)


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(RunError, match=r"within --max-latency 0\.001\. The fastest takes"):
        auto(tmp_path, trials=2, max_latency=0.001)
    for options, message in (
        ({"max_latency": 50}, "--max-latency was 0.001 and is now 50"),
        ({"preset": "paper"}, "no --space or --preset"),
        ({"ensemble": 11}, "--ensemble must be from 1 to 10"),
        ({"sampler": 3}, "a name or one of Optuna's samplers"),
    ):
        with pytest.raises(InputError, match=message):
            auto(tmp_path, **options)
    with pytest.raises(InputError, match="auto is not a model"):
        raysbr.train_model("auto")


def test_a_sweep_of_one_model_starts_from_auto_s_trials_of_it(tmp_path):
    auto(tmp_path, trials=16, ensemble=1, epochs=1)
    result = raysbr.run_sweep("stamp", LOG, from_sweep="a", trials=2, out=tmp_path)
    assert "The search tried 1 of the best trials of a" in " ".join(result.result["notes"])


def test_an_ensemble_step_that_failed_is_tried_again(tmp_path, monkeypatch, always_kept):
    with monkeypatch.context() as broken:
        broken.setattr("raysbr.training.worker.choose_ensemble", lambda *_: 1 / 0)
        failed = auto(tmp_path).result
    assert len(failed["best"]["members"]) == 1
    assert any("The ensemble failed" in note for note in failed["notes"])
    assert len(auto(tmp_path).result["best"]["members"]) > 1


@pytest.mark.parametrize("budget", [{"trials": 1}, {"trials": None, "hours": 1e-9}, {"trials": 5}])
def test_a_baseline_is_a_trial_that_can_win_and_is_trained_once(budget, tmp_path):
    result = auto(tmp_path, ensemble=1, **budget)
    baselines, best = result.result["baselines"], result.result["best"]
    assert list(baselines) == ["pop", "itemknn", "stan"]
    for model, scores in baselines.items():
        assert scores["validation"] == raysbr.train_model(model, LOG)["validation"]
        assert scores["test"] == raysbr.train_model(model, LOG, final=True)["test"]
        assert best["validation"]["mrr_at_20"] >= scores["validation"]["mrr_at_20"]
    trained = [
        str((t.model, t.params)) for t in result.experiment.trials.values() if not t.is_final_fit
    ]
    assert len(set(trained)) == len(trained) == max(budget["trials"] or 0, 3)
    assert result.result["test_scorings"] == 1
