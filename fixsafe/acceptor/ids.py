"""A client's ClOrdIDs. Each is taken once, by whichever message has it first."""

from math import inf

from fixsafe.config.settings import ClientConfig
from fixsafe.instant import Instant
from fixsafe.orders.manager import OrderManager
from fixsafe.store.index import client_id_key
from fixsafe.store.records import ClientId, ClientIdsEntry
from fixsafe.store.snapshot import Snapshot

FREE_AFTER = 3600.0  # with `ids_restart`
_REMEMBERED_MAX = 50_000  # so that a cancel seldom has to read the journal


class ClientIds:
    def __init__(self, config: ClientConfig, store: Snapshot, manager: OrderManager) -> None:
        self._config, self._store, self._manager = config, store, manager
        self._recent: dict[str, ClientId] = {}
        self._new: list[ClientId] = []  # in this turn

    def latest(self, name: str) -> ClientId | None:
        return self._recent.get(name) or self._stored(name, self._position(name))

    def holder(self, latest: ClientId, resent_from: float | None, now: Instant) -> ClientId | None:
        """The use of an ID that a message repeats, or None if the ID is free for it.

        `resent_from` is when a flagged resend was first sent.
        """
        if not self._config.settings.ids_restart:
            return latest
        if resent_from is None:
            return latest if now.utc < self._free_at(latest) else None
        holder = latest
        while resent_from < holder.at and (earlier := self._stored(holder.name, holder.previous)):
            if resent_from >= self._free_at(earlier):
                break
            holder = earlier
        is_held = holder is not latest or min(resent_from, now.utc) < self._free_at(latest)
        return holder if is_held else None

    def _free_at(self, used: ClientId) -> float:
        since = used.at
        if used.key:
            if used.key in self._manager.by_key:  # it is unfinished, or has only just ended
                return inf
            since = max(since, self._store.last_changed(self._manager.find(used.key)))
        return max(self._config.schedule.day_may_end(used.at), since + FREE_AFTER)

    def key_for(self, name: str, before: ClientId | None) -> str:
        key = f"{self._config.name}:{name}"
        return f"{key}:{before.use + 1}" if before else key

    def take(self, used: ClientId, before: ClientId | None) -> None:
        if before:
            used.use, used.previous = before.use + 1, self._position(used.name) or 0
        self._recent[used.name] = used
        self._new.append(used)

    def end_turn(self, now: Instant) -> list[ClientIdsEntry]:
        if not self._new:
            return []
        new, self._new = self._new, []
        if len(self._recent) > _REMEMBERED_MAX:
            self._recent.clear()
        return [ClientIdsEntry(now.utc, self._config.name, new)]

    def _position(self, name: str) -> int | None:
        return self._store.number_of_key(client_id_key(self._config.name, name))

    def _stored(self, name: str, position: int | None) -> ClientId | None:
        entry = self._store.entry(position) if position else None
        ids = entry.ids if isinstance(entry, ClientIdsEntry) else ()
        return next((used for used in ids if used.name == name), None)
