"""Items that come after the fit leave the old ones in their order, and wait for their date."""

from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysbr
from raysbr.data.dataset import FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import make_fold
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate, simulate_items
from raysbr.models.ensemble import Ensemble, EnsembleConfig, Member
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.training.saved import TrainingData, save_model
from tests.helpers import trainer_for

MEMBERS = [("stamp", 1), ("narm", 9), ("content", 1), ("content", 9), ("itemknn", 1), ("stan", 9)]


@cache
def shop(domains):
    """The data set, whose table lacks some of the clicked items, and a table with ten more."""
    clicked = Shop(sessions=80, items=40, domains=domains, items_table=True)
    table = simulate_items(clicked.model_copy(update={"items": 50}))
    known = {"items": [table[table.item_id.astype(int) < 20]]}
    return prepare(DataOptions(), frames=[simulate(clicked)], other_frames=known), table


@cache
def fitted(model, threshold, domains):
    dataset, _ = shop(domains)
    spec = FoldSpec.scoring(Period.TEST, dataset.rules).with_threshold(threshold)
    trainer = trainer_for(model, make_fold(dataset.log, spec), min_item_count=threshold)
    trainer.train_epoch()
    return trainer.model


@settings(max_examples=30)
@given(
    members=st.lists(st.sampled_from(MEMBERS), min_size=1, max_size=3, unique=True).filter(
        lambda members: any(model not in ("itemknn", "stan") for model, _ in members)
    ),
    domains=st.sampled_from([1, 2]),
    sizes=st.sampled_from([[40], [50], [45, 50]]),
)
def test_adding_items_never_reorders_the_old_ones(members, domains, sizes, tmp_path_factory):
    models = [fitted(*member, domains) for member in members]
    name, model = members[0][0], models[0]
    if len(members) > 1:
        parts = [
            Member(model=member, params=each.config.model_dump(), epochs=1)
            for (member, _), each in zip(members, models, strict=True)
        ]
        name, model = "ensemble", Ensemble.of(EnsembleConfig.of(parts), models)
    folder = Folder.at(tmp_path_factory.mktemp("model"))
    save_model(folder, name, model, TrainingData(simulated=True))
    recommender, table = Recommender(folder), shop(domains)[1]

    def scores():
        answers = [
            recommender.recommend(each.ids[first : first + 3], domain=each.domain, top=99)
            for each in model.catalogues
            for first in range(0, 15, 3)
        ]
        return [dict(zip(each.items, each.scores, strict=True)) for each in answers]

    before = scores()
    for size in sizes:
        recommender.add_items(table[table.item_id.astype(int) < size])
    for old, new in zip(before, scores(), strict=True):
        assert {item: new[item] for item in old} == pytest.approx(old, abs=1e-4)
        assert len(new) >= max(sizes)


@pytest.mark.parametrize("way", ["sweep", "refit", "add_items"])
@pytest.mark.parametrize("model", ["stamp", "content"])
def test_an_item_is_listed_from_its_date_on(way, model, tmp_path, without_ray):
    clicked = Shop(sessions=80, items=20, items_table=True)
    log, table = simulate(clicked), simulate_items(clicked.model_copy(update={"items": 22}))
    end = int(log.timestamp.max())
    dates = {"20": pd.Timestamp(end + 3600, unit="s").isoformat(), "21": "2135-01-01T00:00:00"}
    table["available_from"] = table.item_id.map(dates)
    small = {"settings": {"dim": 8}, "epochs": 1} if model == "stamp" else {}
    items = table if way == "sweep" else table[:20]
    result = raysbr.run_sweep(model, log, items=items, trials=1, out=tmp_path, name="s", **small)
    assert dates.keys().isdisjoint(result.recommender(tested=True).index_of[0])
    recommender = result.recommender()
    if way == "refit":
        raysbr.refit_model("s", log, items=table, name="new", out=tmp_path)
        recommender = raysbr.load_recommender("new", tmp_path)
    elif way == "add_items":
        assert recommender.add_items(table) == 2

    def dated(item="1", **request):
        return dates.keys() & recommender.recommend([item], top=99, **request).items

    assert dated() == dated("unknown") == dated("21") == dated(times=[42]) == {"20"}
    assert dated(times=[end + 3599]) == set()
    assert dated(times=[end + 3600]) == {"20"}
    assert dated(times=["2135-01-01T00:00:00Z"]) == {"20", "21"}

    def rank_of_20(seconds):
        later = pd.DataFrame(
            {"session_id": "x", "item_id": ["1", "20"], "timestamp": end + seconds}
        )
        return raysbr.evaluate_model(recommender, later)["test"]["mrr_at_20"]

    served = recommender.recommend(["1"], times=[end + 3600], top=20).items
    assert rank_of_20(3600) == (1 / (served.index("20") + 1) if "20" in served else 0)
    assert rank_of_20(60) == 0
