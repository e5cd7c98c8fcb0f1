"""Evaluation, `recommend` and the served model must give one list."""

import json
import shutil
import sys
import urllib.error
import urllib.request
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pytest

import raysbr
from devtools.processes import RAYSBR, ROOT, answers, background, free_port, run, run_json, wait_for
from raysbr.data.options import DataOptions
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError
from raysbr.experiments.publishing import publish
from raysbr.models.registry import resolve
from raysbr.spaces.files import load_space
from raysbr.tracking.mirror import Mirror
from raysbr.tracking.store import Store
from tests.local_runs import plan_of_sweep, run_locally

MODELS = {"dcmi": 2, "srgtm": 1, "stan": 1, "mifn": 2}
IDS = ["0", "7", "007", "NA", "1e5", "12345678901234567890"]


def save_winner(out, model, events, name=None):
    events.to_csv(out / f"{name or model}.csv", index=False)
    space = load_space(resolve(model), fixed={} if model == "stan" else {"dim": 8}, epochs=2)
    plan = partial(plan_of_sweep, resolve(model), space, trials=1)
    return run_locally(
        plan, DataOptions(data=(str(out / f"{name or model}.csv"),)), out, name or model
    )


def shop_events(domains):
    return simulate(Shop(sessions=100, items=30, domains=domains))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    for model, domains in MODELS.items():
        save_winner(out, model, shop_events(domains))
    return out


def scored_cases(model):
    """The test set's cases in evaluation's order, straight from the log: queries and targets."""
    events = shop_events(MODELS[model])
    events["domain"] = events.get("domain", "all")
    ends = events.groupby("session_id")["timestamp"].max().sort_values()
    cases = []
    for domain in sorted(set(events["domain"])):
        for _, session in events[events["session_id"].isin(ends.index[-10:])].groupby("session_id"):
            for target in list(session[session["domain"] == domain].itertuples())[1:]:
                before = session[session["timestamp"] < target.timestamp]
                own, other = before[before["domain"] == domain], before[before["domain"] != domain]
                query = {
                    "items": list(own["item_id"]),
                    "times": [float(t) for t in own["timestamp"]],
                    "other_times": [float(t) for t in other["timestamp"]],
                }
                cases.append(
                    (
                        query | {"domain": domain, "other_items": list(other["item_id"])},
                        target.item_id,
                    )
                )
    return cases


def post(port, body):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations", json.dumps(body).encode(), headers
    )
    try:
        return 200, json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.mark.parametrize("model", MODELS)
