"""The real engine, store, ccxt and HTTP against a loopback mock, all on one simulated clock."""

import asyncio
import json
import threading
from contextlib import contextmanager

from fixsafe.config.loading import load_config
from fixsafe.sim.rest import LateRequest, MockReply, RestServer, RestVenue
from fixsafe.transport.ccxt import CcxtExchange
from tests.rig import Rig, toml

VERDICT = 400  # seconds, by which the default `lag` has passed
PAST = 1_700_000_000.0  # the mock's Date header is real, and must not seem to lag
KEYS = {"apiKey": "username", "walletAddress": "username", "password": "passphrase"}


def session_table(folder, venue, url, **settings):
    folder.mkdir(exist_ok=True)
    table = {"profile": f"{venue.name}-rest", "url": url}
    for name, secret in venue.credentials.items():
        (folder / f"{venue.name}.{name}").write_text(secret)
        table[KEYS.get(name, "password")] = f"file:{venue.name}.{name}"
    return table | settings


def write_sessions(folder, **tables):
    lines = []
    for name, table in tables.items():
        lines += [f"[sessions.{name}]", *(f"{key} = {toml(item)}" for key, item in table.items())]
    (folder / "fixsafe.toml").write_text("\n".join(lines))
    return folder / "fixsafe.toml"


class _Server(RestServer):
    """A late request loses its connection, and waits in `held` for the test to release it."""

    def __init__(self, venue):
        super().__init__(venue)
        self.clock, self.held = None, []

    def do(self, control, *args):
        result = control(self.clock(), *args)
        if isinstance(result, LateRequest):
            self.held.append(result)
            return MockReply(delivery="dropped")
        return result


@contextmanager
def serving(venue):
    loop, server = asyncio.new_event_loop(), _Server(venue)
    loop.run_until_complete(server.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class RestRig(Rig):
    def __init__(self, folder, server, **settings):
        self.server, self.venue = server, server.venue
        server.clock = lambda: self.now
        self.calls = []  # committed, and not yet made
        self.is_stuck = False  # calls wait
        self.exchange = None
        super().__init__(folder, PAST, **settings)
        self.wait(2)
        while self.route.state == "connecting":
            self.wait(1)

    def configure(self, **settings):
        table = session_table(self.folder, self.venue, self.server.url) | settings
        self.config = load_config(write_sessions(self.folder, venue=table))

    def restart(self, after=0.0, reboot=False):
        self.calls, self.is_stuck = [], False
        super().restart(after, reboot)

    def turn(self):
        super().turn()
        self.calls += self.last_output.calls
        while self.calls and not self.is_stuck:
            call = self.calls.pop(0)
            self.route.replied(call, self.make(call), self.now)
            super().turn()
            self.calls += self.last_output.calls

    def make(self, call):
        self.exchange = self.exchange or CcxtExchange(self.route.plan, lambda: self.now)
        return self.exchange.call(call, threading.Event())

    def submit(self, key, **fields):
        super().place(key, **{"symbol": self.venue.symbol, "qty": "2", "price": "99"} | fields)

    def place(self, key="k", **fields):
        """It rests, unless its price is 100 or more."""
        self.wait(1.2)  # for the rate limit
        self.submit(key, **fields)
        self.until(lambda: self.status(key) != "queued" or self.order(key).cl_ord_id)

    def until(self, condition, seconds=90):
        end = self.now.monotonic + seconds
        while not condition():
            assert self.now.monotonic < end, self.journal()[-1000:]
            self.wait(max(0.0, min(self.engine.deadline - self.now.monotonic, 1)))

    def reaches(self, status, key="k", seconds=90):
        self.until(lambda: self.status(key) == status, seconds)
        return self.order(key)

    def lag(self, seconds):
        """Its lists of orders and of fills leave out what is younger."""
        for kind in ("lookup", "fills"):
            self.venue.arm("lookup-lag", on=kind, every=1, delay=seconds)

    def answers(self, kind, status, body, **headers):
        """The next request of this kind is not acted on, and gets this reply."""
        handle, text = self.venue.handle, body if isinstance(body, str) else json.dumps(body)

        def instead(now, request):
            self.venue.arm("rate-limited", on=kind)
            reply = handle(now, request)
            if self.venue.requests[-1].fault != "rate-limited":
                self.venue.disarm()
                return reply
            self.venue.handle = handle
            return MockReply(status, text.encode(), headers)

        self.venue.handle = instead

    def release(self):
        self.venue.release(self.now, self.server.held.pop(0))

    def requests(self, kind="create"):
        return [request for request in self.venue.requests if request.kind == kind]

    def journal(self, **filters):
        return b"\n".join(line.data for line in self.store.reader.messages(**filters)).decode()

    def close(self):
        self.store.close()
        if self.exchange:
            self.exchange.close()


@contextmanager
def rest_rig(folder, name, mock=None, **settings):
    with serving(RestVenue(name, **(mock or {}))) as server:
        rig = RestRig(folder, server, **settings)
        try:
            yield rig
        finally:
            rig.close()
