"""The journal that a cluster shares, as its nodes see it. `postgres.py` has the SQL."""

from hashlib import blake2b
from typing import Protocol

from msgspec import Struct, msgpack

from fixsafe.errors import ClusterError
from fixsafe.instant import Instant
from fixsafe.store.tables import Row, unpack

_decode_rows = msgpack.Decoder(list[Row]).decode


class Unreachable(Exception):
    """A statement got no clear answer, so it may or may not have taken effect."""


class Refused(Unreachable):
    """The server is up, and turns these credentials away."""


class NoCluster(ClusterError):
    """The server is up, and has no cluster of this name, or not this node's."""


class SharedTurn(Struct, array_like=True):
    """One turn's rows, exactly as LMDB has them."""

    position: int  # of its last entry
    checksum: bytes  # of the whole journal up to there
    data: bytes
    is_archived: bool = False  # its messages are gone, though the checksum still covers them

    @classmethod
    def after(cls, checksum: bytes, rows: list[Row], is_archived: bool = False) -> "SharedTurn":
        data = msgpack.encode(rows)
        running = blake2b(checksum + data, digest_size=16).digest()
        return cls(unpack(rows[-1][0]), running, data, is_archived)

    @property
    def rows(self) -> list[Row]:
        return _decode_rows(self.data)


class Agreement(Struct, frozen=True):
    """What all nodes must have in common."""

    sessions: str  # their names and counterparties
    tokens: str  # a digest, or empty for a node that serves no API
    digests: tuple[
        str, ...
    ] = ()  # of what a reload changes; a node may differ in these for a while


def differences(ours: tuple[str, ...], theirs: tuple[str, ...]) -> str:
    """In words, by two nodes' `digests`. What either lacks does not count."""
    kinds = zip(("limits", "schedules", "tokens"), ours, theirs, strict=False)
    return " and ".join(kind for kind, one, other in kinds if one and other and one != other)


class Peer(Struct, frozen=True):
    """A node, as it last described itself."""

    name: str
    url: str
    position: int
    silent_for: float = 0.0
    seen_at: float = 0.0
    digests: tuple[str, ...] = ()


class Backend(Struct, frozen=True):
    system: str  # PostgreSQL's system identifier
    timeline: str  # it changes when a replica takes over
    is_synchronous: bool
    uptime: float

    @property
    def origin(self) -> tuple[str, str]:
        return self.system, self.timeline


class Cluster(Struct, frozen=True):
    """Its row, read in one statement. Times are seconds by PostgreSQL's clock."""

    id: str
    format: int
    agreement: Agreement
    term: int
    holder: str | None  # of the lease; None once it was given up in good order
    url: str | None  # the holder's
    expires_at: float
    position: int
    checksum: bytes
    floor: int  # some node has the journal up to here, so no node with less may lead
    idle_for: float | None  # since the last turn was prepared; None if nobody vouched for that
    has_restarted: bool  # since the last turn; or it is another server
    is_restored: bool  # the last turn came from a dump, or nobody vouched for it
    archived_to: int
    is_fenced: bool  # a node has left with the journal, and trades alone
    replaces: str | None  # the ID of a cluster of this name that had no keys
    halt_request: str  # the reason, from a node that cannot commit
    server: Backend
    peers: tuple[Peer, ...]
    clock: float  # when it was read

    @property
    def expires_in(self) -> float:
        return self.expires_at - self.clock

    @property
    def is_intact(self) -> bool:
        """The server shows no sign that it could have lost a commit."""
        return not (self.has_restarted or self.is_restored)


class SharedJournal(Protocol):
    """Each method is one statement, and may raise `Unreachable`."""

    async def read(self, me: Peer | None = None) -> Cluster | None:
        """Also leaves a sign of life from `me`."""

    async def create(self, cluster_id: str, agreement: Agreement, floor: int) -> None:
        """Does nothing if the name is taken."""

    async def replace(
        self, seen: Cluster, cluster_id: str, agreement: Agreement, floor: int, halt: str
    ) -> None:
        """Begin anew, unless the journal has grown since `seen`. The old lease runs out unused."""

    async def request_halt(self, reason: str) -> None: ...

    async def turns_from(self, position: int) -> list[SharedTurn]:
        """A few megabytes, beginning with the turn that ends at this position or next after it."""

    async def claim(
        self, seen: Cluster, holder: str, me: Peer, term: int, agreement: Agreement
    ) -> Cluster | None:
        """Take the lease, if it is free or `holder`'s own, and nothing has changed since `seen`."""

    async def renew(self, holder: str, tokens: str) -> Cluster | None:
        """A commit that is waited for, so all before it are safe. None if the lease is gone.

        Unless `tokens` is empty, it becomes that of the cluster's `Agreement`.
        """

    async def append(
        self, holder: str, after: int, turns: list[SharedTurn], prepared_at: float | None
    ) -> bool:
        """Only under the lease, which it renews, and only if the journal ends at `after`.

        With `prepared_at`, the leader vouches that no turn is missing, or that it has halted.
        """

    async def resign(self, holder: str, is_orderly: bool) -> None: ...


class Surroundings(Protocol):
    """All else that a node needs of the world."""

    def now(self) -> Instant: ...

    async def sleep(self, seconds: float) -> None: ...

    def on_outage(self, cause: str | None) -> None:
        """PostgreSQL cannot be reached, or with None, can be again."""

    def announce(self, text: str) -> None:
        """An alert that needs no commit."""

    def before_founding(self) -> None:
        """The store is about to become a new cluster's journal."""
