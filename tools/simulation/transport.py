"""The route's transport in the simulation: its TCP connection, and its HTTP calls through ccxt."""

import json
import threading
from contextlib import nullcontext
from unittest import mock

from fixsafe.sim import State
from fixsafe.sim.rest import LateRequest, MockRequest
from fixsafe.transport.sockets import seconds_until
from fixsafe.venues.rest.calls import Reply
from fixsafe.venues.rest.profile import WriteMethod
from tools.simulation.network import LATENCY, Connection


class SimulatedTransport:
    """What it sees goes to `host.submit`, as the name of a route's method and its arguments."""

    def __init__(self, timeline, chance, scenario, market, host):
        self._timeline, self._chance, self._market, self._host = timeline, chance, market, host
        self.connection = None
        self.full_until = 0.0
        self.down_until = {}  # by port
        self.http = Http(timeline, chance, scenario, market, host)

    @property
    def has_room(self):
        return self.connection is not None and self._timeline.time >= self.full_until

    def carry_out(self, output):
        if output.stale_at and self.connection and _is_past(output.stale_at, self._host):
            self.hang_up(rest_too=False)  # as after a slow commit
            self._host.submit("disconnected", "an order passed its max_age")
        self.write(output.data)
        if output.hang_up:
            self.hang_up(rest_too=self._market.fix is None)
        if output.connect and self._market.fix:
            self._connect(self._host.route.address.port)
        for call in output.calls:
            self.http.call(call)

    def write(self, messages):
        if messages and self.connection:
            self._host.audit.written(messages)
            self.connection.up.write(b"".join(messages))

    def hang_up(self, rest_too=True):
        if self.connection:
            self.connection.up.close()
        self.connection = None
        if rest_too:
            self.http.abort()

    def _connect(self, port):
        if self._timeline.time < self.down_until.get(port, 0):
            self._host.submit("disconnected", "the connection was refused")
        else:
            self.connection = Connection(self._timeline, self._chance, self._market, port, self)
            self._host.submit("connected")

    def read(self, connection, data):
        if connection is self.connection:
            self._host.submit("received", data)

    def lose(self, connection):
        if connection is self.connection:
            self.connection = None
            self._host.submit("disconnected", "it broke")


class Http:
    """Real ccxt signs each call, and the venue's mock reads it. One is under way at a time."""

    def __init__(self, timeline, chance, scenario, market, host):
        self._timeline, self._chance, self._market, self._host = timeline, chance, market, host
        self._omits = "lookup omits some filled orders" in scenario.quirks
        self.unreachable_until = 0.0
        self._plan = self._exchange = self._call = self._errand = None

    def use(self, plan):
        """A REST session's plan, or a lookup's."""
        from fixsafe.transport import ccxt  # it is slow to import

        if self._plan is None or plan.credentials != self._plan.credentials:
            with mock.patch.object(ccxt, "Http", lambda *_: self):
                self._exchange = ccxt.CcxtExchange(plan, lambda: self._host.now)
        self._plan = plan

    def abort(self):
        self._errand = None

    def call(self, call):
        self._call, self._errand, self._answer = call, object(), None
        reply = self._exchange.call(call, threading.Event())
        answer, errand, timeout = self._answer, self._errand, self._plan.config.settings.timeout
        if isinstance(answer, LateRequest):
            self._market.late_calls += 1
            self._timeline.after(answer.delay, self._release, answer, errand, reply)
            if answer.drop:
                self._finish(errand, reply, None, "the connection dropped")
        else:
            self._respond(errand, reply, answer)
        if isinstance(answer, LateRequest) or (answer and answer.delay):
            self._timeline.after(
                timeout, self._finish, errand, reply, None, "no reply came in time"
            )

    def send(self, request, aborted, leave_by):
        """As `fixsafe.transport.http.Http.send`, but the reply is filled in when it arrives."""
        market, method = self._market, self._call.method
        if self._timeline.time < self.unreachable_until:
            return Reply(failure="cannot connect", unsent="unreachable")
        if leave_by and _is_past(leave_by, self._host):
            return Reply(failure="its time ran out", unsent="stale")
        headers = {name.lower(): value for name, value in request.headers.items()}
        target = "/" + request.url.split("/", 3)[3]
        message = MockRequest(request.method, target, headers, request.body or "")
        if method is None:  # ccxt reads the markets at once
            return _fill_in(Reply(), market.do(self._venue.handle, message))
        if isinstance(method, WriteMethod):
            self._host.audit.called(self._call)
        with (
            nullcontext()
            if isinstance(method, WriteMethod)
            else market.replica.shown(market.now.utc)
        ) as lag:
            calls = self._plan.config.profile.calls
            if self._omits and method in calls.lookup:
                _omit_some_filled(market.rest.book)
            behind = lag if method == calls.state else 0  # it states that truly
            self._answer = self._venue.handle(market.now.plus(-behind), message)
        market.do(lambda now: None)
        return Reply()

    @property
    def _venue(self):
        market, username = self._market, self._plan.credentials.get("username")
        is_other = market.fix and username == market.other_account.credentials["apiKey"]
        return market.other_account if is_other else market.rest

    def _release(self, held, errand, reply):
        self._market.late_calls -= 1
        self._respond(errand, reply, self._market.do(self._venue.release, held))

    def _respond(self, errand, reply, answer):
        delay = self._chance.expovariate(0.1 / LATENCY) + (answer.delay if answer else 0)
        self._timeline.after(delay, self._finish, errand, reply, answer, "")

    def _finish(self, errand, reply, answer, failure):
        if errand is self._errand:
            self._errand, reply.failure = None, failure or reply.failure
            self._host.submit("replied", self._call, _fill_in(reply, answer) if answer else reply)


def _is_past(moment, host):
    return seconds_until(moment, host.now) <= 0


def _fill_in(reply, answer):
    if answer.delivery != "whole":
        reply.failure = "no whole reply came"
        return reply
    reply.status, reply.body = answer.status, answer.body.decode()
    if reply.body.startswith(("{", "[")):
        reply.data = json.loads(reply.body, parse_float=str, parse_int=str)
    return reply


def _omit_some_filled(book):
    """Every third order, once it has filled. The list of trades still has its fills."""
    for order in list(book.orders.values())[2::3]:
        if order.state is State.FILLED:
            del book.orders[order.order_id]
