"""`cancel_on_disconnect`. Thousands of cancels in one turn would hold up everyone else."""

from collections import deque
from contextlib import suppress

from fixsafe.acceptor.reporting import Reporter
from fixsafe.errors import FixsafeError
from fixsafe.instant import Instant
from fixsafe.orders.state import Queued


class DisconnectCancels:
    """They are only in memory, as each start of the gateway counts as a disconnect."""

    def __init__(self, client: str, reporter: Reporter) -> None:
        self.keys: deque[str] = deque()  # of the orders that are still to be canceled
        self._client, self._reporter, self._manager = client, reporter, reporter.manager

    def begin(self) -> int:
        """Returns how many orders there are. Those at the venue come first; no other leaves."""
        orders = self._manager.by_key.values()
        own = (one for one in orders if one.relay and one.relay.client == self._client)
        unfinished = (one for one in own if not one.is_finished)
        in_order = sorted(unfinished, key=lambda one: (bool(one.cancel), type(one.state) is Queued))
        self.keys = deque(one.key for one in in_order)
        return len(self.keys)

    def ask(self, most: int, now: Instant) -> int:
        """Returns for how many it has asked."""
        count, who = min(most, len(self.keys)), f"the disconnect of the FIX client {self._client}"
        for _ in range(count):
            with suppress(FixsafeError):  # a store that is behind may not know its ClOrdID
                order = self._manager.cancel(self.keys.popleft(), now, who)
                if order.end:  # it had not left, and this turn's reports may be made already
                    self._reporter.catch_up(order, now)
        for account in self._manager.each_account:
            account.withhold(self._client, bool(self.keys))
        return count
