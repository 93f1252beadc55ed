"""Two nodes on one journal. The real `Member` follows, claims and appends; the turn is the same."""

import shutil
from contextlib import suppress
from math import inf

from msgspec import msgpack

from fixsafe.cluster.journal import Agreement
from fixsafe.cluster.losses import DOWN_AFTER_SECONDS
from fixsafe.cluster.member import Member
from fixsafe.errors import NotLeader
from fixsafe.instant import Instant
from fixsafe.store.records import ClusterEntry
from fixsafe.store.store import Store
from fixsafe.store.tables import unpack
from tools.simulation import client_link
from tools.simulation.database import Database, Link, Pause
from tools.simulation.host import Host
from tools.simulation.violation import require

FAULTS = (
    "machine lost",
    "node paused",
    "leader frozen in a turn",
    "cut off from PostgreSQL",
    "PostgreSQL down",
    "PostgreSQL restarted",
    "PostgreSQL put back",
    "append of unknown outcome",
    "handover",
)
# These are one machine's.
NOT_IN_A_CLUSTER = ("old copy", "changed host", "lookup of another account", "reboot", "clock step")
_FREEZES = ("before the append", "after the append", "after the last check of its lease")


class Node(Host):
    def __init__(self, timeline, chance, scenario, folder, market, audit, cluster):
        folder.mkdir()
        self._cluster, self._database = cluster, cluster.database
        self.link = Link(timeline, chance, cluster.database)
        self.paused_until, self.freezes = 0.0, None
        self._life = self._term = self.member = None  # tokens: a task ends with its own
        self.is_appending = False
        super().__init__(timeline, chance, scenario, folder, market, audit)
        self.twin.consider_starting = lambda *_: None
        self.skew = chance.uniform(-0.5, 0.5) * scenario.skew_max
        self._boot, self.booted_at = chance.getrandbits(31), -chance.uniform(100, 10_000)

    # Tasks

    def _spawn(self, coroutine, lasts):
        def resume():
            if not lasts():
                coroutine.close()
            elif self._timeline.time < self.paused_until:
                self._timeline.at(self.paused_until, resume)
            else:
                with suppress(StopIteration):
                    self._timeline.after(coroutine.send(None), resume)

        self._timeline.after(0, resume)

    def _in_this_term(self, coroutine):
        async def until_deposed():
            try:
                await coroutine
            except NotLeader:
                self._stand_by()

        term = self._term
        self._spawn(until_deposed(), lambda: self._term is term or coroutine.close())

    # Standing by, and leading

    def start(self):
        if self.session != self._configured:
            self._configure()
        self.store, self._life = Store(self.data_dir, is_clustered=True), object()
        names = "desk", self._folder.name, self._database.lease, Agreement("venue", "")
        self.member = Member(self.store, self.link, _Around(self), *names)
        self._follow()

    def _follow(self, resigns=False):
        async def follow():
            if resigns:
                await self.member.resign()
            takeover = await self.member.follow()
            require(not takeover.may_be_behind, "no needless stop", "a node has all turns")
            is_whole = self.store.position >= self._cluster.spoken_to
            require(is_whole, "a leader has every turn", self._folder.name)
            self._term, self.is_appending, self._cluster.leader = object(), False, self
            self._start_engine(takeover)
            self._in_this_term(self._keep_lease())

        life = self._life
        self._spawn(follow(), lambda: self._life is life)

    async def _keep_lease(self):
        while True:
            await Pause(self._database.lease / 4)
            cluster = await self.member.renew()
            leadership, last = self.member.leadership(cluster), self.last_leadership
            if leadership != last or not cluster.is_intact:
                entry = ClusterEntry(self.now.utc, 0, "a change", False, leadership)
                self.call(lambda engine, now, entry=entry: engine.notes.append(entry))

    @property
    def last_leadership(self):
        return self.store.view.index.summary.leader

    def _stand_by(self, resigns=False):
        self._term = self.engine = self.route = self.dies = None
        self._drop_calls()
        self.store.reload()
        self._follow(resigns)

    def hand_over(self):
        if self._scenario.client:
            self.submit("leave", session=client_link.NAME)
        self.submit("leave")
        self._in_this_term(self._resign_once_logged_out())

    async def _resign_once_logged_out(self):
        give_up_at = self._timeline.time + 3
        while self.route.is_linked and self._timeline.time < give_up_at:
            await Pause(0.05)
        self._stand_by(resigns=True)

    def close(self):
        self._life = self._term = None
        self.paused_until = 0.0
        super().close()

    # The turn

    @property
    def deadline(self):
        if self.engine is None:
            return inf
        lease_ends = self._timeline.time + self.member.seconds_left + 1e-6
        due = lease_ends if self.is_appending else min(super().deadline, lease_ends)
        return max(due, self.paused_until)

    def turn(self):
        if self.member.seconds_left <= 0:
            self._stand_by()
            return
        prepared = self._prepare()
        if not prepared.turn.batch:
            self._finish(prepared)
        elif self.dies == "before commit":
            self._die(prepared.calls)
        else:
            self.is_appending, self._calls_in_turn = True, prepared.calls
            self._in_this_term(self._append(prepared))

    async def _append(self, prepared):
        turn, began = prepared.turn, self._timeline.time
        self._database.on_commit[msgpack.encode(turn.batch.rows)] = lambda: self.audit.committed(
            turn
        )
        await self._freeze("before the append")
        await self.member.append(turn.batch, lambda: self._timeline.time - began)
        await self._freeze("after the append")
        while not self.store.append(turn.batch):
            self.store.grow()
        self.member.check_lease()
        self._cluster.spoken_to = unpack(turn.batch.rows[-1][0])
        if self.freezes == _FREEZES[2] and self.transport.connection:
            await self._speak_late(turn)
        is_leader = self._database.was_granted_to(self.member._holder)
        require(is_leader, "only the leader speaks", self._folder.name)
        self.is_appending, self._calls_in_turn = False, []
        self._release(prepared)

    async def _freeze(self, moment):
        if self.freezes == moment:
            self.freezes = None
            self.pause()
            await Pause(0)

    async def _speak_late(self, turn):
        """No check can rule this out: it wakes with committed bytes in hand, and writes them."""
        self.freezes, connection = None, self.transport.connection
        self.pause(at_least=self._database.lease)
        outputs = dict(turn.outputs)
        to_client = outputs.pop(client_link.NAME, None)
        if data := b"".join(data for output in outputs.values() for data in output.data):
            self._timeline.at(self.paused_until, connection.up.write, data)
        if to_client and to_client.data and self.port.connection:
            write = self.port.connection.down.write
            self._timeline.at(self.paused_until, write, b"".join(to_client.data))
        await Pause(0)
        raise NotLeader("it was frozen")

    def pause(self, at_least=0.0):
        seconds = at_least + self._chance.uniform(0, 2.5) * self._database.lease
        self.paused_until = max(self.paused_until, self._timeline.time + seconds)


