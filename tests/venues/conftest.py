import pytest

from tests.venues.test_signers import PEM, SECRET

KEY, PASSPHRASE = "the-api-key", "the-passphrase"


@pytest.fixture
def played(make_rig, monkeypatch):
    """Builds rigs on a venue's profile, with the test playing the venue by hand."""

    def make(profile, **settings):
        monkeypatch.setenv("SECRET", PEM if profile == "binance-spot" else SECRET)
        monkeypatch.setenv("PASSPHRASE", PASSPHRASE)
        table = {"profile": profile, "heartbeat": 30}
        if profile != "gemini":
            table |= {"username": KEY, "password": "env:SECRET", "cancel_on_disconnect": False}
        if profile == "coinbase-exchange":
            table |= {"passphrase": "env:PASSPHRASE", "sender_comp_id": KEY}
        return make_rig(**{k: v for k, v in (table | settings).items() if v is not None})

    return make
