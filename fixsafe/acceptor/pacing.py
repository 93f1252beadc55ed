"""How much of one client's input is read, so that it delays no other client and no cancel."""

from collections.abc import Iterable
from math import inf

from fixsafe.instant import Instant
from fixsafe.orders.manager import OrderManager
from fixsafe.orders.state import OrderRecord
from fixsafe.wire import msg_types
from fixsafe.wire.message import Garbled, Message

# A turn's share of orders and cancels. Any other message counts as `OTHER`, and so do new terms.
ORDERS_PER_TURN_MAX, BYTES_PER_TURN_MAX, OTHER = 128, 64 << 10, 4
# A cancel waits out a few turns. So these are short while anyone else has an order to cancel, and
# for some time after anyone else's request.
ORDERS_PER_SHARED_TURN, SHARED_SECONDS = 16, 60.0
OTHERS_PER_SECOND, OTHERS_BURST = 1000, 10_000  # messages that the core does not take
SHARED_ORDERS_PER_SECOND, SHARED_ORDERS_BURST = 1000, 1000  # orders and replaces, in short turns
REST_SECONDS = 0.05  # past that rate; or it would take a turn for every message or two
RESEND_REQUEST_COST = 100
FIELDS_FREE, FIELDS_AS_ONE = 24, 8  # under both limits, a long message counts as several


class Shares:
    """How many orders each client may bring into a turn."""

    def __init__(self, clients: Iterable[str], manager: OrderManager, now: Instant) -> None:
        self._manager = manager
        self._shared_until = dict.fromkeys(clients, now.monotonic)

    def mind_request(self, client: str | None, now: Instant) -> None:
        """None: a caller of the API."""
        for other in self._shared_until.keys() - {client}:
            self._shared_until[other] = now.monotonic + SHARED_SECONDS

    def of(self, client: str, is_busy: bool, now: Instant) -> int:
        """A busy one sits out a turn that has another's cancel, or the venue's answer to it."""
        if -inf < self._shared_until[client] <= now.monotonic:  # rarely, as it is a search
            orders = self._manager.by_key.values()
            is_shared = any(_is_of_other(one, client) and not one.end for one in orders)
            self._shared_until[client] = now.monotonic + SHARED_SECONDS if is_shared else -inf
        if self._shared_until[client] == -inf:
            return ORDERS_PER_TURN_MAX
        return 0 if is_busy and self._has_cancel_of_other(client) else ORDERS_PER_SHARED_TURN

    def _has_cancel_of_other(self, client: str) -> bool:
        changes = (one for each in self._manager.each_account for one in each.changes.values())
        return any(one.order.cancel and _is_of_other(one.order, client) for one in changes)


def _is_of_other(order: OrderRecord, client: str) -> bool:
    return order.relay is None or order.relay.client != client


class Pacing:
    def __init__(self) -> None:
        self.share = self.bytes_left = 0  # in this turn
        self.may_read_at = self._orders_until = self._others_until = -inf
        self._is_shared = False
        self.is_busy = False  # it used up its share of the last turn

    def begin_turn(self, share: int) -> None:
        self.share, self._is_shared = share, share < ORDERS_PER_TURN_MAX
        self.bytes_left = BYTES_PER_TURN_MAX * self.share // ORDERS_PER_TURN_MAX

    def charge_orders(self, count: int, now: Instant) -> None:
        if self._is_shared and count:
            limit = SHARED_ORDERS_PER_SECOND, SHARED_ORDERS_BURST
            self._orders_until = self._spend(self._orders_until, count, *limit, now)

    def charge_other(self, message: Message | Garbled, now: Instant) -> None:
        cost = 1
        if isinstance(message, Message):
            is_resend = message.type == msg_types.RESEND_REQUEST
            cost += RESEND_REQUEST_COST if is_resend else excess(message)
        limit = OTHERS_PER_SECOND, OTHERS_BURST
        self._others_until = self._spend(self._others_until, cost, *limit, now)

    def _spend(self, until: float, count: int, rate: int, burst: int, now: Instant) -> float:
        """`until` is the time up to which the rate is used up. Returns the new one."""
        until = max(until, now.monotonic - burst / rate) + count / rate
        if until > now.monotonic:
            self.may_read_at = max(self.may_read_at, until + REST_SECONDS)
        return until


def excess(message: Message) -> int:
    """As how many more messages a long one counts."""
    if len(raw := message.raw) < 256:  # nearly every one
        return 0
    return max(raw.count(1) - FIELDS_FREE, 0) // FIELDS_AS_ONE + (len(raw) >> 10)
