"""A client's ClOrdIDs. Each is taken once, by whichever message has it first."""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from fixsafe.acceptor.writing import ENDED
from fixsafe.instant import Instant
from fixsafe.orders.events import Relayed
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.venue import Calendar
from fixsafe.store.index import client_id_key
from fixsafe.store.records import ClientId, ClientIdsEntry
from fixsafe.store.snapshot import Snapshot

FREE_AFTER = 3600.0  # with `ids_restart`
_REMEMBERED_MAX = 50_000  # so that a cancel seldom has to read the journal


class ClientIds:
    def __init__(
        self, client: str, days: Calendar | None, store: Snapshot, manager: OrderManager
    ) -> None:
        """With `days`, its IDs start again on each."""
        self._client, self._days, self._store, self._manager = client, days, store, manager
        self._recent: dict[str, ClientId] = {}
        self._new: list[ClientId] = []  # in this turn

    def latest(self, name: str) -> ClientId | None:
        return self._recent.get(name) or self._stored(name, self._position(name))

    def uses(self, used: ClientId | None) -> Iterator[ClientId]:
        """This one, and those of its ID before it."""
        while used:
            yield used
            used = self._stored(used.name, used.previous)

    def holder(self, latest: ClientId | None, sent_at: float) -> ClientId | None:
        """The use that had an ID when a message was first sent, or None if the ID was free."""
        if not (latest and self._days):
            return latest
        used = latest
        # Two uses lie at least `FREE_AFTER` apart, which leaves room for errors of the clocks.
        while sent_at < used.at - FREE_AFTER / 2:
            earlier = self._stored(used.name, used.previous)
            if not (earlier and self._was_held(earlier, sent_at)):
                break
            used = earlier
        return used if self._was_held(used, sent_at) else None

    def _was_held(self, used: ClientId, utc: float) -> bool:
        """Once free, it stays so if a bust reopens its order, as the client may have reused it."""
        if not self._days or utc < (day_ends := end_of_day(self._days, used.at)):
            return True
        ends = self._spans_ended(used.key, used.at) if used.key else [(-inf, inf)]
        return not any(max(day_ends, at + FREE_AFTER) <= min(until, utc) for at, until in ends)

    def _spans_ended(self, key: str, since: float) -> Iterator[tuple[float, float]]:
        """From and until when, as the client was told. It cannot know of anything else."""
        order = self._manager.find(key)
        until = inf if order.is_finished and not order.is_in_doubt else -inf
        for _, entry in self._store.entries_back_from(order.saved_at):
            if told := [event.relay for event in entry.events if type(event) is Relayed]:
                if told[-1].ord_status in ENDED:
                    yield entry.at, until
                else:
                    until = entry.at
                if entry.at < since:
                    return

    def key_for(self, name: str, before: ClientId | None) -> str:
        key = f"{self._client}:{name}"
        return f"{key}:{before.use + 1}" if before else key

    def take(self, used: ClientId, before: ClientId | None) -> None:
        if before:
            used.use, used.previous = before.use + 1, self._position(used.name) or 0
        self._recent[used.name] = used
        self._new.append(used)

    def add_refusal(self, name: str, key: str, reason: str, words: str) -> None:
        """A cancel or replace that was taken has failed. Its resend is to get the same 35=9."""
        if (used := self.latest(name)) and used.key == key:
            self.take(replace(used, refusal=words, reason=reason), None)

    def end_turn(self, now: Instant) -> list[ClientIdsEntry]:
        if not self._new:
            return []
        new, self._new = self._new, []
        if len(self._recent) > _REMEMBERED_MAX:
            self._recent.clear()
        return [ClientIdsEntry(now.utc, self._client, new)]

    def _position(self, name: str) -> int | None:
        return self._store.number_of_key(client_id_key(self._client, name))

    def _stored(self, name: str, position: int | None) -> ClientId | None:
        entry = self._store.entry(position) if position else None
        ids = entry.ids if isinstance(entry, ClientIdsEntry) else ()
        return next((used for used in reversed(ids) if used.name == name), None)


def end_of_day(days: Calendar, utc: float) -> float:
    """No sooner than `FREE_AFTER`."""
    return max(days.day_may_end(utc), utc + FREE_AFTER)
