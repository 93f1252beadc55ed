"""The trials. Each uses one ClOrdID, and says what the venue did with it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Context, Decimal

from msgspec import structs

from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.orders.parsing import parse_order
from fixsafe.orders.report import State
from fixsafe.orders.seam import Rules
from fixsafe.orders.terms import Terms
from fixsafe.probe.trader import Answer, Result, Trader, VenueOrder

PLAN = (
    "Place, fill, look up, repeat",
    "Place, look up, repeat while open",
    "Place, cancel, look up, repeat",
    "Place, have it refused, repeat with good terms",
    "Place, fill, repeat with PossResend; then a new ID with PossResend",
    "Look up an ID that was never sent",
)
FILLS_MAX = 4

_TWO_DIGITS = Context(prec=2, rounding=ROUND_DOWN)  # so round that it fits any tick


@dataclass(frozen=True)
class Choices:
    symbol: str
    qty: str
    price: str | None = None  # one that rests
    fill_price: str | None = None
    reject_symbol: str = "REJECT"

    def terms(self, rules: Rules, price: str | Decimal | None, **changes: bool) -> Terms:
        fields = {"symbol": self.symbol, "side": "buy", "qty": self.qty, "price": price}
        return rules.complete(
            parse_order(fields | {"type": "limit" if price else "market"} | changes)
        )


@dataclass
class Trials:
    trader: Trader
    rules: Rules
    choices: Choices
    is_fix: bool
    say: Callable[[str], None]
    results: dict[str, Result] = field(default_factory=dict)

    async def run(self) -> None:
        filling = self.choices.terms(self.rules, self.choices.fill_price)
        market = await self._fill_and_repeat(filling)
        resting = self.choices.terms(self.rules, self.choices.price or _well_below(market))
        await self._repeat_while_open(resting)
        await self._cancel_and_repeat(resting)
        await self._reject_and_repeat(filling.price or market, resting)
        await self._poss_resend(filling, resting)
        self._begin(5)
        self._note(
            "lookup of an unknown order",
            await self.trader.look_up(self.trader.new_id(resting), resting),
        )

    async def _fill_and_repeat(self, terms: Terms) -> Decimal | None:
        cl_ord_id = self._begin(0, terms)
        if await self._fill(cl_ord_id, terms):
            self._note("lookup of a filled order", await self.trader.look_up(cl_ord_id, terms))
            self._note("repeat after a fill", await self.trader.place(cl_ord_id, terms))
            await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id, fills=True)
        return next((order.price for order in self.trader.under(cl_ord_id)), None)

    async def _repeat_while_open(self, terms: Terms) -> None:
        cl_ord_id = self._begin(1, terms)
        if await self._rest(cl_ord_id, terms):
            answer = await self.trader.look_up(cl_ord_id, terms)
            if self._rests(cl_ord_id, terms):  # over REST, only a lookup shows a fill
                self._note("lookup of an open order", answer)
                if self.trader.facts.shares_ids:
                    self.say("   repeat left out: of two open orders, a cancel may reach only one")
                else:
                    self._note("repeat while open", await self.trader.place(cl_ord_id, terms))
                await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id)

    async def _cancel_and_repeat(self, terms: Terms) -> None:
        cl_ord_id = self._begin(2, terms)
        if await self._rest(cl_ord_id, terms):
            (order,) = self.trader.under(cl_ord_id)
            self._note("cancel", await self.trader.cancel(order))
            if order.state is State.CANCELED:
                self._note("lookup of a canceled order", await self._look_up_canceled(order))
                self._note("repeat after a cancel", await self.trader.place(cl_ord_id, terms))
                await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id)

    async def _look_up_canceled(self, order: VenueOrder) -> Answer:
        """Under both IDs, as recovery would: some venues give the order that of its cancel."""
        answer = await self.trader.look_up(order.cl_ord_id, order.terms)
        if answer.result == "not found" and not self.trader.facts.keeps_id:
            renamed = await self.trader.look_up(order.cancel_id, order.terms)
            if renamed.result == "found":
                return Answer("found", f"{renamed.words}, under its cancel's ID")
        return answer

    async def _reject_and_repeat(self, market: Decimal | None, terms: Terms) -> None:
        cl_ord_id = self._begin(3, terms)
        wrong = structs.replace(terms, symbol=self.choices.reject_symbol)
        result = self._note("place in a wrong symbol", await self.trader.place(cl_ord_id, wrong))
        if result == "not sent" and market:  # the route knows the venue's markets
            with suppress(InvalidRequest):  # the venue has no post-only
                crossing = self.choices.terms(self.rules, market, post_only=True)
                answer = await self.trader.place(cl_ord_id, crossing)
                result = self._note("post-only, to cross", answer)
        if result == "refused":
            self._note("repeat after a refusal", await self.trader.place(cl_ord_id, terms))
        else:
            self.say("   the venue refused nothing, so this shows nothing")
        await self._end(cl_ord_id)

    async def _poss_resend(self, filling: Terms, resting: Terms) -> None:
        if not (self.is_fix and self.trader.facts.poss_resend):
            self._begin(4)
            how = "; to try it, set venue.poss_resend = true" if self.is_fix else ""
            self.say(f"   left out: this session never sends PossResend{how}")
            return
        cl_ord_id = self._begin(4, filling)
        if await self._fill(cl_ord_id, filling):
            self._note("repeat with PossResend", await self.trader.place(cl_ord_id, filling, True))
        await self._end(cl_ord_id, fills=True)
        fresh = self.trader.new_id(resting)
        self._note("new ID with PossResend", await self.trader.place(fresh, resting, True))
        await self._end(fresh)

    async def _fill(self, cl_ord_id: str, terms: Terms) -> bool:
        self._note("place", await self.trader.place(cl_ord_id, terms))
        for order in self.trader.under(cl_ord_id):
            await self.trader.follow(order)
        if [order.state for order in self.trader.under(cl_ord_id)] == [State.FILLED]:
            return True
        self.say("   it did not fill, so this shows nothing; try --fill-price")
        return False

    async def _rest(self, cl_ord_id: str, terms: Terms) -> bool:
        self._note("place", await self.trader.place(cl_ord_id, terms))
        return self._rests(cl_ord_id, terms)

    def _rests(self, cl_ord_id: str, terms: Terms) -> bool:
        orders = self.trader.under(cl_ord_id)
        if any(order.filled_qty for order in orders):
            raise WrongState(
                f"a buy at {terms.price:f} filled; give a lower --price, which will rest"
            )
        return [order.is_open for order in orders] == [True]

    async def _by_order_id(self, cl_ord_id: str) -> None:
        """After the repeat, as the question's own ID would get it refused where IDs must rise."""
        if self.trader.facts.lookup_by_order_id:
            order = self.trader.under(cl_ord_id)[0]
            self._note("lookup by OrderID", await self.trader.status_of(order))

    def _begin(self, trial: int, terms: Terms | None = None) -> str:
        cl_ord_id = self.trader.new_id(terms) if terms else ""
        self.say(f"{trial + 1}. {PLAN[trial]}" + (f" ({cl_ord_id})" if terms else ""))
        return cl_ord_id

    async def _end(self, cl_ord_id: str, fills: bool = False) -> None:
        orders = self.trader.under(cl_ord_id)
        for order in orders:
            if fills:
                await self.trader.follow(order)
            if order.is_open:
                await self.trader.cancel(order)
        doubt = ", and one that got no answer" if cl_ord_id in self.trader.unanswered else ""
        self.say(f"   orders at the venue under this ID: {len(orders)}{doubt}")

    def _note(self, step: str, answer: Answer) -> Result:
        self.say(f"   {step}: {answer.words}")
        self.results[step] = answer.result
        return answer.result


def _well_below(market: Decimal | None) -> Decimal:
    if market is None:
        raise WrongState("no fill has shown the market's price; give a --price that will rest")
    return _TWO_DIGITS.multiply(market, Decimal("0.9"))
