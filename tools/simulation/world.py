"""One run: a storm of faults and trading, a calm, and the reckoning."""

import random
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from tools.simulation import scenario
from tools.simulation.audit import Audit
from tools.simulation.faults import strike
from tools.simulation.host import Host
from tools.simulation.market import Market
from tools.simulation.reckoning import check_cancels, reckon
from tools.simulation.timeline import Timeline
from tools.simulation.traders import Traders
from tools.simulation.venues import at_venue
from tools.simulation.violation import require

CALM = 100
TURNS_MAX = 200_000
_IN_MEMORY = Path("/dev/shm")  # a sync costs nothing there


class World:
    def __init__(self, seed, venue, folder):
        self.chance = chance = random.Random(seed)
        self.scenario = scenario.draw(seed, chance)
        if venue:
            self.scenario = at_venue(venue, self.scenario, chance)
        self.timeline = timeline = Timeline(self.scenario.start_utc)
        self.market = Market(timeline, chance, self.scenario)
        self.audit = Audit(timeline, self.scenario, self.market)
        self.host = Host(timeline, chance, self.scenario, folder, self.market, self.audit)
        self.traders = Traders(timeline, chance, self.scenario.rules, self.host, self.audit)
        self.faults = Counter()
        self._turns = 0

    def run(self):
        self._repeat(self.traders.act, 0.7)
        self._repeat(self.market.trade, 1.5)
        self._repeat(lambda: self.traders.check_with_venue(self.market.venue), 15)
        self._repeat(self._strike, self.scenario.fault_gap)
        self._run_until(self.scenario.storm)
        self._calm_down()
        self._run_until(self.scenario.storm + CALM)
        if not self.scenario.loses_reports:
            check_cancels(self.audit, self.market.venue)
        # A report that the venue never made is missed until the next logon asks.
        self.market.do(self.market.venue.restart)
        self._run_until(self.scenario.storm + 1.3 * CALM)
        return reckon(self.scenario, self.audit, self.host, self.market.venue)

    def _repeat(self, action, mean_gap):
        def again():
            if self.timeline.time < self.scenario.storm:
                action()
                self._repeat(action, mean_gap)

        self.timeline.after(self.chance.expovariate(1 / mean_gap), again)

    def _strike(self):
        fault = self.chance.choice(self.scenario.faults)
        self.faults[fault] += strike(fault, self)

    def _calm_down(self):
        for waiting in self.market.venue.faults.clear():
            self.faults[waiting.replace("-", " ")] -= 1
        self.host.store.fails = self.host.dies_after_commit = False

    def _run_until(self, end):
        timeline, host, venue = self.timeline, self.host, self.market.venue
        while timeline.time < end:
            timeline.advance(min(timeline.next_time, host.deadline, venue.deadline, end))
            if venue.deadline <= timeline.time:
                self.market.do(venue.tick)
            if host.deadline <= timeline.time:
                host.turn()
            self._turns += 1
            require(self._turns < TURNS_MAX, "no spinning", timeline.time)


def simulate(seed, inspect=None, venue=None):
    """The faults struck and the orders' last statuses. `inspect` sees the world at the end."""
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None) as folder:
        world = World(seed, venue, Path(folder))
        with closing(world.host.store):
            try:
                return world.faults, world.run()
            finally:
                if inspect:
                    inspect(world)
