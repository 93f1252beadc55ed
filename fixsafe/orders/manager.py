"""All accounts' orders under their keys, and the halts. One key is one order, for ever."""

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.errors import (
    Halted,
    InvalidRequest,
    KeyConflict,
    NotFound,
    Overloaded,
    SessionClosed,
    WrongState,
)
from fixsafe.instant import Instant
from fixsafe.orders import callers, late_fills, matching, recovery
from fixsafe.orders import events as e
from fixsafe.orders.account import Account
from fixsafe.orders.apply import create
from fixsafe.orders.deadman import DeadmanTimers, Firing, Timer
from fixsafe.orders.holding import Naming
from fixsafe.orders.ids import ClOrdIds, counter_at, has_form
from fixsafe.orders.live import Change, History
from fixsafe.orders.model import Amendment, ExecutionReport, OrderParams, Resolution, differences
from fixsafe.orders.protocol import Adoption, Disconnected, OrderRules
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.scheduler import Slot
from fixsafe.orders.selection import Selection
from fixsafe.orders.state import OrderRecord, Queued
from fixsafe.orders.text import describe_foreign, explain

QUEUED_MAX = 20_000  # for each session
QUEUE_RESERVE = 1000  # the last of those, which a FIX client with as many waiting leaves to others
FORGOTTEN_LISTED = 50
IDS_SKIPPED = 100_000  # one second's
_FORGOTTEN_SHOWN = 10


class Halt(Struct, frozen=True, array_like=True, gc=False):
    since: float  # UTC
    reason: str


class ManagerState(Struct, frozen=True, array_like=True):
    """What must outlast a restart, beside the orders."""

    halt: Halt | None = None
    is_behind: bool = False  # the store is an old copy, and no person has resumed it yet
    known_to: int = 0  # an unknown ClOrdID of our form above this is an order that we forgot
    forgotten: dict[str, ExecutionReport] = {}  # the first such orders, until a person accepts them
    inherited: dict[str, tuple[int, ...]] = {}  # unacknowledged at a start, until the next logon
    naming: Naming = Naming()
    session_halts: dict[str, Halt] = {}  # apart from `halt`, which holds them all
    behind_until: float = 0.0  # UTC; when a person last resumed such an old copy


class Foreign(Struct):
    session: str
    report: ExecutionReport
    is_forgotten: bool


