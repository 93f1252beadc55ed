"""A gateway's whole run: alone, or in a cluster, where it stands by between its terms as leader."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from functools import partial
from typing import TYPE_CHECKING

from fixsafe.cluster import setup
from fixsafe.cluster.journal import Agreement, Cluster, Refused, Unreachable, differences
from fixsafe.cluster.member import Member, Takeover, describe_change
from fixsafe.cluster.standbys import StandbyWatch
from fixsafe.config.settings import Config
from fixsafe.config.tokens import Token
from fixsafe.errors import ClusterError, ConfigError, NotLeader, Unavailable, WrongState
from fixsafe.gateway import offline
from fixsafe.gateway.driver import Driver, log_out
from fixsafe.gateway.reloading import InForce, read_again, read_first
from fixsafe.gateway.revocations import Revocations
from fixsafe.instant import Instant
from fixsafe.monitoring.alerts import Alerts
from fixsafe.orders.views import ClusterInfo, Reload
from fixsafe.store.narration import tell_reload
from fixsafe.store.records import AlertEntry, ClusterEntry, Leadership, ReloadEntry
from fixsafe.store.store import Store

if TYPE_CHECKING:
    from fixsafe.cluster.postgres import Postgres

COLLECTION_THRESHOLD = 20_000  # new objects; Python 3.11 has 700
ANSWERS_SECONDS_MAX = 2.0  # for which a handover waits for the venue's open answers
RENEWAL_SECONDS_MAX = 1.0
FENCE_PAUSE_SECONDS = 2.0

log = logging.getLogger("fixsafe")


class Node:
    """A gateway that runs alone: it leads from its start to its end."""

    def __init__(self, in_force: InForce, store: Store) -> None:
        self.in_force, self.store = in_force, store
        self.alerts = Alerts(store.reader, self.config.data_dir, self.config.alerts, in_force.sinks)
        self.on_tokens: Callable[[Sequence[Token]], object] = bool  # after each reload
        self.revocations = Revocations(store, in_force.fingerprints)
        self._driver: Driver | None = None
        self._reloading = asyncio.Lock()

    @property
    def config(self) -> Config:
        return self.in_force.config

    @property
    def driver(self) -> Driver:
        """Raises `NotLeader` on a standby."""
        assert self._driver
        return self._driver

    @property
    def info(self) -> ClusterInfo:
        return ClusterInfo("leader", 0, self.config.api.url, 0)

    async def leading(self) -> Driver:
        return self.driver

    async def stopped(self) -> None:
        """Waits until the node ends, and raises the cause if it failed."""
        await self.driver.stopped()

    async def show_life(self) -> None:
        await self.driver.next_commit(or_empty_turn=True)

    async def hand_over(self) -> ClusterInfo:
        raise WrongState("this gateway runs alone, so there is nobody to hand over to")

    async def reload(self, who: str | None, may_stand_by: bool = False) -> Reload:
        """A caller who leaves must not part the journaled step from the rest."""
        return await asyncio.shield(self._reload(who, may_stand_by))

    async def _reload(self, who: str | None, may_stand_by: bool) -> Reload:
        async with self._reloading:
            new, done = await asyncio.to_thread(read_again, self.in_force)
            agreement = await asyncio.to_thread(self._agreement_of, new)
            if may_stand_by and self.info.role == "standby":
                log.warning("%s", tell_reload(done, who))
            else:
                tokens = self.revocations.changes(new.fingerprints)
                entry = ReloadEntry(time.time(), 0, who, done, agreement.digests, *tokens)
                await self.driver.call(partial(self.driver.engine.reload, new.plans, entry), bool)
            self.in_force = new
            self.revocations.reloaded(new.fingerprints)
            self.alerts.reconfigure(new.config.alerts, new.sinks)
            self.on_tokens(new.tokens)
            await self._agree(agreement)
            return done

    def check_knows_tokens(self) -> None:
        """Raises `NotLeader` if a token that this node does not know may yet be valid."""

    def _agreement_of(self, in_force: InForce) -> Agreement:
        return Agreement("", "")

    async def _agree(self, agreement: Agreement) -> None:
        """A node that runs alone has nobody to tell."""

    def alert_failed_reload(self, cause: str) -> None:
        headline = "a reload has failed, so the configuration is as it was"
        if self.info.role == "standby":
            self.alerts.announce("reload", f"on a standby, {headline}: {cause}")
        else:
            text = f"{headline}: {cause}"
            self.driver.note(AlertEntry(time.time(), 0, "reload", False, headline, text))

    def _make_driver(self, cluster: tuple[Member, Takeover] | None) -> Driver:
        plans, clients = self.in_force.plans, self.in_force.clients
        return Driver(self.store, plans, self.alerts, cluster=cluster, clients=clients)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        driver = self._driver = self._make_driver(None)
        if driver.failure:
            raise driver.failure
        try:
            yield
        finally:
            await log_out(driver, self.alerts.close)


class ClusterNode(Node):
    """It is its `Member`'s surroundings."""

    def __init__(self, in_force: InForce, store: Store, journal: "Postgres") -> None:
        """Without tokens it serves no API, and ends with its first term."""
        super().__init__(in_force, store)
        settings, self._url = setup.settings_of(self.config), setup.own_url(self.config)
        self._lease, self._stays = settings.lease, bool(in_force.tokens)
        agreement = self._agreement_of(in_force)
        self._member = Member(
            store, journal, self, settings.name, self._url, self._lease, agreement
        )
        self._changed = asyncio.Event()  # a term has begun or ended
        self._is_handing_over = False
        self._leadership: Leadership | None = None  # as journaled, or about to be
        self.is_connected = True  # to PostgreSQL

    @property
    def driver(self) -> Driver:
        if self._driver and self._leads:
            return self._driver
        leader = self.info.leader
        where = f"ask the leader, {leader}" if leader else "no node leads now, so try again shortly"
        raise NotLeader(f"this node stands by; {where}", leader)

    @property
    def _leads(self) -> bool:
        is_running = self._driver is not None and not self._driver.ended.is_set()
        return is_running and not self._is_handing_over and self._member.seconds_left > 0

    @property
    def info(self) -> ClusterInfo:
        if not (cluster := self._member.cluster):
            return ClusterInfo("standby", 0, None, 0)
        if self._leads:
            return ClusterInfo("leader", cluster.term, self._url, 0)
        is_led = self.is_connected and cluster.expires_in > 0 and cluster.url != self._url
        behind = max(cluster.position - self.store.position, 0)
        return ClusterInfo("standby", cluster.term, cluster.url if is_led else None, behind)

    async def leading(self) -> Driver:
        while not self._leads:
            await self._next_change()
        await self.driver.taken_over()
        return self.driver

    async def _next_change(self) -> None:
        if self._task.done():
            await self.stopped()
            raise Unavailable("the gateway has stopped")
        self._changed.clear()
        await self._changed.wait()

    async def stopped(self) -> None:
        await asyncio.wait([self._task])
        if not self._task.cancelled():  # as it is by an ordinary stop of a standby
            self._task.result()

    async def show_life(self) -> None:
        """A turn may wait for PostgreSQL, and the lease already bounds that."""
        await asyncio.sleep(0)

    async def hand_over(self) -> ClusterInfo:
        driver = self.driver
        cluster = await self._member.renew()
        others = (peer for peer in cluster.peers if peer.name != self._member.name)
        if not any(peer.silent_for < self._lease for peer in others):
            raise WrongState("no standby is running; `fixsafe cluster status` lists the nodes")
        await asyncio.shield(self._end_term(driver))
        with suppress(TimeoutError):
            async with asyncio.timeout(self._lease):
                while self.info.leader is None:
                    await asyncio.sleep(0.02)
        return self.info

    def check_knows_tokens(self) -> None:
        if not self._leads and "tokens" in self._differences:
            raise NotLeader("this node stands by, with other tokens than the leader's", None)

    @property
    def _differences(self) -> str:
        return differences(self._member.digests, self.store.view.index.summary.digests)

    def _agreement_of(self, in_force: InForce) -> Agreement:
        return setup.agreement_of(in_force.config, in_force.plans, in_force.tokens, in_force.values)

    async def _agree(self, agreement: Agreement) -> None:
        self._member.agreement = agreement
        if self._leads:  # so that a node which starts right now can have the new tokens
            with suppress(Unavailable, ClusterError):
                await self._member.renew()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            await setup.try_thrice(self._member.look)
            if self.alerts.is_announced("postgres"):  # by the last run
                self.on_outage(None)
        except Unreachable as error:
            if isinstance(error, Refused) or not self.store.membership:
                raise setup.out_of_reach(error) from None
        self._task = asyncio.create_task(self._take_turns())
        self._task.add_done_callback(lambda _: self._changed.set())
        try:
            yield
        finally:
            self._stays = False
            if self._driver:
                await self._end_term(self._driver)
                await asyncio.wait([self._task], timeout=self._lease / 3)
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    # A term

    async def _take_turns(self) -> None:
        while True:
            log.info("standing by in cluster %s", setup.settings_of(self.config).name)
            driver = await self._lead(await self._up_to_date(await self._member.follow()))
            has_lost_lease = isinstance(driver.failure, NotLeader)
            if has_lost_lease:
                self.alerts.announce("cluster", f"{driver.failure}; its connections are closed")
            else:
                await self._member.resign()
            if not self._stays or (driver.failure and not has_lost_lease):
                return await driver.stopped()
            self.store.reload()

    async def _up_to_date(self, takeover: Takeover) -> Takeover:
        """This node may have missed a reload, and its file may have what the last leader had."""
        if self._differences:
            try:
                await self.reload("a takeover", may_stand_by=True)
            except ConfigError as error:
                self.alert_failed_reload(str(error))
        return takeover._replace(digests=self._member.digests, revoked=self.revocations.hand_in())

    async def _lead(self, takeover: Takeover) -> Driver:
        """Returns once the driver has stopped."""
        driver = self._driver = self._make_driver((self._member, takeover))
        self._is_handing_over, self._leadership = False, takeover.leadership
        self._changed.set()
        renewing = asyncio.create_task(self._keep_lease(driver))
        try:
            while not driver.ended.is_set():
                with suppress(TimeoutError, Unavailable):
                    driver.check_running()
                    await asyncio.wait_for(driver.ended.wait(), self._member.seconds_left)
        finally:
            renewing.cancel()
            driver.stop()
            self._driver = None
        return driver

    async def _keep_lease(self, driver: Driver) -> None:
        standbys = StandbyWatch(self._member.name, self._lease, time.monotonic())
        try:
            while True:
                await asyncio.sleep(min(self._lease / 4, RENEWAL_SECONDS_MAX))
                cluster = await self._renew(driver)
                for text, is_over in standbys.check(
                    cluster, time.monotonic(), self._member.digests
                ):
                    driver.note(AlertEntry(time.time(), 0, "standby", is_over, text, text))
        except Exception as error:
            driver.stop(error)

    async def _renew(self, driver: Driver) -> Cluster:
        """Journals what has changed. Any turn also vouches for a server that was restarted."""
        cluster = await self._member.renew()
        before = self._leadership
        after = self._leadership = self._member.leadership(cluster)
        if before and (before != after or not cluster.is_intact):
            entry = ClusterEntry(time.time(), 0, *describe_change(before, after), after)
            driver.queue_input(partial(driver.engine.note_leadership, before, entry))
        return cluster

    async def _end_term(self, driver: Driver) -> None:
        """Take no more calls, let the venue answer what is open, and log out."""
        self._is_handing_over = True
        with suppress(Unavailable, ClusterError, TimeoutError):  # a successor may have just joined
            async with asyncio.timeout(RENEWAL_SECONDS_MAX):
                await self._renew(driver)
                await driver.call(lambda _: None, lambda _: None)
        with suppress(Unavailable):
            await driver.until(lambda: not driver.awaits_answers, ANSWERS_SECONDS_MAX)
        await log_out(driver)

    # What the member needs

    def now(self) -> Instant:
        return Instant(time.monotonic(), time.time())

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def on_outage(self, cause: str | None) -> None:
        self.is_connected = cause is None
        if cause is None:
            self.alerts.announce(
                "postgres", f"the node at {self._url} reaches PostgreSQL again", is_over=True
            )
        else:
            self.alerts.announce(
                "postgres",
                f"the node at {self._url} cannot reach PostgreSQL, and without it sends nothing, "
                "not even a cancel",
                cause,
            )

    def announce(self, text: str) -> None:
        self.alerts.announce("cluster", text)

    def before_founding(self) -> None:
        offline.prepare_to_found(self.store)