def test_evaluation_and_recommend_agree(model, out, cli):
    experiment, cases = raysbr.load_result(model, out).experiment, scored_cases(model)
    ranks = experiment.cases(experiment.tested_refits(model)[0])["rank"].tolist()
    recommender = raysbr.load_recommender(model, str(out), tested=True)
    lists = [recommender.recommend(**query, top=30).items for query, _ in cases]
    assert [each.index(target) + 1 for each, (_, target) in zip(lists, cases, strict=True)] == ranks

    query = cases[5][0]
    flags = [f"--time={t}" for t in query["times"]] + [f"--other={i}" for i in query["other_items"]]
    flags += [f"--other-time={t}" for t in query["other_times"]]
    command = ["recommend", model, *query["items"], *flags, "--domain", query["domain"], "--json"]
    command += ["--tested"]
    assert json.loads(cli(*command, "--top", 5, "--out", out)[1])["items"] == lists[5][:5]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_recommend_and_http_agree(model, out, monkeypatch):
    experiment, cases = raysbr.load_result(model, out).experiment, scored_cases(model)
    recommender, query = raysbr.load_recommender(model, str(out)), cases[5][0]
    lists = [recommender.recommend(**each, top=30).items for each, _ in cases]
    store, port = Store.choose(None, str(out)), free_port()
    for _ in range(2):
        published = publish(experiment, Mirror(store, experiment), register=model)
        assert published.get("model_version") == f"models:/{model}/1", published["notes"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setenv("PATH", sys.prefix + "/bin:/usr/bin:/bin")
    serve = ["models", "serve", "-m", f"models:/{model}/1", "--env-manager", "local", "-p", port]
    with background(sys.executable, "-m", "mlflow", *serve, cwd=out):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        status, body = post(
            port, {"dataframe_records": [q for q, _ in cases], "params": {"top": 30}}
        )
        assert status == 200, body
        assert [row["items"] for row in body["predictions"]] == lists
        bare = {"items": query["items"], "domain": query["domain"]}
        status, body = post(port, {"dataframe_records": [bare]})
        assert status == 200, body
        assert body["predictions"][0]["items"] == recommender.recommend(**bare).items
        stock = {"only": ["3", "4", "5"], "exclude": ["4"]}
        expected = [i for i in recommender.recommend(**bare, top=30).items if i in ("3", "5")]
        for kind in (str, int, float):
            typed = {
                key: list(map(kind, ids)) for key, ids in (stock | {"items": bare["items"]}).items()
            }
            status, body = post(port, {"dataframe_records": [bare | typed]})
            assert (status, body["predictions"][0]["items"]) == (200, expected), body
        timed = [
            {k: v for k, v in each.items() if k != "other_times" or v} for each, _ in cases[:4]
        ]
        for form in ("dataframe_records", "instances", "inputs"):
            for spell in (int, lambda t: datetime.fromtimestamp(t, UTC).isoformat()):
                records = [each | {"times": list(map(spell, each["times"]))} for each in timed]
                status, body = post(port, {form: records, "params": {"top": 30}})
                assert status == 200, body
                assert [row["items"] for row in body["predictions"]] == lists[:4]
        for malformed, cause in [
            ({"dataframe_records": [bare | {"exlude": ["4"]}]}, "did you mean 'exclude'"),
            ({"instances": [bare, bare | {"exlude": ["4"]}]}, "row 1: unknown key 'exlude'"),
            ({"inputs": bare, "params": {"exlude_seen": True}}, "did you mean 'exclude_seen'"),
            ({"instances": [["1", "2"]]}, "give records"),
            ({"inputs": [bare | {"times": ["noon"]}]}, "'noon' is no time"),
            ({"dataframe_records": [bare | {"items": [1.5]}]}, "lost digits"),
            ({"dataframe_records": [{"clicks": ["1"]}]}, "items"),
            ({"dataframe_records": [bare | {"times": [1.0] * 99}]}, "99 times"),
            ({"dataframe_records": [bare | {"domain": "toys"}]}, "no domain 'toys'"),
            ({"dataframe_records": [bare], "params": {"top": 0}}, "top must be"),
        ]:
            status, body = post(port, malformed)
            assert (status // 100, cause in body) == (4, True), body
    assert not list((out / "mlflow").rglob("*.pkl"))


def test_ids_come_back_as_typed_and_nothing_pads_a_short_list(tmp_path):
    for count in (5, 6):
        events = simulate(Shop(sessions=60, items=count))
        events["item_id"] = np.array(IDS)[events["item_id"].astype(int)]
        save_winner(tmp_path, "srgnn", events, f"few{count}")
        recommender = raysbr.load_recommender(f"few{count}", str(tmp_path))
        assert sorted(recommender.recommend(["007"], top=20).items) == sorted(IDS[:count])
    unseen = recommender.recommend(["007", "NA"], exclude_seen=True).items
    assert unseen == [
        i for i in recommender.recommend(["007", "NA"]).items if i not in ("007", "NA")
    ]


def test_a_file_of_sessions(out, tmp_path, cli):
    rows = [
        "Session;Item;Time;Domain",
        "a;2;20;Films",
        "a;1;10;books",
        "a;3;30;books",
        "b;?;5;films",
    ]
    (tmp_path / "sessions.csv").write_text("\r\n".join(rows))
    printed = cli("recommend", "mifn", "--sessions", "sessions.csv", "--out", out)[1]
    first, second = map(json.loads, printed.splitlines())
    alone = raysbr.load_recommender("mifn", str(out)).recommend(
        ["1", "3"], times=[10, 30], domain="books", other_items=["2"], other_times=[20]
    )
    assert (first["session"], first["items"], first["popular"]) == ("a", alone.items, False)
    assert (second["session"], second["unknown"], second["popular"]) == ("b", ["?"], True)


def test_a_newer_log_is_scored_without_the_events_that_the_model_knows(out):
    result = raysbr.load_result("dcmi", out)
    scored = raysbr.evaluate_model(result.recommender(tested=True), shop_events(2))
    assert scored["test"] == result.result["best"]["test"]
    assert "input only" in scored["notes"][0]
    with pytest.raises(InputError, match="newer than the model"):
        raysbr.evaluate_model(result.recommender(), shop_events(2).head(300))


@pytest.fixture
def moved(out, tmp_path):
    return shutil.copytree(raysbr.load_result("srgtm", out).result["best"]["model"], tmp_path / "m")


@pytest.mark.slow
def test_a_moved_model_loads_without_ray(moved, out):
    script = (
        "import sys; sys.modules.update(ray=None, mlflow=None, optuna=None); import raysbr;"
        "print(*raysbr.load_recommender('m').recommend(['1']).items)"
    )
    expected = raysbr.load_recommender("srgtm", str(out)).recommend(["1"]).items
    assert run(sys.executable, "-c", script, cwd=moved.parent).stdout.split() == expected


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:-1] + b"?", "checksum"),
        ("model.json", lambda content: content[:99], "damaged"),
        ("model.json", lambda content: content.replace(b'"dim":8', b'"dim":9'), "do not fit"),
        ("model.json", lambda content: content.replace(b'"format":2', b'"format":9'), "Upgrade"),
        ("model.json", lambda content: content.replace(b'"srgtm"', b'"x.py:Y"'), "has no model"),
    ],
)
def test_a_damaged_model_says_so(file, damage, message, moved):
    (moved / file).write_bytes(damage((moved / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        raysbr.load_recommender(str(moved))


@pytest.mark.slow
def test_stored_code_runs_only_when_trusted(tmp_path):
    save_winner(tmp_path, f"{ROOT}/examples/sasrec.py:SasRec", shop_events(1), "own")
    command = [*RAYSBR, "recommend", "own", "1", "--out", tmp_path]
    assert "--trust-code" in run(*command, code=2).stderr
    assert len(run_json(*command, "--trust-code")["items"]) == 20
