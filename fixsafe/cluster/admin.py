"""What commands do in PostgreSQL with no lease: describing a cluster, and freeing its space."""

from contextlib import aclosing
from typing import Literal

from msgspec import Struct

from fixsafe.cluster import setup
from fixsafe.cluster.journal import Cluster, SharedTurn, Unreachable
from fixsafe.cluster.local import check_format
from fixsafe.config.settings import Config
from fixsafe.errors import ClusterError, NotFound
from fixsafe.store.reader import open_reader
from fixsafe.store.records import MessagesEntry
from fixsafe.store.tables import holds, last_number, membership_of

_AWAITED_LEASES = 10  # an archive leaves alone what a node that was seen this lately still needs


class NodeStatus(Struct):
    url: str
    role: Literal["leader", "standby", "missing"]
    behind: int  # journal entries
    silent_seconds: float


class ClusterStatus(Struct):
    name: str
    term: int
    leader: str | None
    position: int
    is_fenced: bool
    is_synchronous: bool
    nodes: list[NodeStatus]


async def status(config: Config) -> ClusterStatus:
    settings = setup.settings_of(config)
    async with aclosing(setup.make_journal(config)) as journal:
        try:
            cluster = await journal.read()
        except Unreachable as error:
            raise setup.out_of_reach(error) from None
    if cluster is None:
        raise NotFound(f"there is no cluster {settings.name} yet; `fixsafe run` starts it")
    leader = leader_of(cluster)
    nodes = [NodeStatus(leader, "leader", 0, 0.0)] if leader else []
    for peer in cluster.peers:
        if peer.url != leader:
            is_missing = peer.silent_for > settings.lease
            behind, silent = max(cluster.position - peer.position, 0), round(peer.silent_for, 1)
            nodes.append(
                NodeStatus(peer.url, "missing" if is_missing else "standby", behind, silent)
            )
    flags = cluster.is_fenced, cluster.server.is_synchronous
    return ClusterStatus(settings.name, cluster.term, leader, cluster.position, *flags, nodes)


def leader_of(cluster: Cluster) -> str | None:
    return cluster.url if cluster.expires_in > 0 else None


async def free_archived(config: Config) -> None:
    """Take out of PostgreSQL the messages that this node has archived. Checksums stay."""
    with open_reader(config.data_dir) as reader, reader.snapshot(with_indexes=False) as store:
        own, end = membership_of(store.txn), last_number(store.txn, store.tables.kept)
        position = last_number(store.txn, store.tables.journal) or end
    if own is None or own.has_left:
        return
    patience = _AWAITED_LEASES * setup.settings_of(config).lease
    async with aclosing(setup.make_journal(config)) as journal:
        try:
            cluster = await journal.read()
            if cluster is None or cluster.id != own.cluster:
                return
            check_format(cluster, own.name)
            if own.checksum not in (turn.checksum for turn in await journal.turns_from(position)):
                raise ClusterError(
                    "this node's messages are archived, but its journal is not the cluster's, so "
                    "PostgreSQL keeps its messages. Start the node, which mends that or says how"
                )
            awaited = (peer for peer in cluster.peers if peer.silent_for < patience)
            needed = (peer.position for peer in awaited if peer.url != leader_of(cluster))
            after, end = cluster.archived_to, min(end, cluster.position - 1, *needed)
            while turns := [t for t in await journal.turns_from(after + 1) if t.position <= end]:
                await journal.archive(list(map(_without_messages, turns)))
                after = turns[-1].position
            await journal.vacuum()
        except Unreachable as error:
            raise setup.out_of_reach(error) from None


def _without_messages(turn: SharedTurn) -> SharedTurn:
    rest = SharedTurn.after(b"", [row for row in turn.rows if not holds(row, MessagesEntry)])
    return SharedTurn(turn.position, turn.checksum, rest.data, is_archived=True)