@asynccontextmanager
async def open_node(config: Config, tokens: Sequence[Token] = ()) -> AsyncIterator[Node]:
    """`tokens` are those of the API which it serves."""
    in_force = read_first(config, tokens)
    async with AsyncExitStack() as held:
        journal = None
        if config.cluster:
            journal = await held.enter_async_context(aclosing(setup.make_journal(config)))
        store = held.enter_context(offline.open_store(config))
        held.enter_context(_rare_collections())
        if journal is None:
            node = Node(in_force, store)
        elif offline.has_left(store, config):
            node = Node(in_force, store)
            held.callback(asyncio.create_task(_fence(journal, store)).cancel)
        else:
            node = ClusterNode(in_force, store, journal)
        held.push_async_callback(node.alerts.close)
        await held.enter_async_context(node.running())
        yield node


async def _fence(journal: "Postgres", store: Store) -> None:
    """A node that has left its cluster keeps the others from leading, as soon as it can."""
    assert store.membership
    while True:
        with suppress(Unreachable, ClusterError, ConfigError):
            await journal.fence(store.membership.cluster)
            log.info("this node has left cluster %s, which is fenced", store.membership.name)
            return
        await asyncio.sleep(FENCE_PAUSE_SECONDS)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A turn's objects are in no cycles, and are gone before a collection this rare visits them."""
    before = gc.get_threshold()[0]
    is_raised = 0 < before < COLLECTION_THRESHOLD
    gc.set_threshold(COLLECTION_THRESHOLD if is_raised else before)
    try:
        yield
    finally:
        if is_raised and gc.get_threshold()[0] == COLLECTION_THRESHOLD:
            gc.set_threshold(before)