class OrderManager:
    def __init__(
        self,
        history: History,
        state: ManagerState,
        last_id: int,
        last_order: int,
        timers: dict[str, Timer],
    ) -> None:
        self.ids = ClOrdIds(last_id)
        self.state = (
            state if state.is_behind else replace(state, known_to=max(state.known_to, last_id))
        )
        self.accounts: dict[str, Account] = {}  # by session, former names included
        self.each_account: list[Account] = []
        self.rules: dict[str, OrderRules] = {}  # of the sessions that are configured
        self.timers = DeadmanTimers(timers)
        self._history = history
        self.by_key: dict[str, OrderRecord] = {}  # the orders in memory
        self._last_order = self._last_inherited = last_order
        self._inherited = {number for numbers in state.inherited.values() for number in numbers}
        self._started_as_id = 0
        self._foreign: list[Foreign] = []

    def add(self, account: Account, rules: OrderRules | None) -> None:
        account.venue.last_rank = self.ids.last
        self.accounts |= dict.fromkeys(account.names, account)
        self.each_account.append(account)
        if rules:
            self.rules[account.name] = rules
        self._pass_on_halts()

    # A start

    def load(self, orders: list[OrderRecord]) -> None:
        for order in orders:
            self.accounts[order.session].admit(order)

    def name_sessions(self, naming: Naming, now: Instant) -> None:
        self.state = replace(self.state, naming=naming)
        for account in self.each_account:
            account.naming = naming
            account.set_limits(account.limits, now)

    def start(self, is_age_known: bool, now: Instant) -> None:
        """Take over what the last run left. Its answers, and its connections, are gone."""
        self._started_as_id, inherited = counter_at(now.utc), dict(self.state.inherited)
        for account in self.each_account:
            account.handle(Disconnected(because(Code.GATEWAY_STOPPED)), now)
            if account.name not in self.rules:
                self.doubt_unfinished(account, because(Code.SESSION_REMOVED, account.name), now)
                continue
            unsure = [order.number for order in account.live_orders() if not order.is_accepted]
            if unsure:
                inherited[account.name] = tuple({*inherited.get(account.name, ()), *unsure})
                self._inherited.update(unsure)
            for slot in () if is_age_known else list(account.slots.values()):
                account.record(slot, recovery.on_unknown_age(slot.order), now)
        current = self.state.naming.session
        halts = {current(name): one for name, one in self.state.session_halts.items()}
        self.state = replace(self.state, inherited=inherited, session_halts=halts)
        if not is_age_known:
            self.timers.run_out()

    def mind_old_leader(self, now: Instant) -> None:
        """It may be frozen with a committed order in hand, and a connection that still works."""
        for account in self.each_account:
            facts = account.venue.facts
            if facts.concurrent_logons and not facts.request_expiry:
                for slot in list(account.slots.values()):
                    account.record(slot, recovery.on_old_leader(slot.order), now)

    def doubt_unfinished(self, account: Account, why: Reason, now: Instant) -> None:
        """Put in doubt each of the account's orders that was unfinished at the start."""
        numbers = {number for number in account.slots if number <= self._last_inherited}
        for slot in map(account.slot, sorted(numbers | self._inherited)):
            if slot:
                account.record(slot, recovery.on_store_behind(slot.order, why, now), now)

    def declare_behind(self, why: Reason, now: Instant) -> None:
        """The store is an old copy: halt, and trust nothing that was unfinished in it."""
        # Under a clock that was set back, a later copy counted on by ones, perhaps after a skip.
        if not (self.state.is_behind and why.code is Code.FORGOTTEN_ORDER):
            self.ids.last += IDS_SKIPPED + counter_at(now.utc) % IDS_SKIPPED
        if self.state.is_behind and why.code is not Code.RESTORED:
            return
        for account in self.each_account:
            self.doubt_unfinished(account, why, now)
        self._inherited.clear()
        self.state = replace(self.state, is_behind=True, inherited={})
        self._set_halt(Halt(now.utc, explain(because(Code.STORE_BEHIND, why))))

    # Callers

    def find(self, key: str) -> OrderRecord:
        if order := self.by_key.get(key):
            return order
        if number := self._history.number_of_key(key):
            return self._history.order(number)
        raise NotFound(f"no order has the key {key}")

    def place(
        self,
        key: str,
        body: OrderParams,
        asked: Instant,
        now: Instant,
        who: str | None = None,
        client: str | None = None,
    ) -> tuple[OrderRecord, bool]:
        """The order under this key, and whether this call created it."""
        if key in self.by_key or self._history.number_of_key(key):  # in memory, or finished
            return self._same_order(key, body), False
        account = self._open_account(body.session, now)
        placed = e.Placed(key, body, self.rules[account.name].defaults_for(body), asked, who)
        order = create(self._last_order + 1, placed, now)
        _check_new(order, account, client, now)
        self._last_order += 1
        account.place(order, placed, client)
        if body.label:
            self.timers.mind_order(body.label, account.name, now)
        return order, True

    def _same_order(self, key: str, body: OrderParams) -> OrderRecord:
        order = self._slot(key)[1].order
        if differing := differences(order.chain[0].params or order.params, body):
            raise KeyConflict(
                f"key {key} names an order that differs in {', '.join(differing)}; a new order "
                "needs a new key"
            )
        return order

    def adopt(
        self, key: str, found: Adoption, now: Instant, who: str | None = None
    ) -> tuple[OrderRecord, bool]:
        """As `place`. A halt or a limit does not stop it: the order exists, whatever we do."""
        account = self._account_for(found.params.session)
        if key in self.by_key or self._history.number_of_key(key):
            if (order := self.find(key)).named(found.cl_ord_id) and order.session in account.names:
                return order, False
            field = "cl_ord_id" if order.session in account.names else "session"
            raise KeyConflict(f"key {key} names an order that differs in {field}; use a new key")
        self._refuse_if_ours(account, found)
        placed = e.Placed(
            key, found.params, self.rules[account.name].defaults_for(found.params), now, who
        )
        self._last_order += 1
        alerts, named = [], found.venues_account
        is_first = account.name not in account.naming.default_accounts
        if named and is_first and not self._history.positions.has_account(account.name, named):
            self.name_sessions(account.naming.with_default(account.name, named), now)
            alerts.append(e.Noted(e.ALERT, because(Code.DEFAULT_ACCOUNT, named)))
        account.adopt(order := create(self._last_order, placed, now), placed, found, now)
        account.record(account.slots[order.number], alerts, now)
        if found.params.label:
            self.timers.mind_order(found.params.label, account.name, now)
        rest = {name: one for name, one in self.state.forgotten.items() if name != found.cl_ord_id}
        self.state = replace(self.state, forgotten=rest)
        return order, True

    def _refuse_if_ours(self, account: Account, found: Adoption) -> None:
        """A venue may report here on an order that another of our sessions has sent."""
        slot = matching.by_cl_ord_id(account, found.cl_ord_id)
        number = self._history.number_of_cl_ord_id(found.cl_ord_id)
        order = slot.order if slot else self._history.order(number) if number else None
        if order and (slot or found.order_id in (None, order.order_id)):
            raise WrongState(
                f"the order {order.key} has the ClOrdID {found.cl_ord_id} already; use that key. "
                "If this is another order, cancel it at the venue"
            )

    def replace(
        self, key: str, change: Amendment, asked: Instant, now: Instant, who: str | None = None
    ) -> OrderRecord:
        account, slot = self._slot(key)
        order = slot.order
        if earlier := self._earlier_replace(account, order, change.key):
            if differing := differences(earlier, change):
                raise KeyConflict(
                    f"key {change.key} names a replace that differs in {', '.join(differing)}; "
                    "use a new key"
                )
            return order
        if account.name not in self.rules:
            raise WrongState(f"session {account.name} is no longer in the configuration")
        self.refuse_if_halted(account)
        callers.check_replace(order, change, self.rules[account.name], account.venue.facts)
        self._open_account(account.name, now)
        if account.risk:
            account.risk.check_replace(order, change, now)
        account.record(slot, callers.replace(order, change, asked, who), now)
        return order

    def cancel(
        self, key: str, now: Instant, who: str | None = None, cancel_id: str | None = None
    ) -> OrderRecord:
        account, slot = self._slot(key)
        account.record(slot, callers.cancel(slot.order, now, who, cancel_id), now)
        return slot.order

    def cancel_all(self, selection: Selection, now: Instant, who: str | None = None) -> list[str]:
        """The keys of the orders that it asks to cancel."""
        selection.check_sessions(self.accounts)
        selection = selection.under_all_names(self.state.naming.renamed)
        keys = [
            order.key
            for account in self.each_account
            for order in account.live_orders()
            if selection.has(order) and not order.is_finished
            if order.cl_ord_id or type(order.state) is Queued  # else it has no name at the venue
        ]
        return [self.cancel(key, now, who).key for key in keys]

    def resolve(
        self, key: str, verdict: Resolution, now: Instant, who: str | None = None
    ) -> OrderRecord:
        account, slot = self._slot(key)
        before = slot.order.booked, slot.order.fills.known_qty
        account.record(slot, callers.resolve(slot.order, verdict, who, account.venue, now), now)
        account.mind_set_position(slot, before, late_fills.Dated(now.utc), now)
        return slot.order

    def halt(self, reason: str, now: Instant, session: str | None = None) -> None:
        if session is None:
            self._set_halt(self.state.halt or Halt(now.utc, reason))
            return
        halts = {session: Halt(now.utc, reason)} | self.state.session_halts
        self.state = replace(self.state, session_halts=halts)
        self._pass_on_halts()

    def resume_session(self, session: str) -> None:
        halts = {name: one for name, one in self.state.session_halts.items() if name != session}
        self.state = replace(self.state, session_halts=halts)
        self._pass_on_halts()

    def resume(self, accept_forgotten: bool, now: Instant) -> None:
        self.mind_signs(now)
        if (forgotten := list(self.state.forgotten.values())) and not accept_forgotten:
            more = " or more" if len(forgotten) == FORGOTTEN_LISTED else ""
            listed = "; ".join(map(describe_foreign, forgotten[:_FORGOTTEN_SHOWN]))
            raise WrongState(
                f"the venue has reported on {len(forgotten)}{more} orders of ours that this store "
                f"has forgotten, and a program that repeats their keys would place them again: "
                f"{listed}. `fixsafe order list --foreign` has them all. Keep your programs from "
                "repeating those keys, then run `fixsafe resume --accept-forgotten`"
            )
        known_to = max(self.state.known_to, counter_at(now.utc) if accept_forgotten else 0)
        if accept_forgotten:
            known_to = max(
                [known_to, *(int(name) for name in self.state.forgotten if name.isdigit())]
            )
        if self.state.is_behind:
            self.state = replace(self.state, behind_until=now.utc)
        self.state = replace(self.state, is_behind=False, known_to=known_to, forgotten={})
        self._set_halt(None)

    # A turn

    def mind_signs(self, now: Instant) -> None:
        """Look for signs that the store is behind. Call before anything is sent."""
        for account in self.each_account:
            if account.is_too_low:
                account.is_too_low = False
                if account.was_ready:  # then the whole machine was put back
                    self._last_inherited = self._last_order
                self.declare_behind(because(Code.SEQ_NUM_TOO_LOW), now)
            for report in account.foreign:
                self._foreign.append(
                    Foreign(account.name, report, self._mind(account, report, now))
                )
            account.foreign.clear()
            if account.was_ready and account.name in self.state.inherited:
                rest = {name: v for name, v in self.state.inherited.items() if name != account.name}
                self.state = replace(self.state, inherited=rest)

    def fire_timers(self, now: Instant) -> list[Firing]:
        """Call before anything is sent, so that a queued order of such a label never leaves."""
        firings = []
        for name, seconds in self.timers.fire(now).items():
            label, _, session = name.partition(" ")
            own = Selection(frozenset({session}) if session else None, frozenset({label}))
            keys = self.cancel_all(own, now, "the dead-man timer")
            firings.append(Firing(label, seconds, len(keys), session or None))
        return firings

    def end_turn(self, now: Instant) -> tuple[list[Change], list[Foreign]]:
        changes: list[Change] = []
        for account in self.each_account:
            changes += account.end_turn(now)
        foreign, self._foreign = self._foreign, []
        return changes, foreign

    def _mind(self, account: Account, report: ExecutionReport, now: Instant) -> bool:
        """Whether a foreign report is on an order that an earlier life of this store sent."""
        facts, name = account.venue.facts, report.cl_ord_id or ""
        if not has_form(facts.ids, name) or self._history.number_of_cl_ord_id(name):
            return False
        if self._history.numbers_adopted_as(name, self.accounts):
            return False
        if facts.ids != "digits":
            is_forgotten = self.state.is_behind  # only digits tell when they were given out
        else:
            is_from_this_run = facts.reports_other_sessions and int(name) > self._started_as_id
            is_forgotten = (
                int(name) > (self.state.known_to or self.ids.last) and not is_from_this_run
            )
        if is_forgotten:
            self.declare_behind(because(Code.FORGOTTEN_ORDER, name), now)
            if name in self.state.forgotten or len(self.state.forgotten) < FORGOTTEN_LISTED:
                self.state = replace(self.state, forgotten=self.state.forgotten | {name: report})
        return is_forgotten

    def _set_halt(self, halt: Halt | None) -> None:
        self.state = replace(self.state, halt=halt)
        self._pass_on_halts()

    def _pass_on_halts(self) -> None:
        for account in self.each_account:
            is_own = not account.names.isdisjoint(self.state.session_halts)
            account.venue.is_halted = is_own or self.state.halt is not None
            account.venue.is_behind = self.state.is_behind
            account.venue.behind_until = self.state.behind_until
            account.review_all()

    def refuse_if_halted(self, account: Account) -> None:
        if halt := self.state.halt:
            raise Halted(f"the gateway is halted: {halt.reason}. `fixsafe resume` ends that")
        if halt := self.state.session_halts.get(account.name):
            raise Halted(
                f"session {account.name} is halted: {halt.reason}. "
                f"`fixsafe resume --session {account.name}` ends that"
            )

    def _open_account(self, session: str | None, now: Instant) -> Account:
        account = self._account_for(session)
        if account.venue.is_halted:
            self.refuse_if_halted(account)
        if reason := account.why_closed(now):
            raise SessionClosed(f"session {account.name} is {reason}")
        return account

    def _account_for(self, session: str | None) -> Account:
        if session is None and len(self.rules) == 1:
            (session,) = self.rules
        if session not in self.rules:
            raise InvalidRequest(f"session: use one of {', '.join(self.rules)}")
        return self.accounts[session]

    def _slot(self, key: str) -> tuple[Account, Slot]:
        order = self.find(key)
        account = self.accounts[order.session]
        return account, account.slots.get(order.number) or account.admit(order)

    def _earlier_replace(self, account: Account, order: OrderRecord, key: str) -> Amendment | None:
        change = account.changes.get(order.number)
        for event in change.events if change else ():
            if type(event) is e.ReplaceRequested and event.change.key == key:
                return event.change
        return self._history.replace_of_key(order.number, key)


def _check_new(order: OrderRecord, account: Account, client: str | None, now: Instant) -> None:
    """Against its expiry, the limits and the length of the queue."""
    if (expiry := order.params.expire_time) and expiry.timestamp() <= now.utc:
        raise InvalidRequest("expire_time: give a time in the future")
    if account.risk:
        account.risk.check_new(order.params, now)
    is_heavy = client and account.orders_waiting(client) >= QUEUE_RESERVE
    if account.queued >= (QUEUED_MAX - QUEUE_RESERVE if is_heavy else QUEUED_MAX):
        raise Overloaded(f"{account.queued} orders already wait for {account.name}; try later")
