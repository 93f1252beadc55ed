"""Where a turn's events are cut, so that a client hears each step as the venue sent it."""

from fixsafe.orders import events as e
from fixsafe.orders.model import ADJUSTMENTS

_BEFORE_THEIR_REPORT = (e.Amended, e.Renamed, e.Overturned, e.FillsDisputed, e.Noted)


def cuts(events: list[e.OrderEvent]) -> list[int]:
    """Around a bust or a correction, and before new terms.

    Other reports stay together: each fill is sent by itself anyway, and one that follows a
    status reply in the same turn need not be inferred.
    """
    found, has_report, is_due = list[int](), False, False
    for place, event in enumerate(events):
        if type(event) is e.Amended:
            is_due = True
        elif type(event) is e.Reported:
            adjusts = event.exec_type in ADJUSTMENTS
            if has_report and (is_due or adjusts):
                found.append(next(n + 1 for n in range(place - 1, -1, -1) if not _leads(events[n])))
            has_report, is_due = True, adjusts
    return found


def _leads(event: e.OrderEvent) -> bool:
    """It is drawn from the report that comes next."""
    if type(event) is e.Settled:
        return event.outcome == "accepted"
    if type(event) is e.StateChanged:
        return event.acknowledges
    return type(event) in _BEFORE_THEIR_REPORT
