"""A trial fails only for deaths that are its own."""

import pytest

from raysbr.record.schema import Epoch, Progress
from tests.search.formula import coordinator_for

EPOCH = Epoch(loss=1, seconds=1, cpu_seconds=1, ended=1, validation={"mrr_at_20": 0.5})


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ("died died died", "failed"),
        ("died epoch died epoch died epoch died died", "running"),
        ("epoch died died died", "failed"),
        ("died died pause died died pause died died", "running"),
        ("pause died died died", "failed"),
        ("node node node node node", "running"),
        ("died node died node died node", "running"),  # Ray may notice a lost node late.
        ("node died died died", "failed"),
        ("node " * 20, "failed"),
    ],
)
def test_deaths_count_only_without_progress_and_without_a_lost_node(events, status, tmp_path):
    coordinator = coordinator_for(tmp_path, 1)
    trial = coordinator.next_trial()
    for event in events.split():
        assert trial.status == "running"
        if event == "epoch":
            coordinator.on_progress(trial, Progress(epochs=[*trial.epochs, EPOCH]))
            continue
        if event == "pause":
            coordinator.on_progress(trial, Progress(epochs=trial.epochs, begun=0.5))
            continue
        coordinator.on_death(trial, "it is gone", is_blameless=event == "node")
        coordinator.next_trial()
    assert trial.status == status
