import pytest


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("fixsafe.probe.trader.FOLLOW_UP_SECONDS", 0.02)
    monkeypatch.setattr("fixsafe.probe.trader.ASK_PAUSE", 0.1)
