"""Passes alerts and all-clears on. They wait in the store, which also has each sink's place."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from fixsafe.config.settings import AlertSettings
from fixsafe.errors import StoreError
from fixsafe.monitoring.sinks import Sink, Undelivered
from fixsafe.orders.views import Event, Topic, to_json
from fixsafe.store.alerting import QUOTED_MAX, LatestAlerts
from fixsafe.store.files import write_whole
from fixsafe.store.index import Summary
from fixsafe.store.narration import other_event
from fixsafe.store.reader import Reader
from fixsafe.store.records import AlertEntry, DeliveryEntry, Entry

PAUSE_SECONDS = 5.0  # between deliveries; doubled after each failure
PAUSE_SECONDS_MAX = 60.0
PARTING_SECONDS = 2.0
ANNOUNCEMENTS_FILE = "alerts.msgpack"
_NAMED_IN_TEXT_MAX = 3

log = logging.getLogger("fixsafe.alerts")


class Announcements(Struct):
    """The alerts that need no commit. They wait in a file of this node's own."""

    latest: list[AlertEntry] = []
    total: int = 0
    delivered: dict[str, int] = {}  # by sink, of the total


class Courier:
    """Delivers to one sink all that is new to it, until it succeeds."""

    def __init__(self, alerts: "Alerts", sink: Sink, delivered: int, announced: int) -> None:
        self.name, self.sink, self.failures = sink.name, sink, 0
        self.delivered, self.announced = delivered, announced  # how many of each it is past
        self.hurry = asyncio.Event()  # ends a pause
        self.task: asyncio.Task[None] | None = None
        self._alerts = alerts

    @property
    def undelivered(self) -> int:
        alerts = self._alerts
        # While this node stands by, the leader may deliver what it had left.
        self.delivered = max(self.delivered, alerts.reader.summary.delivered.get(self.name, 0))
        return max(alerts.latest.count - self.delivered, 0) + alerts.announced - self.announced

    def wake(self) -> None:
        if not (self._alerts.is_closed or (self.task and not self.task.done())):
            self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        pause = 0.0
        while self.undelivered:
            is_last = self._alerts.is_closed
            has_failed = not await self._deliver()
            if is_last:
                return
            pause = min(max(2 * pause, PAUSE_SECONDS), PAUSE_SECONDS_MAX) if has_failed else 0.0
            with suppress(TimeoutError):
                await asyncio.wait_for(self.hurry.wait(), pause or PAUSE_SECONDS)
            self.hurry.clear()

    async def _deliver(self) -> bool:
        alerts, timeout = self._alerts, self._alerts.settings.timeout
        after = max(alerts.latest.count, self.delivered), alerts.announced
        try:
            body = _body(alerts.quoted(self.delivered, self.announced), self.undelivered)
            async with asyncio.timeout(timeout):
                await self.sink.deliver(body)
        except (Undelivered, TimeoutError, StoreError) as error:
            self.failures += 1
            cause = str(error) or f"no answer within {timeout:g} s"
            log.warning(
                "alerts.%s failed (%s); alerts waiting: %d", self.name, cause, self.undelivered
            )
            return False
        self.delivered, self.announced = after
        alerts.record()
        return True


