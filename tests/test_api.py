"""The Python calls as a notebook or a script makes them."""

import inspect
import json
import runpy
import sys
from types import ModuleType

import numpy as np
import pytest

import raysbr
from devtools.processes import ROOT
from raysbr.errors import InputError
from raysbr.models import registry
from raysbr.models.session.stamp import Stamp

IMPORTS = """
import torch.nn.functional as F
from torch import nn
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
"""
CONFIG = "class Config(NeuralConfig):\n    power: float = POWER"
MODEL = """
class Mine(EncoderModel):
    Config = Config
    def encode(self, batch):
        return bent(batch.clicks.mean(self.head.embed_clicks(batch.clicks)), self.config.power)
"""
HELPER = "def bent(vectors, power):\n    return power * F.tanh(vectors)"
CELLS = [IMPORTS, "POWER = 2.0", CONFIG, MODEL, HELPER, "rows = iter([])"]
TINY = {"epochs": 1, "settings": {"dim": 8}}


@pytest.fixture
def clicks(tmp_path, monkeypatch, without_ray):
    monkeypatch.chdir(tmp_path)
    return raysbr.simulate_shop({"sessions": 100, "items": 30})


@pytest.fixture
def notebook(monkeypatch):
    """Runs cells in a new `__main__`, and keeps their text where IPython does."""

    def run(*cells):
        main = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", main)
        main._ih = [*cells, "this does not parse"]
        for cell in cells:
            exec(cell, vars(main))
        return main

    return run


def test_every_call_is_listed_and_has_real_typed_keywords():
    assert set(raysbr.__all__) <= set(dir(raysbr))
    for name in raysbr.__all__:
        call = getattr(raysbr, name)
        assert call.__doc__
        for each in inspect.signature(call).parameters.values():
            assert each.kind != each.VAR_KEYWORD and each.annotation is not each.empty


@pytest.mark.parametrize(
    ("call", "keyword", "hint"),
    [
        ("run_sweep", "trails", "did you mean 'trials'"),
        ("run_sweep", "tracking_url", "did you mean 'tracking_uri'"),
        ("run_ablation", "session_gap", "data_options={'session_gap'"),
        ("run_comparison", "dim", "settings={'dim'"),
        ("load_recommender", "trust", "did you mean 'trust_code'"),
    ],
)
def test_a_misspelt_keyword_gets_the_nearest_name(call, keyword, hint):
    with pytest.raises(InputError, match=hint):
        getattr(raysbr, call)("pop", **{keyword: 1})


def test_data_frames_give_what_their_files_give(clicks):
    session = clicks["session_id"].astype("category").cat.codes
    sides = {
        "data": session < 70,
        "validation_data": session.between(70, 84),
        "test_data": session > 84,
    }
    frames = {key: clicks[rows] for key, rows in sides.items()}
    for key, frame in frames.items():
        frame.to_csv(f"{key}.csv", index=False)
    by_frames = raysbr.run_sweep("itemknn", trials=1, name="a", **frames)
    by_files = raysbr.run_sweep("itemknn", trials=1, name="b", **{k: f"{k}.csv" for k in frames})
    assert by_frames.result["best"]["test"] == by_files.result["best"]["test"]
    assert by_frames.experiment.manifest.commands == [
        "raysbr.run_sweep('itemknn', trials=1, name='a', data=<DataFrame>, "
        "validation_data=<DataFrame>, test_data=<DataFrame>)"
    ]
    with pytest.raises(InputError, match="not a ndarray"):
        raysbr.run_sweep("pop", clicks.to_numpy())


