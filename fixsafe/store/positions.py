"""Positions: what has filled, beside what may have."""

from collections import defaultdict
from decimal import Decimal

from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.order import Order
from fixsafe.orders.views import Position
from fixsafe.store.tables import Holding, holding_key


def view_positions(holdings: dict[bytes, Holding], in_doubt: list[Order]) -> list[Position]:
    buys: defaultdict[bytes, Decimal] = defaultdict(Decimal)
    sells: defaultdict[bytes, Decimal] = defaultdict(Decimal)
    for order in in_doubt:
        key = holding_key(order)
        holdings.setdefault(key, Holding.empty(order))
        largest = max([order.terms.qty, *(sent.terms.qty for sent in order.open if sent.terms)])
        side = buys if order.terms.side == "buy" else sells
        side[key] = EXACT.add(side[key], max(ZERO, EXACT.subtract(largest, order.filled_qty)))
    positions = [
        Position(
            held.session,
            held.account,
            held.symbol,
            held.instrument,
            held.net_qty,
            in_doubt_qty=EXACT.subtract(buys[key], sells[key]),
            in_doubt_buy_qty=buys[key],
            in_doubt_sell_qty=sells[key],
        )
        for key, held in holdings.items()
    ]
    return sorted(positions, key=lambda held: (held.session, held.account or "", held.symbol))
