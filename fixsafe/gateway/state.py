"""All that a gateway holds in memory: loaded from the store, and saved to it turn by turn."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

from fixsafe.cluster.journal import differences
from fixsafe.cluster.member import Takeover
from fixsafe.config.schedules import make_schedule
from fixsafe.config.settings import SessionConfig
from fixsafe.errors import ConfigError
from fixsafe.gateway.clock import Clock
from fixsafe.instant import Instant
from fixsafe.orders.account import Account
from fixsafe.orders.holding import Naming
from fixsafe.orders.live import Change
from fixsafe.orders.manager import ManagerState, OrderManager
from fixsafe.orders.model import ADJUSTMENTS
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.venue import RecoveryPolicy, VenueFacts, VenueState
from fixsafe.routes.route import Plan
from fixsafe.session.schedule import Schedule
from fixsafe.session.times import DAY
from fixsafe.store.records import (
    DROP_COPY_OF,
    ClientRecord,
    ClusterEntry,
    ForeignEntry,
    HaltEntry,
    KeptSchedule,
    Leadership,
    ManagerEntry,
    OtherEntry,
    ReceivedEntry,
    SessionRecord,
    TimerEntry,
    TurnEntry,
    encode,
)
from fixsafe.store.store import Batch, Store

FORMER_SCHEDULES_KEPT = 15 * DAY  # any schedule repeats itself within a week
_OLD_LIMITS = (
    "the node at {} leads with limits that a reload had replaced; mend its configuration, and run "
    "`fixsafe reload` and `fixsafe resume`"
)


class GatewayState:
    def __init__(
        self, store: Store, plans: list[Plan], clock: Clock, account_type: type[Account] = Account
    ) -> None:
        self.store, self._clock = store, clock
        summary, last = store.view.index.summary, store.reader.last_turn()
        self._saved = summary.manager
        self.manager = OrderManager(
            store.view, self._saved, last.last_id if last else 0, summary.last_order, summary.timers
        )
        self.records = store.view.session_records()
        self.clients = store.view.client_records()
        self.unsaved: dict[str, SessionRecord] = {}
        self.notes: list[OtherEntry] = []  # for the next commit
        self.halted_by: dict[str | None, str | None] = {}  # or resumed, by session; likewise
        self._schedules: dict[str, list[KeptSchedule]] = {}  # likewise
        shared = self.manager.ids, store.view, self.manager.by_key
        unclaimed = self.records.keys() - {plan.config.name for plan in plans}
        for plan in plans:
            self._check_name(plan, plans)
        for plan in plans:
            names = self._claim_names(plan, unclaimed)
            config, own = plan.config, plan.config.settings
            if config.drop_copy_of:
                continue
            venue = VenueState(config.profile.venue, own.recovery, config.schedule)
            self.manager.add(account_type(config.name, names, venue, *shared), plan.rules)
        for copied in filter(None, (plan.config.drop_copy_of for plan in plans)):
            self.manager.accounts[copied].has_drop_copy = True
        for name in sorted(unclaimed):  # orders outlive their session's configuration
            venue = VenueState(VenueFacts(), RecoveryPolicy(), Schedule())
            self.manager.add(Account(name, frozenset({name}), venue, *shared), None)
        self.manager.load(store.reader.live_orders())

    def _check_name(self, plan: Plan, plans: list[Plan]) -> None:
        """Orders are stored under their session's name, so another venue must not inherit it."""
        name, record = plan.config.name, self.records.get(plan.config.name)
        if record is None or record.identity == plan.identity:
            return
        for other in plans:
            if (other.identity, other.addresses[0].host) == (record.identity, record.host):
                raise ConfigError(
                    f"sessions.{name}: this store has that name for {record.identity}, which is "
                    f"now sessions.{other.config.name}; give this session a name that is new"
                )

    def _claim_names(self, plan: Plan, unclaimed: set[str]) -> frozenset[str]:
        """A session that was only renamed keeps its numbers, its orders and its positions."""
        name, place = plan.config.name, (plan.identity, plan.addresses[0].host)
        own = self.records.setdefault(name, SessionRecord())
        if plan.config.drop_copy_of:  # it may have a trading session's comp IDs and host
            return frozenset({name})
        former = {
            one
            for one in unclaimed
            if (self.records[one].identity, self.records[one].host) == place
        }
        names = {name, *former} if own.identity in ("", plan.identity) else {name}
        renamed = self._saved.naming.renamed  # the numbers under those names are out of date
        records = [self.records[one] for one in (name, *sorted(names)) if one not in renamed]
        self.records[name] = max(records or [own], key=lambda one: one.sequence.numbered_at or -inf)
        names |= {one for one in unclaimed if renamed.get(one) in names}
        unclaimed -= names
        return frozenset(names)

    def name_sessions(self, sessions: Iterable[SessionConfig], now: Instant) -> None:
        """A session keeps its former names, and its default account, whatever else changes."""
        was, accounts = self.manager.state.naming, self.manager.accounts
        renamed = {old: new for old, new in was.renamed.items() if old not in self.manager.rules}
        renamed |= {old: one.name for old, one in accounts.items() if old != one.name}
        known = {renamed.get(name, name): one for name, one in was.default_accounts.items()}
        defaults = {one.name: one.account for one in sessions if one.account} | known
        self.manager.name_sessions(Naming(renamed, defaults), now)

    def declare_behind(self, why: Reason, now: Instant) -> None:
        for record in self.records.values():
            record.sequence.distrust()
        self.unsaved |= self.records
        self.manager.declare_behind(why, now)

    def take_over(self, takeover: Takeover, now: Instant) -> None:
        """It is a start like any other, unless the journal or the old leader is in doubt."""
        if takeover.may_be_behind:
            self.declare_behind(because(Code.JOURNAL_MAY_BE_SHORT), now)
        if not takeover.is_orderly:
            self.manager.mind_old_leader(now)
        leader, before = takeover.leadership, takeover.before
        text = f"the node at {leader.url} leads, in term {leader.term}"
        is_alert = before is not None and not takeover.is_orderly
        if before and is_alert:
            text += f": it has taken over, as the lease of {before.url} ran out"
        summary = self.store.view.index.summary
        if other := differences(takeover.digests, summary.digests):
            text += f". It has other {other} than the last leader; if that is not meant, mend its "
            text, is_alert = f"{text}configuration and run `fixsafe reload` there", True
        if "limits" in other and takeover.digests[0] in summary.former_limits:
            self.manager.halt(_OLD_LIMITS.format(leader.url), now)
        entry = ClusterEntry(now.utc, 0, text, is_alert, leader, takeover.digests, takeover.revoked)
        self.note_leadership(before, entry, now)

    def note_leadership(self, before: Leadership | None, entry: ClusterEntry, now: Instant) -> None:
        """A halt is journaled together with its request, so that it is carried out once."""
        self.notes.append(entry)
        reason = entry.leadership.halt_request if entry.leadership else ""
        if reason and not (before and before.halt_request == reason):
            if self.manager.state.halt:  # it keeps its first reason, and raises no alert
                self.notes.append(ClusterEntry(now.utc, 0, reason, alert=True))
            self.manager.halt(reason, now)

    def mind_identity(self, plan: Plan, now: Instant) -> None:
        """What is known of a session holds only while it talks to the same counterparty."""
        record = self.unsaved[plan.config.name] = self.records[plan.config.name]
        if record.identity not in ("", plan.identity):
            why = because(Code.SESSION_CHANGED, record.identity, plan.identity)
            if not plan.config.drop_copy_of:
                self.manager.doubt_unfinished(self.manager.accounts[plan.config.name], why, now)
            record.sequence.start_over()
            record.stopped = None
        # With its host, a drop copy that is left out could pass for a session's former name.
        copied = plan.config.drop_copy_of
        host = DROP_COPY_OF + copied if copied else plan.addresses[0].host
        record.identity, record.host = plan.identity, host

    def mind_schedule(self, config: SessionConfig, now: Instant) -> Schedule:
        """The session's schedule, with those that it has replaced by a reload or a restart."""
        name, known = config.name, self.store.view.index.summary.schedules
        names = (name,) if config.drop_copy_of else self.manager.accounts[name].names
        lists = (known[one] for one in names if one in known)
        kept = max(lists, key=lambda some: some[-1].since, default=[])
        own = KeptSchedule(now.utc, config.profile.schedule, config.settings.schedule)
        if not kept or (kept[-1].default, kept[-1].own) != (own.default, own.own):
            oldest = now.utc - FORMER_SCHEDULES_KEPT
            kept = [*(one for one, later in pairwise([*kept, own]) if later.since > oldest), own]
        if kept != known.get(name):
            self._schedules[name] = kept
        formers = [
            (make_schedule(one.default, one.own, f"sessions.{name}"), later.since)
            for one, later in pairwise(kept)
        ]
        return replace(config.schedule, formers=formers)

    def end_turn(
        self, entries: Sequence[OtherEntry], now: Instant
    ) -> tuple[list[Change], Batch | None]:
        """What the turn has changed, and the batch that stores it."""
        records, self.unsaved = self.unsaved, {}
        manager, others = self.manager, [*entries, *self.notes]
        self.notes.clear()
        changes, foreign = manager.end_turn(now)
        for one in foreign:
            report = one.report  # a bust need not state a quantity
            is_trade = bool(report.last_qty) or report.exec_type in ADJUSTMENTS
            alert = is_trade and not report.poss_resend
            others.append(ForeignEntry(now.utc, 0, one.session, report, one.is_forgotten, alert))
        if entries:  # a message never comes ahead of a report that the venue sent before it
            others.sort(key=lambda entry: type(entry) is ReceivedEntry)
        if manager.state is not self._saved and manager.state != self._saved:
            others += _halt_entries(self._saved, manager.state, self.halted_by, now)
            others.insert(0, ManagerEntry(now.utc, manager.state))  # adjustments go by its naming
        self._saved = manager.state
        self.halted_by.clear()
        if timers := manager.timers.changed:
            others += (TimerEntry(now.utc, label, timer) for label, timer in timers.items())
            timers.clear()
        clients = self._changed_clients() if self.clients else {}
        if not (changes or others or records or clients):
            return changes, None
        schedules, self._schedules = self._schedules, {}
        clocks = now.monotonic, self._clock.boot, now.monotonic - self._clock.offset
        turn = TurnEntry(now.utc, *clocks, manager.ids.last, records, schedules, clients)
        return changes, self.store.prepare(changes, others, turn)

    def _changed_clients(self) -> dict[str, ClientRecord]:
        stored = self.store.view.index.summary.clients
        return {name: one for name, one in self.clients.items() if encode(one) != stored.get(name)}


def _halt_entries(
    before: ManagerState, after: ManagerState, by: dict[str | None, str | None], now: Instant
) -> list[HaltEntry]:
    was, halts = before.session_halts, after.session_halts
    if after.naming.renamed != before.naming.renamed:  # one that follows its session is no news
        was = {after.naming.session(name): halt for name, halt in was.items()}
    changed = (name for name in sorted({*was, *halts}) if was.get(name) != halts.get(name))
    entries = [HaltEntry(now.utc, 0, halts.get(name), name, by.get(name)) for name in changed]
    whole = HaltEntry(now.utc, 0, after.halt, None, by.get(None))
    return entries if after.halt == before.halt else [whole, *entries]
