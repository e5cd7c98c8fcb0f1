"""A stored result is reused, and compared, only where all that decides it is equal."""

import shutil
import sys

import pytest

import raysbr
from devtools.processes import ROOT, run
from raysbr.analysis.results import summarise
from raysbr.errors import InputError
from raysbr.models import identity
from raysbr.record.experiment import read_heartbeat
from raysbr.report.result_tables import study_tables

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def options(tmp_path):
    shop = {"shop": {"sessions": 40, "items": 30}}
    return {"data_options": shop, "settings": {"dim": 4}, "epochs": 1, "out": tmp_path}


@pytest.fixture
def ablate(options, tmp_path):
    (tmp_path / "space.yaml").write_text(
        "search: {dropout: {low: 0, high: 0.5}}\n"
        "ablations: {a: {variants: {x: {scale: 8}}}, b: {variants: {y: {scale: 9}}}}"
    )
    defaults = options | {"space": tmp_path / "space.yaml", "seeds": 2, "studies": ["a"]}
    return lambda **given: raysbr.run_ablation("stamp", **defaults | given)


def test_an_edited_built_in_model_reuses_no_trial(options, tmp_path, monkeypatch):
    first = raysbr.run_sweep("stamp", trials=1, **options).name

    def edited(file, old, new):
        copy = tmp_path / str(len(list(tmp_path.iterdir())))
        source = shutil.copytree(ROOT / "raysbr", copy / "raysbr") / file
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))
        monkeypatch.setattr(identity, "_PACKAGE", copy / "raysbr")
        return raysbr.run_sweep("stamp", trials=1, **options).name

    assert edited("models/session/stamp.py", "Attention over", "Attends to") == first
    assert edited("analysis/statistics.py", "POWER = 0.8", "POWER = 0.9") == first
    assert edited("models/layers/fused/selection.py", "import torch", "import torch, os") != first
    assert edited("training/mixing.py", "+ LEAST_GAIN", "- LEAST_GAIN") != first
    assert edited("models/session/stamp.py", ".tanh()", ".relu()") != first
    with pytest.raises(InputError, match="code for models or their training was edited"):
        raysbr.run_sweep("stamp", trials=1, name=first, **options)


def test_a_log_that_was_replaced_is_named(tmp_path):
    log, file = raysbr.simulate_shop({"sessions": 40}), tmp_path / "clicks.csv"
    log.to_csv(file, index=False)
    raysbr.run_sweep("pop", file, name="s", out=tmp_path)
    log[5:].to_csv(file, index=False)
    changed = rf"clicks\.csv has changed.* had {len(log)} events, and now has {len(log) - 5}"
    with pytest.raises(InputError, match=changed):
        raysbr.run_sweep("pop", file, name="s", out=tmp_path)


def test_another_tuning_budget_is_another_ablation(ablate, options):
    first = ablate(tune=2)
    assert ablate(tune=3, studies=["b"]).name != first.name
    for tune in (0, 3):
        with pytest.raises(InputError, match=f"--tune was 2 and is now {tune}"):
            ablate(tune=tune, name=first.name)
    raysbr.run_comparison(["itemknn", "stan"], trials=2, **options | {"settings": {}})
    with pytest.raises(InputError, match="--trials was 2"):
        raysbr.run_comparison(["itemknn", "stan"], trials=1, **options | {"settings": {}})


def test_a_record_that_mixes_budgets_or_releases_gets_no_verdict(ablate):
    experiment = ablate(tune=3).experiment
    base = experiment.manifest.searches[0].id
    loser = next(t for t in experiment.search_trials(base) if t is not experiment.winner(base))
    for change, cause in (({"version": "0.1.0"}, "mix raysbr"), ({"status": "running"}, "budgets")):
        experiment.trials[loser.id] = loser.model_copy(update=change)
        [row] = summarise(experiment)["rows"]
        assert (row["interval"], row["verdict"], cause in row["note"]) == (
            None,
            "inconclusive",
            True,
        )


@pytest.mark.parametrize("change", [{"seeds": 3}, {"margin": 99}])
def test_a_study_that_is_extended_after_its_verdicts_is_marked(change, ablate):
    for unchanged in (ablate(), ablate(), ablate(studies=["a", "b"])):
        assert not any("xtended" in row["note"] for row in unchanged.result["rows"])
    ablate(**change)
    [row] = ablate(**change).result["rows"]
    assert "extended after" in row["note"]
    assert (row["verdict"] == "equivalent") == ("margin" in change)


def test_a_comparison_shows_what_differs_between_its_winners(options):
    result = raysbr.run_comparison(["stamp", "fpmc"], trials=1, seeds=1, **options).result
    table = study_tables(result)[1]
    rows = {key: values for key, *values in table.rows}
    assert table.columns == ["Setting", "stamp", "fpmc", "pop"]
    assert (rows["repeat_bonus"], "dim" in rows) == (["true", "false", ""], False)


@pytest.mark.slow
def test_an_installed_plug_in_does_not_replace_a_winners_code(options, tmp_path, monkeypatch):
    source = (
        "from raysbr.models.session.stamp import Stamp\nclass Mine(Stamp):\n"
        "    def encode(self, batch): return super().encode(batch) * SIGN"
    )
    for name, content in {
        "shop_lab/__init__.py": "",
        "shop_lab/mine.py": source.replace("SIGN", "1"),
        "shop_lab-1.dist-info/METADATA": "Name: shop_lab\nVersion: 1",
        "shop_lab-1.dist-info/entry_points.txt": "[raysbr.models]\nours = shop_lab.mine:Mine",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    expected = raysbr.run_sweep("ours", name="s", **options).recommender().recommend(["1"]).items
    script = (
        "import sys, raysbr, shop_lab.mine;"
        "print(*raysbr.load_recommender('s', '.', len(sys.argv) > 1).recommend(['1']).items)"
    )
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout.split() == expected
    (tmp_path / "shop_lab/mine.py").write_text(source.replace("SIGN", "-100"))
    assert run(sys.executable, "-c", script, "trust", cwd=tmp_path).stdout.split() == expected
    refusal = run(
        sys.executable, "-m", "raysbr", "recommend", "s", "1", "--out", ".", cwd=tmp_path, code=2
    )
    assert "--trust-code" in refusal.stderr


def test_a_report_spends_none_of_a_sweeps_hours(options, cli, tmp_path):
    folder = raysbr.run_sweep("stamp", trials=1, name="s", **options).experiment.folder
    spent = read_heartbeat(folder).seconds
    assert cli("report", "s", "--out", tmp_path)[0] == 0
    assert read_heartbeat(folder).seconds == spent > 0


def test_a_sweep_outlives_the_upload_that_its_ray_job_ran_in(
    cli, without_ray, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    uploads, log = (
        tmp_path / "runtime_resources/working_dir_files",
        raysbr.simulate_shop({"sessions": 40}),
    )
    for name, words in (("1", "itemknn --data log.csv --trials 1"), ("2", "--trials 2")):
        (upload := uploads / f"_ray_pkg_{name}").mkdir(parents=True)
        log.to_csv(upload / "log.csv", index=False)
        monkeypatch.chdir(upload)
        code, _, stderr = cli("sweep", *words.split(), "--name", "s")
        assert code == 0, stderr
        assert [each.name for each in upload.iterdir()] == ["log.csv"]
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(upload)
    assert "Continuing" in stderr
    assert raysbr.load_result("s", tmp_path / "home/runs").result["trials"] == 2
