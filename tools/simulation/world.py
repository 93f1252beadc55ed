"""One run: a storm of faults and trading, a calm, and the comparison with the venue."""

import logging
import random
import signal
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from math import inf
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from fixsafe.cluster import member
from fixsafe.store import store
from tools.simulation import cluster
from tools.simulation.audit import Audit
from tools.simulation.callers import Callers
from tools.simulation.client_link import ClientEngine
from tools.simulation.comparison import check_all_settled, compare
from tools.simulation.faults import Faults
from tools.simulation.host import Host
from tools.simulation.market import Market
from tools.simulation.order_system import OrderSystem
from tools.simulation.person import Person
from tools.simulation.scenario import Scenario, draw
from tools.simulation.timeline import Timeline
from tools.simulation.violation import Violation, require

CALM_MAX = 1200  # seconds: a lookup's lag, and then the longest pause between two questions
KRAKEN_CALM_MAX = 21_600  # its REST API allows one call in 3.5 s, and a question takes three
TURNS_MAX = 100_000
CPU_SECONDS_MAX = 60
_IN_MEMORY = Path("/dev/shm")  # a sync costs nothing there


class Outcome(NamedTuple):
    scenario: Scenario
    faults: Counter
    statuses: Counter  # before a person settled the last doubts
    doubts: Counter
    restarts: Counter
    heard: Counter  # by the FIX client


class World:
    def __init__(self, seed, profile, folder, is_clustered, has_drop_copy, has_client, is_quoting):
        def chance(name):
            return random.Random(f"{seed} {name}")

        self.scenario = scenario = draw(seed, profile, has_drop_copy, has_client, is_quoting)
        if is_clustered:
            own = [one for one in cluster.FAULTS if chance(one).random() < 0.6] or ["machine lost"]
            kept = [one for one in scenario.faults if one not in cluster.NOT_IN_A_CLUSTER]
            scenario.faults, scenario.is_clustered = kept + own, True
            scenario.session.pop("backup_hosts", None)  # they go with the fault "changed host"
        self.timeline = timeline = Timeline(scenario.start_utc)
        self.market = market = Market(timeline, chance("market"), scenario)
        self.audit = audit = Audit(timeline, scenario, market)
        machines = cluster.TwoNodes if is_clustered else Host
        self.host = host = machines(timeline, chance("host"), scenario, folder, market, audit)
        symbol = scenario.rules.symbol if scenario.rules else market.rest.symbol
        symbols = ("AAA", "BBB") if scenario.is_generic else (symbol,)
        self.callers = Callers(timeline, chance("callers"), scenario, host, audit, symbols)
        self.person = Person(timeline, chance("person"), scenario, host, market, audit)
        self.order_system = None
        if has_client:
            engine = ClientEngine(timeline, chance("client's engine"), scenario, host, audit)
            parts = scenario, engine, audit.client.blotter, symbols
            self.order_system = OrderSystem(timeline, chance("order system"), *parts)
        self._chance = chance("world")
        self._faults = Faults(timeline, self._chance, scenario, self)
        self._struck, self._turns = Counter(), 0

    def run(self):
        outcome = self._run_a_day()
        if self.scenario.client_day_rolls:
            self._pass_the_night()
            outcome = self._run_a_day()
        return outcome

    def _pass_the_night(self):
        """The gateway is off until the client's day has rolled, and for over an hour."""
        scenario, time, engine = self.scenario, self.timeline.time, self.order_system.engine
        night = max(scenario.client_day_rolls - time, 3600) + 300
        self.order_system.begin_day()
        engine.crash(night)
        for node in self.host.nodes:
            node.crash(at_least=night)
        self._run_for(night)
        scenario.storm, self.market.books_closed_at = (
            scenario.storm + time + night,
            self.timeline.utc,
        )

    def _run_a_day(self):
        scenario, pace, client = self.scenario, self.scenario.pace, self.order_system
        if client:
            self._repeat(client.act, scenario.order_gap, scenario.storm)
        self._repeat(self.callers.act, scenario.order_gap * (8 if client else 1), scenario.storm)
        self._repeat(self.market.trade, 2 * scenario.order_gap, scenario.storm)
        self._repeat(self._strike, scenario.fault_gap, scenario.storm)
        self._repeat(self.person.resolve_doubts, scenario.person_gap, scenario.storm)
        self._repeat(self.person.mind_the_gateway, pace, scenario.storm + 6 * pace)
        self._run_for(scenario.storm - self.timeline.time)
        self.uncount(self._faults.disarm())
        self._run_for(6 * pace)
        orders = self._settle()
        self.audit.doubts.leave_to_a_person()
        doubts = Counter(self.audit.doubts.endings)
        self._settle(with_person=True)
        statuses = Counter(str(order.status) for order in orders)
        heard = self.audit.client.counts if client else Counter()
        return Outcome(scenario, +self._struck, statuses, doubts, self.host.twin.counts, heard)

    def uncount(self, faults):
        self._struck.subtract(faults)

    def _strike(self):
        if not self.audit.awaits_sign:  # a fault could keep the venue's Logout from us
            fault = self._chance.choice(self.scenario.faults)
            self._struck[fault] += self._faults.strike(fault)

    def _repeat(self, action, mean_gap, end):
        def again():
            if self.timeline.time < end:
                action()
                self._repeat(action, mean_gap, end)

        self.timeline.after(self._chance.expovariate(1 / mean_gap), again)

    def _settle(self, with_person=False):
        """Let time pass until the store agrees with the venue. By `CALM_MAX`, it must."""
        longest = KRAKEN_CALM_MAX if self.scenario.rest_venue == "kraken-spot" else CALM_MAX
        step, end = self.scenario.pace, self.timeline.time + longest
        while True:
            self.person.mind_the_gateway()
            if with_person:
                self.person.resolve_doubts()
            if self.order_system:
                self.order_system.ask_after_restore()
            self._run_for(step)
            step = min(2 * step, 100)
            while self.scenario.is_clustered and self.host.engine and self.host.is_appending:
                self._run_for(0.001)  # its memory is ahead of its store
            try:
                require(self.host.engine and self.host.route.is_ready, "settles", "no session")
                orders = compare(self.scenario, self.audit, self.host, self.market)
                if self.order_system:
                    require(self.order_system.engine.is_logged_on, "settles", "no client")
                    self.audit.client.compare(orders)
                if self.scenario.is_clustered:
                    self.host.check_journals()
                if with_person:
                    check_all_settled(self.audit, orders)
            except Violation:
                if self.timeline.time >= end:
                    raise
            else:
                return orders

    def _run_for(self, seconds):
        timeline, host, market = self.timeline, self.host, self.market
        end = timeline.time + seconds
        while timeline.time < end:
            timeline.advance(min(timeline.next_time, host.deadline, market.deadline, end))
            if market.deadline <= timeline.time:
                market.do(market.fix.tick)
            if host.deadline <= timeline.time:
                host.turn()
            self._turns += 0.1 if self.scenario.is_clustered else 1  # nodes poll and renew
            require(self._turns < TURNS_MAX, "no spinning", timeline.time)


