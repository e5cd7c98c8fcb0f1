"""Item features and event types, from the simulated shop to a served model."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch

import raysbr
from raysbr.contract import SPARSE
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate, simulate_items
from raysbr.errors import InputError
from raysbr.models.registry import MODELS
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.training.devices import Placement
from raysbr.training.evaluation import evaluate
from raysbr.training.saved import TrainingData, save_model
from tests.helpers import TINY, fold_of, shop_fold, trainer_for

PLAIN = {"transitions": 0, "order": 0, "dwell": 0, "min_clicks": 4, "max_clicks": 6}
SHOP = Shop(
    **PLAIN, sessions=400, items=600, items_table=True, content=0.9, event_types=True, cart=0
)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_features_types_and_items_without_a_click(name, tmp_path):
    fold = shop_fold(sessions=40, items=400, domains=2, items_table=True, event_types=True)
    assert (fold.catalogues[0].counts == 0).any()
    trainer = trainer_for(name, fold)
    trainer.train_epoch()
    evaluation = evaluate(trainer.model, fold)
    assert not evaluation.has_nan and evaluation.metrics["known_share"] == 1
    save_model(Folder.at(tmp_path), name, trainer.model, TrainingData(simulated=True))
    loaded = Recommender(Folder.at(tmp_path)).model
    assert evaluate(loaded, fold).rank.tolist() == evaluation.rank.tolist()


def test_a_step_with_features_and_types_reads_nothing_back_from_the_device():
    fold = shop_fold(**TINY, items_table=True, event_types=True)
    [learner] = trainer_for("srgtm", fold, placement=Placement(torch.device("meta"))).learners
    assert learner.step(next(learner.batcher.batches(learner.rows, 16)), 1e-3).is_meta


@pytest.mark.parametrize(("weight", "others"), [(0, 0), (0.25, 0.25), (1, 1)])
def test_other_events_are_trained_on_by_their_weight(weight, others):
    fold = fold_of(prepare(DataOptions(shop=SHOP, target_event="purchase")))
    [learner] = trainer_for("stamp", fold, other_events=weight, features=False).learners
    is_purchase = fold.fitted.is_scored_kind
    drawn = is_purchase[learner.thinned(np.random.default_rng(0).permutation(learner.rows))]
    assert drawn.sum() == pytest.approx(is_purchase.sum(), abs=1)
    assert (~drawn).sum() == pytest.approx(others * (~is_purchase).sum(), abs=1)


@pytest.fixture
def swept(cli, tmp_path, without_ray):
    """The log and the table lack the items 0 and 1, which belong with 2 to 9."""
    log, table = simulate(SHOP), simulate_items(SHOP)
    log[~log.item_id.isin(["0", "1"])].to_csv(tmp_path / "log.csv", index=False)
    table[2:].to_csv(tmp_path / "items.csv", index=False)
    table.to_csv(tmp_path / "all.csv", index=False)
    command = "sweep stamp --data log.csv --items items.csv --name s --trials 1 --epochs 6 --json"
    code, stdout, stderr = cli(*command.split(), "--set", "dim=32", "--set", "batch_size=64")
    assert code == 0, stderr
    return json.loads(stdout)


def test_new_items_are_served_without_a_refit(swept, cli):
    assert swept["baselines"]["content"]["test"]["recall_at_20"] > 0.7
    assert "features" in raysbr.load_result("s").experiment.manifest.spaces["stamp"].search
    recommender = raysbr.load_recommender("s")
    before = recommender.recommend(["5"], types=["view"], top=598)
    assert recommender.add_items("all.csv") == 2
    after = recommender.recommend(["5"], types=["view"], top=600)
    assert {"0", "1"} < set(after.items[:20])
    assert sorted(
        after.scores[n] for n, item in enumerate(after.items) if int(item) > 1
    ) == pytest.approx(sorted(before.scores), abs=1e-4)
    assert recommender.recommend(["5"], types=["cart"]).scores != after.scores[:20]

    code, stdout, _ = cli("recommend", "s", "0", "--items", "all.csv", "--type", "view", "--json")
    answer = json.loads(stdout)
    assert (code, answer["unknown"]) == (0, [])
    assert sum("line0 " in title for title in answer["titles"]) >= 8
    with pytest.raises(InputError, match="no column 'category', which the model reads"):
        recommender.add_items(pd.DataFrame({"item_id": ["x"], "price": [1.0]}))


def test_a_newer_log_is_scored_and_refitted_with_the_table(swept, cli):
    code, stdout, stderr = cli("evaluate", "s", "--tested", "--data", "log.csv", "--json")
    assert code == 0, stderr
    assert json.loads(stdout)["test"]["recall_at_20"] == pytest.approx(
        swept["best"]["test"]["recall_at_20"], abs=0.02
    )
    refit = ["refit", "s", "--data", "log.csv", "--name", "next"]
    assert "give today's as --items" in cli(*refit)[2]
    assert cli(*refit, "--items", "all.csv")[0] == 0
    assert "0" in raysbr.load_recommender("next").index_of[0]


@pytest.mark.slow
@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize(
    ("study", "shop", "effect"),
    [
        ("features", {"items_table": True, "items": 1000}, "content"),
        ("event-types", {"event_types": True}, "cart"),
    ],
)
def test_a_verdict_finds_an_effect_only_where_it_is_planted(
    study, shop, effect, planted, tmp_path, without_ray
):
    shop = PLAIN | shop | {"sessions": 1200, effect: 0.8 * planted}
    settings = {"dim": 32, "batch_size": 64, "memory": False}
    result = raysbr.run_ablation(
        "srgtm",
        studies=[study],
        seeds=3,
        epochs=6,
        settings=settings,
        data_options={"shop": shop, "test_share": 0.5},
        out=tmp_path,
    )
    [row] = result.result["rows"]
    assert row["verdict"] == ("worse" if planted else "inconclusive")


def test_a_request_is_collapsed_as_the_log_was(cli, tmp_path, without_ray):
    simulate(Shop(**TINY)).to_csv(tmp_path / "log.csv", index=False)
    command = "sweep stamp --data log.csv --collapse-repeats --name s --trials 1 --epochs 1"
    assert cli(*command.split())[0] == 0
    recommender = raysbr.load_recommender("s")
    assert recommender.recommend([1, 1, 2, 2, 1]) == recommender.recommend([1, 2, 1])
    assert copy.deepcopy(recommender).recommend([1, 2]) != recommender.recommend([1, 2, 1])


@pytest.mark.parametrize("types", [1, 3, 150])
def test_a_test_event_of_a_new_type_leaves_validation_as_it_is(types):
    log = simulate(Shop(**TINY))
    log["event_type"] = [f"type {number % types}" for number in range(len(log))]
    newest = log.session_id == log.session_id[log.timestamp.idxmax()]
    changed = log.assign(event_type=log.event_type.mask(newest, "a new type"))
    scores = [
        raysbr.train_model("stamp", each, epochs=1, settings={"dim": 8})["validation"]
        for each in (log, changed)
    ]
    assert scores[0] == scores[1]


def test_a_weak_table_costs_nothing():
    """Genres that say nothing of the clicks, on a sparse simulated log."""
    log = simulate(SPARSE)
    items, rng = log.item_id.unique(), np.random.default_rng(0)
    genres = pd.DataFrame({"item_id": items, "genre": rng.choice(list("abcdefgh"), len(items))})
    with_genres, without = (
        raysbr.train_model("stamp", log, items=table, epochs=3) for table in (genres, None)
    )
    assert with_genres["validation"]["recall_at_20"] > 0.95 * without["validation"]["recall_at_20"]
