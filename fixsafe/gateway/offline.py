"""Commands for when the gateway is down. They conclude nothing about any order."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.acceptor.clients import claim_record
from fixsafe.cluster import setup
from fixsafe.cluster.brief import brief_term
from fixsafe.cluster.journal import NoCluster, Refused, Unreachable
from fixsafe.cluster.member import Takeover
from fixsafe.config.settings import Config
from fixsafe.errors import NotFound, StoreError, WrongState
from fixsafe.gateway import adjustments, halts
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.control import COMMAND_LINE
from fixsafe.gateway.state import GatewayState
from fixsafe.instant import Instant
from fixsafe.orders.manager import ManagerState
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.views import Adjustment, HaltState, SessionInfo
from fixsafe.session.seqnums import Renumbering
from fixsafe.store.admin.backup import restoring
from fixsafe.store.admin.verify import Contents
from fixsafe.store.files import explained, files_of_store
from fixsafe.store.reader import open_reader
from fixsafe.store.records import (
    ClientRecord,
    ClusterEntry,
    EventEntry,
    SessionEntry,
    SessionRecord,
)
from fixsafe.store.store import Batch, Store
from fixsafe.store.tables import DATA_FILE


class Restored(Struct):
    contents: Contents
    in_doubt: int


class _Edit(NamedTuple):
    state: GatewayState
    entries: list[EventEntry]
    now: Instant


class Left(Struct):
    is_halted: bool
    in_doubt: int


@contextmanager
def open_store(config: Config) -> Iterator[Store]:
    """An empty node that is refused, or that stops before it has copied a turn, leaves nothing."""
    folder = config.data_dir
    with explained(f"use {folder} as data_dir"):
        is_new, before = not folder.exists(), files_of_store(folder)
    with closing(Store(folder, is_clustered=bool(config.cluster))) as store:
        try:
            yield store
        finally:
            if config.cluster and not store.position and folder / DATA_FILE not in before:
                for file in files_of_store(folder) - before:
                    file.unlink()
                if is_new and not any(folder.iterdir()):
                    folder.rmdir()


@contextmanager
def _editing(
    store: Store, takeover: Takeover | None = None, share: Callable[[Batch], object] = bool
) -> Iterator[_Edit]:
    """One turn, which is committed if the block ends well."""
    clock = Clock.of_machine(store.reader.last_turn(), takeover and takeover.idle_for)
    edit = _Edit(GatewayState(store, [], clock), [], clock.now())
    if store.is_behind:
        edit.state.declare_behind(because(Code.STORE_COPIED), edit.now)
    if takeover:
        edit.state.take_over(takeover, edit.now)
    yield edit
    edit.state.unsaved |= edit.state.records
    if batch := edit.state.end_turn(edit.entries, edit.now)[1]:
        share(batch)
        store.commit(batch)


@contextmanager
def _editing_own(config: Config) -> Iterator[_Edit]:
    """Raises `StoreBusy` if a gateway is running here, or leads the cluster."""
    with open_store(config) as store:
        if config.cluster is None or has_left(store, config):
            with _editing(store) as edit:
                yield edit
            return
        try:
            with brief_term(config, store) as term:
                # Such a term vouches for nothing, so the next leader still asks the other nodes.
                takeover = term.takeover._replace(may_be_behind=False)
                with _editing(store, takeover, term.share) as edit:
                    yield edit
        except Unreachable as error:
            raise setup.out_of_reach(error) from None


def sessions(config: Config) -> list[SessionInfo]:
    """With the FIX clients. It takes no lock, which could turn away a gateway that is starting."""
    with open_reader(config.data_dir) as reader, reader.snapshot() as store:
        records, clients = store.session_records(), store.client_records()
        state = store.index.summary.manager
    return [
        *(_info(config, one, records.get(one, SessionRecord()), state) for one in config.sessions),
        *(_client(config, one, clients.get(one, ClientRecord()), state) for one in config.clients),
    ]


def renumber(config: Config, session: str, change: Renumbering) -> SessionInfo:
    if session in config.clients:
        return _renumber_client(config, session, change)
    if session not in config.sessions:
        names = ", ".join([*config.sessions, *config.clients])
        raise NotFound(f"there is no such session; use one of {names}")
    with _editing_own(config) as (state, entries, now):
        record = state.records.setdefault(session, SessionRecord())
        text, record.stopped = record.sequence.renumber(change, now.utc), None
        entries.append(SessionEntry(now.utc, 0, session, "disconnected", text, alert=False))
    return _info(config, session, record, state.manager.state)


def _renumber_client(config: Config, name: str, change: Renumbering) -> SessionInfo:
    with _editing_own(config) as (state, entries, now):
        record = claim_record(name, config.clients, state.clients, state.manager.accounts)
        text = record.renumber(change, now.utc)
        entries.append(SessionEntry(now.utc, 0, name, "disconnected", text, False, "client"))
    return _client(config, name, record, state.manager.state)


def halt(config: Config, reason: str | None, session: str | None = None) -> HaltState:
    with _editing_own(config) as (state, _, now):
        halts.halt(config, state.manager, reason, session, now)
        state.halted_by[session] = COMMAND_LINE
    return halts.view_halt(state.manager.state, session)


def resume(config: Config, accept_forgotten: bool, session: str | None = None) -> HaltState:
    with _editing_own(config) as (state, _, now):
        for name in config.clients if state.manager.state.is_behind else ():
            record = claim_record(name, config.clients, state.clients, state.manager.accounts)
            record.behind_until = now.utc  # as a running gateway would have noted
            record.sequence.distrust()
        halts.resume(config, state.manager, accept_forgotten, session, now)
        state.halted_by[session] = COMMAND_LINE
    return halts.view_halt(state.manager.state, session)


def adjust(config: Config, items: list[dict[str, object]]) -> list[Adjustment]:
    checked = adjustments.check_items(config, items)
    with _editing_own(config) as (state, _, now):
        state.name_sessions(config.sessions.values(), now)
        view = state.store.view
        return adjustments.adjust(checked, state.manager, view, state.notes, now, COMMAND_LINE)


def restore(backup: Path, data_dir: Path) -> Restored:
    """A backup has forgotten all that happened after it."""
    with (
        restoring(backup, data_dir) as (folder, contents),
        closing(Store(folder)) as store,
        _editing(store) as (state, _, now),
    ):
        ends_at = contents.last_commit.timestamp() if contents.last_commit else now.utc
        state.declare_behind(because(Code.RESTORED, ends_at), now)
        return Restored(contents, _count_doubts(state))


def _count_doubts(state: GatewayState) -> int:
    orders = (order for one in state.manager.each_account for order in one.live_orders())
    return sum(order.is_in_doubt for order in orders)


# Joining and leaving a cluster


def prepare_to_found(store: Store) -> None:
    """From now on the mark says nothing, so what it shows must go into the journal."""
    if store.is_behind and not store.position:
        raise StoreError(
            "this node's store is gone, and PostgreSQL has no cluster of this name either. A new "
            "one would place every key's order again. Check [cluster], or restore a backup; to "
            "begin afresh, delete data_dir"
        )
    if store.is_behind:
        with _editing(store):
            pass


def has_left(store: Store, config: Config) -> bool:
    """Under another name, it starts a new cluster."""
    own = store.membership
    return own is not None and own.has_left and own.name == setup.settings_of(config).name


def leave(config: Config, others_end_at: int | None) -> Left:
    setup.settings_of(config)
    with open_store(config) as store:
        if store.membership is None or store.membership.has_left:
            raise WrongState("this node is part of no cluster, so there is nothing to leave")
        is_unsure = others_end_at is None or others_end_at > store.position
        try:
            with brief_term(config, store) as term:
                left = _leave(store, term.takeover.may_be_behind and is_unsure)
                with suppress(Unreachable):  # `fixsafe run` tries again
                    term.fence()
                return left
        except Refused as error:  # the cluster may be running well
            raise setup.out_of_reach(error) from None
        except (Unreachable, NoCluster):
            return _leave(store, is_unsure)


def _leave(store: Store, may_be_behind: bool) -> Left:
    assert store.membership
    after = replace(store.membership, has_left=True)

    def record(batch: Batch) -> None:
        batch.membership = after

    with _editing(store, share=record) as (state, entries, now):
        entries.append(ClusterEntry(now.utc, 0, f"this node has left cluster {after.name}", False))
        if may_be_behind:
            state.declare_behind(because(Code.LEFT_CLUSTER), now)
        return Left(may_be_behind, _count_doubts(state))


def _info(config: Config, name: str, record: SessionRecord, state: ManagerState) -> SessionInfo:
    copied = config.sessions[name].drop_copy_of
    logged_out = ", and a person has logged the session out" if record.logged_out else ""
    return SessionInfo(
        name,
        "stopped" if record.stopped else "disconnected",
        record.sequence.numbers.next_out,
        record.sequence.numbers.next_in,
        record.stopped or f"the gateway is not running{logged_out}",
        copied,
        not copied and halts.view_halt(state, name).halted,
    )


def _client(config: Config, name: str, record: ClientRecord, state: ManagerState) -> SessionInfo:
    numbers, session = record.sequence.numbers, config.clients[name].session
    logged_out = ", and a person has logged the client out" if record.logged_out else ""
    return SessionInfo(
        name,
        "disconnected",
        numbers.next_out,
        numbers.next_in,
        f"the gateway is not running{logged_out}",
        halted=halts.view_halt(state, session).halted,
        session=session,
    )
