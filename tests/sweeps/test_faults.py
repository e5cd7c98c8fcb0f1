"""A sweep ends with exactly the trials asked for, whatever happens to it on the way."""

import gzip
import json
import os
import signal
import subprocess
import sys
from functools import partial

import boto3
import pytest

from devtools.processes import (
    FAULTY,
    RAYSBR,
    SMALL,
    assert_whole,
    background,
    free_port,
    kill_driver,
    mlflow_runs,
    require_namespaces,
    run,
    run_json,
    trials_in,
    wait_for,
)
from devtools.services import mlflow_server, postgresql, s3_server
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.tracking.store import Store

pytestmark = pytest.mark.slow

LOAD_MODEL = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
answer = mlflow.pyfunc.load_model(sys.argv[2]).predict(pandas.DataFrame([{"items": ["1"]}]))
print(len(answer["items"][0]), "raysbr-code-" in sys.modules["raysbr"].__file__)
"""


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "gate").touch()
    return tmp_path / "gate"


@pytest.fixture
def s3():
    with s3_server() as server:
        yield server


def sweep_command(out, gate, trials):
    options = ["--set", f"gate={gate}", "--out", out, "--name", "s", "--trials", trials]
    return [*RAYSBR, "sweep", FAULTY, *SMALL, "--parallel", 2, *options]


def wait_until_held(gate, out, epochs=1):
    """Both running trials wait at the gate, with this many epochs on record."""
    wait_for(lambda: len(list(gate.parent.glob("waiting-*"))) == 2)
    wait_for(lambda: max(len(trial.epochs) for trial in trials_in(out, "s")) >= epochs)
    for mark in gate.parent.glob("waiting-*"):
        mark.unlink()


def test_sigkill_then_a_cut_off_checkpoint_then_ctrl_c_then_more_trials(tmp_path, gate):
    out = tmp_path / "out"
    command = sweep_command(out, gate, 3)
    with background(*command) as driver:
        wait_until_held(gate, out)
        assert "is being written by process" in run(*command, code=2).stderr
        assert run_json(*RAYSBR, "status", "--out", out)["sweeps"][0]["state"] == "running"
        kill_driver(driver)
    assert run_json(*RAYSBR, "status", "--out", out)["sweeps"][0]["state"] == "stopped"
    before = trials_in(out, "s")
    checkpoint = max((out / "s" / "checkpoints").iterdir())
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])

    with background(*command, stderr=subprocess.PIPE) as driver:
        wait_until_held(gate, out, epochs=2)
        os.killpg(driver.pid, signal.SIGINT)
        message = driver.communicate(timeout=120)[1]
        assert (driver.returncode, "Traceback" in message) == (130, False), message
    _, runs = mlflow_runs(Store.choose(None, str(out)).uri, "s")
    assert "RUNNING" not in {run.info.status for run in runs}

    gate.unlink()
    result = run_json(*sweep_command(out, gate, 5))
    experiment = assert_whole(out, "s", 5)
    for trial in before:
        assert experiment.trials[trial.id].epochs[: len(trial.epochs)] == trial.epochs
    alone = run_json(
        *RAYSBR, "train", FAULTY, *SMALL, "--threads", 1, "--device", "cpu", "--out", out
    )
    assert experiment.search_trials()[0].best("mrr_at_20") == alone["validation"]
    assert run_json(*sweep_command(out, gate, 5))["best"] == result["best"]

    refusal = run(*sweep_command(out, gate, 5), "--epochs", 2, "--shop", "seed=1", code=2).stderr
    assert "defaults.epochs was 3 and is now 2" in refusal
    assert "shop.seed was 0 and is now 1" in refusal


def test_a_sweep_logs_to_a_teams_server_through_a_restart_and_failed_uploads(tmp_path, gate, s3):
    out, port, secret = tmp_path / "out", free_port(), "hunter2"
    url = f"http://127.0.0.1:{port}"
    command = [*sweep_command(out, gate, 3), "--register", "shop", "--json"]
    command += ["--tracking-uri", url.replace("//", f"//ada:{secret}@")]
    s3.failing_every = 10
    with postgresql() as database:
        server = partial(mlflow_server, database, "s3://bucket/artifacts", port)
        with background(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
            with server():
                wait_until_held(gate, out)
                wait_for(lambda: Store(url).client().get_experiment_by_name("s"))
                wait_for(lambda: len(mlflow_runs(url, "s")[1]) >= 3)
            gate.unlink()
            # Training goes on while the server is down.
            wait_for(lambda: any(trial.status != "running" for trial in trials_in(out, "s")))
            driver.send_signal(signal.SIGSTOP)  # Else it would end before the server is back.
            with server():
                driver.send_signal(signal.SIGCONT)
                stdout, stderr = driver.communicate(timeout=180)
                result = json.loads(stdout)
                assert (driver.returncode, result["synced"]) == (0, True), stderr
                assert_whole(out, "s", 3, url)
                (elsewhere := tmp_path / "elsewhere").mkdir()
                script = [sys.executable, "-c", LOAD_MODEL, url, result["model_version"]]
                assert run(*script, cwd=elsewhere).stdout.split() == ["20", "True"]
    assert 0 < s3.failed < s3.uploads < 20
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(secret.encode() in each for each in [*files, (stdout + stderr).encode()])


def test_a_full_disk_is_a_clear_error_and_the_sweep_resumes(tmp_path, gate):
    require_namespaces()
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=40m tmpfs {disk} && echo && sleep 900"
    with background("unshare", "--mount", "sh", "-c", mount, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = ["nsenter", "--mount", "--target", holder.pid]
        command = [*inside, *sweep_command(disk, gate, 3)]
        with background(*command, stderr=subprocess.PIPE) as driver:
            wait_for(lambda: len(list(tmp_path.glob("waiting-*"))) == 2)
            run(*inside, "sh", "-c", f"cat /dev/zero > {disk}/filler", code=1)
            gate.unlink()
            message = driver.communicate(timeout=120)[1]
        assert (driver.returncode, "Traceback" in message) == (1, False), message
        assert "No space left on device" in message
        run(*inside, "rm", disk / "filler")
        assert "failed" not in run_json(*command)["outcomes"]
        run(*inside, "cp", "-r", disk, tmp_path / "copy")
    assert_whole(tmp_path / "copy", "s", 3)


def test_a_sweep_in_s3_is_stopped_and_resumed(tmp_path, gate, s3, monkeypatch):
    out, client = "s3://bucket/results", boto3.client("s3")
    monkeypatch.chdir(tmp_path)
    with background(*sweep_command(out, gate, 3)) as driver:
        wait_until_held(gate, out)
        run(*RAYSBR, "stop", "s", "--out", out)
        assert driver.wait(120) == 130
    assert Experiment.open(Folder.at(out), "s").checkpoints.names()
    gate.unlink()
    assert run_json(*sweep_command(out, gate, 3))["best"]["model"].startswith(out)
    assert_whole(out, "s", 3)
    served = run_json(*RAYSBR, "recommend", "s", "1", "--out", out, "--trust-code")
    assert len(served["items"]) == 20

    log = simulate(Shop(sessions=40))
    for day, part in enumerate((log[:200], log[200:])):
        client.put_object(
            Bucket="bucket",
            Key=f"log/day-{day}.csv.gz",
            Body=gzip.compress(part.to_csv(index=False).encode()),
        )
    expected = prepare(DataOptions(), frames=[log]).fingerprint
    for uri in ("s3://bucket/log", "s3://bucket/log/day-*.gz"):
        assert run_json(*RAYSBR, "inspect", "--data", uri)["fingerprint"] == expected
