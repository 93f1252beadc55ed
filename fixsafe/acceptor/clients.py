"""All of a gateway's FIX clients, as the turn sees them."""

from collections.abc import Collection, Mapping, Sequence
from math import inf

from fixsafe.acceptor.ids import ClientIds
from fixsafe.acceptor.pacing import Shares
from fixsafe.acceptor.passthrough import Passthrough
from fixsafe.acceptor.plan import ClientPlan
from fixsafe.acceptor.queue import ReportQueue
from fixsafe.acceptor.reporting import Reporter
from fixsafe.acceptor.route import ClientRoute
from fixsafe.acceptor.writing import ReportWriter
from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.settings import ClientConfig
from fixsafe.errors import ConfigError
from fixsafe.instant import Instant
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.state import Final, OrderRecord
from fixsafe.routes.route import Output, Transport
from fixsafe.store.records import ClientRecord, OtherEntry
from fixsafe.store.store import Store


class FixClients:
    """One that is no longer configured has no route, but its reports are kept for it."""

    def __init__(
        self,
        plans: Sequence[ClientPlan],
        records: dict[str, ClientRecord],
        manager: OrderManager,
        store: Store,
        now: Instant,
    ) -> None:
        self.routes: dict[str, ClientRoute] = {}
        self._manager, self._queues = manager, dict[str, ReportQueue]()
        self._reporters: dict[str, Reporter] = {}
        configured = {plan.config.name: plan for plan in plans}
        configs = {name: plan.config for name, plan in configured.items()}
        self._shares = Shares(configs, manager, now)
        for name in configs:
            claim_record(name, configs, records, manager.accounts)
        for name, record in records.items():
            plan = configured.get(name)
            queue = self._queues[name] = ReportQueue(name, record, store.view)
            reporter = self._reporters[name] = _make_reporter(
                name, plan, record, queue, manager, store, now
            )
            if plan:
                self.routes[name] = ClientRoute(plan, record, queue, reporter, now)

    def start(self, now: Instant) -> None:
        """Call after the manager's start. A command may have changed orders while none ran."""
        for route in self.routes.values():
            route.mind_disconnect(now)
            if self._manager.state.is_behind:
                route.record.sequence.distrust()
        for order in list(self._manager.by_key.values()):
            if order.relay:
                self._catch_up(order.relay.client, order, now)

    def read(self, has_calls: bool, now: Instant) -> None:
        if has_calls:
            self._shares.mind_request(None, now)
        for name, route in sorted(self.routes.items(), key=lambda item: item[1].unread_bytes):
            route.read(self._shares.of(name, route.is_busy, now), now)
            if route.has_asked:
                self._shares.mind_request(name, now)

    def finish(
        self, transports: Mapping[str, Transport], outputs: dict[str, Output], now: Instant
    ) -> list[OtherEntry]:
        """Call once nothing more will happen to an order in this turn. It adds to `outputs`."""
        reopened = set[str]()  # the clients of such orders, as by a bust
        for account in self._manager.each_account:
            for change in account.changes.values():
                if relay := change.order.relay:
                    self._catch_up(relay.client, change.order, now)
                    if change.state_before is Final and not change.order.end:
                        reopened.add(relay.client)
        entries: list[OtherEntry] = []
        for name, queue in self._queues.items():
            if route := self.routes.get(name):
                if name in reopened and route.state != "ready":
                    route.mind_disconnect(now)
                output = outputs[name] = route.finish(transports[name].has_room, now)
                entries += output.entries
            else:
                entries += queue.keep(False, now)
            entries += self._reporters[name].ids.end_turn(now)
        return entries

    def _catch_up(self, client: str, order: OrderRecord, now: Instant) -> None:
        try:
            self._reporters[client].catch_up(order, now)
        except Exception as error:  # or it would stop the gateway again at every start
            if client not in self.routes:
                raise
            self.routes[client].alert_bug(error, f"a report of order {order.key}", now)

    @property
    def deadline(self) -> float:
        return min([route.deadline for route in self.routes.values()], default=inf)


def claim_record(
    name: str,
    configured: Mapping[str, ClientConfig],
    records: dict[str, ClientRecord],
    sessions: Collection[str],
) -> ClientRecord:
    """ClOrdIDs are known under the client's name, so under another a resend would be placed."""
    if name in sessions:
        raise ConfigError(f"clients.{name}: this store has a session of that name; use another")
    identity = configured[name].identity
    for other, record in records.items():
        is_gone = other not in configured or configured[other].identity != record.identity
        if other != name and record.identity == identity and is_gone:
            raise ConfigError(
                f"clients.{name}: this store knows {identity} as clients.{other}, and has its "
                "ClOrdIDs under that name; keep it"
            )
    record = records.setdefault(name, ClientRecord(identity=identity))
    if record.identity != identity:
        record.sequence.start_over()
    record.version, record.identity = configured[name].settings.version, identity
    return record


def _make_reporter(
    name: str,
    plan: ClientPlan | None,
    record: ClientRecord,
    queue: ReportQueue,
    manager: OrderManager,
    store: Store,
    now: Instant,
) -> Reporter:
    dictionary, own = load_dictionary(record.version), plan and plan.config.settings
    run = f"{int(now.utc):x}.{store.position:x}"
    days = plan.config.schedule if plan and plan.config.settings.ids_restart else None
    return Reporter(
        ReportWriter(queue, dictionary, own.encoding if own else "utf-8", run),
        Passthrough(dictionary, own.report_tags if own else ()),
        ClientIds(name, days, store.view, manager),
        record,
        manager,
        store.log,
        store.view,
        plan.session.config.encoding if plan else "utf-8",
        has_secondary_exec_id=record.version != "fix42",
    )
