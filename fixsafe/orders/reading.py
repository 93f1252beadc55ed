"""What the steps of `reports.on_report` find out about a report, and tell each other."""

from decimal import Decimal

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.fills import Execution, Totals
from fixsafe.orders.model import ZERO, ExecutionReport, OrderParams, Status
from fixsafe.orders.protocol import StatusRequest
from fixsafe.orders.state import OrderState


class Before(Struct, gc=False):
    """The order as it was before the report."""

    state: OrderState
    totals: Totals
    filled_qty: Decimal
    confirmed_at: Instant
    verdict: tuple[Status, Decimal] | None = None  # that the report has set aside


class Reading(Struct, gc=False):
    """A report, with what is known of how far it can be believed."""

    report: ExecutionReport
    totals: Totals  # once it counts
    question: StatusRequest | None = None  # that it answers
    execution: Execution | None = None
    is_renamed: bool = False  # it names a new ClOrdID that is not ours
    is_old_id: bool = False  # it names one from before a replace
    follows_presumed: bool = False  # it may be the first to name the last replace
    is_outdated: bool = False  # we know something later
    has_other_terms: bool = False  # that the order does not take, so it ends no doubt
    is_of_past_day: bool = False  # it was first sent before the end of the order's day
    replaced_to: OrderParams | None = None  # the terms of a replace of ours that it confirms
    doubts_average: bool = False  # its AvgPx (6) was left out, as the lookup may lag
    takes_too_much: bool = False  # a bust or a correction whose 14 falls by more than its fill
    trails_copy: bool = False  # its 14 may be from before what only the drop copy has
    is_overtaken: bool = False  # its 14 may be from before a fill that only the drop copy has
    may_predate: bool = False  # its 14 and 38 may be from before a bust or a renewal
    is_first_end: bool = False  # canceled or expired, so it is later than all that we know
    excess_before: Decimal = ZERO  # as `Fills.excess`

    @property
    def is_replaced(self) -> bool:
        return self.replaced_to is not None

    @property
    def is_unasked_id(self) -> bool:
        """A status reply's ClOrdID (11) is not its question's, and so is no echo."""
        return self.question is not None and self.question.cl_ord_id != self.report.cl_ord_id

    @property
    def may_be_echo(self) -> bool:
        """The venue may have found the order by the question's OrderID (37) alone."""
        return bool(self.question and self.question.order_id) and not self.is_unasked_id
