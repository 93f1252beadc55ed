"""Keeps count of a session's orders and fills, and checks each request against its limits."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import reduce
from math import inf

from msgspec.structs import replace

from fixsafe.errors import OverLimit
from fixsafe.instant import Instant
from fixsafe.orders.allowance import Allowance
from fixsafe.orders.booked import Booked
from fixsafe.orders.exposure import Stake
from fixsafe.orders.holding import family_of, folded, holding_of
from fixsafe.orders.limits import OTHER_LABELS, Limits
from fixsafe.orders.model import EXACT, ZERO, Amendment, OrderParams, Status
from fixsafe.orders.positions import Move, Positions, move_of
from fixsafe.orders.state import Final, OrderRecord, Request
from fixsafe.orders.valuation import Valuation, highest_price
from fixsafe.orders.venue import Calendar


class PreTradeRisk:
    """Working orders and those in doubt count as filled."""

    def __init__(
        self,
        session: str,
        limits: Limits,
        positions: Positions,
        calendar: Calendar,
        contract_sizes: Mapping[str, Decimal],
    ) -> None:
        """`positions` is a copy, which gets each move as the store's will."""
        self._session, self._positions, self._calendar = session, positions, calendar
        self._path = path = f"sessions.{session}.limits"
        self._valuation = valuation = Valuation(path, limits, contract_sizes, self._last_price)
        self._whole = Allowance(path, limits, positions, valuation)
        self._labels = {
            label: Allowance(f'{path}.labels."{label}"', table, positions, valuation)
            for label, table in limits.labels.items()
        }
        self._all = (self._whole, *self._labels.values())
        self._has_daily_bound = any(one.has_daily_bound for one in self._all)
        self._day = inf  # when the venue day of the daily sums began
        self._counted: dict[int, tuple[Booked, Stake, bool]] = {}  # filled, working, open
        for place, record in enumerate(positions.records):
            parts: dict[str | None, Decimal] = {
                name: one.net for name, one in record.labels.items()
            }
            parts[None] = reduce(EXACT.subtract, parts.values(), record.balance.net)
            for label, net in parts.items():
                for one in self._allowances(label):
                    one.exposure.shift(place, record.holding, Stake(net))

    def _last_price(self, params: OrderParams) -> Decimal | None:
        return self._positions.last_price(holding_of(params, self._session))

    def _allowances(self, label: str | None) -> tuple[Allowance, ...]:
        own = self._labels.get(label or OTHER_LABELS) or self._labels.get(OTHER_LABELS)
        return (self._whole, own) if own else (self._whole,)

    # Counting

    def hold(self, move: Move, now: Instant) -> None:
        """Add a fill or an adjustment. A new description may bring working orders together."""
        is_new = move.is_adjustment or move.holding not in self._positions.traded
        for one in self._all if is_new else ():
            one.exposure.count_family(family_of(move.holding), counts=False)
        place = self._positions.enter(move)
        self._positions.records[place].add(move, now.utc)
        for one in self._allowances(move.label):
            one.exposure.shift(place, move.holding, Stake(move.qty))
        for one in self._all if is_new else ():
            one.exposure.count_family(family_of(move.holding), counts=True)
        if self._has_daily_bound:
            self._count_fills(place)

    def admit(self, order: OrderRecord) -> None:
        """Call when an order comes into memory. Its fills so far are in the positions."""
        self._counted[order.number] = (order.booked, Stake(), False)
        self._count_working(order)

    def count(self, order: OrderRecord, now: Instant) -> None:
        """Call after each change to an order."""
        if order.booked != (before := self._counted[order.number][0]):
            self.hold(move_of(order, before, self._calendar.last_roll(now.utc), now.utc), now)
        self._count_working(order)

    def forget(self, order: OrderRecord) -> None:
        self._counted.pop(order.number, None)

    def _count_working(self, order: OrderRecord) -> None:
        params, is_open = order.params, not order.is_finished
        _, was_stake, was_open = self._counted[order.number]
        working = _left(_largest(order), order) if is_open else ZERO
        more, less = working, ZERO
        if order.dispute and not order.resolution:
            more, less = EXACT.add(working, order.dispute.under), order.dispute.over
        stake = Stake(ZERO, more, less) if params.side == "buy" else Stake(ZERO, less, more)
        self._counted[order.number] = (order.booked, stake, is_open)
        for one in self._allowances(params.label):
            if is_open != was_open:
                one.open[params.symbol] += is_open - was_open
                one.open[None] += is_open - was_open
            if stake != was_stake:
                change = stake.plus(was_stake.negated())
                one.exposure.add_working(holding_of(params, self._session), change)
            if one.has_daily_bound:
                one.daily.put(order.number, params.symbol, working and self._worth(order))

    def _count_fills(self, place: int) -> None:
        record, sums = self._positions.records[place], dict.fromkeys(self._all, (ZERO, ZERO))
        for label, (value, unpriced) in record.activity.turnover_since(self._day):
            for one in self._allowances(label):
                sums[one] = EXACT.add(sums[one][0], value), EXACT.add(sums[one][1], unpriced)
        for one, turnover in sums.items():
            if one.has_daily_bound:
                amount = self._valuation.of_fills(record.holding, turnover)
                one.daily.put(("filled", place), record.holding.symbol, amount)

    def _mind_day(self, now: Instant) -> None:
        if self._has_daily_bound and (day := self._calendar.last_roll(now.utc)) != self._day:
            self._day = day
            for place in range(len(self._positions.records)):
                self._count_fills(place)

    def _worth(self, order: OrderRecord, *changes: Amendment) -> Decimal | str:
        """The most that its unfilled part may be worth, whichever replaces take effect."""
        worst = ZERO
        for params in _possible_terms(order, *changes):
            if isinstance(worth := self._valuation.of_order(params, _left(params, order)), str):
                return worth
            worst = max(worst, worth)
        return worst

    # Checks

    def check_new(self, params: OrderParams, now: Instant) -> None:
        self._check_label(params.label)
        self._mind_day(now)
        holding = holding_of(params, self._session)
        for one in self._allowances(params.label):
            one.check_symbol(params.symbol)
            one.check_accounts(params)
            one.check_open_orders(params.symbol)
            one.check_price(params, holding)
            one.check_qty(params)
            one.check_notional(params)
            one.check_position(holding, params.side == "buy", params.qty)
            if one.has_daily_bound:
                one.check_daily(params.symbol, self._valuation.of_order(params, params.qty))

    def check_replace(self, order: OrderRecord, change: Amendment, now: Instant) -> None:
        """Only what it makes riskier is checked, so an order can always be made smaller."""
        self._mind_day(now)
        before, holding = _largest(order), holding_of(order.params, self._session)
        after = before.amended(change.qty, change.price, change.stop_price)
        latest = _possible_terms(order)[-1]
        wanted = latest.amended(change.qty, change.price, change.stop_price)
        if wanted.qty > latest.qty:
            self._check_label(wanted.label)
        for one in self._allowances(wanted.label):
            if wanted.qty > latest.qty or change.tags:
                one.check_accounts(latest.changed_by(change))
            if _is_bolder(wanted, latest):
                one.check_price(wanted, holding)
            if after.qty > order.params.qty:
                one.check_qty(after)
            if after.qty > order.params.qty or highest_price(after) > highest_price(order.params):
                one.check_notional(after)
            if after.qty > before.qty:
                added = EXACT.subtract(after.qty, before.qty)
                one.check_position(holding, after.side == "buy", added)
            if one.has_daily_bound:
                worth, counted = self._worth(order, change), one.daily.of(order.number)
                if isinstance(worth, Decimal) and worth > counted and worth != self._worth(order):
                    one.check_daily(after.symbol, EXACT.subtract(worth, counted))
                elif isinstance(worth, str) and _is_bolder(wanted, latest):
                    one.check_daily(after.symbol, worth)

    def why_too_large(self, order: OrderRecord, now: Instant) -> str | None:
        """For what was asked for before the sizes of contracts were known, and has not left."""
        largest = _largest(order)
        if order.is_accepted and largest == order.params:
            return None
        self._mind_day(now)
        try:
            for one in self._allowances(largest.label):
                if self._valuation.contract_sizes.get(largest.symbol, 1) > 1:
                    one.check_notional(largest)
                one.check_daily(largest.symbol, ZERO)
        except OverLimit as error:
            return str(error)
        return None

    def breaches(
        self, orders: Iterable[OrderRecord], now: Instant
    ) -> Iterator[tuple[OrderRecord, Request, str]]:
        """Checks each unanswered order and replace as if it were asked for now, oldest first."""
        asked = [(order, r) for order in orders for r in order.outstanding if r.kind != "cancel"]
        asked.sort(key=lambda one: (not one[1].attempts, one[0].number))
        for order, request in reversed(asked):
            self._count_working(_before(order, request))
        for order, request in asked:
            self._count_working(before := _before(order, request))
            try:
                if request.change and not request.outcome:  # its order may just have been withheld
                    self.check_replace(before, request.change, now)
                elif not request.outcome:
                    self.check_new(order.params, now)
            except OverLimit as error:
                yield order, request, str(error)
            self._count_working(order)

    def _check_label(self, label: str | None) -> None:
        """A label that is left out or misspelt must not slip past its limits."""
        if not self._labels or label in self._labels:
            return
        listed = [one for one in self._labels if one != OTHER_LABELS]
        if OTHER_LABELS not in self._labels:
            raise OverLimit(
                f"label: give one that has a table in {self._path}.labels; or to allow others and "
                f'none, add the table {self._path}.labels."{OTHER_LABELS}"'
            )
        for one in listed:
            if folded(one) == folded(label or ""):
                raise OverLimit(
                    f'label: "{label}" would miss the limits of "{one}"; spell it so, or add the '
                    f'table {self._path}.labels."{label}"'
                )


