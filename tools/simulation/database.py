"""PostgreSQL as a cluster's nodes see it: statements that are slow, lost, or of unknown outcome."""

from bisect import bisect_left
from operator import attrgetter

from msgspec.structs import replace

from fixsafe.cluster.journal import Backend, Cluster, Unreachable
from fixsafe.store.records import FORMAT
from tools.simulation.network import LATENCY

TURNS_AT_ONCE = 40


class Pause:
    """Awaiting it lets this many seconds of the timeline pass."""

    def __init__(self, seconds):
        self.seconds = seconds

    def __await__(self):
        yield self.seconds


class Database:
    """Each method down to `resign` is one statement of `fixsafe/cluster/postgres.py`."""

    def __init__(self, timeline, lease):
        self._timeline, self.lease = timeline, lease
        self.down_until, self.turns, self.on_commit = 0.0, [], {}  # callbacks, by a turn's data
        self._row, self._peers, self._expires_at, self._prepared_at = None, {}, 0.0, None
        self._granted = None, 0.0
        self.run = 0  # of the server. No connection or statement outlasts one.

    def was_granted_to(self, holder):
        """A server that is put back forgets a lease, but no node may claim one before it ends."""
        return self._granted[0] == holder and self._timeline.time < self._granted[1]

    def _grant(self):
        self._expires_at = self._timeline.time + self.lease
        self._granted = self._row.holder, self._expires_at
        return self.read()

    def _is_held_by(self, holder):
        return self._row.holder == holder and self._timeline.time < self._expires_at

    def read(self, me=None):
        time = self._timeline.time
        if self._row is None:
            return None
        signs = self._peers.values()
        peers = tuple(replace(one, silent_for=time - at, seen_at=at) for one, at in signs)
        if me:
            self._peers[me.url] = me, time
        idle_for = None if self._prepared_at is None else time - self._prepared_at
        return replace(
            self._row,
            expires_at=self._expires_at,
            is_restored=idle_for is None,
            idle_for=idle_for,
            peers=peers,
            clock=time,
        )

    def create(self, cluster_id, agreement, floor):
        lease, journal = (0, None, None, 0.0), (0, b"", floor, None, False, False, 0, False)
        server = Backend("system", "timeline", is_synchronous=False, uptime=1e6)
        self._row = self._row or Cluster(
            cluster_id, FORMAT, agreement, *lease, *journal, None, "", server, (), 0.0
        )

    def turns_from(self, position):
        first = bisect_left(self.turns, position, key=attrgetter("position"))
        return self.turns[first : first + TURNS_AT_ONCE]

    def claim(self, seen, holder, me, term, agreement):
        row = self._row
        is_free = self._timeline.time >= self._expires_at or row.holder == holder
        if not is_free or (row.term, row.checksum) != (seen.term, seen.checksum):
            return None
        floor = max(row.floor, me.position)
        self._row = replace(row, term=term, holder=holder, url=me.url, floor=floor)
        return self._grant()

    def renew(self, holder, tokens=""):
        if not self._is_held_by(holder):
            return None
        return self._grant()

    def append(self, holder, after, turns, prepared_at):
        if self._row.position != after or not self.renew(holder):
            return False
        self.turns += turns
        end = {"position": turns[-1].position, "checksum": turns[-1].checksum}
        self._row = replace(self._row, has_restarted=False, **end)
        self._prepared_at = prepared_at
        self.on_commit.pop(turns[-1].data, bool)()
        return True

    def resign(self, holder, is_orderly):
        if self._row.holder == holder:
            self._row, self._expires_at = replace(self._row, holder=None), 0.0
            self._granted = None, 0.0

    def snapshot(self):
        return self._row, dict(self._peers), self._expires_at, self._prepared_at, list(self.turns)

    def restart(self, snapshot):
        """It has the same identifier and timeline, whatever it has lost."""
        row, self._peers, self._expires_at, self._prepared_at, self.turns = snapshot
        self._row, self.run = replace(row, has_restarted=True), self.run + 1


class Link:
    """One node's `SharedJournal`."""

    def __init__(self, timeline, chance, database):
        self._timeline, self._chance, self._database = timeline, chance, database
        self.cut_until, self._server_run = 0.0, database.run
        self.mishap = None  # for the next append or claim: "lost", "unanswered" or "late"

    def __getattr__(self, name):
        async def statement(*arguments):
            return await self._run(name, arguments)

        return statement

    @property
    def _is_up(self):
        is_back = self._timeline.time >= max(self.cut_until, self._database.down_until)
        return is_back and self._server_run == self._database.run

    def _execute_late(self, run, execute, arguments):
        if run == self._database.run:
            execute(*arguments)

    async def _run(self, name, arguments):
        chance, timeout = self._chance, self._database.lease / 3
        execute, mishap = getattr(self._database, name), None
        if name in ("append", "claim"):
            mishap, self.mishap = self.mishap, None
        await Pause(chance.expovariate(4 / LATENCY))
        if mishap == "late":  # the server gets it after the node has given up on it
            delay = chance.uniform(0, 2 * timeout)
            self._timeline.after(delay, self._execute_late, self._server_run, execute, arguments)
        elif self._is_up and mishap != "lost":
            result = execute(*arguments)
            await Pause(chance.expovariate(4 / LATENCY))
            if self._is_up and not mishap:
                return result
        await Pause(chance.choice((0, timeout)))
        self._server_run = self._database.run
        raise Unreachable("no answer")
