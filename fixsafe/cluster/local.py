"""A node's own store beside the cluster's journal: founding that from it, or copying that into it.

One must be a prefix of the other. Otherwise the node is refused.
"""

from collections.abc import AsyncIterator, Iterator
from secrets import token_hex
from typing import NoReturn

from fixsafe.cluster.journal import (
    Agreement,
    Cluster,
    NoCluster,
    SharedJournal,
    SharedTurn,
    Surroundings,
)
from fixsafe.errors import ClusterError
from fixsafe.store.records import (
    FORMAT,
    AdjustmentEntry,
    ClusterEntry,
    Entry,
    ForeignEntry,
    Leadership,
    ManagerEntry,
    Membership,
    OrderEntry,
    decode_row,
)
from fixsafe.store.store import Store
from fixsafe.store.tables import holds, unpack, verified

_START_FIRST = "To keep its orders, stop all nodes, and start it first, under another cluster.name"
_CHECK_DATABASE = (
    "Check the connection string. If the database is lost, stop all nodes and run `fixsafe "
    "cluster leave`"
)
_REFILL = "Move its data_dir away, and it fills itself from the cluster"


def check_format(cluster: Cluster, name: str) -> None:
    if cluster.format != FORMAT:
        raise ClusterError(
            f"cluster {name} has a journal of format {cluster.format}, and this fixsafe has "
            f"format {FORMAT}; upgrade fixsafe on this node"
        )


async def _entries(journal: SharedJournal) -> AsyncIterator[Entry]:
    after = 0
    while turns := await journal.turns_from(after + 1):
        for key, value in (row for turn in turns for row in turn.rows):
            after = unpack(key)
            for _, entry in decode_row(after, verified(after, value)):
                yield entry


