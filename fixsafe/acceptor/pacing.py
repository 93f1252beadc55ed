"""How much of one client's input is read, so that it delays no other client and no cancel."""

from math import inf

from fixsafe.instant import Instant
from fixsafe.wire import msg_types
from fixsafe.wire.message import Garbled, Message

# A turn's share. Any other message counts as `OTHER` orders, and so do terms that are new to us.
ORDERS_PER_TURN_MAX, BYTES_PER_TURN_MAX, OTHER = 128, 64 << 10, 4
# A cancel waits out a few turns. So these are short while another client is logged on, and for
# some time after a call by the API.
ORDERS_PER_SHARED_TURN, SHARED_SECONDS = 16, 60.0
# Messages that the core does not take are read no faster than this, after a burst of so long.
OTHERS_PER_SECOND, BURST_SECONDS = 1000, 10.0
RESEND_REQUEST_COST = 100
FIELDS_FREE, FIELDS_AS_ONE = 24, 8  # under both limits, a long message counts as several


class Pacing:
    def __init__(self) -> None:
        self.share = self.bytes_left = 0  # in this turn
        self.may_read_at = -inf

    def begin_turn(self, is_shared: bool) -> None:
        self.share = ORDERS_PER_SHARED_TURN if is_shared else ORDERS_PER_TURN_MAX
        self.bytes_left = BYTES_PER_TURN_MAX * self.share // ORDERS_PER_TURN_MAX

    def charge(self, message: Message | Garbled, now: Instant) -> None:
        """For one that the core did not take."""
        cost = 1
        if isinstance(message, Message):
            is_resend = message.type == msg_types.RESEND_REQUEST
            cost += RESEND_REQUEST_COST if is_resend else excess(message)
        unspent_since = max(self.may_read_at, now.monotonic - BURST_SECONDS)
        self.may_read_at = unspent_since + cost / OTHERS_PER_SECOND


def excess(message: Message) -> int:
    """As how many more messages a long one counts."""
    if len(raw := message.raw) < 256:  # nearly every one
        return 0
    return max(raw.count(1) - FIELDS_FREE, 0) // FIELDS_AS_ONE + (len(raw) >> 10)
