"""Says in the log, in plain words, what a turn did. Routine order flow is left out."""

import logging

from fixsafe.gateway.engine import Committed
from fixsafe.store.entries import ForeignEntry, HaltEntry, SessionEntry
from fixsafe.store.events import describe_foreign

log = logging.getLogger("fixsafe")


def log_turn(turn: Committed) -> None:
    for entry in turn.entries:
        if type(entry) is SessionEntry:
            level = logging.WARNING if entry.alert else logging.INFO
            _of_session(level, entry.session, entry.text)
        elif type(entry) is ForeignEntry:
            _of_session(logging.INFO, entry.session, describe_foreign(entry.report))
        elif type(entry) is HaltEntry:
            log.warning("%s", entry.text)
    for name, output in turn.outputs.items():
        for notice in output.notices:
            _of_session(logging.INFO, name, notice)
    for change in turn.changes:
        for note in change.notes:
            if note.level != "step":
                level = logging.WARNING if note.level == "alert" else logging.INFO
                about = {"session": change.order.session, "key": change.order.key}
                log.log(level, "order %s: %s", change.order.key, note.text, extra=about)


def _of_session(level: int, session: str, text: str) -> None:
    log.log(level, "session %s: %s", session, text, extra={"session": session})
