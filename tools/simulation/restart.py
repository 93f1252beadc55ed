"""Checks that a restart never makes a verdict more certain.

A crash also ends the connection, and a new connection may rightly bring new evidence. So the fair
comparison is with a gateway that lost only its connection, and that gets the very same inputs.
At such a loss, a twin is started from a copy of the store. It gets the gateway's inputs and calls
at the same times, for as long as it sends the same bytes: until then, the venue would have given
it the same answers. In all that time it must doubt whatever the gateway doubts, and call no order
dead that the gateway does not.
"""

import shutil
from collections import Counter
from contextlib import closing
from functools import partial

from fixsafe.gateway.engine import Engine
from fixsafe.orders.model import Status
from fixsafe.store.mark import Mark
from fixsafe.store.store import Store
from tools.simulation.violation import require

SHARE_OF_LOSSES = 0.5
_VERDICTS = (Status.NOT_PLACED, Status.REJECTED, Status.EXPIRED)


class RestartedTwin:
    def __init__(self, host, chance, folder):
        self._host, self._chance, self._folder = host, chance, folder
        self._engine = None
        self.has_room = False
        self.counts = Counter()

    def consider_starting(self, inputs, calls):
        """Call before each turn."""
        host = self._host
        is_loss = [method for _, method, _ in inputs] == ["disconnected"] and not calls
        if not is_loss or self._engine or host.route.state == "connecting":
            return
        has_second_link = "lookup" in host.session or len(host.transports) > 1
        if has_second_link or self._chance.random() >= SHARE_OF_LOSSES:
            return  # a REST lookup, a drop copy or a client outlasts the connection, but no restart
        self._folder.mkdir()
        shutil.copy(host.data_dir / "data.mdb", self._folder)
        with closing(Mark(self._folder)) as mark:
            mark.start(self._folder / "data.mdb", 0)
        store = Store(self._folder)
        self._engine = Engine(store, host.plans, host.clock(store.reader.last_turn()), host.now)
        self._engine.transports = dict.fromkeys(self._engine.routes, self)
        self._is_new = True
        self.counts["restarts"] += 1

    def follow(self, inputs, calls, turn, has_room):
        """Call after each of the gateway's turns."""
        if not (engine := self._engine):
            return
        (route,), self.has_room = engine.routes.values(), has_room
        for _, name, given in () if self._is_new else inputs:
            engine.happenings.append(partial(getattr(route, name), *given))
        engine.calls += [(partial(act, engine), bool, self) for act, _ in calls]
        own, self._is_new = engine.prepare(turn.now), False
        if own.batch:
            engine.store.commit(own.batch)
        for key in {change.order.key for change in (*turn.changes, *own.changes)}:
            self._compare(self._host.engine.manager.find(key), engine.manager.find(key))
        (ours,), (theirs,) = own.outputs.values(), turn.outputs.values()
        is_elsewhere = theirs.connect and route.address != self._host.route.address
        if is_elsewhere or ours.data != theirs.data:
            self.stop()

    def _compare(self, order, restarted):
        facts = order.key, f"{order.status} but after a restart {restarted.status}"
        is_surer = order.is_in_doubt and not restarted.is_in_doubt
        is_surer |= restarted.status in _VERDICTS and restarted.status != order.status
        require(not is_surer, "a restart adds no certainty", *facts)
        self.counts["comparisons of an order in doubt"] += order.is_in_doubt

    def stop(self):
        if self._engine:
            self._engine.store.close()
            shutil.rmtree(self._folder)
        self._engine = None
