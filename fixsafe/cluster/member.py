"""A node's part in the cluster: following the journal, taking the lease, and appending under it.

It has no clock or connection of its own, so the simulation runs this very code.
"""

from collections.abc import Awaitable, Callable, Iterable
from math import inf
from secrets import token_hex
from typing import NamedTuple

from fixsafe.cluster.journal import (
    Agreement,
    Cluster,
    Peer,
    SharedJournal,
    SharedTurn,
    Surroundings,
    Unreachable,
)
from fixsafe.cluster.local import LocalJournal
from fixsafe.cluster.losses import LossWatch
from fixsafe.errors import ClusterError, NotLeader
from fixsafe.instant import Instant
from fixsafe.store.records import (
    Leadership,
    Membership,
)
from fixsafe.store.store import Batch, Store

POLL_SECONDS, RETRY_SECONDS = 0.1, 0.2
GRACE_SECONDS = 3.0  # after an outage of PostgreSQL, in which the last leader has the first claim
CHECK_IN_LEASES = 10  # for which a node waits for the others, if PostgreSQL may have lost turns
RENEWALS_AS_US_MAX = 4  # a command on this machine, or a late statement, makes a few
CLAIMS_BEFORE_ALERT = 3
UPLOAD_BYTES_MAX = 1 << 20  # in one statement
_LEASE_SHARE = 0.99  # no two clocks run at quite the same rate


class Takeover(NamedTuple):
    leadership: Leadership
    before: Leadership | None  # by the journal
    idle_for: float | None  # since the journal's last turn, if PostgreSQL's clock can tell
    is_orderly: bool  # the last leader is known to have closed its connections
    may_be_behind: bool  # PostgreSQL may have lost turns that no running node has
    digests: tuple[str, ...]  # of this node's configuration
    revoked: tuple[str, ...] = ()  # fingerprints of the tokens that it dropped as a standby


def _urls(names: Iterable[str]) -> str:
    return ", ".join(name.rpartition("#")[0] for name in names)


def describe_change(before: Leadership, after: Leadership) -> tuple[str, bool]:
    """Within a term; and whether it deserves an alert."""
    if (before.server, before.is_synchronous) != (after.server, after.is_synchronous):
        return "PostgreSQL's server or its replication has changed", True
    if before.nodes != after.nodes:
        return f"the cluster's nodes are {_urls(after.nodes)}", False
    if before.halt_request != after.halt_request:
        return "a node that was refused has asked for a halt", False
    return "PostgreSQL was restarted or restored, and has the whole journal", False


