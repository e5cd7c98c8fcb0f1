import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from devtools.processes import (
    FAULTY,
    RAYSBR,
    ROOT,
    SMALL,
    background,
    family,
    run,
    trials_in,
    wait_for,
    wait_until_ended,
)

pytestmark = pytest.mark.slow

TWO_SESSIONS = """
import os, signal, sys
import raysbr
from raysbr.errors import Stopped
from raysbr.search.coordinator import Coordinator

options = {"data_options": {"shop": {"sessions": 100, "items": 30}}, "epochs": 2, "trials": 1}
before, record = dict(os.environ), Coordinator.on_progress

def record_then_terminate(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    return record(*arguments)

Coordinator.on_progress = record_then_terminate
try:
    raysbr.run_sweep("srgnn", **options)
except Stopped:
    print("stopped")
Coordinator.on_progress = record
print(raysbr.run_sweep("srgnn", **options).result["outcomes"])
print(os.environ["HOME"] == before["HOME"], "RAY_AUTH_TOKEN" in os.environ.keys() - before.keys())
print(int(signal.getsignal(signal.SIGTERM)))
"""


def test_sigterm_stops_a_sweep_and_the_same_process_can_start_ray_again(tmp_path):
    printed = run(sys.executable, "-c", TWO_SESSIONS, cwd=tmp_path).stdout.splitlines()
    assert printed == ["stopped", "{'completed': 1}", "True False", str(int(signal.SIG_DFL))]


def test_under_uv_with_a_gpu_that_torch_cannot_use_and_a_fatal_cuda_error(tmp_path):
    """The GPU is only a number that Ray is given, and the model imitates the error."""
    (tmp_path / "space.yaml").write_text("search: {learning_rate: [0.01, 0.02]}")
    uv = [Path(sys.executable).with_name("uv"), "run", "--no-project", "--offline", "--no-cache"]
    sweep = [*RAYSBR, "sweep", f"{ROOT}/tests/sweeps/poisoning.py:Poisoning", *SMALL, "--json"]
    sweep += ["--space", "space.yaml", "--trials", 2, "--epochs", 1, "--parallel", 1, "--name", "s"]
    settings = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "9"}
    settings |= {"POISONED_MARK": str(tmp_path / "poisoned"), "UV_PYTHON": sys.executable}
    done = run(*uv, *sweep, cwd=tmp_path, env=os.environ | settings)
    assert "Trials use the CPU of" in done.stderr
    assert any("use the CPU of" in note for note in json.loads(done.stdout)["notes"])
    assert (tmp_path / "poisoned").exists()
    assert {trial.error for trial in trials_in(tmp_path / "runs", "s")} == {None}


def test_leaving_ray_survives_garbage_collection_in_another_thread():
    assert run(sys.executable, ROOT / "tests/sweeps/litter.py").stdout == "left\n"


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_a_dead_ray_is_named_and_leaves_nothing_behind(name, tmp_path):
    (tmp_path / "gate").touch()
    command = [*RAYSBR, "sweep", FAULTY, *SMALL, "--set", f"gate={tmp_path}/gate", "--parallel", 1]
    with background(*command, cwd=tmp_path, stderr=subprocess.PIPE) as driver:
        wait_for(lambda: list(tmp_path.glob("waiting-*")))
        processes = family(driver)
        next(each for each in processes if each.name() == name).kill()
        message = driver.communicate(timeout=60)[1]
        wait_until_ended(processes)
    assert driver.returncode != 0
    assert f"Ray's {name} process died" in message
