"""Session commands for when the gateway is down."""

from contextlib import closing

from fixsafe.config.settings import Config
from fixsafe.errors import NotFound
from fixsafe.gateway.clock import Clock
from fixsafe.orders.views import SessionInfo
from fixsafe.routes.numbering import Renumbering
from fixsafe.store.entries import SessionEntry, SessionRecord, TurnEntry
from fixsafe.store.reader import open_reader
from fixsafe.store.store import Store


def sessions(config: Config) -> list[SessionInfo]:
    """Takes no lock, which could turn away a gateway that is just starting."""
    with open_reader(config.data_dir) as reader:
        records = reader.session_records()
    return [_info(name, records.get(name) or SessionRecord()) for name in config.sessions]


def set_seq(
    config: Config, session: str, *, next_in: int | None = None, next_out: int | None = None
) -> SessionInfo:
    return _renumber(config, session, Renumbering(next_in, next_out))


def reset(config: Config, session: str) -> SessionInfo:
    return _renumber(config, session, Renumbering(reset=True))


def _renumber(config: Config, session: str, change: Renumbering) -> SessionInfo:
    if session not in config.sessions:
        raise NotFound(f"there is no such session; use one of {', '.join(config.sessions)}")
    with closing(Store(config.data_dir)) as store:
        record = store.reader.session_records().get(session) or SessionRecord()
        last = store.reader.last_turn()
        clock = Clock(last)
        now = clock.now()
        entry = SessionEntry(now.utc, 0, session, "disconnected", change.apply(record), alert=False)
        uptime, last_id = now.steady - clock.offset, last.last_id if last else 0
        store.commit(
            [], [entry], TurnEntry(now.utc, now.steady, uptime, last_id, {session: record})
        )
    return _info(session, record)


def _info(name: str, record: SessionRecord) -> SessionInfo:
    return SessionInfo(
        name,
        "stopped" if record.stopped else "disconnected",
        record.numbers.next_out,
        record.numbers.next_in,
        record.stopped or "the gateway is not running",
    )
