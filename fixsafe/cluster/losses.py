"""Whether PostgreSQL may have lost turns that another node has acted on.

A server that was restarted looks just like one that was put back, and a store cannot tell that
another node has led since. A leader stores each turn before it acts on it, though. So nothing is
lost if every other node checks in, and has no more than this one.
"""

from math import inf

from fixsafe.cluster.journal import Cluster
from fixsafe.store.records import Leadership

DOWN_AFTER_SECONDS = 0.5  # of silence; a standby that runs gives several signs in that time


class LossWatch:
    def __init__(self, own_name: str) -> None:
        self._own_name = own_name
        self.since = inf  # when the journal came into doubt
        self.unheard: list[str] = []  # the nodes that may have more of it
        # As of this process's last renewal, if PostgreSQL then stopped answering within the lease.
        self.before_outage: Cluster | None = None
        self._were_up: set[str] = set()  # just before that outage, or since
        self.lease_ends = -inf  # of this process. Until then, no other term can have begun.
        self._signs: dict[str, float] | None = None  # each node's first, which may be an old one

    def start_over(self) -> None:
        """The next answer may come from another server."""
        self._signs = None

    def mind_outage_as_leader(self, renewed: Cluster | None) -> None:
        self.before_outage, self._were_up = renewed, set()

    def look(self, cluster: Cluster, last: Leadership | None, position: int, now: float) -> None:
        """`last` and `position` are those of this node's store."""
        if last is None or (position <= cluster.position and _has_every_commit(cluster, last)):
            self.since, self.unheard, self._signs = inf, [], None
            self.before_outage, self.lease_ends = None, -inf
            return
        if self._signs is None:
            self.since, self._signs = now, {}
        heard = {
            peer.name
            for peer in cluster.peers
            if peer.seen_at != self._signs.setdefault(peer.name, peer.seen_at)
            and cluster.position <= peer.position <= position  # with less, it may yet prove forked
        }
        known = {*last.nodes, *(peer.name for peer in cluster.peers)}
        if before := self.before_outage:  # a server that is put back forgets who has been up
            down_since = before.clock - DOWN_AFTER_SECONDS
            self._were_up |= {peer.name for peer in cluster.peers if peer.seen_at > down_since}
        if now < self.lease_ends:
            known.clear()
        elif before and _is_as_left(cluster, before, position):
            # So an outage of the standby and a crash of PostgreSQL need not stop a leader.
            known = self._were_up
        self.unheard = sorted(known - heard - {self._own_name})


def _is_as_left(cluster: Cluster, before: Cluster, position: int) -> bool:
    """The same server is back, with the leader's last turn and its last renewal."""
    is_same = (cluster.holder, cluster.server.origin) == (before.holder, before.server.origin)
    has_all = position <= cluster.position and cluster.expires_at >= before.expires_at
    return is_same and has_all and not cluster.is_restored


def _has_every_commit(cluster: Cluster, last: Leadership) -> bool:
    """It is the server that took the last turn, or was then a replica that had to take it too."""
    if cluster.is_intact:
        return True
    server = cluster.server
    is_promoted = last.system == server.system and last.timeline != server.timeline
    was_running = server.uptime > (cluster.idle_for or inf)  # a backup is started later
    return last.is_synchronous and is_promoted and was_running and not cluster.is_restored
