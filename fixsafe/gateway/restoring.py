"""Bringing back a backup, which has forgotten all that happened after it."""

from contextlib import closing
from pathlib import Path

from msgspec import Struct

from fixsafe.gateway.offline import next_turn
from fixsafe.instant import Instant
from fixsafe.orders.calendar import NoCalendar
from fixsafe.orders.change import Change
from fixsafe.orders.facts import Facts, Policy
from fixsafe.orders.halt import Halt
from fixsafe.orders.hearing import hear_forgotten
from fixsafe.orders.numbers import ZERO
from fixsafe.orders.order import Order
from fixsafe.orders.verdicts import Venue
from fixsafe.orders.watch import Watch
from fixsafe.store.copies import restoring
from fixsafe.store.entries import HaltEntry
from fixsafe.store.store import Store
from fixsafe.store.verifying import Contents


class Restored(Struct):
    contents: Contents
    in_doubt: int


def restore(backup: Path, data_dir: Path) -> Restored:
    with restoring(backup, data_dir) as (folder, contents), closing(Store(folder)) as store:
        turn = next_turn(store)
        reason = "the store was restored from a backup"
        if contents.last_commit:
            reason += f" that ends at {contents.last_commit:%Y-%m-%dT%H:%M:%SZ}"
        turn.halt = Halt(turn.at, f"{reason}, and knows no later key")
        turn.sessions = store.reader.session_records()
        for record in turn.sessions.values():
            record.numbers.epoch += 1
        changes = [_doubt(order, reason, turn.instant) for order in store.reader.unfinished()]
        store.commit(changes, [HaltEntry(turn.at, 0, turn.halt)], turn)
    return Restored(contents, len(changes))


def _doubt(order: Order, reason: str, now: Instant) -> Change:
    """No desk here: its first review would call a stale queued order `not_placed`."""
    hear_forgotten(Watch(order, Venue(Facts(), Policy(), NoCalendar())), reason, now)
    order.summarize()
    return Change(order, *order.take_changes(), ZERO)
