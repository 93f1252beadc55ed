"""Commands for when the gateway is down."""

from contextlib import closing

from fixsafe.config.settings import Config
from fixsafe.errors import NotFound
from fixsafe.gateway.clock import Clock
from fixsafe.orders.halt import Halt, check_reason
from fixsafe.orders.views import HaltState, SessionInfo, view_halt
from fixsafe.routes.numbering import Renumbering
from fixsafe.store.entries import HaltEntry, SessionEntry, SessionRecord, TurnEntry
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


def halt(config: Config, reason: str | None) -> HaltState:
    return _switch(config, check_reason(reason))


def resume(config: Config) -> HaltState:
    return _switch(config, None)


def next_turn(store: Store) -> TurnEntry:
    """A turn that changes nothing, to build on."""
    last = store.reader.last_turn()
    clock = Clock(last)
    now = clock.now()
    last_id, halt = (last.last_id, last.halt) if last else (0, None)
    return TurnEntry(now.utc, now.steady, now.steady - clock.offset, last_id, {}, halt)


def _switch(config: Config, reason: str | None) -> HaltState:
    with closing(Store(config.data_dir)) as store:
        turn = next_turn(store)
        if (turn.halt is None) != (reason is None):
            turn.halt = Halt(turn.at, reason) if reason else None
            store.commit([], [HaltEntry(turn.at, 0, turn.halt)], turn)
    return view_halt(turn.halt)


def _renumber(config: Config, session: str, change: Renumbering) -> SessionInfo:
    if session not in config.sessions:
        raise NotFound(f"there is no such session; use one of {', '.join(config.sessions)}")
    with closing(Store(config.data_dir)) as store:
        record = store.reader.session_records().get(session) or SessionRecord()
        turn = next_turn(store)
        turn.sessions = {session: record}
        text = change.apply(record, turn.at)
        entry = SessionEntry(turn.at, 0, session, "disconnected", text, alert=False)
        store.commit([], [entry], turn)
    return _info(session, record)


def _info(name: str, record: SessionRecord) -> SessionInfo:
    logged_out = ", and a person has logged the session out" if record.logged_out else ""
    return SessionInfo(
        name,
        "stopped" if record.stopped else "disconnected",
        record.numbers.next_out,
        record.numbers.next_in,
        record.stopped or f"the gateway is not running{logged_out}",
    )
