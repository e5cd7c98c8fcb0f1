"""Runs the real command line, and checks what it left in the record and in MLflow."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.tracking.store import Store
from raysbr.training.diagnosis import has_stalled

ROOT = Path(__file__).parent.parent
RAYSBR = [sys.executable, "-m", "raysbr"]
SMALL = ["--shop", "sessions=100", "--shop", "items=30", "--set", "dim=8"]
FAULTY = f"{ROOT}/tests/faulty.py:Faulty"


def run(*command, code=0, timeout=300, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_json(*command, **options):
    return json.loads(run(*command, "--json", **options).stdout)


@contextmanager
def background(*command, **options):
    """Ends the process, and those that it started, on the way out."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": True} | options
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            for each in family(process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def family(process):
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            return [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
    return []


def kill_workers(processes):
    """SIGKILL for Tune's actors among these processes. Returns how many there were."""
    killed = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()[:1]).startswith("ray::ResourceTrainable"):
                process.kill()
                killed += 1
    return killed


def kill_driver(driver):
    """SIGKILL for the driver alone. Every process that it started must end soon after."""
    processes = family(driver)
    driver.kill()
    driver.wait()
    wait_until_ended(processes)


def wait_until_ended(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(lives, processes)), 20)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def require_namespaces():
    probe = subprocess.run(["sh", "-c", "unshare --net --mount ip link"], capture_output=True)
    if probe.returncode:
        assert not os.environ.get("CI"), probe.stderr
        pytest.skip("needs root, unshare and ip, to make namespaces")


def trials_in(out, name):
    """The record's trials without the baselines', or none before it exists."""
    if not (Folder.at(out) / name).has("experiment.json"):
        return []
    trials = Experiment.open(Folder.at(out), name).trials.values()
    return [trial for trial in trials if not trial.search.startswith("baseline-")]


def mlflow_runs(uri, name):
    client = Store(uri).client()
    experiment = client.get_experiment_by_name(name)
    return client, client.search_runs([experiment.experiment_id], max_results=50_000)


def assert_whole(out, name, trials, uri=None):
    """Exactly these many trials, each once in MLflow with its outcome and its whole curve."""
    experiment = Experiment.open(Folder.at(out), name)
    assert len(experiment.search_trials()) == trials
    assert all(trial.status != "running" for trial in experiment.trials.values())
    assert experiment.checkpoints.names() == []
    client, runs = mlflow_runs(uri or Store.choose(None, str(out)).uri, name)
    [parent] = [run for run in runs if "raysbr.trial" not in run.data.tags]
    assert parent.info.status == "FINISHED"
    assert len(runs) == trials + 1 + sum(bool(trial.pool) for trial in experiment.trials.values())
    by_id = {run.data.tags.get("raysbr.trial"): run for run in runs}
    for trial in experiment.search_trials():
        run = by_id[f"{name}/{trial.id}"]
        status = {"completed": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}[trial.status]
        assert (run.info.status, run.data.tags["raysbr.status"]) == (status, trial.status)
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.inputs.dataset_inputs[0].dataset.digest == experiment.manifest.data.fingerprint
        assert run.data.tags.get("raysbr.devices", "") == ",".join(trial.devices)
        history = client.get_metric_history(run.info.run_id, "epoch/mrr_at_20")
        curve = trial.curve("mrr_at_20")
        assert sorted((m.step, m.value) for m in history) == list(enumerate(curve, start=1))
        assert run.data.metrics.get("mrr_at_20") == max(curve, default=None)
        if trial.status == "completed":
            stalled = has_stalled(curve, trial.params.get("patience", 0))
            assert stalled or len(curve) == trial.params.get("epochs", 1)
        for sign, value in trial.health.items():
            assert run.data.metrics[f"health/{sign}"] == value
    return experiment
