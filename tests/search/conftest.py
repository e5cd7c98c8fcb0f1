import pytest


@pytest.fixture
def no_repair(monkeypatch):
    """A formula writes no cases or models, and those would count as lost."""
    monkeypatch.setattr("raysbr.experiments.resuming.repair", lambda experiment: None)
