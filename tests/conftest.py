import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from raysbr.cli.app import main
from raysbr.tracking.store import configure_mlflow
from tests.local_runs import run_trials_here

configure_mlflow()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in ("RAYSBR_OUT", "RAYSBR_CLUSTER", "RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_ray_unless_slow(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setitem(sys.modules, "raysbr.execution.runtime", None)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def cli(*words):
        monkeypatch.setattr(sys, "argv", ["raysbr", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    yield cli
    torch.set_flush_denormal(False)  # `train` turns it on for its process, which is ours


@pytest.fixture
def without_ray(monkeypatch):
    """Commands run their trials in this process, and write neither a report nor MLflow runs."""
    monkeypatch.setattr("raysbr.experiments.driver._run_on_ray", run_trials_here)
    monkeypatch.setattr("raysbr.report.page.report_files", lambda *_: {})
    monkeypatch.setattr("raysbr.tracking.mirror.Mirror.close", lambda *_: False)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RAYSBR_TEST_DATA")
    if not folder:
        pytest.skip("RAYSBR_TEST_DATA is not set")
    return Path(folder)
