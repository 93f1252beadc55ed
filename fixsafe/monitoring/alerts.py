"""Passes on the events that need a person. A turn only adds to a bounded batch."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from fixsafe.monitoring.sinks import Sink, Undelivered
from fixsafe.orders.events import ALERT
from fixsafe.orders.views import Event, to_json
from fixsafe.store.narration import other_event
from fixsafe.store.reader import Reader
from fixsafe.store.records import ClusterEntry, FiringEntry, ForeignEntry, HaltEntry, SessionEntry
from fixsafe.store.store import Batch

QUOTED_MAX = 20  # in one delivery: so many about orders, and as many about the rest
PAUSE_SECONDS = 5.0  # between deliveries; doubled after each failure
PAUSE_SECONDS_MAX = 60.0
PARTING_SECONDS = 2.0
_NAMED_IN_TEXT_MAX = 3
_MAY_ALERT = (SessionEntry, HaltEntry, ClusterEntry, ForeignEntry, FiringEntry)

log = logging.getLogger("fixsafe.alerts")


@dataclass
class Delivery:
    """Orders are kept apart, so that a storm of them cannot crowd out a stopped session."""

    count: int = 0
    orders: list[Event] = field(default_factory=list)
    others: list[Event] = field(default_factory=list)

    def plus(self, later: "Delivery") -> "Delivery":
        return Delivery(
            self.count + later.count,
            (self.orders + later.orders)[:QUOTED_MAX],
            (self.others + later.others)[-QUOTED_MAX:],
        )

    def as_json(self) -> bytes:
        events = self.others + self.orders
        # Chat services read markup in `text`, so it holds nothing that a venue wrote.
        named = [_headline(event) for event in events[:_NAMED_IN_TEXT_MAX]]
        if self.count > len(named):
            named.append(f"and {self.count - len(named):,} more")
        body = {"text": f"fixsafe: {'; '.join(named)}", "count": self.count, "alerts": events}
        return to_json(body) + b"\n"


class Courier:
    """Delivers to one sink, one batch at a time, until it succeeds."""

    def __init__(self, sink: Sink, timeout: float) -> None:
        self.name = sink.name
        self.failures = 0
        self._sink, self._timeout = sink, timeout
        self._waiting, self._sending = Delivery(), Delivery()
        self._has_work, self._closing = asyncio.Event(), asyncio.Event()

    @property
    def undelivered(self) -> int:
        return self._waiting.count + self._sending.count

    def add(self, delivery: Delivery) -> None:
        self._waiting = self._waiting.plus(delivery)
        self._has_work.set()

    def close(self) -> None:
        """`run` ends after one more try."""
        self._closing.set()
        self._has_work.set()

    async def run(self) -> None:
        pause = 0.0
        while True:
            await self._has_work.wait()
            is_last = self._closing.is_set()
            self._sending, self._waiting = self._sending.plus(self._waiting), Delivery()
            self._has_work.clear()
            if self._sending.count and not await self._deliver():
                pause = min(max(2 * pause, PAUSE_SECONDS), PAUSE_SECONDS_MAX)
                self._has_work.set()
            else:
                pause, self._sending = 0.0, Delivery()
            if is_last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause or PAUSE_SECONDS)

    async def _deliver(self) -> bool:
        try:
            async with asyncio.timeout(self._timeout):
                await self._sink.deliver(self._sending.as_json())
        except (Undelivered, TimeoutError) as error:
            self.failures += 1
            cause = str(error) or f"no answer within {self._timeout:g} s"
            log.warning(
                "alerts.%s failed (%s); alerts waiting: %d", self.name, cause, self.undelivered
            )
            return False
        return True


class Alerts:
    def __init__(self, reader: Reader, sinks: list[Sink], timeout: float) -> None:
        self.count = 0
        self.couriers = [Courier(sink, timeout) for sink in sinks]
        self._reader = reader

    def collect(self, batch: Batch) -> None:
        """Call after each commit."""
        if batch.level < ALERT and len(batch.others) == 1:
            return
        positions = [
            at for at, entry in enumerate(batch.orders, batch.orders_from) if entry.level == ALERT
        ]
        events = [other_event(entry) for entry in batch.others if isinstance(entry, _MAY_ALERT)]
        others = [event for event in events if event.alert]
        if not (count := len(positions) + len(others)):
            return
        self.count += count
        with self._reader.snapshot() as store:
            orders = [self._reader.event_at(store, at) for at in positions[:QUOTED_MAX]]
        for courier in self.couriers:
            courier.add(Delivery(count, orders, others))

    def announce(self, text: str, cause: str = "") -> None:
        """An alert that needs no commit. It is no event of the stream, so its `id` is 0."""
        log.warning("%s", f"{text} ({cause})" if cause else text)
        event = other_event(ClusterEntry(time.time(), 0, text, alert=True))
        self.count += 1
        for courier in self.couriers:
            courier.add(Delivery(1, [], [event]))

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(courier.run()) for courier in self.couriers]
        try:
            yield
        finally:
            for courier in self.couriers:
                courier.close()
            if tasks:
                await asyncio.wait(tasks, timeout=PARTING_SECONDS)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            for courier in self.couriers:
                if lost := courier.undelivered:
                    log.warning("alerts.%s: stopping with %d undelivered", courier.name, lost)


def _headline(event: Event) -> str:
    if event.order:
        return f"order {event.key} ({event.order.status}) needs a look"
    if event.type == "foreign":
        return f"session {event.session} has a fill on an order that fixsafe did not send"
    if event.type in ("cluster", "deadman"):
        return event.text
    if event.halted and event.session:
        return f"session {event.session} is halted"
    return "trading is halted" if event.halted else f"session {event.session} is {event.state}"
