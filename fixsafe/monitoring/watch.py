"""Troubles that last: one alert when each begins, and an all-clear when it is over.

What has been raised is read from the store, so a restart repeats no alert and loses no all-clear.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from fixsafe.instant import Instant
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import Topic
from fixsafe.routes.route import Output, Route
from fixsafe.store.index import Summary
from fixsafe.store.records import AlertEntry

FLAPPING_DROPS = 4
CALM = 10  # times `down_after`: a link that has been up for so long starts with no drops

_OUTAGES: dict[Topic, str] = {
    "session": "cannot get ready",
    "logon": "has had its Logon refused",
    "stopped": "is stopped",
}

Entries = Iterator[AlertEntry]


@dataclass(slots=True)
class Uptime:
    since: float  # it has been up, or down
    is_up: bool = False
    why_down: str = ""
    drops: int = 0
    first_drop_at: float = 0.0
    longest_up: float = 0.0  # between those drops

    def see(self, is_up: bool, now: float, limit: float) -> None:
        if is_up == self.is_up:
            return
        if self.is_up and self.drops and now - self.since < CALM * limit:
            self.drops, self.longest_up = self.drops + 1, max(self.longest_up, now - self.since)
        elif self.is_up:
            self.drops, self.first_drop_at, self.longest_up = 1, now, 0.0
        self.is_up, self.since = is_up, now

    def is_steady(self, now: float, limit: float) -> bool:
        """One that keeps dropping must first outlast its habit, or each drop would page."""
        wait = min(max(limit, 2 * self.longest_up), CALM * limit) if self.drops > 1 else 0
        return self.is_up and now - self.since >= wait


class Watch:
    """It has no timer, as a gateway takes a turn every second."""

    def __init__(
        self,
        committed: Summary,
        routes: Mapping[str, Route],
        manager: OrderManager,
        down_after: Callable[[], float],
    ) -> None:
        self._raised, self._routes, self._manager = committed.raised, routes, manager
        self._down_after = down_after
        self._sessions: dict[str, Uptime] = {}
        self._lookups: dict[str, Uptime] = {}
        self._cancels: OrderedDict[int, tuple[float, OrderRecord]] = OrderedDict()  # oldest first
        self._is_first_turn = True

    def check(self, outputs: Mapping[str, Output], now: Instant) -> list[AlertEntry]:
        """Call at the end of each turn, with the orders' changes still in their accounts."""
        entries: list[AlertEntry] = []
        raised = self._raised
        if self._is_first_turn:
            self._is_first_turn = False
            entries += self._take_over(now)
        for name, route in self._routes.items():
            link, troubles = self._sessions.get(name), outputs[name].troubles
            if raised or troubles or route.state != "ready" or not (link and link.is_up):
                entries += self._check_route(name, route, dict(troubles), now)
        for account in self._manager.each_account:
            for change in account.changes.values():
                order = change.order
                if order.cancel or (raised and self._is_raised("doubt", order)):
                    entries += self._check_order(order, now)
        if self._cancels:
            entries += self._overdue_cancels(now)
        return entries

    def _take_over(self, now: Instant) -> Entries:
        for topic, name, order in sorted(self._raised):
            if not (order or name in self._routes):
                words = "is no longer in the configuration"
                texts = f"session {name} {words}", f"the session {words}"
                yield AlertEntry(now.utc, 0, topic, True, *texts, name, "disconnected")
        for account in self._manager.each_account:
            waiting = (one for one in account.live_orders() if one.pending == "cancel")
            self._cancels.update((one.number, (now.monotonic, one)) for one in waiting)

    # Sessions

    def _check_route(
        self, name: str, route: Route, troubles: dict[Topic, str], now: Instant
    ) -> Entries:
        if not route.is_leaving:
            yield from self._check_session(name, route, troubles, now)
            yield from self._check_lookup(name, route, troubles.get("lookup"), now)

    def _check_session(
        self, name: str, route: Route, troubles: dict[Topic, str], now: Instant
    ) -> Entries:
        raised = [topic for topic in _OUTAGES if (topic, name, 0) in self._raised]
        if route.is_resting:  # if it fails again in its next hours, that is news
            self._sessions.pop(name, None)
            words = "is closed" if route.state == "closed" else "was logged out by a person"
            yield from (_of_session(route, topic, True, words, "", now) for topic in raised)
            return
        link = self._sessions.setdefault(name, Uptime(now.monotonic))
        time, limit = now.monotonic, self._down_after()
        link.see(route.state == "ready", time, limit)
        if link.is_steady(time, limit):
            yield from (_of_session(route, one, True, "is ready again", "", now) for one in raised)
        if link.is_up:
            return
        if route.state != "connecting" or not link.why_down:
            link.why_down = route.reason or ""
        for topic, words in _OUTAGES.items():
            # A refusal or a stop is news even in an outage, as it will not pass by itself.
            is_known = bool(raised) if topic == "session" else topic in raised
            if topic in troubles and not is_known:
                yield self._outage(route, topic, words, troubles[topic], now)
        if raised or troubles.keys() & _OUTAGES:
            return
        if time - link.since >= limit:
            words = f"has not been ready for {limit:g} s"
            yield self._outage(route, "session", words, link.why_down, now)
        elif link.drops >= FLAPPING_DROPS and time - link.first_drop_at >= limit:
            words = f"keeps dropping ({link.drops} times in {time - link.first_drop_at:.0f} s)"
            yield self._outage(route, "session", words, link.why_down, now)

    def _outage(self, route: Route, topic: Topic, words: str, why: str, now: Instant) -> AlertEntry:
        config = route.plan.config
        if config.drop_copy_of:
            stake = f"it is the drop copy of {config.drop_copy_of}, so no order waits for it"
        else:
            stake = _what_waits(self._manager.accounts[config.name].live_orders())
        return _of_session(route, topic, False, f"{words} ({stake})", why, now)

    def _check_lookup(self, name: str, route: Route, trouble: str | None, now: Instant) -> Entries:
        is_raised = ("lookup", name, 0) in self._raised
        if not (trouble or is_raised):
            return
        link, limit = self._lookups.setdefault(name, Uptime(now.monotonic)), self._down_after()
        link.see(not route.is_lookup_down, now.monotonic, limit)
        if not is_raised:
            yield _of_session(route, "lookup", False, "has lost its lookup", trouble or "", now)
        elif link.is_steady(now.monotonic, limit):
            yield _of_session(route, "lookup", True, "has its lookup again", "", now)

    # Orders

    def _check_order(self, order: OrderRecord, now: Instant) -> Entries:
        if order.pending != "cancel":
            self._cancels.pop(order.number, None)
        elif order.number not in self._cancels:
            self._cancels[order.number] = now.monotonic, order
        if self._is_raised("doubt", order) and not order.is_in_doubt:
            yield _of_order(order, "doubt", True, "is no longer in doubt", "", now)
        if self._is_raised("cancel", order) and order.is_finished:
            yield _of_order(
                order, "cancel", True, "has ended, so its cancel waits no more", "", now
            )

    def _overdue_cancels(self, now: Instant) -> Entries:
        limit = self._down_after()
        while self._cancels and now.monotonic >= next(iter(self._cancels.values()))[0] + limit:
            _, (_, order) = self._cancels.popitem(last=False)
            if not self._is_raised("cancel", order):
                route = self._routes.get(self._manager.accounts[order.session].name)
                why = f"its session is {route.state if route else 'no longer configured'}"
                why += ". If it cannot wait, cancel the order at the venue"
                words = f"has a cancel that has waited for {limit:g} s"
                yield _of_order(order, "cancel", False, words, why, now)

    def _is_raised(self, topic: Topic, order: OrderRecord) -> bool:
        return (topic, order.session, order.number) in self._raised


def _of_session(
    route: Route, topic: Topic, is_over: bool, words: str, why: str, now: Instant
) -> AlertEntry:
    name, text = route.plan.config.name, ": ".join(filter(None, (f"the session {words}", why)))
    return AlertEntry(
        now.utc, 0, topic, is_over, f"session {name} {words}", text, name, route.state
    )


def _of_order(
    order: OrderRecord, topic: Topic, is_over: bool, words: str, why: str, now: Instant
) -> AlertEntry:
    headline = f"order {order.key} ({order.status}) {words}"
    text = f"{headline}: {why}" if why else headline
    return AlertEntry(now.utc, 0, topic, is_over, headline, text, order.session, None, order.number)


def _what_waits(orders: Iterator[OrderRecord]) -> str:
    counts = Counter[str](one.pending or one.status for one in orders if not one.is_finished)
    requests = {"cancel": "cancel", "replace": "replace", "queued": "new order"}
    parts = [_counted(counts.pop(kind), noun) for kind, noun in requests.items() if kind in counts]
    waiting = f"waiting: {', '.join(parts)}" if parts else "no request waits"
    others = _counted(counts.total(), "other order" if parts else "order")
    return f"{waiting}; {others} may be working" if counts else waiting


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
