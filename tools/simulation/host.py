"""The machine that runs the gateway: its clock, its disk, its socket and its crashes."""

from math import inf

from fixsafe.config.loading import load_config
from fixsafe.errors import FixsafeError
from fixsafe.gateway.clock import steady_at_start
from fixsafe.gateway.engine import Engine
from fixsafe.gateway.gateway import check_config
from fixsafe.instant import Instant
from fixsafe.orders.parsing import MAX_AGE_MAX
from fixsafe.routes.numbering import Renumbering
from fixsafe.store.store import Store
from tools.simulation.network import Connection

_TICK = 1e-6  # so that rounding never leaves a deadline just ahead


class Crash(Exception):
    pass


class FallibleStore(Store):
    fails = False

    def commit(self, *turn):
        if self.fails:
            raise Crash
        super().commit(*turn)


class Host:
    def __init__(self, timeline, chance, scenario, folder, market, audit):
        self._timeline, self._chance = timeline, chance
        self._market, self._audit = market, audit
        (folder / "fixsafe.toml").write_text(scenario.config_text())
        for name, secret in scenario.rules.credentials.items():
            (folder / name).write_text(secret)
        config = load_config(folder / "fixsafe.toml")
        self._plans = check_config(config)
        audit.started(self._plans[0])
        self.store = FallibleStore(config.data_dir)
        self.skew = 0.0
        self.full_until = 0.0
        self.dies_after_commit = False
        self.connection = None
        self.engine = None
        self.lost_track_of_time = False  # it started at a time before its last commit
        self._inputs, self._calls = [], []
        self._start()

    @property
    def now(self):
        return Instant(self._timeline.time + self._offset, self._timeline.utc + self.skew)

    @property
    def deadline(self):
        """In true time."""
        if self.engine is None:
            return inf
        if self._inputs or self._calls:
            return self._timeline.time
        has_room_at = self.full_until if self.full_until > self._timeline.time else inf
        return min(self.engine.deadline - self._offset + _TICK, has_room_at)

    @property
    def can_send(self):
        has_room = self._timeline.time >= self.full_until and not self.book.venue.facts.rate_limits
        return has_room and self.route.state == "ready"

    def call(self, act, answer):
        """`answer` gets the result or the refusal, or None if the call is lost."""
        if self.engine is None:
            answer(None)
        else:
            self._calls.append((act, answer))

    def read(self, connection, data):
        self._inputs.append((connection, lambda now: self.route.received(data, now)))

    def lose(self, connection):
        self._inputs.append((connection, lambda now: self.route.disconnected("it broke", now)))

    def reset_numbers(self):
        self.call(lambda _, now: self.route.renumber(Renumbering(reset=True), now), lambda _: None)

    def turn(self):
        now = self.now
        inputs, calls, self._inputs, self._calls = self._inputs, self._calls, [], []
        for connection, news in inputs:
            if connection is self.connection:
                news(now)
        results = [_attempt(act, self.engine.desk, now) for act, _ in calls]
        try:
            turn = self.engine.end_turn(now, lambda _: self._timeline.time >= self.full_until)
        except Crash:
            return self._crash(calls)
        (output,) = turn.outputs.values()
        self._audit.committed(turn, now, self)
        if self.dies_after_commit and turn.changes:
            self._send(output.data[: self._chance.randint(0, len(output.data))])
            return self._crash(calls)
        self._carry_out(output)
        for (_, answer), result in zip(calls, results, strict=True):
            answer(result)
        if self.route.state == "stopped" and output.entries:
            self._timeline.after(1, self._mend)
        return None

    def _carry_out(self, output):
        self._send(output.data)
        if output.hang_up:
            self._hang_up()
        if output.dial:
            self.connection = Connection(self._timeline, self._chance, self._market, self)
            self._inputs.append((self.connection, self.route.connected))

    def _send(self, messages):
        if messages and self.connection:
            self._audit.written(messages, self.store.reader)
            self.connection.up.write(b"".join(messages))

    def _hang_up(self):
        if self.connection:
            self.connection.up.close()
        self.connection = None

    def _mend(self):
        """What a person does about a stopped session."""
        if self.engine and self.route.state == "stopped":
            self._audit.person_stepped_in(self.route.reason)
            self.reset_numbers()

    def _crash(self, calls):
        self.engine = None
        self.store.fails = self.dies_after_commit = False
        self._hang_up()
        for _, answer in calls:
            answer(None)
        self._timeline.after(self._chance.expovariate(2), self._start)

    def _start(self):
        uptime = self._timeline.time
        steady = steady_at_start(
            self.store.reader.last_turn(), self._timeline.utc + self.skew, uptime
        )
        self._offset = steady - uptime
        self.lost_track_of_time |= self._offset > MAX_AGE_MAX / 2
        self.engine = Engine(self.store, self._plans, self.now, self._offset)
        (self.route,), (self.book,) = self.engine.routes.values(), self.engine.desk.books.values()
        self._inputs = [(None, lambda _: None)]


def _attempt(act, desk, now):
    try:
        return act(desk, now) or True
    except FixsafeError as refusal:
        return refusal
