"""What one turn did to one order. An order's changes, in order, rebuild it."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import astuple

from fixsafe.orders.ledger import Execution, Totals
from fixsafe.orders.order import Note, Order, OrderRecord, Request

_RECORD_FIELDS = len(OrderRecord.__struct_fields__)


class SavedChange(Struct, array_like=True, gc=False):
    order: OrderRecord
    totals: Totals
    notes: Sequence[Note]
    requests: Sequence[Request]
    executions: Sequence[Execution]
    moved: Decimal  # the position, signed


class Change(Struct, gc=False):
    order: Order
    notes: Sequence[Note]
    requests: Sequence[Request]
    executions: Sequence[Execution]
    moved: Decimal

    def for_saving(self) -> SavedChange:
        ledger = self.order.ledger
        return SavedChange(
            OrderRecord(*astuple(self.order)[:_RECORD_FIELDS]),
            Totals(ledger.cum_qty, ledger.reported_price, ledger.moved_at, ledger.has_fallen),
            self.notes,
            self.requests,
            self.executions,
            self.moved,
        )
