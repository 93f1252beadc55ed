"""Commands for when the gateway is down. They conclude nothing about any order."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from fixsafe.config.settings import Config
from fixsafe.errors import NotFound
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.state import GatewayState
from fixsafe.instant import Instant
from fixsafe.orders.manager import Halt
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.validation import check_halt_reason
from fixsafe.orders.views import HaltState, SessionInfo, moment
from fixsafe.session.seqnums import Renumbering
from fixsafe.store.admin.backup import restoring
from fixsafe.store.admin.verify import Contents
from fixsafe.store.reader import open_reader
from fixsafe.store.records import EventEntry, SessionEntry, SessionRecord
from fixsafe.store.store import Store


class Restored(Struct):
    contents: Contents
    in_doubt: int


class _Edit(NamedTuple):
    state: GatewayState
    entries: list[EventEntry]
    now: Instant


@contextmanager
def _editing(folder: Path) -> Iterator[_Edit]:
    """One turn, which is committed if the block ends well."""
    with closing(Store(folder)) as store:
        clock = Clock.of_machine(store.reader.last_turn())
        edit = _Edit(GatewayState(store, [], clock), [], clock.now())
        if store.is_behind:
            edit.state.declare_behind(because(Code.STORE_COPIED), edit.now)
        yield edit
        edit.state.unsaved |= edit.state.records
        if batch := edit.state.prepare(edit.entries, edit.now)[1]:
            store.commit(batch)


def sessions(config: Config) -> list[SessionInfo]:
    """Takes no lock, which could turn away a gateway that is just starting."""
    with open_reader(config.data_dir) as reader:
        records = reader.session_records()
    return [_info(name, records.get(name) or SessionRecord()) for name in config.sessions]


def renumber(config: Config, session: str, change: Renumbering) -> SessionInfo:
    if session not in config.sessions:
        raise NotFound(f"there is no such session; use one of {', '.join(config.sessions)}")
    with _editing(config.data_dir) as (state, entries, now):
        record = state.records.setdefault(session, SessionRecord())
        text, record.stopped = record.sequence.renumber(change, now.utc), None
        entries.append(SessionEntry(now.utc, 0, session, "disconnected", text, alert=False))
    return _info(session, record)


def halt(config: Config, reason: str | None) -> HaltState:
    with _editing(config.data_dir) as (state, _, now):
        state.manager.halt(check_halt_reason(reason), now)
    return view_halt(state.manager.state.halt)


def resume(config: Config, accept_forgotten: bool) -> HaltState:
    with _editing(config.data_dir) as (state, _, now):
        state.manager.resume(accept_forgotten, now)
    return view_halt(None)


def restore(backup: Path, data_dir: Path) -> Restored:
    """A backup has forgotten all that happened after it."""
    with restoring(backup, data_dir) as (folder, contents), _editing(folder) as (state, _, now):
        ends_at = contents.last_commit.timestamp() if contents.last_commit else now.utc
        state.declare_behind(because(Code.RESTORED, ends_at), now)
        orders = (order for one in state.manager.each_account for order in one.live_orders())
        in_doubt = sum(order.is_in_doubt for order in orders)
    return Restored(contents, in_doubt)


def view_halt(halt: Halt | None) -> HaltState:
    return (
        HaltState(True, moment(halt.since), halt.reason) if halt else HaltState(False, None, None)
    )


def _info(name: str, record: SessionRecord) -> SessionInfo:
    logged_out = ", and a person has logged the session out" if record.logged_out else ""
    return SessionInfo(
        name,
        "stopped" if record.stopped else "disconnected",
        record.sequence.numbers.next_out,
        record.sequence.numbers.next_in,
        record.stopped or f"the gateway is not running{logged_out}",
    )