class Member:
    def __init__(
        self,
        store: Store,
        journal: SharedJournal,
        surroundings: Surroundings,
        cluster_name: str,
        url: str,
        lease: float,
        agreement: Agreement | None,
    ) -> None:
        """A command has no `agreement`: it trades on no session, and is no peer of the nodes."""
        self.cluster: Cluster | None = None  # as last seen
        sessions = agreement.sessions if agreement else None
        self._local = LocalJournal(store, journal, surroundings, cluster_name, url, sessions)
        self.name = self._local.node
        self._store, self._journal, self._around = store, journal, surroundings
        self._cluster_name, self._url, self._lease = cluster_name, url, lease
        self.agreement = agreement
        self._outdated: Agreement | None = None  # the cluster's, if this node is to replace it
        self._holder = token_hex(16)
        self._renewed: Instant | None = None  # when we sent the last renewal that succeeded
        self._claims_from = self._grace_ends = self._announced = -inf
        self._losses = LossWatch(self.name)
        self._has_appended = False  # in this term
        self._vouches = True  # a command waits for nobody, and leaves a doubt to the nodes
        self._server_lead = 0.0  # of PostgreSQL's clock over our monotonic one, at most
        self._failures = self._failed_claims = 0  # in a row
        self._renewals_as_us = 0  # by another process, under this node's url

    @property
    def seconds_left(self) -> float:
        """Of the lease. Any thread may ask."""
        renewed = self._renewed
        return self._lease * _LEASE_SHARE - self._around.now().since(renewed) if renewed else 0.0

    @property
    def digests(self) -> tuple[str, ...]:
        return self.agreement.digests if self.agreement else ()

    @property
    def _me(self) -> Peer:
        return Peer(self.name, self._url, self._store.position, digests=self.digests)

    # Standing by

    async def follow(self) -> Takeover:
        """Copy each turn into the store, until this node has the lease and the whole journal."""
        self._renewed = None
        while True:
            try:
                if takeover := await self.step():
                    return takeover
            except Unreachable as error:
                await self._mind_outage(error)

    async def step(self) -> Takeover | None:
        cluster = await self.look()
        if 0 < cluster.position < self._store.position:
            await self._local.check_prefix(cluster)
        if self._is_url_taken(cluster) and not self._store.position:
            pass  # it may yet be refused, and must then leave no store behind
        elif self._store.position < cluster.position:
            await self._local.fetch(cluster)
            if self._store.position < cluster.position or cluster.expires_in <= 0:
                return None
        elif self._may_claim(cluster):
            return await self._claim(cluster)
        await self._around.sleep(POLL_SECONDS)
        return None

    async def look(self) -> Cluster:
        """Raises `ClusterError` if this node has no place in the cluster."""
        self._local.check_name()
        cluster = await self._journal.read(self._me if self.cluster and self.agreement else None)
        while cluster is None or await self._local.replace_if_keyless(cluster, self.agreement):
            if cluster is None:
                await self._local.found(self.agreement, has_seen_it=bool(self.cluster))
            cluster = await self._journal.read()
        await self._local.check_store(cluster)
        self._check_agreement(cluster)
        self._check_url(cluster)
        self._mind_contact()
        now = self._around.now().monotonic
        self._losses.look(cluster, self._local.last_leader(cluster), self._store.position, now)
        self.cluster = cluster
        if cluster.expires_in > 0 and cluster.holder != self._holder:
            self._failed_claims = 0
        return cluster

    def _check_agreement(self, cluster: Cluster) -> None:
        """One node may bring a new configuration, while all others are stopped."""
        ours, theirs = self.agreement, cluster.agreement
        others = [one for one in cluster.peers if one.name != self.name]
        is_alone = cluster.expires_in <= 0 and all(one.silent_for > self._lease for one in others)
        if is_alone and self._store.position and not self.cluster:
            self._outdated = theirs
        if ours is None or theirs == self._outdated or not theirs.sessions:
            return
        if ours.sessions != theirs.sessions:
            raise ClusterError(
                f"sessions: cluster {self._cluster_name} has {theirs.sessions}, and this node has "
                f"{ours.sessions}. Give all nodes the same. To change them, stop all nodes for "
                f"{self._lease:g} s"
            )
        # A node that runs already may differ, as a reload reaches one after the other.
        if ours.tokens and theirs.tokens not in ("", ours.tokens) and not self.cluster:
            raise ClusterError(
                "this node's API tokens differ from the cluster's. Give all nodes the same. To "
                "change them, first run `fixsafe reload` on the leader"
            )

    def _is_url_taken(self, cluster: Cluster) -> bool:
        is_held = cluster.expires_in > 0 and cluster.holder != self._holder
        return is_held and cluster.url == self._url

    def _check_url(self, cluster: Cluster) -> None:
        """The lease of this node's own last run is not renewed, so it soon runs out."""
        is_taken = self._is_url_taken(cluster)
        is_renewed = self.cluster and cluster.expires_at > self.cluster.expires_at
        self._renewals_as_us = self._renewals_as_us + bool(is_renewed) if is_taken else 0
        if self.agreement and self._renewals_as_us > RENEWALS_AS_US_MAX:
            raise ClusterError(
                f"cluster.url: another node leads as {self._url}; give each node its own address"
            )

    # Taking over

    def _may_claim(self, cluster: Cluster) -> bool:
        now, last = self._around.now().monotonic, self._local.last_leader(cluster)
        if now < self._claims_from or self._store.position < cluster.floor:
            return False
        if cluster.expires_in > 0 and cluster.holder != self._holder:
            return False
        if self._losses.unheard and self.agreement and self._awaits_others(cluster, now):
            return False
        if last is None or last.node == self.name:
            return True
        if self._losses.since < inf:
            return now >= self._losses.since + GRACE_SECONDS
        return cluster.holder is None or now >= self._grace_ends

    def _awaits_others(self, cluster: Cluster, now: float) -> bool:
        since, patience = self._losses.since, CHECK_IN_LEASES * self._lease
        if self._announced < since <= now - self._lease:
            self._announced = since
            self._around.announce(
                f"PostgreSQL was restarted or restored, so the node at {self._url} waits for "
                f"{_urls(self._losses.unheard)}, which may have later orders. Start that within "
                f"{patience - self._lease:g} s, or the cluster starts halted, as a restored store"
            )
        running = (peer for peer in cluster.peers if abs(peer.silent_for) < self._lease)
        return now < since + patience or any(p.position > self._store.position for p in running)

    async def _claim(self, seen: Cluster) -> Takeover | None:
        store, last = self._store, self._local.last_leader(seen)
        term = max(seen.term, last.term if last else 0) + 1
        ours = self.agreement or seen.agreement
        agreement = Agreement(ours.sessions, ours.tokens or seen.agreement.tokens)
        sent = self._around.now()
        try:
            cluster = await self._journal.claim(seen, self._holder, self._me, term, agreement)
        except Unreachable as error:
            self._mind_failed_claim(error)
            raise
        self._failed_claims = 0
        if cluster is None:
            return None
        self._renewed, self._has_appended = sent, False
        self._take_reading(cluster, sent)
        is_lost_meanwhile = bool(last) and seen.is_intact and not cluster.is_intact
        may_be_behind = bool(self._losses.unheard) or is_lost_meanwhile
        self._vouches = bool(self.agreement) or not may_be_behind
        if not await self._upload(cluster):
            self._renewed = None
            return None
        if not store.position:
            store.join(Membership(cluster.id, self._cluster_name, cluster.checksum))
        leadership = self.leadership(cluster)
        has_same_clock = last and last.server == leadership.server
        is_timed = has_same_clock and cluster.position == store.position
        is_orderly = seen.holder in (None, self._holder)
        idle_for = cluster.idle_for if is_timed else None
        return Takeover(leadership, last, idle_for, is_orderly, may_be_behind, self.digests)

    def _mind_failed_claim(self, error: Unreachable) -> None:
        """PostgreSQL answers each look meanwhile, so no outage is announced."""
        self._failed_claims += 1
        if self._failed_claims == CLAIMS_BEFORE_ALERT:
            self._around.announce(
                f"no node leads, and the node at {self._url} cannot take the lease: {error}. Look "
                "for a lock on fixsafe_clusters, or a synchronous replica that is down"
            )

    def _take_reading(self, cluster: Cluster, sent: Instant) -> None:
        self.cluster, self._server_lead = cluster, cluster.clock - sent.monotonic

    def leadership(self, cluster: Cluster) -> Leadership:
        server, last = cluster.server, self._local.last_leader(cluster)
        nodes = {self.name, *(peer.name for peer in cluster.peers if peer.url != self._url)}
        halt = cluster.halt_request
        if not self.agreement:  # a command leaves both to the next leader
            nodes, halt = ({self.name, *last.nodes}, last.halt_request) if last else (nodes, "")
        on = *server.origin, server.is_synchronous
        return Leadership(
            cluster.id, cluster.term, self.name, self._url, *on, tuple(sorted(nodes)), halt
        )

    async def _upload(self, cluster: Cluster) -> bool:
        """Put in what PostgreSQL lacks: a first node's store, or a tail that it has lost."""
        after, turns, size = cluster.position, [], 0
        for turn in self._local.turns(cluster.position, cluster.checksum):
            turns.append(turn)
            size += len(turn.data)
            if is_last := turn.position == self._store.position:
                assert self._local.membership
                turn.checksum = self._local.membership.checksum  # it covers what was archived since
            if is_last or size >= UPLOAD_BYTES_MAX:
                sent = self._around.now()
                if not await self._journal.append(self._holder, after, turns, None):
                    return False
                after, turns, size, self._renewed = turn.position, [], 0, sent
        return True

    # Leading. Each of these raises `NotLeader` once the lease is gone.

    async def append(self, batch: Batch, prepared: Callable[[], float]) -> None:
        """Returns once PostgreSQL surely has the turn. `prepared` says how long ago it was."""
        after, own = self._store.position, self._local.membership
        assert own
        turn = SharedTurn.after(own.checksum, batch.rows)
        # Dated here, since a statement that arrives late would make its orders seem younger.
        prepared_at = self._around.now().monotonic - prepared()
        while not await self._under_lease(
            lambda: self._journal.append(self._holder, after, [turn], self._date(prepared_at))
        ):
            cluster = await self.renew()
            if cluster.checksum == turn.checksum:
                break
            if cluster.checksum != own.checksum:
                raise self._step_down("PostgreSQL has lost the end of the journal")
        self._has_appended = True
        batch.membership = Membership(own.cluster, own.name, turn.checksum)

    def _date(self, monotonic: float) -> float | None:
        return monotonic + self._server_lead if self._vouches else None

    async def renew(self) -> Cluster:
        async def renewed() -> bool:
            sent, tokens = self._around.now(), self.agreement.tokens if self.agreement else ""
            if not (cluster := await self._journal.renew(self._holder, tokens)):
                raise self._step_down("PostgreSQL says that its lease is over")
            self._take_reading(cluster, sent)
            return True

        while not await self._under_lease(renewed):
            pass
        assert self.cluster
        return self.cluster

    async def _under_lease(self, statement: Callable[[], Awaitable[bool]]) -> bool:
        """False if it failed, or may have."""
        self.check_lease()
        sent = self._around.now()
        try:
            has_succeeded = await statement()
        except Unreachable as error:
            await self._mind_outage(error)
            return False
        self._mind_contact()
        if has_succeeded and self._renewed:
            self._renewed = max(self._renewed, sent, key=lambda at: at.monotonic)
            self._losses.before_outage = None
        return has_succeeded

    def check_lease(self) -> None:
        if self.seconds_left <= 0:
            raise self._step_down(f"it could not renew its lease of {self._lease:g} s")

    def _step_down(self, why: str) -> NotLeader:
        if self._has_appended and (left := self.seconds_left) > 0:
            self._losses.lease_ends = self._around.now().monotonic + left
        self._renewed = None
        return NotLeader(f"this node no longer leads: {why}")

    async def resign(self, is_orderly: bool = True) -> None:
        """Call once nothing can leave any more. Others have the first claim for a while."""
        self._renewed, self._claims_from = None, self._around.now().monotonic + GRACE_SECONDS
        self._losses = LossWatch(self.name)
        try:
            await self._journal.resign(self._holder, is_orderly)
        except Unreachable as error:
            await self._mind_outage(error)

    # Outages

    async def _mind_outage(self, error: Unreachable) -> None:
        self._losses.start_over()
        if self._has_appended and self.seconds_left > 0:
            self._losses.mind_outage_as_leader(self.cluster)
        self._failures += 1
        if self._failures == 2:  # one is only a connection that has broken
            self._around.on_outage(str(error))
        await self._around.sleep(RETRY_SECONDS if self._failures > 1 else 0)

    def _mind_contact(self) -> None:
        if self._failures > 1:
            self._grace_ends = self._around.now().monotonic + GRACE_SECONDS
            self._around.on_outage(None)
        self._failures = 0