class Alerts:
    def __init__(
        self, reader: Reader, data_dir: Path, settings: AlertSettings, sinks: list[Sink]
    ) -> None:
        self.reader, self.settings, self.is_closed = reader, settings, False
        self.count = 0  # raised in this run
        self.latest = LatestAlerts()  # as of this node's last commit: a standby adds none
        self._file = data_dir / ANNOUNCEMENTS_FILE
        kept = _read_announcements(self._file)
        self.announced, self._announcements = kept.total, deque(kept.latest, QUOTED_MAX)
        gone = kept.delivered.keys() - {sink.name for sink in sinks}
        start = min((kept.delivered[name] for name in gone), default=kept.total)
        self.couriers = {
            sink.name: Courier(self, sink, 0, kept.delivered.get(sink.name, start))
            for sink in sinks
        }
        self._kept = self._places
        self._note: Callable[[DeliveryEntry], None] | None = None
        self._recorded: dict[str, int] = {}
        self._counted = 0  # of the store's alerts
        self._wake()

    def lead(self, note: Callable[[DeliveryEntry], None]) -> None:
        """Call before a driver's first turn. What the last one left undelivered leaves now."""
        summary = self.reader.summary
        self._note, self._recorded = note, summary.delivered
        self.latest, self._counted = summary.latest, summary.alerts
        gone = (at for name, at in summary.delivered.items() if name not in self.couriers)
        start = min(gone, default=self.latest.count)  # a new sink gets only what a former one left
        for name, courier in self.couriers.items():
            courier.delivered = max(courier.delivered, summary.delivered.get(name, start))
        self.record()
        self._wake()

    def reconfigure(self, settings: AlertSettings, sinks: list[Sink]) -> None:
        """Take new settings and sinks in place. What is undelivered is tried again at once."""
        self.settings, names = settings, {sink.name for sink in sinks}
        gone = [self.couriers.pop(name) for name in self.couriers.keys() - names]
        places = ((one.delivered, one.announced) for one in gone)
        start = min(places, default=(self.latest.count, self.announced))
        for task in filter(None, (one.task for one in gone)):
            task.cancel()
        for sink in sinks:
            courier = self.couriers.setdefault(sink.name, Courier(self, sink, *start))
            courier.sink = sink
            if courier.undelivered:
                courier.hurry.set()
        self.record()
        self._wake()

    def collect(self, committed: Summary) -> None:
        """Call after each commit."""
        if committed.latest is not self.latest:
            self.count += committed.alerts - self._counted
            self.latest, self._counted = committed.latest, committed.alerts
            self._wake()

    def announce(self, topic: Topic, text: str, cause: str = "", is_over: bool = False) -> None:
        """An alert that needs no commit. It is no event of the stream, so its `id` is 0."""
        log.warning("%s", f"{text} ({cause})" if cause else text)
        self._announcements.append(AlertEntry(time.time(), 0, topic, is_over, text, text))
        self.announced += 1
        self.count += not is_over
        self._keep_announcements()
        self._wake()

    def is_announced(self, topic: Topic) -> bool:
        """And not yet over, whether in this run or an earlier one."""
        latest = (one for one in reversed(self._announcements) if one.topic == topic)
        return next((not one.over for one in latest), False)

    @property
    def _places(self) -> tuple[int, dict[str, int]]:
        return self.announced, {name: one.announced for name, one in self.couriers.items()}

    def _keep_announcements(self) -> None:
        if self.announced and self.couriers and self._kept != self._places:
            self._kept = self._places
            data = msgpack.encode(Announcements(list(self._announcements), *self._kept))
            try:
                write_whole(self._file, data)
            except OSError as error:
                log.warning("a crash would lose alerts: %s: %s", self._file, error.strerror)

    async def close(self) -> None:
        """Each sink gets one more try."""
        if self.is_closed:
            return
        self.is_closed = True
        for courier in self.couriers.values():
            courier.hurry.set()
        if tasks := [courier.task for courier in self.couriers.values() if courier.task]:
            try:
                await asyncio.wait(tasks, timeout=PARTING_SECONDS)
            finally:
                for task in tasks:
                    task.cancel()
            await asyncio.wait(tasks)
        for courier in self.couriers.values():
            if left := courier.undelivered:
                log.warning("alerts.%s: stopping with %d undelivered", courier.name, left)

    def _wake(self) -> None:
        for courier in self.couriers.values():
            courier.wake()

    # For the couriers

    def quoted(self, delivered: int, announced: int) -> list[tuple[Entry, Event]]:
        """The latest of those that came after so many."""
        with self.reader.snapshot() as store:
            others, orders = (
                [
                    (store.entry(at), self.reader.event_at(store, at))
                    for n, at in some
                    if n > delivered
                ]
                for some in (self.latest.others, self.latest.orders)
            )
        if new := self.announced - announced:
            others += [(one, other_event(one)) for one in list(self._announcements)[-new:]]
        return others[-QUOTED_MAX:] + orders

    def record(self) -> None:
        self._keep_announcements()
        delivered = {name: courier.delivered for name, courier in self.couriers.items()}
        if self._note and delivered != self._recorded:
            self._recorded = delivered
            self._note(DeliveryEntry(time.time(), delivered))


def _read_announcements(file: Path) -> Announcements:
    try:
        return msgpack.decode(file.read_bytes(), type=Announcements)
    except (OSError, DecodeError, UnicodeError) as error:
        if not isinstance(error, FileNotFoundError):
            log.warning("any alerts that waited in %s are lost: %s", file, error)
        return Announcements()


def _body(quoted: list[tuple[Entry, Event]], count: int) -> bytes:
    events = [event for _, event in quoted]
    alerts_first = sorted(range(len(events)), key=lambda index: not events[index].alert)
    # Chat services read markup in `text`, so it holds nothing that a venue wrote.
    named = [_headline(*quoted[index]) for index in sorted(alerts_first[:_NAMED_IN_TEXT_MAX])]
    if count > len(named):
        named.append(f"and {count - len(named):,} more")
    body = {"text": f"fixsafe: {'; '.join(named)}", "count": count, "alerts": events}
    return to_json(body) + b"\n"


def _headline(entry: Entry, event: Event) -> str:
    if isinstance(entry, AlertEntry):
        return entry.headline
    if event.order:
        what = "has a busted or corrected fill" if event.topic == "fills" else "needs a look"
        return f"order {event.key} ({event.order.status}) {what}"
    if event.type == "foreign":
        return f"session {event.session} has a trade on an order that fixsafe did not send"
    if event.type == "halt":
        what = f"session {event.session}" if event.session else "trading"
        return f"{what} is halted" if event.halted else f"{what} has resumed"
    kind = "client" if event.topic == "client" else "session"
    return f"{kind} {event.session} needs a look" if event.session else event.text
