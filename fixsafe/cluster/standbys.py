"""What a leader says of its standbys: once when none could take over, and again when one can."""

from fixsafe.cluster.journal import Cluster, differences

_MISSING = "is missing, so it could not take over now; see `fixsafe cluster status`"
_LAGS = "lags, so it could not take over now; see `fixsafe cluster status`"
_OTHER = (
    "has other {} than the leader, and would take over with them; give both the same, and run "
    "`fixsafe reload` on each"
)


class StandbyWatch:
    def __init__(self, own_name: str, lease: float, now: float) -> None:
        self._own_name, self._lease = own_name, lease
        self._wanted, self._due = 0, now + lease  # each must have this position by then
        self._known: set[str] = set()  # the URLs of those that have been seen alive
        self._troubles: dict[str, str] = {}  # by URL; "" stands for all
        self._others: dict[str, str] = {}  # by URL: in what each differed at the last check

    def check(
        self, cluster: Cluster, now: float, digests: tuple[str, ...] = ()
    ) -> list[tuple[str, bool]]:
        """Alerts, and whether each is over. One lags if it lacks what was committed a lease ago."""
        others = [peer for peer in cluster.peers if peer.name != self._own_name]
        alive = {peer.url: peer for peer in others if peer.silent_for <= self._lease}
        self._known |= alive.keys()
        if now < self._due:
            return []
        earlier = self._others  # a reload has a lease to reach all nodes
        self._others = {url: differences(digests, peer.digests) for url, peer in alive.items()}
        troubles = {
            url: _OTHER.format(w) for url, w in self._others.items() if w and earlier.get(url)
        }
        troubles |= dict.fromkeys(self._known - alive.keys(), _MISSING)
        troubles |= {url: _LAGS for url, peer in alive.items() if peer.position < self._wanted}
        if not self._known:
            troubles[""] = _MISSING
        self._wanted, self._due = cluster.position, now + self._lease
        before, self._troubles = self._troubles, troubles
        begun = (f"{_standby(url)} {w}" for url, w in troubles.items() if before.get(url) != w)
        ended = (f"{_standby(url)} keeps up" for url in before.keys() - troubles.keys())
        all_clears = [(text, True) for text in ended if alive.keys() - troubles.keys()]
        return [(text, False) for text in begun] + all_clears


def _standby(url: str) -> str:
    return f"the standby at {url}" if url else "a standby"
