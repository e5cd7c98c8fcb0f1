"""Suites: several data sets in one run, and their tables."""

import json
from pathlib import Path

import pytest

import raysbr
from devtools.processes import ROOT
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError
from raysbr.planning.ablations import chosen_studies
from raysbr.planning.suite_file import SuiteFile
from raysbr.spaces.files import load_space
from raysbr.training.worker import Worker
from tests.helpers import compile_latex

pytestmark = pytest.mark.usefixtures("without_ray")
FINDINGS = ROOT / "benchmarks/suites"
SUITE = """
seeds: 2
trials: 2
epochs: 1
windows: 3
set: {dim: 8}
data:
  "50% & more": {data: logs/shop.csv, min-prefix: 2}
  other: {shop: {sessions: 150, items: 20, domains: 2}}
models:
  - srgtm
  - itemknn
  - {model: srgtm, preset: fast, name: fast_one, tune: false}
"""
STUDY = "studies: [{model: srgtm, studies: dwell, data: other}]"


@pytest.fixture
def write(tmp_path):
    (tmp_path / "logs").mkdir()
    simulate(Shop(sessions=150, items=20)).to_csv(tmp_path / "logs/shop.csv", index=False)

    def write(text):
        (tmp_path / "paper.yaml").write_text(text)
        return tmp_path / "paper.yaml"

    return write


def test_a_suite_has_a_row_for_each_model_on_each_data_set(write, tmp_path):
    first = raysbr.run_suite(write(SUITE), out=tmp_path / "runs")
    rows = [(row["data"], row["model"], row["windows"]) for row in first["rows"]]
    models = ("srgtm", "itemknn", "fast_one")
    assert rows == [(data, model, 3) for data in ("50% & more", "other") for model in models]
    assert sum(first["mean_ranks"].values()) == 6
    assert "in 3 consecutive windows" in first["method"] and "with 2 seeds or" in first["method"]


@pytest.mark.slow
def test_a_suite_that_has_grown_trains_only_what_is_new(write, tmp_path, cli, monkeypatch):
    first = raysbr.run_suite(write(SUITE), out=tmp_path / "runs")
    run_epoch, trained = Worker.run_epoch, set()
    monkeypatch.setattr(
        Worker,
        "run_epoch",
        lambda w, t: trained.add((t.experiment, t.model)) or run_epoch(w, t),
    )
    grown = SUITE.replace(
        "models:", "  third: {shop: {sessions: 99, items: 9}, windows: 1}\nmodels:"
    )
    code, printed, shown = cli("suite", write(grown + "  - cdhrm\n" + STUDY), "--json")
    second = json.loads(printed)
    assert code == 0
    assert trained == {
        ("paper-other-srgtm", "srgtm"),
        ("paper-other", "cdhrm"),
        ("paper-third", "srgtm"),
        ("paper-third", "itemknn"),
    }
    assert [r["mean"] for r in second["rows"][:6]] == [r["mean"] for r in first["rows"]]
    assert [row["variant"] for row in second["studies"]] == ["base", "weight"]
    assert "Ablations of srgtm on other" in shown and "weight" in shown
    assert "from the first model or a study's base" in second["method"]
    assert "cdhrm" not in second["mean_ranks"]


def test_a_suites_tables_are_ready_for_a_paper(write, tmp_path):
    models, text = ("srgtm", "itemknn", "fast_one"), SUITE.replace("windows: 3", "windows: 1")
    result = raysbr.run_suite(write(text + STUDY), out=tmp_path / "runs", cutoffs=[5])
    report = Path(result["report"]).parent
    lines = (report / "mrr_at_20.md").read_text().splitlines()
    best = max(result["rows"][:3], key=lambda row: row["mean"])
    assert f"| **{100 * best['mean']:.2f}**" in lines[2 + models.index(best["model"])]
    assert "Bonferroni" in lines[-1] and "other: Simulated data." in lines[-1]
    inputs = "".join(rf"\input{{{file.name}}}" for file in sorted(report.glob("*.tex")))
    assert "recall_at_5.tex" in inputs
    assert "Overfull" not in compile_latex(report, inputs)


STUDIES_ALONE = """
seeds: 2
data:
  small: {data: logs/shop.csv, min_prefix: 2}
  tuned: {data: logs/shop.csv}
studies: [{model: srgtm, studies: dwell, from: earlier, trials: 1}]
"""


