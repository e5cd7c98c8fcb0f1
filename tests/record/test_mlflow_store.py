"""Our store survives a kill, a move and an upgrade. A shared database is left as it is."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

import raysbr
from devtools.processes import assert_whole, background, free_port, mlflow_runs, wait_for
from devtools.services import postgresql
from raysbr.errors import InputError
from raysbr.tracking.database import engine_for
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


def test_an_old_store_is_migrated_with_a_backup_but_only_if_it_is_ours(tmp_path):
    ours, theirs = tmp_path / "mlflow" / "mlflow.db", tmp_path / "team.db"
    ours.parent.mkdir()
    config = _get_alembic_config(f"sqlite:///{ours}")
    old = list(ScriptDirectory.from_config(config).walk_revisions())[20].revision
    Base.metadata.create_all(engine_for(f"sqlite:///{ours}"))
    command.upgrade(config, old)

    def execute(file, statement):
        with closing(sqlite3.connect(file)) as database, database:
            return database.execute(statement).fetchall()

    execute(ours, "INSERT INTO experiments (name, lifecycle_stage) VALUES ('by hand', 'active')")
    before = shutil.copy(ours, theirs).read_bytes()
    with pytest.raises(InputError, match="migrates only its own store"):
        Store.choose(f"sqlite:///{theirs}", str(tmp_path)).client()
    assert theirs.read_bytes() == before

    assert Store.choose(None, str(tmp_path)).client().get_experiment_by_name("by hand")
    [backup] = ours.parent.glob("*.backup")
    assert execute(backup, "SELECT * FROM alembic_version") == [(old,)]

    execute(ours, "UPDATE alembic_version SET version_num = 'of_the_future'")
    before = ours.read_bytes()
    with pytest.raises(InputError, match="a later MLflow"):
        Store.choose(None, str(tmp_path)).client()
    assert ours.read_bytes() == before


def test_a_database_that_was_down_is_filled_by_sync_with_artifacts_under_out(
    tmp_path, cli, monkeypatch
):
    monkeypatch.setattr("raysbr.experiments.driver._run_on_ray", run_trials_here)
    sweep = ["sweep", "pop", "--shop", "sessions=40", "--name", "s", "--out", "out"]
    down = f"postgresql://ada:hunter2@127.0.0.1:{free_port()}/mlflow"
    with mock.patch("mlflow.store.db.utils.create_sqlalchemy_engine_with_retry") as slow_retries:
        code, stdout, stderr = cli(*sweep, "--tracking-uri", down)
    assert (code, slow_retries.called) == (0, False)
    assert "Connection refused" in stdout and "raysbr sync" in stdout
    assert "hunter2" not in stdout + stderr

    with postgresql() as uri:
        assert cli("sync", "s", "--out", "out", "--tracking-uri", uri)[0] == 0
        assert_whole("out", "s", 1, uri)
        assert cli("doctor", "--out", "out", "--tracking-uri", uri)[0] == 0
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    assert list((tmp_path / "out/mlflow/artifacts").glob("*/artifacts/report/report.html"))


def test_a_run_that_is_always_rejected_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.experiments.driver._run_on_ray", run_trials_here)
    Store.choose(None, str(tmp_path)).client()
    with closing(sqlite3.connect(tmp_path / "mlflow/mlflow.db")) as database, database:
        database.execute(
            "CREATE TRIGGER picky BEFORE INSERT ON runs WHEN NEW.name = 'itemknn-0001' "
            "BEGIN SELECT RAISE(ABORT, 'not this one'); END"
        )
    result = raysbr.run_sweep("itemknn", trials=3, out=tmp_path, name="s").result
    _, runs = mlflow_runs(result["tracking_uri"], "s")
    statuses = {run.data.tags.get("raysbr.trial"): run.info.status for run in runs}
    assert statuses == dict.fromkeys([None, "s/itemknn-0000", "s/itemknn-0002"], "FINISHED")
    assert (result["synced"], "model_uri" in result) == (False, True)
    assert "it rejects itemknn-0001" in result["notes"][-1]
