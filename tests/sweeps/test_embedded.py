import signal
import sys

import pytest

from devtools.processes import ROOT, run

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


def test_leaving_ray_survives_garbage_collection_in_another_thread():
    assert run(sys.executable, ROOT / "tests/sweeps/litter.py").stdout == "left\n"
