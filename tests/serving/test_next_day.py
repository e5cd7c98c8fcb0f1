"""The score that a sweep prints is the score on new clicks, and its model is fit to serve."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import raysbr
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare, read_events, to_log
from raysbr.errors import InputError
from raysbr.serving.logs import score_newer
from tests.helpers import fold_of

pytestmark = pytest.mark.usefixtures("without_ray")
SMALL = {"dim": 4, "epochs": 1}


def clicks(seed=0, owner="session", domains=1, count=60, start=1_700_000_000):
    """Long-tailed items with repeats. Sessions follow each other, and users' histories overlap."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), rng.integers(1, 16, count))
    item = (200 ** rng.random(len(who))).astype(int)
    repeats = np.flatnonzero(rng.random(len(who)) < 0.25)
    item[repeats] = item[repeats - 2]
    step = np.arange(len(who)) if owner == "session" else rng.integers(300, size=len(who))
    log = pd.DataFrame({owner: who.astype(str), "item": item.astype(str), "ts": start + 60 * step})
    return log.assign(domain=rng.choice(["a", "b"], len(log))) if domains == 2 else log


def sweep(model, data, out, name="s", **options):
    small = {} if model in ("stan", "itemknn", "pop") else SMALL
    options["settings"] = small | options.get("settings", {})
    return raysbr.run_sweep(model, data, trials=1, out=out, name=name, **options)


def whole_log(options, *frames):
    events, draft = read_events(options, *frames)
    return to_log(events, options, draft)


@settings(max_examples=14, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    owner=st.sampled_from(["session", "user"]),
    model=st.sampled_from([("srgtm", 1), ("stan", 1), ("dcmi", 2), ("itemknn", 2)]),
    threshold=st.sampled_from([1, 3]),
    options=st.sampled_from([{}, {"min_prefix": 2}, {"min_length": 4}]),
)
def test_a_sweeps_test_is_what_evaluate_scores(
    seed, owner, model, threshold, options, tmp_path_factory
):
    log, out = clicks(seed, owner, model[1]), tmp_path_factory.mktemp("out")
    result = sweep(model[0], log, out, settings={"min_item_count": threshold}, data_options=options)
    tested = result.recommender(tested=True)
    # Sessions of one click have no case, but the sweep leaves them out of this share.
    apart = {"unknown_event_share": None}
    assert (
        raysbr.evaluate_model(tested, log)["test"] | apart == result.result["best"]["test"] | apart
    )
    reading = DataOptions().over(tested.reading)
    whole = whole_log(reading, [log])
    ranks = score_newer(tested, whole, whole.time > tested.saved.fitted_until, reading).rank
    stored = result.experiment.cases(result.experiment.tested_refits(model[0])[0])["rank"]
    assert ranks.tolist() == stored.tolist()


def test_the_cases_do_not_depend_on_the_threshold():
    log = clicks(count=400)
    by_key, by_flag = (
        [
            raysbr.train_model("pop", log, **{way: {"min_item_count": n}})["validation"]
            for n in (1, 5, 50)
        ]
        for way in ("settings", "data_options")
    )
    assert by_key == by_flag
    assert len({each["cases"] for each in by_key}) == 1
    assert by_key[0]["known_share"] > by_key[1]["known_share"] > by_key[2]["known_share"]
    for each in by_key:
        assert each["mrr_at_20"] == pytest.approx(each["known_share"] * each["known_mrr_at_20"])


def test_later_events_do_not_choose_who_is_scored():
    log, cuts = (
        clicks(owner="user", domains=2),
        {"validation_from": "2023-11-15T01:00", "test_from": "2023-11-15T02:00"},
    )
    is_test = pd.to_datetime(log.ts, unit="s") >= cuts["test_from"]
    fewer = log[~is_test | (log.user.astype(int) < 25)]
    for options in ({}, {"min_length": 6}):
        folds = [
            fold_of(prepare(DataOptions(**cuts, **options), frames=[each])) for each in (log, fewer)
        ]
        for side in ("fitted", "scored"):
            assert (
                getattr(folds[0], side).target.clip(-1).tolist()
                == getattr(folds[1], side).target.clip(-1).tolist()
            )


