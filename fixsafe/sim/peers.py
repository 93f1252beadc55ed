"""Who is at the other end: a client, which lasts, and its links, which come and go."""

from dataclasses import dataclass, field

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.instant import Instant
from fixsafe.session import History, Numbers, Role, Session, Settings
from fixsafe.session.history import Sent
from fixsafe.sim.book import Book
from fixsafe.sim.faults import Fault
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Message, encode, parse, render
from fixsafe.wire.timestamps import format_utc

DICTIONARIES = {"FIX.4.2": "fix42", "FIX.4.4": "fix44", "FIXT.1.1": "fix50sp2"}
_FIX50SP2 = "9"  # DefaultApplVerID


@dataclass
class Client:
    comp_id: str
    book: Book
    begin_string: str
    numbers: Numbers = field(default_factory=Numbers)
    history: History = field(default_factory=History)
    met: bool = False  # whether it has logged on under these numbers
    link: "Link | None" = None

    def forget_numbers(self) -> None:
        self.numbers, self.history, self.met = Numbers(), History(), False

    def keep_for_resend(self, now: Instant, msg_type: str, body: str) -> None:
        """A message that cannot be delivered still takes its number."""
        self.history.record(Sent(self.numbers.next_out, msg_type, format_utc(now.utc), body))
        self.numbers.next_out += 1

    def start_session(self, now: Instant, logon: Message, rules: Rules) -> Session:
        """A session that has been given the client's Logon."""
        if logon.values[tags.BEGIN_STRING] != self.begin_string:
            self.begin_string = logon.values[tags.BEGIN_STRING]
            self.forget_numbers()  # reports of one version cannot be replayed in another
        settings = Settings(
            role=Role.ACCEPTOR,
            begin_string=self.begin_string,
            sender_comp_id=rules.comp_id,
            target_comp_id=self.comp_id,
            appl_ver_id=_FIX50SP2 if self.begin_string == "FIXT.1.1" else None,
            next_expected=tags.NEXT_EXPECTED_MSG_SEQ_NUM in logon.values,
            strict=load_dictionary(DICTIONARIES[self.begin_string]) if rules.strict else None,
        )
        stranger = not self.met and logon.get(tags.MSG_SEQ_NUM) != "1"
        if rules.numbers == "reset" or (rules.numbers == "kept" and stranger):
            logon = _asking_for_reset(logon)
        session = Session(settings, self.numbers, now, history=self.history)
        session.receive(logon, now)
        return session


@dataclass
class Link:
    """One connection."""

    id: int
    logon_by: float  # steady time
    framer: Framer = field(default_factory=Framer)
    client: Client | None = None
    session: Session | None = None
    mute: bool = False  # silent or closed: nothing more is read or written
    struck: dict[str, Fault] = field(default_factory=dict)  # by 34, until the message's turn


def objection_to_logon(logon: Message, rules: Rules) -> str | None:
    """Why no session can be started for a connection's first message."""
    if logon.type != "A":
        return "its first message is not a Logon"
    if logon.get(tags.BEGIN_STRING) not in DICTIONARIES:
        return f"its BeginString is not one of {', '.join(DICTIONARIES)}"
    if not logon.get(tags.SENDER_COMP_ID):
        return "its Logon has no SenderCompID"
    if logon.get(tags.TARGET_COMP_ID) != rules.comp_id:
        return f"its TargetCompID is {logon.get(tags.TARGET_COMP_ID)}, not {rules.comp_id}"
    return None


def _asking_for_reset(logon: Message) -> Message:
    """The Logon as if the client had asked for the reset that the venue imposes."""
    changed = {tags.MSG_SEQ_NUM: "1", tags.NEXT_EXPECTED_MSG_SEQ_NUM: "1"}
    fields = [(tag, changed.get(tag, value)) for tag, value in logon.fields[2:-1]]
    fields = [(tag, value) for tag, value in fields if tag != tags.RESET_SEQ_NUM_FLAG]
    body = render([*fields, (tags.RESET_SEQ_NUM_FLAG, "Y")])
    return parse(encode(logon.values[tags.BEGIN_STRING], body))
