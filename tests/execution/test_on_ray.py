"""Ray's own scheduler, with devices that are only numbers."""

import sys

import pytest

from devtools.processes import ROOT, run, trials_in

pytestmark = pytest.mark.slow

ON_A_LOGICAL_GPU = f"""
import raysbr
from raysbr.execution import nodes, packing

nodes.Nodes._own_gpu_works = lambda self, optional: True
packing.Packing._is_worth_a_core = lambda *_: False
space = {{"defaults": {{"dim": 4}}, "search": {{"dim": [4, 8, 12]}}, "sampler": "grid"}}
raysbr.run_sweep(
    "{ROOT}/tests/execution/imitated_gpu.py:OnImitatedGpu", space=space, trials=3, epochs=2,
    data_options={{"shop": {{"sessions": 100, "items": 30}}}}, name="s",
)
"""


def test_trials_share_a_gpu_and_one_that_lacks_memory_runs_again_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 1}')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "9")
    monkeypatch.setenv("RAN_OUT_MARK", str(tmp_path / "ran-out"))
    run(sys.executable, "-c", ON_A_LOGICAL_GPU, cwd=tmp_path)
    trials = trials_in(tmp_path / "runs", "s")
    assert {trial.status for trial in trials} == {"completed"}
    devices = {trial.params["dim"]: trial.devices for trial in trials if not trial.is_final_fit}
    assert devices == {4: ["1 of a GPU"], 8: ["0.5 of a GPU"], 12: ["1 of a GPU"]}
    assert (tmp_path / "ran-out").exists()