def _before(order: OrderRecord, request: Request) -> OrderRecord:
    """A copy for counting, without this request and those after it."""
    earlier = tuple(one for one in order.outstanding if one.index < request.index)
    state = order.state if request.change else Final(Status.NOT_PLACED, None, "fixsafe")
    return replace(order, outstanding=earlier, state=state)


def _left(params: OrderParams, order: OrderRecord) -> Decimal:
    return max(ZERO, EXACT.subtract(params.qty, order.filled_qty))


def _possible_terms(order: OrderRecord, *changes: Amendment) -> list[OrderParams]:
    """The last has every replace in it. There are few, as replaces that wait are merged."""
    terms = [order.params]
    for change in (*(one.change for one in order.outstanding if one.change), *changes):
        terms += [one.amended(change.qty, change.price, change.stop_price) for one in terms]
    return terms


def _largest(order: OrderRecord) -> OrderParams:
    """The largest terms that the order may come to have, whichever open replaces take effect."""
    params = order.params
    for request in order.outstanding:
        if change := request.change:
            params = params.amended(
                max(params.qty, change.qty or ZERO),
                max(params.price or ZERO, change.price or ZERO, key=Decimal.copy_abs),
                max(params.stop_price or ZERO, change.stop_price or ZERO, key=Decimal.copy_abs),
            )
    return params


def _is_bolder(new: OrderParams, old: OrderParams) -> bool:
    """It is larger, has another stop, or has a limit further toward the other side."""
    price, was = new.price or ZERO, old.price or ZERO
    is_further = price > was if new.side == "buy" else price < was
    return is_further or new.qty > old.qty or new.stop_price != old.stop_price