def test_studies_alone_around_an_earlier_winner(write, tmp_path):
    out, log = tmp_path / "runs", tmp_path / "logs/shop.csv"
    earlier = raysbr.run_sweep(
        "srgtm", log, name="earlier", trials=2, epochs=1, settings={"dim": 8}, out=out
    )
    with pytest.raises(InputError, match=r"earlier did not run, with these .* set 'small'"):
        raysbr.run_suite(write(STUDIES_ALONE.replace("trials: 1", "data: small")), out=out)

    result = raysbr.run_suite(write(STUDIES_ALONE), out=out)
    assert (result["parts"], result["rows"]) == (["paper-tuned-srgtm"], [])
    assert [(r["variant"], r["seeds"]) for r in result["studies"]] == [("base", 2), ("weight", 2)]
    trials = raysbr.load_result("paper-tuned-srgtm", out).experiment.search_trials()
    winner = earlier.result["best"]["params"]
    tried = sorted((trial.params for trial in trials), key=lambda params: params["dwell"])
    assert tried == [winner, winner | {"dwell": "weight"}], "one validation fit for all seeds"
    assert "from a study's base" in result["method"] and "was tuned" not in result["method"]
    assert "Ablations of srgtm on tuned" in Path(result["report"]).read_text()


def test_the_method_claims_only_what_the_suite_shows(write, tmp_path):
    (tmp_path / "space.yaml").write_text("ablations: {width: {curve: dim, values: [4, 8]}}")
    text = """
    seeds: 1
    epochs: 1
    data: {shop: {data: logs/shop.csv}}
    models: [{model: stamp, space: space.yaml}]
    studies: [{model: stamp, studies: width, tuned: false}]
    """
    result = raysbr.run_suite(write(text), out=tmp_path / "runs")
    assert [point["value"] for point in result["curves"]["paper-shop-stamp"]] == [4, 8]
    assert (
        "Curves and crossed studies show validation" in result["method"]
        and "interval" not in result["method"]
    )

    (tmp_path / "space.yaml").write_text("ablations: {narrow: {variants: {four: {dim: 4}}}}")
    result = raysbr.run_suite(write(text.replace("width", "narrow")), out=tmp_path / "runs")
    assert result["studies"] and "Curves" not in result["method"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUITE + "  - itemknn", "two of the suite's models are 'itemknn'"),
        (SUITE + "  - srgmt", "did you mean 'srgtm'"),
        (SUITE.replace("seeds", "seds"), "unknown key 'seds'"),
        (SUITE.replace("min-prefix", "min_prefx"), "unknown key 'min_prefx'"),
        (SUITE.replace("dim:", "dimm:"), "none of the models has the setting 'dimm'"),
        (SUITE.replace("shop.csv", "none.csv"), "none.csv"),
        (SUITE + STUDY.replace("dwell", "dwel"), "no study 'dwel'"),
        (SUITE + STUDY.replace("other", "another"), "no data set 'another'"),
        (SUITE + STUDY.replace("srgtm", "narm"), "add narm to the models"),
        (SUITE + STUDY.replace("data: other", "from: nothing"), "holds no 'nothing'"),
        (SUITE + STUDY.replace("data: other", "from: a, tuned: false"), "give one"),
        (
            SUITE + STUDY.replace("srgtm", "dcmi, tuned: false").replace("other", "'50% & more'"),
            "dcmi cannot run",
        ),
        (SUITE.partition("models:")[0], "give models, studies or both"),
    ],
)
def test_a_faulty_file_is_refused_before_any_training(text, message, write, tmp_path):
    with pytest.raises(InputError, match=message):
        raysbr.run_suite(write(text), out=tmp_path / "runs")
    assert not list(tmp_path.glob("runs/paper*"))


@pytest.mark.parametrize("name", sorted(path.name for path in FINDINGS.iterdir()))
def test_a_suite_of_the_findings_names_files_and_studies_that_exist(name, real_data):
    suite = SuiteFile.read(FINDINGS / name)
    [options] = [suite.options(data, real_data) for data in suite.data]
    assert all(Path(file).exists() for file in (*options.data, *options.test_data))
    spaces = {each.model: load_space(each.model) for each in [*suite.models, *suite.studies]}
    for study in suite.studies:
        chosen = chosen_studies(study.model, spaces[study.model], study.studies)
        assert chosen.keys() == set(study.studies)


def test_one_models_override_is_not_stored_as_the_setting_of_all(write, tmp_path):
    suite = """
seeds: 1
trials: 1
epochs: 1
set: {dim: 8}
data: {shop: {data: logs/shop.csv}}
models: [stamp, {model: narm, set: {dim: 4}}]
"""
    raysbr.run_suite(write(suite), out=tmp_path)
    assert raysbr.load_result("paper-shop", tmp_path).experiment.manifest.options["settings"] == {
        "dim": 8
    }


def test_a_model_that_prints_as_it_loads_leaves_the_json_whole(cli, without_ray):
    Path("loud.py").write_text(
        "from raysbr.models.counting.pop import Pop\nprint('loading')\nclass Loud(Pop): ..."
    )
    Path("paper.yaml").write_text(
        "data: {shop: {shop: {sessions: 50}}}\nmodels: ['loud.py:Loud', spop]\ntrials: 1\nseeds: 1"
    )
    code, stdout, stderr = cli("suite", "paper.yaml", "--json")
    assert (code, json.loads(stdout)["parts"]) == (0, ["paper-shop"])
    assert "loading" in stderr