class _NoBugs(logging.Handler):
    """The gateway outlives a bug that a venue's message sets off, and only logs it."""

    def emit(self, record):
        raise Violation(f"no crash: {record.getMessage()}") from record.exc_info[1]


@contextmanager
def _cpu_limit():
    """For a turn that never ends."""

    def interrupt(*_):
        require(False, "no spinning", f"the run took {CPU_SECONDS_MAX} s")

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_MAX)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def simulate(
    seed,
    profile=None,
    inspect=None,
    is_clustered=False,
    has_drop_copy=False,
    has_client=False,
    is_quoting=False,
):
    """Raises `Violation`. `inspect` sees the world at the end."""
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None)
        # Runs are short, so the indexes and checkpoints must come early to be tested at all.
        stack.enter_context(mock.patch.object(store, "UNINDEXED_POSITIONS_MAX", 150))
        stack.enter_context(mock.patch.object(store, "CHECKPOINT_AFTER", (2, 8, 32)[seed // 3 % 3]))
        # Both nodes always come back, though later than anyone would wait.
        stack.enter_context(mock.patch.object(member, "CHECK_IN_LEASES", inf))
        log, handler = logging.getLogger("fixsafe"), _NoBugs(logging.ERROR)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        stack.enter_context(_cpu_limit())
        modes = is_clustered, has_drop_copy, has_client, is_quoting
        world = World(seed, profile, Path(stack.enter_context(folder)), *modes)
        stack.callback(world.host.close)
        if inspect:
            stack.callback(inspect, world)
        return world.run()
