"""A scripted counterparty, on a simulated clock. Messages are written as `35=0|34=2`."""

from fixsafe.instant import Instant
from fixsafe.session import Close, Delivered, Role, SeqNums, Session, Settings, Transmit
from fixsafe.wire.message import parse
from fixsafe.wire.timestamps import format_utc
from tests.wire.samples import message

START = 1_800_000_000
NOW = format_utc(START)
RESENT = f"43=Y|122={NOW}"
LOGON = "35=A|98=0|108=30|1137=9"
HIDDEN_TAGS = {8, 9, 10, 49, 52, 56, 58, 98, 122}


def brief(data):
    return "|".join(f"{tag}={value}" for tag, value in parse(data).fields if tag not in HIDDEN_TAGS)


class Peer:
    """Each action returns what the session transmitted, without the `HIDDEN_TAGS`."""

    def __init__(
        self,
        role=Role.INITIATOR,
        version="FIX.4.4",
        numbers=(1, 1),
        reset=False,
        history=None,
        **settings,
    ):
        self.now = Instant(0, START)
        self.version = version
        self.numbers = SeqNums(*numbers)
        self.settings = Settings(role, version, "US", "THEM", **settings)
        self.session = Session(self.settings, self.numbers, self.now, reset=reset, history=history)
        self.events = []
        self.opening = self.collect()

    def collect(self):
        events = self.session.take()
        self.events += events
        return [brief(event.data) for event in events if isinstance(event, Transmit)]

    def say(self, text, *, without=None, version=None):
        """Adds the comp IDs and SendingTime that `text` lacks."""
        first, _, rest = f"{text}|".partition("|")
        usual = {49: "THEM", 56: "US", 52: format_utc(self.now.utc)}
        header = "".join(
            f"{tag}={value}|"
            for tag, value in usual.items()
            if tag != without and f"|{tag}=" not in text
        )
        self.session.receive(message(f"{first}|{header}{rest}", version or self.version), self.now)
        return self.collect()

    def log_on(self):
        self.say(f"{LOGON}|34={self.numbers.next_in}")
        assert self.session.logged_on
        return self

    def order(self, cl_ord_id="A"):
        self.session.send("D", f"11={cl_ord_id}\x01", self.now)
        return self.collect()

    def wait(self, seconds):
        """Ticks only at the deadlines that the session states."""
        end = self.now.monotonic + seconds
        while (deadline := self.session.deadline) <= end:
            self.now = Instant(deadline, START + deadline)
            self.session.tick(self.now)
            assert self.session.deadline > deadline
        self.now = Instant(end, START + end)
        return self.collect()

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def last_sent(self):
        return parse(self.seen(Transmit)[-1].data)

    @property
    def delivered(self):
        return [int(event.message.get(34)) for event in self.seen(Delivered)]

    @property
    def close(self):
        assert self.session.closed
        assert self.seen(Close) == [self.events[-1]]
        return self.events[-1]
