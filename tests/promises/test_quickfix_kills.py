"""Trading against a QuickFIX acceptor that is killed at each step of handling a request."""

import signal
import subprocess
import sys
from decimal import Decimal

import pytest

from tests.installed import PATIENCE, eventually
from tests.promises.harness import LIMIT, MARKET
from tools import quickfix_venue
from tools.quickfix_venue import MARKET_PRICE, STEPS, read_book

STATUSES = {"0": "open", "2": "filled", "4": "canceled", "6": "pending cancel"}

# Where a lookup of open orders leaves no evidence. All other doubts must end by themselves.
UNKNOWABLE = {
    "market order": {"received", "executed"},
    "limit order": {"received", "executed"},
    "replace": {"executed"},
    "cancel": {"executed"},
}


class Acceptor:
    def __init__(self, site, lookup):
        self.folder = site.folder
        arguments = str(site.venue_port), lookup, "CLIENT"
        self.command = [sys.executable, quickfix_venue.__file__, *arguments]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.folder)

    def orders(self, symbol):
        return [order for order in read_book(self.folder) if order["symbol"] == symbol]


@pytest.fixture
def acceptor(site, lookup):
    acceptor = Acceptor(site, lookup)
    yield acceptor
    acceptor.process.kill()
    acceptor.process.wait()


def as_the_gateway_sees(order):
    return order.order_id, order.status, order.qty, order.price, order.filled_qty


def as_the_venue_sees(order):
    qty, status = Decimal(order["qty"]), STATUSES[order["status"]]
    price = order["price"] and Decimal(order["price"])
    return order["order_id"], status, qty, price, qty if status == "filled" else 0


@pytest.mark.parametrize("kind", ["market order", "limit order", "replace", "cancel"])
@pytest.mark.parametrize("lookup", ["all", "open"])
def test_the_venues_book_and_the_gateway_agree_after_each_kill(site, acceptor, lookup, kind):
    site.launch()  # its settings say nothing of what the lookup sees
    site.trade("control")
    ending = "canceled" if kind == "cancel" else "filled"

    # Each order has its step as key and symbol, so that a doubt holds back no other.
    for step in STEPS:
        if (kind, step) == ("market order", "acknowledged"):
            continue
        if kind in ("replace", "cancel"):
            site.rest(step, symbol=step)
        (site.folder / "die-after").write_text(step)
        if kind == "market order":
            site.api.place(step, **MARKET | {"symbol": step})
        elif kind == "limit order":
            site.api.place(step, **LIMIT | {"symbol": step, "price": MARKET_PRICE})
        elif kind == "replace":
            site.api.replace(step, key=f"{step}-more", qty="200", price=MARKET_PRICE)
        else:
            site.api.cancel(step)
        assert acceptor.process.wait(PATIENCE) == -signal.SIGKILL
        acceptor.start()

        if lookup == "open" and step in UNKNOWABLE[kind]:
            site.expect_lasting_doubt(step)
        else:
            site.expect(step, status=ending, pending=None)
        eventually(lambda: site.session().state == "ready", "the session")

    positions = {position.symbol: position.net_qty for position in site.api.positions()}
    for order in site.api.orders():
        booked = acceptor.orders(order.symbol)
        assert len(booked) <= 1, f"{order.key} was placed twice"
        assert all(len(set(one["cl_ord_ids"])) == len(one["cl_ord_ids"]) for one in booked)
        assert not site.statuses(order.key) & {"not_placed", "rejected", "expired"}
        if order.status != "in_doubt":
            assert [as_the_gateway_sees(order)] == [as_the_venue_sees(one) for one in booked]
        assert positions.get(order.symbol, 0) == order.filled_qty
        site.assert_trades_add_up(order.key)
    assert site.stop() == 0