class LocalJournal:
    def __init__(
        self,
        store: Store,
        shared: SharedJournal,
        surroundings: Surroundings,
        cluster_name: str,
        url: str,
        sessions: str | None,
    ) -> None:
        """`sessions` are those of the node's `Agreement`. A command has none."""
        self.node = f"{url}#{store.identity:x}"
        self._store, self._shared, self._around = store, shared, surroundings
        self._cluster_name, self._url, self._sessions = cluster_name, url, sessions

    @property
    def _has_joined(self) -> bool:
        """A store that was about to found a cluster has not."""
        own, leader = self.membership, self._store.view.index.summary.leader
        return bool(own and leader and leader.cluster == own.cluster)

    @property
    def membership(self) -> Membership | None:
        membership = self._store.membership
        return None if membership is None or membership.has_left else membership

    def last_leader(self, cluster: Cluster) -> Leadership | None:
        leader = self._store.view.index.summary.leader
        return leader if leader and leader.cluster == cluster.id else None

    def _has_keys_for(self, cluster: Cluster) -> bool:
        return self._sessions == cluster.agreement.sessions and self._store.has_keys

    def turns(self, after: int, checksum: bytes) -> Iterator[SharedTurn]:
        for rows, is_archived in self._store.turns(after):
            turn = SharedTurn.after(checksum, rows, is_archived)
            checksum = turn.checksum
            yield turn

    # Founding a cluster

    async def found(self, ours: Agreement | None, has_seen_it: bool) -> None:
        """Also if PostgreSQL loses it as we watch. At a start, the database may be wrong."""
        if self._has_joined and not (has_seen_it and ours):
            raise NoCluster(
                f"cluster.postgres: this database has no cluster {self._cluster_name}, of which "
                f"this node is part. {_CHECK_DATABASE}"
            )
        agreement = ours or Agreement("", "")
        await self._shared.create(self._own_cluster_id(), agreement, self._store.position)

    def _own_cluster_id(self) -> str:
        if not self.membership:
            self._around.before_founding()
            checksum = b""
            for turn in self.turns(0, checksum):
                checksum = turn.checksum
            self._store.join(Membership(token_hex(16), self._cluster_name, checksum))
        assert self.membership
        return self.membership.cluster

    async def replace_if_keyless(self, cluster: Cluster, ours: Agreement | None) -> bool:
        """An empty node came first, and has taken no order. True if it is worth looking again."""
        own = self.membership
        if self._has_joined or (own and own.cluster == cluster.id) or cluster.is_fenced:
            return False
        if cluster.format != FORMAT or cluster.floor > cluster.position:
            return False
        if not (ours and self._has_keys_for(cluster)):
            return False
        halt = ""
        async for entry in _entries(self._shared):
            match entry:
                case OrderEntry() | AdjustmentEntry() | ForeignEntry(alert=True):
                    return False  # a foreign fill may be of this node's order, and must be kept
                case ManagerEntry(state=state):  # only a person's halt goes on
                    halt = state.halt.reason if state.halt and not state.is_behind else ""
        cluster_id = self._own_cluster_id()
        await self._shared.replace(cluster, cluster_id, ours, self._store.position, halt)
        return True

    # Whether the store belongs to the cluster

    def check_name(self) -> None:
        if (own := self.membership) and own.name != self._cluster_name:
            raise ClusterError(
                f"cluster.name: this node has a store of another cluster, named {own.name}. Use "
                f"that name; or to start a new cluster from it, first run `fixsafe cluster leave`"
            )

    async def check_store(self, cluster: Cluster) -> None:
        name, own, store = self._cluster_name, self.membership, self._store
        check_format(cluster, name)
        if cluster.is_fenced:
            raise ClusterError(
                f"a node has left cluster {name} and trades alone, so its journal is out of date. "
                "Give that node a new cluster.name, then start this one with that name and an "
                "empty data_dir"
            )
        if own and own.cluster == cluster.replaces and not store.has_keys:
            store.clear()
            self._around.announce(
                f"a node with orders has started cluster {name} anew, so the node at {self._url}, "
                "which had none, now copies its journal"
            )
        if store.position and not (own and own.cluster == cluster.id):
            keep = _CHECK_DATABASE if self._has_joined else _START_FIRST
            whose = (
                "of another cluster of that name" if self._has_joined else "that is no part of it"
            )
            refusal = NoCluster(
                f"cluster {name} has a journal, and this node has a store {whose}. {keep}. To keep "
                f"the cluster's orders instead: {_REFILL}"
            )
            await self._refuse(cluster, refusal)
        if store.position and store.position == cluster.position:
            await self._check_checksum(cluster, cluster.checksum)

    async def _refuse(self, cluster: Cluster, refusal: ClusterError) -> NoReturn:
        """The cluster trades this node's sessions, and would place its keys' orders again."""
        if self._has_keys_for(cluster):
            await self._shared.request_halt(
                f"the node {self.node} was refused, and may have keys that this cluster lacks, "
                "whose orders would be placed again; its log has the next step"
            )
            refusal.args = (f"{refusal}. The cluster is told to halt, as it may lack these keys",)
        raise refusal

    async def _check_checksum(self, cluster: Cluster, checksum: bytes | None) -> None:
        if not (self.membership and self.membership.checksum == checksum):
            refusal = ClusterError(
                f"this node's journal has forked from that of cluster {self._cluster_name}: "
                f"PostgreSQL lost turns that this node has, and others were written since. Keep a "
                f"copy of this store, since `fixsafe order list` shows orders there that the "
                f"cluster may have forgotten, and check those with the venue. {_REFILL}"
            )
            await self._refuse(cluster, refusal)

    async def check_prefix(self, cluster: Cluster) -> None:
        """By rows, since an archive takes away what checksums cover. A fork begins with a term."""
        own = self._store.last_row(cluster.position)
        after = unpack(own[0]) - 1 if own else 0
        while after < cluster.position and (turns := await self._shared.turns_from(after + 1)):
            all_rows = (row for turn in turns for row in turn.rows)
            rows = [row for row in all_rows if after < unpack(row[0]) <= cluster.position]
            has_own = own is None or after >= unpack(own[0]) or own in rows
            if not has_own or any(holds(row, ClusterEntry) for row in rows if row != own):
                await self._check_checksum(cluster, None)
            after = turns[-1].position

    # Copying

    async def fetch(self, cluster: Cluster) -> None:
        store, turns = self._store, await self._shared.turns_from(self._store.position)
        if store.position and turns:
            last = turns.pop(0)
            is_same_turn = last.position == store.position
            await self._check_checksum(cluster, last.checksum if is_same_turn else None)
        for is_archived in (True, False):
            if some := [turn for turn in turns if turn.is_archived == is_archived]:
                membership = Membership(cluster.id, self._cluster_name, some[-1].checksum)
                store.copy([row for turn in some for row in turn.rows], is_archived, membership)
