"""After any stored file is lost, a command gives the original result or names the file."""

import json
import shutil

import pytest

from raysbr.report.result_tables import slice_table

SWEEP = (
    "sweep stamp --shop sessions=40 --set dim=4 --set max_length=3 --epochs 1 --trials 3 --name s"
)
FILES = [
    "experiment.json",
    "backup.json",
    "driver.json",
    "result.json",
    "trials/{winner}.json",
    "trials/stamp-0002.json",
    "trials/{winner}-refit0.json",
    "trials/{winner}-delivered.json",
    "trials/baseline-stan-0000.json",
    "cases/{winner}-refit0.npz",
    "models/{winner}-delivered/model.json",
    "models/{winner}-delivered/weights.safetensors",
    "models/{winner}-refit0/weights.safetensors",
]


@pytest.fixture(scope="module")
def whole():
    """Filled by the first test, since the fixtures that run a command last for one test."""
    return {}


@pytest.fixture
def original(whole, cli, without_ray, tmp_path_factory, monkeypatch):
    # Of a report, only the table of slices reads more than the trials.
    monkeypatch.setattr("raysbr.report.page.report_files", lambda e, _: slice_table(e) and {})
    if not whole:
        out = tmp_path_factory.mktemp("whole")
        whole["result"] = essence(cli(*SWEEP.split(), "--out", out, "--json")[1])
        whole["list"] = cli("recommend", "s", "1", "--out", out, "--json")[1]
        whole["out"] = out
    shutil.copytree(whole["out"], "runs")
    return whole


def essence(stdout):
    result = json.loads(stdout)
    best = {key: value for key, value in result["best"].items() if "model" not in key}
    del best["latency_ms"]  # measured again
    return best, result["trials"], result["baselines"], result["test_scorings"]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    "damage",
    [
        "truncated without a backup",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("deleted", "truncated")),
    ],
)
def test_a_lost_file(file, damage, original, cli, tmp_path):
    path = tmp_path / "runs" / "s" / file.format(winner=original["result"][0]["trial"])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if damage == "deleted":
        path.unlink()
    if "backup" in damage:
        (tmp_path / "runs/s/backup.json").unlink()
    assert cli("status")[0] == 0
    code, stdout, stderr = cli("recommend", "s", "1", "--json")
    assert stdout == original["list"] or (code, path.name in stderr) == (2, True), stderr
    assert code == 0 or "delivered" in file or "backup" in damage
    code, stdout, stderr = cli("report", "s", "--json")
    assert (code, path.name in stderr) == (2, True) or essence(stdout) == original["result"]

    trained_before = {p: p.stat().st_mtime_ns for p in tmp_path.glob("runs/s/models/*/weights*")}
    code, stdout, stderr = cli(*SWEEP.split(), "--json")
    if (file, damage) == ("experiment.json", "truncated without a backup"):
        assert (code, "experiment.json is damaged" in stderr) == (2, True)
        return
    assert essence(stdout) == original["result"]
    assert cli("recommend", "s", "1", "--json")[1] == original["list"]
    if "winner" not in file:
        assert all(p.stat().st_mtime_ns == time for p, time in trained_before.items())


def test_trials_without_their_manifest_are_not_published_as_new(original, cli, tmp_path):
    (tmp_path / "runs/s/experiment.json").unlink()
    code, _, stderr = cli(*SWEEP.split(), "--shop", "seed=1")
    assert (code, "exists with other settings" in stderr) == (2, True)
    (tmp_path / "runs/s/backup.json").unlink()
    for words in (SWEEP, "status s"):
        code, _, stderr = cli(*words.split())
        assert (code, "experiment.json" in stderr) == (2, True)


def test_only_its_own_files_are_deleted(original, cli, tmp_path):
    theirs = [
        "other/checkpoints/best.safetensors",
        "s/checkpoints/mine.safetensors",
        "s/notes.partial",
        "s/trials/notes.json",
    ]
    for name in theirs:
        (tmp_path / "runs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "runs" / name).write_text("mine")
    code, _, stderr = cli(*SWEEP.split(), "--name", "other")
    assert (code, "Give another --name" in stderr) == (2, True)
    assert [path.name for path in (tmp_path / "runs/other").iterdir()] == ["checkpoints"]
    assert cli(*SWEEP.split())[0] == 0
    assert all((tmp_path / "runs" / name).read_text() == "mine" for name in theirs)
