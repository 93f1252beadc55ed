"""An installation with short timers and otherwise default settings, and ways to watch it."""

import time
from contextlib import suppress
from functools import cached_property
from itertools import islice

import httpx

from tests.installed import Installation, eventually

SETTLE = 0.2
MARKET = {"symbol": "AAPL", "side": "buy", "qty": "100", "type": "market"}
LIMIT = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "99"}
FINAL = {"filled", "canceled", "rejected", "expired", "not_placed"}


def throughout(check, seconds=4 * SETTLE):
    """Repeats an assertion for long enough that two more questions would have had their effect."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        check()
        time.sleep(0.1)
    check()


class Site(Installation):
    def configure(self, *, recovery=None, tables="", **settings):
        """`tables` is TOML, for the end of the file."""
        super().configure(
            recovery={"ack_timeout": 2, "settle": SETTLE} | (recovery or {}), **settings
        )
        self.config.write_text(self.config.read_text() + tables)

    def launch(self, **settings):
        self.configure(**settings)
        self.start(ready=True)

    def starts(self):
        """Whether `fixsafe run` comes up. If not, `gateway.returncode` is its exit status."""
        self.gateway = self.spawn("run", output="gateway.log")

        def answers():
            with suppress(httpx.TransportError):
                return self.web.get("/healthz").is_success

        eventually(lambda: self.gateway.poll() is not None or answers(), "a start or an exit")
        return self.gateway.poll() is None

    @cached_property
    def api(self):
        return self.client()

    @cached_property
    def web(self):
        """For where the HTTP status matters."""
        return self.http()

    def put(self, key, **fields):
        return self.web.put(f"/v1/orders/{key}", json=fields)

    def rest(self, key, **fields):
        """Places a limit order, and waits until it is open."""
        self.api.place(key, **LIMIT | fields)
        return self.expect(key, status="open")

    def trade(self, key, **fields):
        """Places a market order, and waits until it has filled."""
        self.api.place(key, **MARKET | fields)
        return self.expect(key, status="filled")

    def place_with(self, venue, fault, key="k", order=MARKET):
        """Places an order that the venue hands to `fault`. Returns its NewOrderSingle."""
        count = len(venue.received("D"))
        venue.once("D", fault)
        self.api.place(key, **order)
        return venue.await_message("D", count + 1)

    def expect(self, key, **wanted):
        """Waits until the order has these values. Another final status fails at once."""

        def is_decided():
            order = self.api.get(key)
            has_gone_wrong = order.status in FINAL - {wanted.get("status", order.status)}
            return (has_gone_wrong or values(order) == wanted) and order

        def values(order):
            return {name: getattr(order, name) for name in wanted}

        try:
            order = eventually(is_decided)
        except AssertionError:
            order = self.api.get(key)
        assert values(order) == wanted, f"{key} is {order.status} ({order.reason})"
        return order

    def expect_lasting_doubt(self, key):
        """Waits for the alert that leaves the order in doubt, and sees that it stays so."""

        def is_in_doubt():
            order = self.api.get(key)
            assert order.status == "in_doubt", f"{key} is {order.status}: {order.reason}"

        self.expect(key, status="in_doubt")
        eventually(lambda: self.session().state == "ready", "the session")
        eventually(lambda: is_in_doubt() or self.alerts(key), f"an alert about {key}")
        throughout(is_in_doubt)
        return self.api.get(key)

    def catch_up(self, venue):
        """Waits until the gateway is ready, and has dealt with all that the venue has sent."""

        def is_level():
            session = self.session()
            return session.state == "ready" and session.next_in == venue.next_out

        eventually(is_level, "the gateway to catch up with the venue")

    def session(self):
        [session] = self.api.sessions()
        return session

    def is_halted(self):
        return self.api.halt_state().halted

    def positions(self):
        """The net quantities that are not flat."""
        return sorted(position.net_qty for position in self.api.positions() if position.net_qty)

    def events(self, key=None):
        count = self.web.get("/v1/sessions").json()["last_event"]
        return [event for event in islice(self.api.events(), count) if key in (None, event.key)]

    def alerts(self, key=None):
        return [event.text for event in self.events(key) if event.alert]

    def statuses(self, key):
        """Each status that the order was ever shown with."""
        return {event.order.status for event in self.events(key) if event.order}

    def assert_trades_add_up(self, key):
        total = 0
        for event in self.events(key):
            total += sum(trade.qty for trade in event.trades or ())
            assert total == event.order.filled_qty, f"trades add up to {total} at: {event.text}"
        assert total == self.api.get(key).filled_qty