def test_a_space_may_be_a_dictionary(clicks, tmp_path):
    (tmp_path / "space.yaml").write_text("search: {dim: [4, 8], batch_size: [64, 128]}")
    space = {"search": {"dim": np.array([4, 8]), "batch_size": (64, 128)}}
    names = {raysbr.run_sweep(m, clicks, trials=2, epochs=1, space=s).name
             for m, s in (("stamp", "space.yaml"), (Stamp, space))}  # fmt: skip
    assert len(names) == 1
    compared = raysbr.run_comparison([Stamp], clicks, spaces={Stamp: {}}, seeds=1, epochs=1)
    assert compared.trials["model"].value_counts().to_dict() == {"stamp": 1, "pop": 1}
    with pytest.raises(InputError, match=r"the space: search\.dmi.*did you mean 'dim'"):
        raysbr.run_sweep("stamp", clicks, space={"search": {"dmi": [4]}})


def test_a_class_from_cells_is_stored_with_all_that_it_uses_and_nothing_else(clicks, notebook, cli):
    result = raysbr.run_sweep(notebook(*CELLS).Mine, clicks, name="mine", **TINY)
    assert result.result["best"]["params"]["power"] == 2
    [name] = result.experiment.manifest.spaces
    [source] = registry.PLUGINS.pop(name).files.values()
    assert "def bent" in source and "rows" not in source and "import nn" not in source
    assert cli("recommend", "mine", "1")[0] == 2
    printed = json.loads(cli("recommend", "mine", "1", "--trust-code", "--json")[1])
    assert printed["items"] == result.recommender().recommend(["1"]).items


def test_a_class_is_another_model_exactly_when_its_code_changes(notebook):
    def name(*later):
        return registry.name_of(notebook(*CELLS, *later).Mine)

    assert name() == name(f"# Again, after a restart.\n{MODEL}", CONFIG, "other = 1")
    edits = [HELPER.replace("tanh", "relu"), "POWER = 3.0", "Mine.encode = bent"]
    assert len({name(), *map(name, edits)}) == 4


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (HELPER.replace("power *", "next(rows) *"), "Mine uses rows"),
        ("bent = lambda vectors, power: vectors", "Mine uses bent"),
        (
            "def make():\n    class Inner(EncoderModel): pass\n    return Inner\nMine = make()",
            "top level",
        ),
        ("Mine = nn.Linear", "a subclass of raysbr's Model"),
    ],
)
def test_a_class_that_cannot_travel_is_refused_with_the_cause(cell, cause, notebook):
    with pytest.raises(InputError, match=cause):
        raysbr.run_sweep(notebook(*CELLS, cell).Mine)


def test_a_class_in_a_script_does_not_run_the_script_again(tmp_path):
    ending = "from raysbr.models.registry import name_of\nNAME = name_of(Mine)"
    (tmp_path / "script.py").write_text("\n".join([*CELLS, ending]))
    name = runpy.run_path(str(tmp_path / "script.py"), run_name="__main__")["NAME"]
    assert registry.model_class(name).Config().power == 2


def test_an_imported_class_is_the_model_of_its_file(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    imported = __import__("sasrec").SasRec
    assert registry.name_of(imported) == registry.resolve(f"{ROOT}/examples/sasrec.py:SasRec")


def test_results_are_shown_as_tables_in_which_a_name_stays_text(clicks):
    clicks["domain"] = np.where(clicks.index % 2, "<b>one", "two")
    result = raysbr.run_sweep("itemknn", clicks, trials=2)
    dictionaries = [
        raysbr.train_model("pop", clicks),
        raysbr.inspect_log(clicks),
        raysbr.evaluate_model(result.recommender(tested=True), clicks),
    ]
    for each in [result, *dictionaries]:
        assert "&lt;b&gt;one" in (html := each._repr_html_()) and "<b>" not in html
    assert json.loads(json.dumps(dictionaries[0])) == dictionaries[0]


def test_what_a_call_stores_under_the_variable_is_found_there(clicks, monkeypatch, tmp_path):
    monkeypatch.setenv("RAYSBR_OUT", str(tmp_path / "elsewhere"))
    best = raysbr.run_sweep("pop", clicks, name="s").result["best"]
    assert raysbr.load_result("s").result["best"] == best
    assert len(raysbr.load_recommender("s").recommend(["1"]).items) == 20
