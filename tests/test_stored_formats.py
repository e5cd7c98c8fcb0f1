"""What a release stored must open in every later one. Never write these folders again."""

import json
import re
import shlex
import shutil

import pytest

import raysbr
from devtools.processes import ROOT, assert_whole
from raysbr.report.page import report_files
from raysbr.spaces.files import load_space

FORMAT_1 = ROOT / "tests" / "stored" / "format-1"  # sweeps on the simulated shop
SAVED = json.loads((FORMAT_1 / "models" / "expected.json").read_text())
# Each with its command, and the trials that the release ended with when it continued them.
HALF_DONE = json.loads((FORMAT_1 / "half-done" / "expected.json").read_text())
FORMAT_2 = ROOT / "tests" / "stored" / "format-2"  # on the simulated shop too
IN_FORMAT_2 = json.loads((FORMAT_2 / "expected.json").read_text())


@pytest.mark.parametrize("model", ["dcmi", "srgtm"])
def test_a_sweep_and_its_winner_in_format_1(model):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[model]
    result = raysbr.load_result(model, FORMAT_1)
    assert result.result["best"]["test"] == expected["test"]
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


def test_a_half_done_sweep_in_format_1_continues(cli, tmp_path, without_ray):
    shutil.copytree(FORMAT_1 / "half-done", tmp_path / "runs")
    before = raysbr.load_result("half-sweep").experiment.trials
    assert "running" in {trial.status for trial in before.values()}
    code, _, stderr = cli(*HALF_DONE["half-sweep"]["command"].split(), "--name", "half-sweep")
    assert (code, "--unknown-targets drop" in stderr) == (0, True), stderr
    trials, expected = raysbr.load_result("half-sweep").experiment.trials, HALF_DONE["half-sweep"]
    ours = {key for key in trials if not re.search("baseline|delivered", key)}
    assert ours == expected["trials"].keys()
    for key, each in expected["trials"].items():
        trial = trials[key]
        assert trial.curve("mrr_at_20") == pytest.approx(each["curve"], abs=2e-3)
        assert (trial.test and trial.test["mrr_at_20"]) == pytest.approx(each["test"], abs=2e-3)
        assert (trial.test or trial.epochs[0].validation)["cases"] == each["cases"]
    for key, trial in before.items():
        assert trials[key].epochs[: len(trial.epochs)] == trial.epochs
        assert trials[key].version.startswith("0.1.0")


@pytest.mark.parametrize(
    ("folder", "name", "command"),
    [
        (FORMAT_1 / "half-done", "half-ablation", HALF_DONE["half-ablation"]["command"]),
        (FORMAT_2, "half-comparison", IN_FORMAT_2["half_done"]["half-comparison"]["command"]),
    ],
    ids=["format 1", "format 2"],
)
def test_another_releases_unfinished_study_gives_the_command_for_a_new_one(
    folder, name, command, cli, tmp_path, without_ray
):
    shutil.copytree(folder / name, tmp_path / "runs" / name)
    code, _, stderr = cli(*command.split(), "--name", name)
    assert (code, "no verdict mixes releases" in stderr) == (2, True), stderr
    code, _, stderr = cli(*shlex.split(stderr.partition("from it: raysbr ")[2]))
    assert code == 0, stderr
    old, new = raysbr.load_result(name), raysbr.load_result(f"{name}-2")
    assert all(row["interval"] for row in new.result["rows"])
    assert new.result["fingerprint"] == old.result["fingerprint"]
    assert new.result["trials_by_version"].keys() == {raysbr.__version__}
    for key, space in old.experiment.manifest.spaces.items():
        assert new.experiment.manifest.spaces[key].defaults.items() >= space.defaults.items()


@pytest.mark.parametrize("name", IN_FORMAT_2["models"])
def test_a_sweep_and_its_winner_in_format_2(name):
    expected, result = IN_FORMAT_2["models"][name], raysbr.load_result(name, FORMAT_2)
    assert result.result["best"]["trial"] == expected["winner"]
    assert result.result["best"]["test"].items() >= expected["test"].items()
    recommender = result.recommender(trust_code=True)
    answers = [recommender.recommend(**each["query"]) for each in expected["answers"]]
    assert [each.items for each in answers] == [each["items"] for each in expected["answers"]]
    assert answers[0].scores[0] == pytest.approx(expected["answers"][0]["first_score"], abs=1e-4)


@pytest.mark.parametrize("name", IN_FORMAT_2["studies"])
def test_a_study_in_format_2_keeps_its_verdicts(name):
    result = raysbr.load_result(name, FORMAT_2)
    for row, expected in zip(result.result["rows"], IN_FORMAT_2["studies"][name], strict=True):
        assert (row["variant"], row["verdict"]) == (expected["variant"], expected["verdict"])
        assert [row["mean"], *row["interval"]] == pytest.approx(
            [expected["mean"], *expected["interval"]]
        )
    assert len(result.experiment.trials) == len(list((FORMAT_2 / name / "trials").iterdir()))


