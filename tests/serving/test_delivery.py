"""A spoilt model is never saved, served or registered."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest

import raysbr
from raysbr.errors import InputError, RunError
from raysbr.record.schema import FitCheck
from raysbr.training.delivery import fault_of
from raysbr.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("without_ray")
START, YEAR_2099 = 1_700_000_000, 4_070_908_800
DECAYING = {"age_decay": 4}


def walks(sessions=400, start=START):
    """Each item is followed by the next of 200, and a session begins every five minutes."""
    first = np.random.default_rng(start).integers(200, size=sessions)
    session, step = np.divmod(np.arange(4 * sessions), 4)
    times = start + 300 * session + step
    item = (first[session] + step) % 200
    return pd.DataFrame({"session": start + session, "item": item, "ts": times})


def with_a_wrong_clock(log):
    return log.assign(ts=log.ts.mask(log.index == 9, YEAR_2099))


def sweep(log, out, model="slist", **options):
    options = {"settings": DECAYING, "name": "s"} | options
    return raysbr.run_sweep(model, log, trials=1, out=out, **options)


def test_a_wrong_clock_changes_neither_the_model_nor_its_horizon(tmp_path):
    next_day = walks(50, START + 200_000)
    clean = sweep(walks(), tmp_path, name="clean").recommender()
    sweep(with_a_wrong_clock(walks()), tmp_path)
    raysbr.refit_model("clean", with_a_wrong_clock(walks()), name="refit", out=tmp_path)
    expected = raysbr.evaluate_model(clean, next_day)["test"]
    assert expected["recall_at_20"] > 0.9
    for name in ("s", "refit"):
        spoilt = raysbr.load_recommender(name, tmp_path)
        assert spoilt.saved.fitted_until == clean.saved.fitted_until
        assert raysbr.evaluate_model(spoilt, next_day)["test"] == expected


def test_a_delivered_model_that_is_far_worse_is_withdrawn(tmp_path):
    trusting = {"data_options": {"trust_times": True}, "register": "shop"}
    for _ in range(2):
        with pytest.raises(RunError, match=r"not delivered: .* far worse than the tested model"):
            sweep(with_a_wrong_clock(walks()), tmp_path, **trusting)
    assert [each.name for each in (tmp_path / "s/models").iterdir()] == ["slist-0000-refit0"]
    assert raysbr.load_recommender("s", tmp_path).saved.fitted_on == "train and validation"


def test_a_refit_that_is_far_worse_is_not_saved(tmp_path):
    sweep(walks(), tmp_path, data_options={"trust_times": True})
    with pytest.raises(RunError, match="not saved, since it is far worse than its source"):
        raysbr.refit_model("s", with_a_wrong_clock(walks()), name="new", out=tmp_path)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("shared", "newest", "cases", "is_faulty"),
    [
        (0.3, 0.3, 2000, True),
        (0.55, 0.3, 2000, False),
        (0.1, 0.6, 2000, False),
        (0.3, 0.3, 9, False),
    ],
    ids=["broken", "a little worse", "follows the news", "too few cases"],
)
def test_what_counts_as_far_worse(shared, newest, cases, is_faulty):
    def scores(value):
        return {"recall_at_20": value, "mrr_at_20": value / 2, "cases": cases}

    delivered = FitCheck(shared=scores(shared), newest=scores(newest))
    assert bool(fault_of(delivered, FitCheck(shared=scores(0.6)))) == is_faulty


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (slice(-40, None), "has 40 events, and the source model's had 1,600"),
        (slice(1200), r"ends at 2023-11-15T.*before the source model's"),
    ],
)
def test_a_refit_refuses_an_export_that_was_cut_off(part, cause, cli, tmp_path):
    sweep(walks(), "runs")
    walks()[part].to_csv("cut.csv", index=False)
    with pytest.raises(InputError, match=f"{cause}.*--allow-less-data"):
        raysbr.refit_model("s", "cut.csv", name="new")
    assert not (tmp_path / "runs/new").exists()
    code, stdout, _ = cli("refit", "s", "--data", "cut.csv", "--name", "new", "--allow-less-data")
    assert (code, "Note: This log" in stdout) == (0, True)


def test_a_length_that_followed_the_data_follows_the_new_log(tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.models.config.CASES_TO_SEE", 3500)
    small = {"model": "stamp", "settings": {"dim": 8}}
    for name, epochs, expected in (("follows", None, 15), ("given", 4, 4)):
        source = sweep(walks(), tmp_path, name=name, epochs=epochs, **small).recommender().saved
        raysbr.refit_model(
            name, walks()[-400:], name=f"{name}2", out=tmp_path, allow_less_data=True
        )
        new = raysbr.load_recommender(f"{name}2", tmp_path).saved
        assert (source.config["epochs"], new.config["epochs"]) == (4, expected)
        assert new.epochs == round(source.epochs * expected / 4)


def test_of_two_refits_under_one_name_one_is_refused(tmp_path, monkeypatch):
    sweep(walks(), tmp_path)
    is_training, may_go_on, train_for = Event(), Event(), Trainer.train_for

    def held_once(trainer, seconds):
        if not is_training.is_set():
            is_training.set()
            may_go_on.wait(60)
        return train_for(trainer, seconds)

    monkeypatch.setattr(Trainer, "train_for", held_once)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(raysbr.refit_model, "s", walks(410), name="new", out=tmp_path)
        assert is_training.wait(60)
        try:
            with pytest.raises(InputError, match="another refit is writing"):
                raysbr.refit_model("s", walks(420), name="new", out=tmp_path)
        finally:
            may_go_on.set()
        first.result()
    assert raysbr.load_recommender("new", tmp_path).saved.events == 4 * 410
