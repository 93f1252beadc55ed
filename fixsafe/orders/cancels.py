"""A cancel stands until the order is final, or until the venue refuses it for good."""

from math import inf

from fixsafe.orders.facts import Policy
from fixsafe.orders.inquiry import back_off
from fixsafe.orders.order import Order, Request
from fixsafe.orders.seam import Refused

FIRST_PAUSE_MAX = 0.25
PAUSE_MAX = 60.0


class StandingCancel:
    """Times the repeats of one order's cancel. A new connection starts afresh."""

    def __init__(self, order: Order, policy: Policy) -> None:
        self._order = order
        self._first_pause = min(FIRST_PAUSE_MAX, policy.ack_timeout)
        self._times_sent = 0
        self._due = -inf

    def due(self, now: float) -> float:
        """When the next cancel may leave."""
        order = self._order
        cancel, current = order.cancel, order.current
        replacing = current and current.kind == "replace" and current.awaited
        if replacing or (cancel and cancel.awaited) or order.cl_ord_id is None:
            return inf
        if (cancel and cancel.doubt) or not order.unclear:
            self.repeat(now)
        return self._due

    def repeat(self, now: float) -> None:
        """Try again, at once the first time and then ever more slowly."""
        if self._due == inf:
            repeats = self._times_sent - 1
            self._due = now + (back_off(self._first_pause, repeats, PAUSE_MAX) if repeats else 0)

    def sent(self) -> None:
        self._times_sent += 1
        self._due = inf

    def refused(self, request: Request, refusal: Refused, now: float) -> None:
        order = self._order
        is_latest = request.outcome is None
        if request.outcome != "accepted":
            order.close(request, "rejected", refusal.text)
        words = f"the venue refused the cancel {request.cl_ord_id}: {refusal.text}"
        order.note("step", f"{words} ({refusal.evidence})", request)
        if not is_latest or order.finished:  # a bust can revive it, and then the cancel applies
            return
        if refusal.temporary:
            self._due = now + back_off(self._first_pause, self._times_sent - 1, PAUSE_MAX)
        elif not (request.blind or order.unclear or request.orig_cl_ord_id != order.cl_ord_id):
            order.cancel_stands, order.remark = False, words
            request.blind = refusal.order_gone and not refusal.shows_order
            if not refusal.order_gone:
                order.note("alert", f"the order stays open, as {words}")


def resume_if_refused_wrongly(order: Order) -> None:
    """The venue refused the cancel as "unknown order", and now shows the order open."""
    last = order.chain[-1]
    if (
        last.kind == "cancel"
        and last.outcome == "rejected"
        and last.blind
        and not order.cancel_stands
    ):
        order.cancel_stands, order.remark = True, None