def test_a_curve_in_format_2_keeps_its_points_and_gains_intervals():
    result = raysbr.load_result("curve", FORMAT_2).result
    assert result["curves"] == json.loads((FORMAT_2 / "curve" / "expected.json").read_text())
    assert all(each["interval"] for each in result["crossed"][0]["main_effects"]["tau"])


def test_trials_in_format_2_get_their_roles_and_parents():
    trials = raysbr.load_result("ensemble", FORMAT_2).experiment.trials
    found = {key: (trial.role, trial.parent, trial.number) for key, trial in trials.items()}
    winner = "auto-0004-ensemble"
    assert found["auto-0003"] == ("search", None, 3)
    assert found[winner] == ("ensemble", "auto-0004", 4)
    assert found[f"{winner}-refit0"] == ("tested", winner, 4)
    assert found[f"{winner}-refit0-member1"] == ("member", winner, 4)
    assert found[f"{winner}-delivered"] == ("delivered", winner, 4)


def test_a_backup_in_format_2_stands_in_for_lost_files(tmp_path):
    copy = shutil.copytree(FORMAT_2 / "windows", tmp_path / "windows")
    (copy / "experiment.json").unlink()
    shutil.rmtree(copy / "trials")
    restored, whole = (raysbr.load_result("windows", out) for out in (tmp_path, FORMAT_2))
    assert restored.experiment.trials == whole.experiment.trials


def assert_ends_as_under_format_2(name, words, cli, folder):
    shutil.copytree(FORMAT_2 / name, folder / "runs" / name)
    for file in FORMAT_2.glob("sasrec.*"):
        shutil.copy(file, folder)
    code, _, stderr = cli(*words.split(), "--name", name)
    assert code == 0, stderr
    trials, expected = raysbr.load_result(name).experiment.trials, IN_FORMAT_2["half_done"][name]
    assert trials.keys() == expected["trials"].keys()
    for key, each in expected["trials"].items():
        trial = trials[key]
        assert trial.status == each["status"]
        assert trial.curve("mrr_at_20") == pytest.approx(each["curve"], abs=5e-3)
        assert (trial.test and trial.test["mrr_at_20"]) == pytest.approx(each["test"], abs=5e-3)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("half-auto", "sweep"),
        ("half-ensemble", IN_FORMAT_2["half_done"]["half-ensemble"]["command"]),
        ("half-plugin", "sweep sasrec.py:SasRec"),
    ],
    ids=["by its name", "by its command", "of a plug-in"],
)
def test_a_half_done_sweep_in_format_2_continues(name, words, cli, tmp_path, without_ray):
    assert_ends_as_under_format_2(name, words, cli, tmp_path)


def test_a_finished_suite_in_format_2_runs_again_without_training(cli, tmp_path, without_ray):
    for part in ("paper-shop", "paper-shop-srgtm"):
        shutil.copytree(FORMAT_2 / part, tmp_path / "runs" / part)
    result = raysbr.run_suite(FORMAT_2 / "paper.yaml")
    assert result["method"].endswith("All runs used raysbr 0.2.0.")
    assert result["rows"][1]["mean"] == IN_FORMAT_2["studies"]["paper-shop"][0]["mean"]


@pytest.mark.slow
def test_a_half_done_sweep_of_a_users_model_continues_on_ray(cli, tmp_path):
    assert_ends_as_under_format_2(
        "half-plugin", "sweep sasrec.py:SasRec --parallel 1", cli, tmp_path
    )
    assert_whole(tmp_path / "runs", "half-plugin", 2)


@pytest.mark.slow
def test_every_stored_folder_gets_a_report():
    folders = [file.parent for file in (ROOT / "tests/stored").rglob("experiment.json")]
    assert len(folders) == 18
    for folder in folders:
        result = raysbr.load_result(folder.name, folder.parent)
        assert folder.name.encode() in report_files(result.experiment, result.result)["report.html"]


@pytest.mark.parametrize(
    ("words", "difference"),
    [
        ("--epochs 9", "defaults.epochs was 5 and is now 9"),
        ("--set input_skip=true", "defaults.input_skip was False and is now True"),
        ("--preset fast", "defaults.dropout was 0.2 and is now 0.25"),
    ],
)
def test_a_stored_sweep_refuses_what_the_command_changes(words, difference, cli, tmp_path):
    shutil.copytree(FORMAT_1 / "half-done", tmp_path / "runs")
    command = f"{HALF_DONE['half-sweep']['command']} --name half-sweep {words}"
    code, _, stderr = cli(*command.split())
    assert (code, difference in stderr) == (2, True), stderr
