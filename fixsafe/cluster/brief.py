"""A term of one turn, for a command that writes while no gateway runs."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fixsafe.cluster import setup
from fixsafe.cluster.member import Member, Takeover
from fixsafe.config.settings import Config
from fixsafe.errors import ClusterError, StoreBusy
from fixsafe.instant import Instant
from fixsafe.store.store import Batch, Store


class BriefTerm(NamedTuple):
    takeover: Takeover
    share: Callable[[Batch], None]  # appends to PostgreSQL
    fence: Callable[[], None]


class _Command:
    def now(self) -> Instant:
        return Instant(time.monotonic(), time.time())

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def on_outage(self, cause: str | None) -> None:
        pass

    def announce(self, text: str) -> None:
        pass

    def before_founding(self) -> None:
        raise ClusterError("this cluster has never run; `fixsafe run` starts it")


@contextmanager
def brief_term(config: Config, store: Store) -> Iterator[BriefTerm]:
    """Raises `StoreBusy` if a node leads, and `Unreachable`."""
    settings, journal = setup.settings_of(config), setup.make_journal(config)
    url = setup.own_url(config)
    member = Member(store, journal, _Command(), settings.name, url, settings.lease, None)
    with asyncio.Runner() as loop:
        try:
            takeover = loop.run(_take_lease(member, store))
            try:
                yield BriefTerm(
                    takeover,
                    lambda batch: loop.run(member.append(batch, float)),
                    lambda: loop.run(journal.fence(takeover.leadership.cluster)),
                )
            finally:
                loop.run(member.resign(takeover.is_orderly))
        finally:
            loop.run(journal.aclose())


async def _take_lease(member: Member, store: Store) -> Takeover:
    while True:
        cluster = await member.look()
        if cluster.expires_in > 0 and cluster.url:
            raise StoreBusy(f"the node at {cluster.url} leads the cluster; stop it first")
        if cluster.floor > max(cluster.position, store.position):
            raise ClusterError("another node has more of the journal; start that one first")
        if takeover := await member.step():
            return takeover
