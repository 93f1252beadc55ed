"""Kraken's rate limits: a counter that requests raise and time lowers."""

from collections.abc import Callable
from typing import NamedTuple

from fixsafe.sim.records import OrderRequest, SimOrder


class Tier(NamedTuple):
    ceiling: float
    decay: float  # each second
    open_orders: float


TIERS = {
    "starter": Tier(60, 1, 60),
    "intermediate": Tier(125, 2.34, 80),
    "pro": Tier(180, 3.75, 225),
}
_DERIVATIVES = Tier(100, 50, float("inf"))  # Kraken gives no figures
# What it adds to touch an order that is younger than so many seconds.
_PENALTIES = {
    "F": {5: 8, 10: 6, 15: 5, 45: 4, 90: 2, 300: 1},
    "G": {5: 3, 10: 2, 15: 1},
}


class KrakenRateLimits:
    """With a tier, Spot's counter for each pair. Without, one for the session."""

    def __init__(self, tier: str | None) -> None:
        self._spot = tier is not None
        self._tier = TIERS[tier] if tier else _DERIVATIVES
        self._counters: dict[str, tuple[float, float]] = {}  # the level, and when it was that

    def breach(
        self,
        now: float,
        request: OrderRequest,
        order: SimOrder | None,
        open_orders: Callable[[str], list[SimOrder]],
    ) -> str | None:
        """Count a request, unless it is over a limit. `order` is the one that it would change."""
        pair = request.symbol if self._spot else ""
        level, then = self._counters.get(pair, (0, now))
        level = max(0, level - max(0, now - then) * self._tier.decay)
        level += _spot_cost(now, request, order) if self._spot else 1
        if level > self._tier.ceiling:
            return "EOrder:Rate limit exceeded"
        self._counters[pair] = level, now
        is_new_on_spot = self._spot and request.msg_type == "D"
        if is_new_on_spot and len(open_orders(pair)) >= self._tier.open_orders:
            return "EOrder:Orders limit exceeded"
        return None


def _spot_cost(now: float, request: OrderRequest, order: SimOrder | None) -> int:
    cost = 1 if request.msg_type in "DG" else 0
    if order is None:
        return cost
    penalties = _PENALTIES.get(request.msg_type, {}).items()
    return cost + next((added for age, added in penalties if now - order.arrived_at < age), 0)