def test_under_drop_the_threshold_is_never_searched_or_ablated(tmp_path):
    drop = {"data_options": {"unknown_targets": "drop"}, "out": tmp_path}
    result = sweep("stamp", clicks(count=200), tmp_path, data_options=drop["data_options"])
    [space] = result.experiment.manifest.spaces.values()
    assert (space.defaults["min_item_count"], "min_item_count" in space.search) == (5, False)
    assert result.result["best"]["test"]["known_share"] == 1
    assert {e["test"]["cases"] for e in result.result["baselines"].values()} == {
        result.result["best"]["test"]["cases"]
    }
    with pytest.raises(InputError, match="Give --min-item-count"):
        raysbr.run_sweep("stamp", clicks(), settings={"min_item_count": 9}, **drop)
    (tmp_path / "space.yaml").write_text("ablations: {n: {curve: min_item_count, values: [1, 9]}}")
    with pytest.raises(InputError, match="discarding hard cases"):
        raysbr.run_ablation("stamp", clicks(), space=tmp_path / "space.yaml", studies=["n"], **drop)


def test_a_sweep_shows_the_baselines_and_says_when_one_leads(tmp_path, cli):
    clicks(count=200).to_csv("log.csv", index=False)
    words = "sweep stamp --data log.csv --trials 1 --epochs 1 --json --set learning_rate=1e-9"
    _, stdout, stderr = cli(*words.split(), "--set", "input_skip=false", "--set", "dim=4")
    result = json.loads(stdout)
    assert (result["trials"], list(result["baselines"])) == (1, ["pop", "itemknn", "stan"])
    assert result["defaults"]["validation"] == result["best"]["validation"]
    for model, scores in result["baselines"].items():
        assert scores["validation"] == raysbr.train_model(model, "log.csv")["validation"]
        assert scores["test"] == raysbr.train_model(model, "log.csv", final=True)["test"]
    assert "for the best baseline" in stderr and "\nSTAN " in stderr
    assert sum("The winner is behind untuned" in note for note in result["notes"]) == 1


def test_the_delivered_model_has_seen_the_test_period_and_a_refit_repeats_it(tmp_path):
    log = clicks()
    log.loc[log.index[-2:], ["session", "item"]] = log.session.iloc[-1], "brand new"
    result = sweep("srgtm", log, tmp_path)
    delivered, tested = (raysbr.load_recommender("s", tmp_path, tested=t) for t in (False, True))
    assert "brand new" in delivered.recommend(["1"], top=999).items
    assert "brand new" not in tested.recommend(["1"], top=999).items
    assert result.result["best"]["fitted_on"]["delivered"].startswith("train, validation and test")
    for _ in range(2):
        raysbr.refit_model("s", log, name="again", out=tmp_path)
    again = raysbr.load_recommender("again", tmp_path)
    assert again.saved.weights_sha256 == delivered.saved.weights_sha256
    for taken in ("again", "s"):
        with pytest.raises(InputError, match="never overwritten"):
            raysbr.refit_model("s", clicks(1, start=1_800_000_000), name=taken, out=tmp_path)
    with pytest.raises(InputError, match="no tested model"):
        raysbr.load_recommender("again", tmp_path, tested=True)


def test_a_test_file_is_never_fitted(tmp_path):
    later = clicks(1, start=1_800_000_000).assign(item="only in test")
    best = sweep("itemknn", clicks(), tmp_path, test_data=later).result["best"]
    assert best["model"] == best["tested_model"]
    assert "only in test" not in raysbr.load_recommender("s", tmp_path).index_of[0]


