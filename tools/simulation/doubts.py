"""Counts how each doubt ended. This reads the gateway's reasons, and no checker depends on it."""

from collections import Counter

from fixsafe.orders import events as e
from fixsafe.orders.reasons import Code
from fixsafe.orders.state import Absent

BY_PERSON = "waited for a person"
_ABSENT_BY = {
    Code.CONTROL_FOUND: "absent, by the control",
    Code.NO_FILL: "absent, by the control",
    Code.LOOKUP_SEES_ALL: "absent, by the lookup",
    Code.OLD_TERMS_TWICE: "absent, by the lookup",
    Code.PROVEN_UNREAD: "absent, by sequence proof",
    Code.NEVER_LEFT: "absent, as it never left",
}


class Doubts:
    """A doubt lasts while an order, or its replace, is `in_doubt`."""

    def __init__(self):
        self.endings = Counter()
        self._open = set()

    def follow(self, change):
        key, events = change.order.key, change.events
        if change.order.is_in_doubt:
            self._open.add(key)
        elif key in self._open:
            self._open.remove(key)
            self.endings[_ending(events)] += 1

    def forget(self):
        """An old copy of the store has taken the place of the one with these doubts."""
        self._open.clear()

    def leave_to_a_person(self):
        self.endings[BY_PERSON] += len(self._open)
        self._open.clear()


def _ending(events):
    for event in events:
        if type(event) is e.Resolved:
            return BY_PERSON
        if type(event) is e.AttemptChanged and type(event.state) is Absent:
            return _ABSENT_BY[event.state.why.code]
    return "found: a report or a reject came"
