"""The SQLite store survives a kill, a move and any folder name."""

import shutil
import sys
from pathlib import Path

import pytest

import raysbr
from devtools.processes import assert_whole, background, wait_for
from raysbr.tracking.store import Store
from tests.local_runs import run_trials_here

pytestmark = pytest.mark.slow


def test_a_kill_while_the_store_is_created(tmp_path):
    script = "from raysbr.tracking.store import Store; Store.choose(None, '.').client()"
    with background(sys.executable, "-c", script, cwd=tmp_path) as process:
        wait_for(lambda: any(file.stat().st_size for file in tmp_path.glob("mlflow/*/mlflow.db")))
        process.kill()
    assert Store.choose(None, str(tmp_path)).client().create_experiment("works")


def test_odd_folder_names_a_move_and_a_damaged_file(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("raysbr.experiments.driver._run_on_ray", run_trials_here)
    first, moved = tmp_path / "a?b%20c #1", tmp_path / "moved 100%"
    result = raysbr.run_sweep("pop", data_options={"shop": {"sessions": 40}}, out=first, name="s")
    assert result.result["synced"], result.result["notes"]
    assert list(tmp_path.iterdir()) == [first]
    first.rename(moved)
    assert cli("sync", "s", "--out", moved)[0] == 0
    assert list(tmp_path.iterdir()) == [moved]
    run_id, path = result.result["model_uri"].removeprefix("runs:/").split("/", 1)
    client = Store.choose(None, str(moved)).client()
    assert Path(client.download_artifacts(run_id, f"{path}/MLmodel", str(tmp_path))).is_file()

    copy = shutil.copytree(moved, tmp_path / "copy")
    database = copy / "mlflow" / "mlflow.db"
    database.write_bytes(database.read_bytes()[:5000])
    code, _, stderr = cli("sync", "s", "--out", copy)
    assert (code, "Delete it" in stderr) == (1, True), stderr
    database.unlink()
    assert cli("sync", "s", "--out", copy)[0] == 0
    assert_whole(copy, "s", 1)
