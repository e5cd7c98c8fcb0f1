"""What a sweep makes of the nodes that Ray lists, and of what its autoscaler reports."""

import time
from threading import Event

import pytest

from raysbr.errors import RunError
from raysbr.execution import nodes, ray_internals
from raysbr.execution.resources import Compute

ON_A_GPU = Compute(gpus_per_trial=1)


def nodes_with(resources, monkeypatch, embedded):
    listed = {"Alive": True, "NodeID": "1", "Resources": resources}
    monkeypatch.setattr("ray.nodes", lambda: [listed | {"Resources": dict(resources)}])
    monkeypatch.setattr(nodes, "has_autoscaler", lambda: True)
    return nodes.Nodes(Compute(), None, embedded, Event())


@pytest.mark.parametrize("chip", ["M1", "M3-Max", "M4-Pro", "Apple-Silicon"])
def test_apples_gpu_causes_no_note_and_no_refusal(chip, monkeypatch, caplog):
    resources = {"CPU": 8, "GPU": 1, f"accelerator_type:{chip}": 1}
    assert nodes_with(resources, monkeypatch, True).compute_for("srgtm").gpus_per_trial == 0
    assert caplog.text == ""


def test_nvidias_m60_is_not_taken_for_one(monkeypatch):
    found = nodes_with({"CPU": 8, "GPU": 1, "accelerator_type:M60": 1}, monkeypatch, True)
    assert found.resources[0]["GPU"] == 1


def refused(seconds_ago):
    asked = {"is_available": False, "last_checked_timestamp": time.time() - seconds_ago}
    return {"node_availability_summary": {"node_availabilities": {"spot": asked}}}


@pytest.mark.parametrize(
    ("report", "waits"),
    [
        (lambda: {"pending_nodes": [["10.0.0.2", "spot", "setting-up"]]}, True),
        (lambda: {"pending_launches": {"spot": 1}}, True),
        (lambda: refused(20), True),
        (lambda: refused(3600), False),
        (dict, False),
    ],
)
def test_a_sweep_waits_past_its_patience_while_the_autoscaler_tries(report, waits, monkeypatch):
    monkeypatch.setattr(ray_internals, "is_autoscaler_v2", lambda: False)
    monkeypatch.setattr(
        ray_internals, "_first_autoscalers_status", lambda: {"autoscaler_report": report()}
    )
    monkeypatch.setattr(nodes, "PATIENCE_SECONDS", -1)
    found = nodes_with({"CPU": 4}, monkeypatch, False)
    if waits:
        assert "the autoscaler is trying" in found.missing_nodes([ON_A_GPU])
    else:
        with pytest.raises(RunError, match="did not start"):
            found.missing_nodes([ON_A_GPU])
