import pytest


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("fixsafe.probe.client.FOLLOW_UP_SECONDS", 0.02)
    monkeypatch.setattr("fixsafe.probe.client.ASK_PAUSE", 0.1)
    monkeypatch.setattr("fixsafe.probe.client.LAG_SECONDS_MAX", 0.1)
