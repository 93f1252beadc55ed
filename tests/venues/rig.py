"""The real engine and store against a venue's simulator, on one simulated clock."""

import threading
from contextlib import ExitStack, contextmanager

from fixsafe.config.loading import load_config
from fixsafe.instant import Instant
from fixsafe.sim import HangUp, Venue, Write, venue_rules
from fixsafe.transport.ccxt import CcxtExchange
from tests.rig import Rig
from tests.routes.rest.rig import PAST, serving, session_table, write_sessions

MORNING = PAST - 12 * 3600


def session_for(folder, rules):
    """No more than a user must write, but for the address."""
    folder.mkdir(exist_ok=True)
    table = {"profile": rules.venue, "host": "127.0.0.1", "tls": False}
    table["cancel_on_disconnect"] = False
    for key, value in rules.credentials.items():
        (folder / key).write_text(value + "\n")
        table[key] = value if key == "sender_comp_id" else f"file:{key}"
    if rules.venue == "coinbase-exchange":
        del table["sender_comp_id"]
    return table


class VenueRig(Rig):
    def __init__(self, folder, venue, server, has_own_key, utc, **settings):
        self.has_own_key = has_own_key
        self.venue, self.server = venue, server
        self.link = self.exchange = None
        self.reachable = True
        self.loses_output = False  # as in a crash between the commit and the send
        self.calls, self.holds_calls = [], False
        if server:
            server.clock = lambda: self.now
        super().__init__(folder, utc, **settings)

    def configure(self, **settings):
        table = session_for(self.folder, self.venue.rules) | {"port": 1}
        if self.server:
            table["lookup"] = session_table(self.folder, self.server.venue, self.server.url)
            del table["lookup"]["profile"]
            if self.has_own_key:
                table["lookup"] = {"url": self.server.url}
        self.config = load_config(write_sessions(self.folder, venue=table | settings))

    def restart(self, after=0.0, reboot=False):
        self.hang_up()
        self.loses_output, self.calls = False, []
        super().restart(after, reboot)

    def hang_up(self):
        if self.link is not None:
            self.venue.disconnect(self.now, self.link)
        self.link = None

    def turn(self):
        """Turns, until neither side has more to say."""
        while True:
            super().turn()
            if self.loses_output or not self._carry_out(self.last_output):
                return

    def _carry_out(self, output):
        now, route, happened = self.now, self.route, False
        if output.data and self.link is not None:
            self.venue.receive(now, self.link, b"".join(output.data))
        if output.hang_up:
            self.hang_up()
        if output.connect and self.reachable:
            self.link = self.venue.connect(now)
            route.connected(now)
        elif output.connect:
            route.disconnected("cannot connect", now)
        self.venue.tick(now)
        for news in self.venue.take():
            if isinstance(news, Write) and news.connection == self.link:
                route.received(news.data, now)
                happened = True
            elif isinstance(news, HangUp) and news.connection == self.link:
                self.link, happened = None, True
                route.disconnected("the venue closed the connection", now)
        self.calls += output.calls
        if self.calls and not self.holds_calls:
            self.exchange = self.exchange or CcxtExchange(route.plan.lookup, lambda: self.now)
            call, happened = self.calls.pop(0), True
            route.replied(call, self.exchange.call(call, threading.Event()), now)
        return happened or output.connect

    def wait(self, seconds):
        end = self.now.monotonic + seconds
        for _ in range(10_000):
            step = max(min(self.engine.deadline, self.venue.deadline, end), self.now.monotonic)
            self.now = Instant(step, self.now.utc + step - self.now.monotonic)
            self.turn()
            if step >= end:
                return
        raise AssertionError("the gateway spins")

    def place(self, key="k", **fields):
        """It rests, unless its price is 100 or more."""
        super().place(
            key, **{"symbol": self.venue.rules.symbol, "qty": "4", "price": "99"} | fields
        )
        self.wait(0.3)

    def do(self, control, *args, **options):
        getattr(self.venue, control)(self.now, *args, **options)
        self.turn()

    def outage(self, meanwhile=lambda: None):
        self.reachable = False
        self.do("drop")
        meanwhile()
        self.wait(1)
        self.reachable = True


@contextmanager
def venue_rig(folder, name, readings=None, lookup=False, utc=MORNING, **settings):
    venue = Venue(venue_rules(name, **(readings or {})))
    with ExitStack() as stack:
        server = stack.enter_context(serving(venue.rest())) if lookup else None
        rig = VenueRig(folder, venue, server, lookup == "own key", utc, **settings)
        stack.callback(lambda: rig.store.close())
        stack.callback(lambda: rig.exchange and rig.exchange.close())
        yield rig
