"""The native engine against a QuickFIX acceptor in its own process. Both sides validate."""

import json
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.installed import PATIENCE, Installation, eventually

LIMIT = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "10"}
MARKET = {"side": "sell", "qty": "7", "type": "market"}
OPTION = {
    "security_id": "US0378331005",
    "security_id_source": "4",
    "security_type": "OPT",
    "exchange": "XNAS",
    "currency": "USD",
    "expiry": "20991218",
    "strike": "187.5",
    "put_or_call": "call",
}
EVERYTHING = LIMIT | {
    "side": "sell_short",
    "type": "stop_limit",
    "stop_price": "10.00000001",
    "tif": "gtd",
    "expire_time": "2099-12-01T16:00:00Z",
    "account": "Zoë 株",
    "post_only": True,
    "display_qty": "10",
    "instrument": OPTION,
    "tags": [[128, "DESK"], [78, "2"], [79, "B"], [80, "60"], [79, "A"], [80, "40"]],
}


class Acceptor:
    def __init__(self, site, version):
        self.folder = site.folder
        self._arguments = [Path(__file__).with_name("acceptor.py"), version, str(site.venue_port)]
        self.start()

    def start(self):
        self.process = subprocess.Popen([sys.executable, *self._arguments], cwd=self.folder)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def orders(self):
        lines = (self.folder / "book.jsonl").read_text().splitlines()
        return {order["id"]: order for order in map(json.loads, lines)}

    def types(self):
        """How many messages of each type QuickFIX has logged, in both directions."""
        [log] = self.folder.glob("log/FIX*.messages.current.log")
        fields = log.read_text().split("\x01")
        return Counter(field[3:] for field in fields if field.startswith("35="))


@pytest.fixture(params=["fix42", "fix44", "fix50sp2"])
def pair(request, tmp_path):
    settings = {"recovery": {"settle": 0.2, "max_age": 120}, "reconnect": 0.01, "strict": True}
    with Installation(
        tmp_path, profile=request.param, header_tags=[[50, "T1"]], **settings
    ) as site:
        acceptor = Acceptor(site, request.param)
        try:
            site.start(ready=True)
            yield site, acceptor
        finally:
            acceptor.kill()


def test_trading_through_cuts_and_kills_of_either_side(pair):
    site, acceptor = pair
    client = site.client()

    client.place("all", **EVERYTHING)
    assert client.wait("all", "ack", PATIENCE).status == "open"
    client.replace("all", key="more", qty="150", price="10.5")
    assert client.wait("all", "ack", PATIENCE).qty == 150

    client.place("cut", **MARKET, symbol="CUT")
    assert client.wait("cut", timeout=PATIENCE).status == "filled"

    for fault in ("DIE-BEFORE", "DIE-AFTER"):
        client.place(fault, **MARKET, symbol=fault)
        assert acceptor.process.wait(PATIENCE) == -signal.SIGKILL
        acceptor.start()
        assert client.wait(fault, timeout=PATIENCE).status == "filled"

    # The gateway dies with orders in flight, which are answered while it is away.
    keys = [f"k{number}" for number in range(20)]
    eventually(lambda: client.sessions()[0].state == "ready")
    acceptor.process.send_signal(signal.SIGSTOP)
    client.place_many([MARKET | {"symbol": "MSFT", "key": key} for key in keys])
    site.kill()
    acceptor.process.send_signal(signal.SIGCONT)
    site.start()
    assert [client.wait(key, timeout=PATIENCE).filled_qty for key in keys] == [7] * 20

    client.cancel("all")
    assert client.wait("all", timeout=PATIENCE).status == "canceled"
    ours = {order.order_id: [one.cl_ord_id for one in order.chain] for order in client.orders()}
    assert ours == {name: order["names"] for name, order in acceptor.orders().items()}
    assert len(ours) == 24

    assert site.stop() == 0
    types = acceptor.types()
    assert (types["3"], types["j"]) == (0, 0)
    assert all(types[msg_type] for msg_type in "DFGH245")


@pytest.mark.parametrize("pair", ["fix44"], indirect=True)
def test_the_acceptor_does_validate(pair):
    site, acceptor = pair
    site.client().place("k", **LIMIT, tags={"47000": "unknown"})
    assert site.client().wait("k", timeout=PATIENCE).status == "rejected"
    assert acceptor.types()["3"] == 1