class _Around:
    def __init__(self, node):
        self._node = node

    def now(self):
        timeline = self._node._timeline
        return Instant(timeline.time - self._node.booted_at, timeline.utc + self._node.skew)

    async def sleep(self, seconds):
        await Pause(seconds * self._node._database.lease)  # short leases have short pauses

    def on_outage(self, cause):
        pass

    def announce(self, text):
        pass

    def before_founding(self):
        pass


class TwoNodes:
    """To callers, faults and checkers it is one host: the node that led last."""

    def __init__(self, timeline, chance, scenario, folder, market, audit):
        self.database = Database(timeline, scenario.pace * chance.choice((0.3, 1.0)))
        self._timeline, self._chance = timeline, chance
        self.spoken_to, self._snapshot = 0, None
        parts = timeline, chance, scenario
        self.nodes = [Node(*parts, folder / name, market, audit, self) for name in "ab"]
        self.leader = self.nodes[0]

    def __getattr__(self, name):
        return getattr(self.leader, name)

    @property
    def dies(self):
        return self.leader.dies

    @dies.setter
    def dies(self, moment):
        self.leader.dies = moment

    @property
    def deadline(self):
        return min(node.deadline for node in self.nodes)

    def turn(self):
        min(self.nodes, key=lambda node: node.deadline).turn()

    def close(self):
        for node in self.nodes:
            node.close()

    def disarm(self):
        """Returns the faults that were still waiting for their moment."""
        waiting = []
        for node in self.nodes:
            waiting += ["leader frozen in a turn"] * bool(node.freezes)
            waiting += ["append of unknown outcome"] * bool(node.link.mishap)
            node.freezes = node.link.mishap = node.dies = None
        return waiting

    def strike(self, fault):
        chance, time, leader = self._chance, self._timeline.time, self.leader
        node = leader if chance.random() < 0.7 else chance.choice(self.nodes)
        until = time + chance.uniform(0, 2.5) * self.database.lease
        is_awake = node.store is not None and time >= node.paused_until
        match fault:
            case "machine lost" if node.store and self._is_whole:
                node.crash(meanwhile=lambda: shutil.rmtree(node.data_dir))
            case "node paused" if is_awake:
                node.pause()
            case "leader frozen in a turn" if leader.engine and not leader.freezes:
                leader.freezes = chance.choice(_FREEZES)
            case "cut off from PostgreSQL":
                node.link.cut_until = max(node.link.cut_until, until)
            case "PostgreSQL down":
                self.database.down_until = max(self.database.down_until, until)
            case "PostgreSQL restarted" if self._is_whole and self._knows_both_nodes:
                self.database.restart(self.database.snapshot())
                self.database.down_until = max(self.database.down_until, until)
            case "PostgreSQL put back" if self._is_whole and self._knows_both_nodes:
                return self._put_back(until)
            case "append of unknown outcome" if not node.link.mishap:
                node.link.mishap = chance.choice(("lost", "unanswered", "late"))
            case "handover" if node.engine and is_awake:
                node.hand_over()
            case _:
                return False
        return True

    # A disk is never lost together with PostgreSQL's commits, so nothing calls for a halt.

    @property
    def _is_whole(self):
        cluster = self.database.read()
        return cluster is not None and cluster.is_intact

    @property
    def _knows_both_nodes(self):
        names = tuple(node.member.name for node in self.nodes)
        known = (node.store and node.last_leadership for node in self.nodes)
        return all(one and one.nodes == names for one in known)

    def _put_back(self, until):
        """Every other time, it only takes the snapshot. Half of the time the nodes restart too."""
        database, members = self.database, [node.member.name for node in self.nodes]
        if self._snapshot is None or self._snapshot[1] != members:
            self._snapshot = database.snapshot(), members
            return False
        # The audit counts a turn as stored once PostgreSQL has it, and a standby that alone has
        # one would fork, which calls for a halt.
        if self.leader.store.position < database.read().position:
            return False
        if self._would_leave_no_trace(self._snapshot[0]):
            return False
        database.restart(self._snapshot[0])
        database.down_until, self._snapshot = max(database.down_until, until), None
        if self._chance.random() < 0.5:
            for node in self.nodes:
                node.crash()
        return True

    def _would_leave_no_trace(self, snapshot):
        """As the manual says: the leader was down when the earlier one was cut off."""
        row, signs, expires_at, *_ = snapshot
        is_cut_off = any(self._timeline.time < node.link.cut_until for node in self.nodes)
        _, seen_at = signs.get(self.leader.member._url, (None, -inf))
        was_down = seen_at <= expires_at - self.database.lease - DOWN_AFTER_SECONDS
        return is_cut_off and was_down and row.url != self.leader.member._url

    def check_journals(self):
        """Each store is a prefix of the one journal, and the standby keeps up."""
        shared = [row for turn in self.database.turns for row in turn.rows]
        for node in self.nodes:
            require(node.store, "settles", "a node is down")
            own = [row for rows, _ in node.store.turns(0) for row in rows]
            require(own == shared[: len(own)], "a store is a prefix", node._folder.name)
            require(len(shared) - len(own) < 100, "the standby keeps up", len(shared) - len(own))
