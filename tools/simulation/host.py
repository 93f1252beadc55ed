"""The machine that runs the gateway: its clocks, its disk, its configuration and its crashes."""

import json
import shutil
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from math import inf
from typing import NamedTuple
from unittest import mock

from fixsafe.config.loading import load_config
from fixsafe.gateway import offline
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.engine import Engine, Turn
from fixsafe.gateway.routing import check_clients, check_config
from fixsafe.instant import Instant
from fixsafe.store.mark import Mark
from fixsafe.store.store import Store
from tools.simulation import client_link, drop_copy
from tools.simulation.restart import RestartedTwin
from tools.simulation.scenario import Secret
from tools.simulation.transport import SimulatedTransport

_NUDGE = 1e-6  # so that rounding never leaves a deadline just ahead
_SETTINGS = {
    "apiKey": "username",
    "walletAddress": "username",
    "secret": "password",
    "privateKey": "password",
    "password": "passphrase",
}


class Answer:
    """A call's promise. `callback` gets the result or the error, or None if the call is lost."""

    def __init__(self, callback):
        self.set_result = self.set_exception = callback

    def done(self):
        return False


class Prepared(NamedTuple):
    inputs: list
    calls: list
    turn: Turn
    has_room: bool


class Host:
    def __init__(self, timeline, chance, scenario, folder, market, audit):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self._folder, self.data_dir, self.audit = folder, folder / "data", audit
        self.transport = SimulatedTransport(timeline, chance, scenario, market, self)
        self.transports = {"venue": self.transport}
        if scenario.has_drop_copy:
            copy = drop_copy.DropCopy(timeline, chance, scenario, market)
            self.transports[drop_copy.NAME], copy.host = copy, self
        if scenario.client:
            self.port = self.transports[client_link.NAME] = client_link.SimulatedPort(
                timeline, self
            )
        self.session = deepcopy(scenario.session)  # faults edit it
        self.skew = 0.0
        self.dies = None  # in the next turn: "before commit" or "after commit"
        self.store = self.engine = self.route = None
        self.twin = RestartedTwin(self, chance, folder / "twin")
        self._boot, self.booted_at, self._offset = 1, -1000.0, 0.0
        self._inputs, self._calls, self._calls_in_turn = [], [], []
        self._configured = None
        if market.rest and "the lookup has the session's key" not in scenario.quirks:
            self.use_credentials(market.rest)
        self.start()

    @property
    def nodes(self):
        return [self]

    @property
    def now(self):
        uptime = self._timeline.time - self.booted_at
        return Instant(uptime + self._offset, self._timeline.utc + self.skew)

    def clock(self, last_turn, idle_for=None):
        uptime = self._timeline.time - self.booted_at
        return Clock(last_turn, self._timeline.utc + self.skew, uptime, self._boot, idle_for)

    @property
    def deadline(self):
        """In true time."""
        time, full_until = self._timeline.time, self.transport.full_until
        if self.engine is None:
            return inf
        if self._inputs or self._calls:
            return time
        due = self._due - self._offset + self.booted_at + _NUDGE
        return min(due, full_until if self._waits_for_room else inf)

    def call(self, act, callback=lambda result: None):
        """`act` takes the engine and the time."""
        if self.engine is None:
            callback(None)
        else:
            self._calls.append((act, callback))

    def submit(self, method, *arguments, session="venue"):
        self._inputs.append((session, method, arguments))

    # The turn

    def turn(self):
        prepared = self._prepare()
        if prepared.turn.batch and self.dies == "before commit":
            self._die(prepared.calls)
        else:
            self._finish(prepared)

    def _prepare(self):
        engine, now, has_room = self.engine, self.now, self.transport.has_room
        inputs, calls, self._inputs, self._calls = self._inputs, self._calls, [], []
        self.twin.consider_starting(inputs, calls)
        routes = engine.routes | engine.clients.routes
        for session, method, given in inputs:
            engine.happenings.append(partial(getattr(routes[session], method), *given))
        engine.calls += [(partial(act, engine), bool, Answer(done)) for act, done in calls]
        return Prepared(inputs, calls, engine.prepare(now), has_room)

    def _finish(self, prepared):
        while prepared.turn.batch and not self.store.append(prepared.turn.batch):
            self.store.grow()
        self.audit.committed(prepared.turn)
        self._release(prepared)

    def _release(self, prepared):
        turn = prepared.turn
        if turn.changes and self.dies == "after commit":
            if self._chance.random() < 0.7:
                self._release_in_part(turn)
            self._die(prepared.calls)
            return
        self.engine.release(turn)
        self.audit.released(turn)
        self.twin.follow(*prepared)
        self._due = self.engine.deadline
        self._waits_for_room = self._timeline.time < self.transport.full_until

    def _release_in_part(self, turn):
        for output in filter(None, map(turn.outputs.get, ("venue", client_link.NAME))):
            del output.data[self._chance.randint(0, len(output.data)) :]
        turn.calls, turn.results = [], []
        self.engine.release(turn)

    def _die(self, calls):
        self._calls += calls
        self.crash()

    # Stopping and starting

    def crash(self, reboots=False, meanwhile=lambda: None, at_least=0.0):
        """All memory is lost. `meanwhile` happens while the gateway is down."""
        self.close()
        self._drop_calls()
        pause = self._chance.expovariate(2 / self._scenario.pace) * (4 if reboots else 1)
        pause += at_least
        meanwhile()
        if reboots:
            self._boot, self.booted_at = self._boot + 1, self._timeline.time + pause - 0.5
        self._timeline.after(pause, self.start)

    def _drop_calls(self):
        for transport in self.transports.values():
            transport.hang_up()
        calls = self._calls + self._calls_in_turn
        self._inputs, self._calls, self._calls_in_turn = [], [], []
        for _, callback in calls:
            callback(None)

    def close(self):
        self.twin.stop()
        if self.store:
            self.store.close()
        self.store = self.engine = self.route = self.dies = None

    def start(self):
        if self.session != self._configured:
            self._configure()
        self.store = Store(self.data_dir)
        self._start_engine()

    def _start_engine(self, takeover=None):
        clock = self.clock(self.store.reader.last_turn(), takeover and takeover.idle_for)
        self._offset = clock.offset
        self.engine = Engine(
            self.store, self.plans, clock, self.now, takeover=takeover, clients=self.client_plans
        )
        self.engine.transports = self.transports
        self.route = self.engine.routes["venue"]
        self._due, self._waits_for_room = -inf, False
        self.audit.started(self)

    # The configuration

    def use_credentials(self, account):
        table = self.session.get("lookup", self.session)
        table |= {_SETTINGS[name]: Secret(value) for name, value in account.credentials.items()}

    def _configure(self):
        file = self._folder / "fixsafe.toml"
        lines = [f"{key} = {self._toml(value, key)}" for key, value in self.session.items()]
        lines += [drop_copy.SETTINGS] * self._scenario.has_drop_copy
        if client := self._scenario.client:
            lines.append(f"[clients.{client_link.NAME}]")
            lines += [f"{key} = {self._toml(value, key)}" for key, value in client.items()]
        file.write_text("\n".join(["[sessions.venue]", *lines]))
        config = load_config(file)
        self.plans, self._configured = check_config(config), deepcopy(self.session)
        self.client_plans = check_clients(config, self.plans)
        plan = self.plans[0]
        self.recovery, self.facts = plan.config.settings.recovery, plan.config.profile.venue
        if self._scenario.rest_venue:
            self.transport.http.use(getattr(plan, "lookup", plan))

    def _toml(self, value, name):
        if isinstance(value, dict):
            pairs = (f"{key} = {self._toml(item, f'{name}-{key}')}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(self._toml(item, name) for item in value) + "]"
        if isinstance(value, Secret):
            (self._folder / name).write_text(value)
            return f'"file:{name}"'
        return json.dumps(value)

    # Old copies of the store

    def files(self):
        names = ("data.mdb", "mark-*")
        return {one.name: one.read_bytes() for name in names for one in self.data_dir.glob(name)}

    def put_back(self, files, way):
        folder = self.data_dir
        if way == "store restore":
            (backup := self._folder / "backup.mdb").write_bytes(files["data.mdb"])
            (folder / "data.mdb").unlink()
            with self._offline():
                offline.restore(backup, folder)
            return
        if way == "directory replaced":
            shutil.rmtree(folder)
            folder.mkdir()
        elif way == "disk snapshot":  # the same files, as they were
            for mark in folder.glob("mark-*"):
                mark.unlink()
        for name, content in files.items():
            if name == "data.mdb" or way != "data.mdb overwritten":
                (folder / name).write_bytes(content)
        if way == "disk snapshot":
            with closing(Mark(folder)) as mark:
                mark.start(folder / "data.mdb", mark.position)

    @contextmanager
    def _offline(self):
        def of_machine(last_turn, idle_for):
            clock = self.clock(last_turn)
            self._offset, clock.now = clock.offset, lambda: self.now
            return clock

        with mock.patch.object(Clock, "of_machine", of_machine):
            yield