def test_a_challenger_is_compared_on_events_newer_than_both(tmp_path, cli):
    days = [clicks(day, count=150, start=1_700_000_000 + day * 10**6) for day in range(3)]
    days = [each.assign(session=f"{day}-" + each.session) for day, each in enumerate(days)]
    pd.concat(days).to_csv("log.csv", index=False)
    sweep("pop", days[0].assign(item="gone"), "runs", "champion")
    sweep("stan", days[0], "runs")
    pd.concat(days[:2]).to_csv("two.csv", index=False)
    assert cli("refit", "s", "--data", "two.csv", "--name", "challenger")[0] == 0
    result = json.loads(cli("evaluate", "champion", "challenger", "--data", "log.csv", "--json")[1])
    champion, challenger = result["rows"]
    for row in result["rows"]:
        assert (
            row["metrics"]
            == raysbr.evaluate_model(raysbr.load_recommender(row["name"]), days[2])["test"]
        )
    delta = challenger["metrics"]["mrr_at_20"] - champion["metrics"]["mrr_at_20"]
    assert challenger["delta"] == pytest.approx(delta)
    assert (champion["verdict"], challenger["verdict"]) == (
        None,
        "better",
    )
    assert "not the seeds" in result["notes"][-1]


def test_a_model_remembers_how_its_log_was_read(tmp_path, cli):
    def awkward(log):
        views = log.assign(kind="view", session=log.session.astype(int) % 5)
        views["ts"] += log.session.astype(int) * 3600
        both = pd.concat([views, views.assign(kind="cart", item="in a cart")])
        both["ts"] = pd.to_datetime(both.ts, unit="s").dt.strftime("%d/%m/%Y %H:%M")
        return both.rename(columns={"session": "who", "item": "what", "ts": "when"})

    reading = {
        "user_column": "who",
        "item_column": "what",
        "time_column": "when",
        "event_column": "kind",
    }
    reading |= {"event_types": ["view"], "session_gap": 30}
    sweep("stan", awkward(clicks()), "runs", data_options=reading)
    later = clicks(1, count=8, start=1_706_745_600)  # 01/02/2024, which cannot show its order
    awkward(later).to_csv("later.csv", index=False)
    recommender = raysbr.load_recommender("s")
    scored = raysbr.evaluate_model(recommender, "later.csv")["test"]
    assert scored == pytest.approx(
        raysbr.evaluate_model(recommender, later, fresh_reading=True)["test"]
    )
    lines = cli("recommend", "s", "--sessions", "later.csv")[1].splitlines()
    expected = [recommender.recommend(each["item"]).items for _, each in later.groupby("session")]
    assert sorted(json.loads(line)["items"] for line in lines) == sorted(expected)
    assert cli("refit", "s", "--data", "later.csv", "--name", "new", "--allow-less-data")[0] == 0
    assert raysbr.load_recommender("new").reading == recommender.reading
    assert "in a cart" not in raysbr.load_recommender("new").index_of[0]
    with pytest.raises(InputError, match=r"no column.*--fresh-reading"):
        raysbr.evaluate_model(recommender, later)


def test_sessions_of_different_users_stay_apart(tmp_path, cli):
    number = (log := clicks()).session.astype(int)
    sweep("stan", log.assign(user=number // 3, session=number % 3), "runs")
    rows = ["user,session,item,ts", *(f"ann,0,1,{t}" for t in range(9)), "bo,0,2,5"]
    (tmp_path / "today.csv").write_text("\n".join(rows))
    ann, bo = map(json.loads, cli("recommend", "s", "--sessions", "today.csv")[1].splitlines())
    assert [(each["user"], each["session"]) for each in (ann, bo)] == [("ann", "0"), ("bo", "0")]
    assert bo["items"] == raysbr.load_recommender("s").recommend(["2"]).items


@pytest.mark.slow
def test_each_refit_is_one_version_in_the_registry(tmp_path):
    sweep("itemknn", clicks(), tmp_path)
    logs = {day: clicks(day, start=1_700_000_000 + day * 86_400) for day in (1, 2)}
    versions = [
        raysbr.refit_model("s", logs[day], name=f"day{day}", out=tmp_path, register="shop")[
            "model_version"
        ]
        for day in (1, 1, 2)
    ]
    assert versions == ["models:/shop/1", "models:/shop/1", "models:/shop/2"]
