"""A venue's counter for each symbol: requests raise it, time lowers it, and it has a ceiling."""

from math import inf

from fixsafe.orders.facts import Costs, Facts
from fixsafe.orders.order import Order
from fixsafe.orders.watch import Step, Watch

_TRANSIT = 1.0  # an order may be this much younger at the venue than by our clock
_SPARE = 1  # for requests that left apart and arrive together


class Counter:
    """Orders and replaces leave room for the dearest cancel, so they never hold one up."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._ceiling = facts.counter_max - _SPARE
        self._reserve = max((cost for _, cost in facts.cancel_costs), default=0) + 1
        self._empty_at: dict[str, float] = {}  # by symbol
        self._waiting: dict[int, Watch] = {}
        self.deadline = inf  # when `release` is next needed

    def admits(self, watch: Watch, now: float) -> bool:
        """Count the order's next step, or keep it for `release`."""
        if watch.step in (Step.ASK_IN_DOUBT, Step.ASK_WORKING):
            return True
        order, decay = watch.order, self._facts.counter_decay
        if watch.step == Step.CANCEL:
            cost = room = _by_age(self._facts.cancel_costs, order, now)
        else:
            extra = _by_age(self._facts.replace_costs, order, now) if order.known else 0
            cost, room = 1 + extra, self._reserve
        empty_at = max(now, self._empty_at.get(order.terms.symbol, now))
        free_at = empty_at - max(self._ceiling - room, 0) / decay
        if free_at > now:
            self._waiting[order.number] = watch
            self.deadline = min(self.deadline, free_at)
            return False
        self._empty_at[order.terms.symbol] = empty_at + cost / decay
        return True

    def release(self) -> list[Watch]:
        waiting, self._waiting, self.deadline = self._waiting, {}, inf
        return list(waiting.values())


def _by_age(costs: Costs, order: Order, now: float) -> int:
    """A replace may make an order young again."""
    sent = (link for link in reversed(order.chain) if link.kind != "cancel" and link.attempts)
    age = now - next(sent).attempts[-1].at.steady - _TRANSIT
    return max((cost for younger_than, cost in costs if age < younger_than), default=0)
