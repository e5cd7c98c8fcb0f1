"""What fills a list, what restricts it, and what an id is."""

import json

import numpy as np
import pandas as pd
import pytest

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.errors import InputError
from raysbr.lists.ranking import MISS
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.training.evaluation import evaluate
from raysbr.training.saved import TrainingData, save_model
from tests.helpers import fold_of, frame, trainer_for

# By clicks: 1, 2, 3, 4, 5. Only 1 and 2, and 3 and 4, share sessions.
TRAIN = ["1112", "112", "1122", "12", "334", "34", "34", "3", "55"] * 2
TEST = ["xyx", "5y3y5", "x1x", "xz"]


def events(sessions, first):
    return frame(
        [(first + s, item) for s, each in enumerate(sessions) for item in each], ("session", "item")
    )


FOLD = fold_of(
    prepare(
        DataOptions(), frames=[events(TRAIN, 0)], other_frames={"test_data": [events(TEST, 99)]}
    ),
    Period.TEST,
)


@pytest.fixture
def saved(tmp_path):
    def saved(model, **settings):
        trainer = trainer_for(model, FOLD, **settings)
        trainer.train_epoch()
        save_model(Folder.at(tmp_path / model), model, trainer.model, TrainingData(simulated=True))
        return Recommender(Folder.at(tmp_path / model))

    return saved


@pytest.mark.parametrize(
    ("model", "settings", "clicked", "expected"),
    [
        ("srgnn", {}, "xyzy", "yzx12345"),
        ("srgnn", {"fallback": "popular"}, "xy", "12345"),
        ("pop", {}, "x5", "12345"),
        ("pop", {}, "x", "12345"),
        ("spop", {}, "5x", "5x1234"),
        ("itemknn", {}, "5y3", "34y512"),
        ("itemknn", {"itself": False}, "5y3", "43y512"),
        ("stan", {}, "x5", "5x1234"),
    ],
)
def test_own_items_then_popular_ones_fill_a_list(model, settings, clicked, expected, saved):
    answer = saved(model, **settings).recommend(list(clicked))
    assert "".join(answer.items) == expected
    assert answer.scores == sorted(answer.scores, reverse=True)


@pytest.mark.parametrize("model", ["srgnn", "pop", "spop", "itemknn", "stan", "slist"])
def test_evaluation_ranks_are_places_in_those_lists(model, saved):
    recommender, expected = saved(model), []
    for session in TEST:
        for end in range(1, len(session)):
            listed = recommender.recommend(list(session[:end])).items
            expected.append(listed.index(session[end]) + 1 if session[end] in listed else MISS)
    assert evaluate(recommender.model, FOLD).rank.tolist() == expected
    assert (expected[1] == MISS) == (model == "pop"), "an unknown item that repeats"


def test_only_and_exclude(saved, cli, tmp_path):
    recommender = saved("itemknn")
    assert recommender.recommend(list("5y3"), only=[5, 2, "y", "?"], exclude=["5"]).items == [
        "y",
        "2",
    ]
    assert recommender.recommend(list("5y3"), exclude=["y"], exclude_seen=True, top=2).items == [
        "4",
        "1",
    ]
    assert recommender.recommend(["1"], only=[]).items == []
    (tmp_path / "out.txt").write_text("5\n")
    for text in ("5\n2\n4", '\ufeffitem\r\n"5"\r\n\r\n 2 \r\n4;;\r\n;;', "5.0\n2.0\n4.0\n"):
        (tmp_path / "in.txt").write_text(text, newline="")
        words = ["itemknn", "3", "--only", "in.txt", "--exclude", "out.txt", "--json"]
        assert json.loads(cli("recommend", *words)[1])["items"] == ["4", "2"]


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("--only", "", "is empty"),
        ("--only", "a\nb", "knows none"),
        ("--exclude", "1,soap\n2,tea", "one id a line"),
        ("--exclude", "1\n9.78031E+12", "line 2"),
    ],
)
def test_a_bad_file_of_ids_names_the_cause(flag, text, cause, saved, cli, tmp_path):
    saved("pop")
    (tmp_path / "ids.txt").write_text(text)
    code, _, stderr = cli("recommend", "pop", "1", flag, "ids.txt")
    assert (code, cause in stderr) == (2, True), stderr


def test_numbers_are_the_ids_that_they_are_in_a_log(saved):
    recommender = saved("stan")
    expected = recommender.recommend(["1", "3"])
    for ids in (
        [1, 3],
        [1.0, " 3"],
        np.array([1, 3]),
        [np.float32(1), np.int8(3)],
        pd.Series([1.0, 3.0]),
        np.array(["1", "3"]),
    ):
        assert recommender.recommend(ids) == expected
    for ids in ([1.5], [2.0**60], np.float32([2**25]), [float("nan")], [True], [None], "13"):
        with pytest.raises(InputError, match="items"):
            recommender.recommend(ids)
