"""Says in the log, in plain words, what a turn did. Routine order flow is left out."""

import logging
from collections.abc import Collection, Mapping

from fixsafe.orders.events import RECOVERY
from fixsafe.routes.route import Output
from fixsafe.store.narration import other_event, tell_entry
from fixsafe.store.reader import Reader
from fixsafe.store.records import EventEntry, OrderEntry, ReceivedEntry
from fixsafe.store.store import Batch

log = logging.getLogger("fixsafe")


def log_turn(
    reader: Reader,
    batch: Batch | None,
    outputs: Mapping[str, Output],
    were_in_doubt: Collection[int],
) -> None:
    for other in batch.others[:-1] if batch else ():  # the last is the `TurnEntry`
        if isinstance(other, ReceivedEntry) and not other.key:
            continue
        if isinstance(other, EventEntry):
            event = other_event(other)
            if event.session is None:
                is_routine = event.type == "cluster" and not event.alert
                log.log(logging.INFO if is_routine else logging.WARNING, "%s", event.text)
            else:
                level = logging.WARNING if event.alert else logging.INFO
                _of_session(reader, level, event.session, event.text)
    for name, output in outputs.items():
        for notice in output.notices:
            _of_session(reader, logging.INFO, name, notice)
    if batch and (batch.level >= RECOVERY or were_in_doubt):
        for position, entry in enumerate(batch.orders, batch.orders_from):
            if entry.level >= RECOVERY or entry.number in were_in_doubt:
                _of_order(reader, position, entry)


def _of_order(reader: Reader, position: int, entry: OrderEntry) -> None:
    with reader.snapshot() as store:
        order, steps, _ = tell_entry(store.order_at(entry.previous), position, entry)
    for step in steps:
        if step.level != "step":
            level = logging.WARNING if step.level == "alert" else logging.INFO
            about = {"session": order.session, "key": order.key}
            log.log(level, "order %s: %s", order.key, step.text, extra=about)


def _of_session(reader: Reader, level: int, name: str, text: str) -> None:
    kind = "client" if name in reader.summary.clients else "session"
    log.log(level, "%s %s: %s", kind, name, text, extra={"session": name})
