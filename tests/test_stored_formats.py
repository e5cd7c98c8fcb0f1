"""What a release stored must open in every later one. Never write these folders again."""

import json
import re
import shutil

import pytest

import raysbr
from devtools.processes import ROOT, assert_whole
from raysbr.analysis.report import report_files
from raysbr.spaces.files import load_space

FORMAT_1 = ROOT / "tests" / "stored" / "format-1"  # sweeps on the simulated shop
SAVED = json.loads((FORMAT_1 / "models" / "expected.json").read_text())
# Each with its command, and the trials that the release ended with when it continued them.
HALF_DONE = json.loads((FORMAT_1 / "half-done" / "expected.json").read_text())


@pytest.mark.parametrize("model", ["dcmi", "srgtm"])
def test_a_sweep_and_its_winner_in_format_1(model):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[model]
    result = raysbr.load_result(model, FORMAT_1)
    assert result.result["best"]["test"] == expected["test"]
    assert "slices.csv" in report_files(result.experiment, result.result)
    answer = result.recommender().recommend(**expected["query"])
    assert answer.items == expected["items"]
    assert answer.scores == pytest.approx(expected["scores"], abs=1e-4)
    stored = result.experiment.manifest.spaces[model].defaults
    assert load_space(model, fixed=stored).defaults.items() >= stored.items()


@pytest.mark.parametrize("model", SAVED)
def test_a_saved_model_in_format_1(model):
    recommender = raysbr.load_recommender(str(FORMAT_1 / "models" / model), trust_code=True)
    answer = recommender.recommend(**SAVED[model]["query"], top=5)
    assert answer.items == SAVED[model]["items"]
    assert answer.scores == pytest.approx(SAVED[model]["scores"], abs=1e-4)


def assert_ends_as_under_the_release(name, cli, folder):
    shutil.copytree(FORMAT_1 / "half-done", folder, dirs_exist_ok=True)
    before = raysbr.load_result(name, folder).experiment.trials
    assert "running" in {trial.status for trial in before.values()}
    code, _, stderr = cli(*HALF_DONE[name]["command"].split(), "--name", name, "--out", folder)
    assert code == 0, stderr
    result, expected = raysbr.load_result(name, folder), HALF_DONE[name]["trials"]
    kept, suffix = result.experiment.trials, result.experiment.manifest.id_suffix
    trials = {key.replace(suffix, ""): trial for key, trial in kept.items() if suffix in key}
    assert {key for key in trials if not re.search("baseline|delivered", key)} == expected.keys()
    if result.result["kind"] == "ablation":
        assert {trial.version for trial in trials.values()} == {raysbr.__version__}
        assert all(row["interval"] for row in result.result["rows"])
    assert "--unknown-targets drop" in stderr
    for key, each in expected.items():
        trial = trials[key]
        assert trial.curve("mrr_at_20") == pytest.approx(each["curve"], abs=2e-3)
        assert (trial.test and trial.test["mrr_at_20"]) == pytest.approx(each["test"], abs=2e-3)
        assert (trial.test or trial.epochs[0].validation)["cases"] == each["cases"]
    for key, trial in before.items():
        assert kept[key].epochs[: len(trial.epochs)] == trial.epochs
        assert kept[key].version.startswith("0.1.0")


@pytest.mark.parametrize("name", HALF_DONE)
def test_a_half_done_experiment_in_format_1_continues(name, cli, tmp_path, without_ray):
    assert_ends_as_under_the_release(name, cli, tmp_path)


@pytest.mark.slow
def test_a_half_done_sweep_of_a_users_model_continues_on_ray(cli, tmp_path):
    assert_ends_as_under_the_release("half-derived", cli, tmp_path)
    assert_whole(tmp_path, "half-derived", 1)


@pytest.mark.parametrize(
    ("words", "difference"),
    [
        ("--epochs 9", "defaults.epochs was 5 and is now 9"),
        ("--set input_skip=true", "defaults.input_skip was False and is now True"),
        ("--preset fast", "preset was absent and is now fast"),
    ],
)
def test_a_stored_sweep_refuses_what_the_command_changes(words, difference, cli, tmp_path):
    shutil.copytree(FORMAT_1 / "half-done", tmp_path / "runs")
    command = f"{HALF_DONE['half-sweep']['command']} --name half-sweep {words}"
    code, _, stderr = cli(*command.split())
    assert (code, difference in stderr) == (2, True), stderr
