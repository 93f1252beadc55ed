"""The test cases. Each uses one ClOrdID, and says what the venue did with it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Context, Decimal

from msgspec import structs

from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.orders.model import OrderParams, OrdStatus
from fixsafe.orders.protocol import OrderRules
from fixsafe.orders.validation import parse_order
from fixsafe.probe.client import Outcome, ProbeClient, Result

PLAN = (
    "Place, fill, look up, repeat",
    "Place, look up, repeat while open",
    "Place, cancel, look up, repeat",
    "Place, have it rejected, repeat with good terms",
    "Place, fill, repeat with PossResend; then a new ID with PossResend",
    "Look up an ID that was never sent",
)
FILLS_MAX = 4

_TWO_DIGITS = Context(prec=2, rounding=ROUND_DOWN)  # so round that it fits any tick


@dataclass(frozen=True)
class ProbeOptions:
    symbol: str
    qty: str
    price: str | None = None  # one that rests
    fill_price: str | None = None
    reject_symbol: str = "REJECT"

    def params(
        self, rules: OrderRules, price: str | Decimal | None, **changes: bool
    ) -> OrderParams:
        fields = {"symbol": self.symbol, "side": "buy", "qty": self.qty, "price": price}
        submitted = parse_order(fields | {"type": "limit" if price else "market"} | changes)
        return submitted.completed(rules.defaults_for(submitted))


@dataclass
class Cases:
    client: ProbeClient
    rules: OrderRules
    options: ProbeOptions
    is_fix: bool
    say: Callable[[str], None]
    results: dict[str, Result] = field(default_factory=dict)
    has_control: bool = False  # a lookup showed the filled order as a control must

    async def run(self) -> None:
        filling = self.options.params(self.rules, self.options.fill_price)
        market = await self._fill_and_repeat(filling)
        resting = self.options.params(self.rules, self.options.price or _well_below(market))
        await self._repeat_while_open(resting)
        await self._cancel_and_repeat(resting)
        await self._reject_and_repeat(filling.price or market, resting)
        await self._poss_resend(filling, resting)
        self._begin(5)
        never_sent = self.client.new_id(resting)
        self._note("lookup of an unknown order", await self.client.look_up(never_sent, resting))

    async def _fill_and_repeat(self, params: OrderParams) -> Decimal | None:
        cl_ord_id = self._begin(0, params)
        if await self._fill(cl_ord_id, params):
            (order,) = self.client.under(cl_ord_id)
            self._note("lookup of a filled order", answer := await self.client.find(order))
            self.has_control = answer.shows_end_of(order)
            self._note("repeat after a fill", await self.client.place(cl_ord_id, params))
            await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id, fills=True)
        return next((order.price for order in self.client.under(cl_ord_id)), None)

    async def _repeat_while_open(self, params: OrderParams) -> None:
        cl_ord_id = self._begin(1, params)
        if await self._place_resting(cl_ord_id, params):
            answer = await self.client.find(*self.client.under(cl_ord_id))
            if self._rests(cl_ord_id, params):  # over REST, only a lookup shows a fill
                self._note("lookup of an open order", answer)
                if self.client.facts.shares_ids:
                    self.say("   repeat left out: of two open orders, a cancel may reach only one")
                else:
                    self._note("repeat while open", await self.client.place(cl_ord_id, params))
                await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id)

    async def _cancel_and_repeat(self, params: OrderParams) -> None:
        cl_ord_id = self._begin(2, params)
        if await self._place_resting(cl_ord_id, params):
            (order,) = self.client.under(cl_ord_id)
            self._note("cancel", await self.client.cancel(order))
            if order.state is OrdStatus.CANCELED:
                self._note("lookup of a canceled order", await self.client.find(order))
                self._note("repeat after a cancel", await self.client.place(cl_ord_id, params))
                await self._by_order_id(cl_ord_id)
        await self._end(cl_ord_id)

    async def _reject_and_repeat(self, market: Decimal | None, params: OrderParams) -> None:
        cl_ord_id = self._begin(3, params)
        wrong = structs.replace(params, symbol=self.options.reject_symbol)
        result = self._note("place in a wrong symbol", await self.client.place(cl_ord_id, wrong))
        if result == "not sent" and market:  # the route knows the venue's markets
            with suppress(InvalidRequest):  # the venue has no post-only
                crossing = self.options.params(self.rules, market, post_only=True)
                answer = await self.client.place(cl_ord_id, crossing)
                result = self._note("post-only, to cross", answer)
        if result == "rejected":
            self._note("repeat after a reject", await self.client.place(cl_ord_id, params))
        else:
            self.say("   the venue rejected nothing, so this shows nothing")
        await self._end(cl_ord_id)

    async def _poss_resend(self, filling: OrderParams, resting: OrderParams) -> None:
        if not (self.is_fix and self.client.facts.poss_resend):
            self._begin(4)
            how = "; to try it, set venue.poss_resend = true" if self.is_fix else ""
            self.say(f"   left out: this session never sends PossResend{how}")
            return
        cl_ord_id = self._begin(4, filling)
        if await self._fill(cl_ord_id, filling):
            self._note("repeat with PossResend", await self.client.place(cl_ord_id, filling, True))
        await self._end(cl_ord_id, fills=True)
        fresh = self.client.new_id(resting)
        self._note("new ID with PossResend", await self.client.place(fresh, resting, True))
        await self._end(fresh)

    async def _fill(self, cl_ord_id: str, params: OrderParams) -> bool:
        self._note("place", await self.client.place(cl_ord_id, params))
        for order in self.client.under(cl_ord_id):
            await self.client.follow(order)
        if [order.state for order in self.client.under(cl_ord_id)] == [OrdStatus.FILLED]:
            return True
        self.say("   it did not fill, so this shows nothing; try --fill-price")
        return False

    async def _place_resting(self, cl_ord_id: str, params: OrderParams) -> bool:
        self._note("place", await self.client.place(cl_ord_id, params))
        return self._rests(cl_ord_id, params)

    def _rests(self, cl_ord_id: str, params: OrderParams) -> bool:
        orders = self.client.under(cl_ord_id)
        if any(order.filled_qty for order in orders):
            raise WrongState(
                f"a buy at {params.price:f} filled; give a lower --price, which will rest"
            )
        return [order.is_open for order in orders] == [True]

    async def _by_order_id(self, cl_ord_id: str) -> None:
        """After the repeat, as the question's own ID would get it rejected where IDs must rise."""
        if self.client.facts.lookup_by_order_id:
            order = self.client.under(cl_ord_id)[0]
            self._note("lookup by OrderID", await self.client.status_of(order))

    def _begin(self, case: int, params: OrderParams | None = None) -> str:
        cl_ord_id = self.client.new_id(params) if params else ""
        self.say(f"{case + 1}. {PLAN[case]}" + (f" ({cl_ord_id})" if params else ""))
        return cl_ord_id

    async def _end(self, cl_ord_id: str, fills: bool = False) -> None:
        orders = self.client.under(cl_ord_id)
        for order in orders:
            if fills:
                await self.client.follow(order)
            if order.is_open:
                await self.client.cancel(order)
        doubt = ", and one that got no answer" if cl_ord_id in self.client.unanswered else ""
        self.say(f"   orders at the venue under this ID: {len(orders)}{doubt}")

    def _note(self, step: str, answer: Outcome) -> Result:
        self.say(f"   {step}: {answer.words}")
        self.results[step] = answer.result
        return answer.result


def _well_below(market: Decimal | None) -> Decimal:
    if market is None:
        raise WrongState("no fill has shown the market's price; give a --price that will rest")
    return _TWO_DIGITS.multiply(market, Decimal("0.9"))
