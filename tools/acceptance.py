"""Run a folder of QuickFIX's session acceptance scripts against our session layer.

The scripts drive an acceptor, here on a simulated clock. It is set up as QuickFIX's is: it resets
at each logon, validates strictly, replays on request, and confirms a Logout without first fetching
a gap. Every tag and value that it sends is compared, but for the order of fields, BodyLength,
CheckSum and Text; timestamps need only the right form.
"""

import re
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import click

from fixsafe.config.dictionaries import BUILT_IN, load_dictionary
from fixsafe.instant import Instant
from fixsafe.session import Delivered, MessageStore, Role, SeqNums, Session, Settings, Transmit
from fixsafe.wire import msg_types, tags
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import SOH, Field, Garbled, Message, checksum, parse, render, split
from fixsafe.wire.timestamps import format_utc, parse_utc

START_UTC = 1_800_000_000
WAIT_SECONDS_MAX = 120

STEP = re.compile(r"([iIeE])(?:(\d+),)?(.*)")
TIME = re.compile(r"<TIME([+-]\d+)?>")
IGNORED_TAGS = {tags.BODY_LENGTH, tags.CHECK_SUM, tags.TEXT}
TIME_TAGS = {42, tags.SENDING_TIME, tags.TRANSACT_TIME, tags.ORIG_SENDING_TIME}
ECHOED_TYPES = {"D", "d"}  # NewOrderSingle, SecurityDefinition
APPL_VERSIONS = {"7": "FIX.5.0", "8": "FIX.5.0SP1", "9": "FIX.5.0SP2"}
NEAREST = {"FIX.4.0": "fix42", "FIX.4.1": "fix42", "FIX.4.3": "fix44"}


class Mismatch(Exception):
    """The acceptor did not do what the script expects."""


@dataclass
class Connection:
    session: Session
    framer: Framer = field(default_factory=Framer)
    output: deque[Message] = field(default_factory=deque)
    order_ids: set[str | None] = field(default_factory=set)
    dropped: bool = False  # by the script, or as a second connection of one session

    @property
    def closed(self) -> bool:
        return self.dropped or self.session.closed


class Acceptor:
    """Our session layer, under the application that the scripts assume."""

    def __init__(self, settings: Settings, dictionary: Dictionary) -> None:
        self.now = Instant(0, START_UTC)
        self.connections: dict[str, Connection] = {}
        self._settings = settings
        self._header_tags = dictionary.header_tags
        self._numbers = SeqNums()
        self._history = MessageStore()

    def connect(self, name: str) -> None:
        session = Session(
            self._settings, self._numbers, self.now, reset=True, history=self._history
        )
        self.connections[name] = Connection(session)

    def feed(self, connection: Connection, data: bytes) -> None:
        others = (other for other in self.connections.values() if other is not connection)
        if any(other.session.logged_on and not other.closed for other in others):
            connection.dropped = True
        if connection.closed:
            return
        for item in connection.framer.feed(data):
            if isinstance(item, Garbled):
                connection.session.garbled(item.reason, self.now)
            else:
                connection.session.receive(item, self.now)
            self._drain(connection)

    def wait(self, connection: Connection) -> Message | None:
        """Run the clock to the next message, or to the disconnection, which gives None."""
        limit = self.now.monotonic + WAIT_SECONDS_MAX
        while not connection.output and not connection.closed:
            monotonic = max(self.now.monotonic, connection.session.deadline)
            if monotonic > limit:
                raise Mismatch(f"nothing happened in {WAIT_SECONDS_MAX} s")
            self.now = Instant(monotonic, START_UTC + monotonic)
            connection.session.tick(self.now)
            self._drain(connection)
        return connection.output.popleft() if connection.output else None

    def _drain(self, connection: Connection) -> None:
        while events := connection.session.take():
            for event in events:
                if isinstance(event, Transmit):
                    connection.output.append(parse(event.data))
                elif isinstance(event, Delivered) and connection.session.logged_on:
                    self._answer(connection, event.message)

    def _answer(self, connection: Connection, message: Message) -> None:
        if message.type in ECHOED_TYPES:
            poss_resend = message.get(tags.POSS_RESEND) == "Y"
            if poss_resend and message.get(tags.CL_ORD_ID) in connection.order_ids:
                return
            connection.order_ids.add(message.get(tags.CL_ORD_ID))
            body = render(item for item in message.fields if item[0] not in self._header_tags)
            connection.session.send(message.type, body, self.now, poss_resend=poss_resend)
        elif message.type != msg_types.REJECT:
            self._refuse(connection.session, message)

    def _refuse(self, session: Session, message: Message) -> None:
        if self._settings.begin_string in ("FIX.4.0", "FIX.4.1"):  # they have no 35=j
            session.reject(message, 11, None, "Unsupported message type", self.now)
            return
        fields = [
            (tags.REF_SEQ_NUM, message.values[tags.MSG_SEQ_NUM]),
            (tags.REF_MSG_TYPE, message.type),
            (tags.BUSINESS_REJECT_REASON, "3"),
        ]
        if self._settings.appl_ver_id:  # as QuickFIX's application does
            fields.append((tags.DEFAULT_APPL_VER_ID, self._settings.appl_ver_id))
        session.send(msg_types.BUSINESS_MESSAGE_REJECT, render(fields), self.now)


def run_script(lines: list[str], acceptor: Acceptor) -> str | None:
    """Where and how the script failed, or None if it passed."""
    steps = [(number, line) for number, line in enumerate(lines, 1) if line and line[0] != "#"]
    for number, line in steps:
        try:
            run_step(line, acceptor)
        except Mismatch as mismatch:
            return f"line {number}: {mismatch}"
    return None if steps else "it has no steps"


def run_step(line: str, acceptor: Acceptor) -> None:
    step = STEP.fullmatch(line)
    if step is None:
        raise Mismatch("cannot read this line")
    kind, name = step[1], step[2] or "1"
    text = TIME.sub(lambda time: format_utc(acceptor.now.utc + int(time[1] or 0))[:-4], step[3])
    if (kind, text) == ("i", "CONNECT"):
        acceptor.connect(name)
        return
    if name not in acceptor.connections:
        raise Mismatch(f"connection {name} was never opened")
    connection = acceptor.connections[name]
    match kind, text:
        case "i", "DISCONNECT":
            connection.dropped = True
        case "e", "DISCONNECT":
            if (message := acceptor.wait(connection)) is not None:
                raise Mismatch(f"expected a disconnection, got {show(message.fields)}")
        case "I", _:
            acceptor.feed(connection, complete(text))
        case "E", _:
            compare(split(text.encode()), acceptor.wait(connection))
        case _:
            raise Mismatch("cannot read this line")


def complete(text: str) -> bytes:
    """Add BodyLength and CheckSum where the script leaves them out."""
    if f"{SOH}9=" not in text:
        begin_string, _, rest = text.partition(SOH)
        length = len(re.sub(r"(?<=\x01)10=.*", "", rest).encode())
        text = f"{begin_string}{SOH}9={length}{SOH}{rest}"
    data = text.encode()
    return data if f"{SOH}10=" in text else data + b"10=%03d\x01" % checksum(data)


def compare(expected: Message, actual: Message | None) -> None:
    if actual is None:
        raise Mismatch(f"expected {show(expected.fields)}, got a disconnection")
    wanted = sorted(
        (tag, "<time>" if tag in TIME_TAGS else value)
        for tag, value in expected.fields
        if tag not in IGNORED_TAGS
    )
    found = sorted(
        (tag, "<time>" if tag in TIME_TAGS and parse_utc(value) is not None else value)
        for tag, value in actual.fields
        if tag not in IGNORED_TAGS
    )
    if wanted != found:
        raise Mismatch(f"expected {show(wanted)}, got {show(actual.fields)}")


def show(fields: Iterable[Field]) -> str:
    return repr("|".join(f"{tag}={value}" for tag, value in fields))


def find_logon(lines: Iterable[str]) -> Message | None:
    """The first Logon that is expected of the acceptor. It tells the version and the comp IDs."""
    steps = (STEP.fullmatch(line) for line in lines)
    expected = (split(step[3].encode()) for step in steps if step and step[1] == "E")
    return next((message for message in expected if message.type == msg_types.LOGON), None)


@cache
def find_dictionary(version: str) -> Dictionary:
    """Ours for that version; else the quickfix package's, if it is installed; else our nearest."""
    name = version.replace(".", "")
    if name.lower() in BUILT_IN:
        return load_dictionary(name.lower())
    xml = Path(sys.prefix, "share", "quickfix", f"{name}.xml")
    if xml.is_file():
        return load_dictionary(str(xml))
    nearest = NEAREST.get(version, "fix50sp2")
    click.echo(f"Using {nearest}'s dictionary. For {version}'s own, install quickfix.", err=True)
    return load_dictionary(nearest)


def make_acceptor(logon: Message) -> Acceptor:
    appl_ver_id = logon.values.get(tags.DEFAULT_APPL_VER_ID, "")
    dictionary = find_dictionary(APPL_VERSIONS.get(appl_ver_id, logon.values[tags.BEGIN_STRING]))
    settings = Settings(
        Role.ACCEPTOR,
        begin_string=logon.values[tags.BEGIN_STRING],
        sender_comp_id=logon.values[tags.SENDER_COMP_ID],
        target_comp_id=logon.values[tags.TARGET_COMP_ID],
        appl_ver_id=logon.get(tags.DEFAULT_APPL_VER_ID),
        strict=dictionary,
        fetch_before_logout=False,
        logon_timeout=2 * WAIT_SECONDS_MAX,  # so that no timeout passes for a refused Logon
    )
    return Acceptor(settings, dictionary)


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").split("\n")]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    scripts = {path.name: read_lines(path) for path in sorted(folder.glob("*.def"))}
    # A script whose Logon is to be refused shows no valid one, so it borrows the folder's.
    usual_logon = find_logon(line for lines in scripts.values() for line in lines)
    if usual_logon is None:
        raise click.UsageError(f"No .def script in {folder} expects a Logon. Name one version's.")
    passed = 0
    for name, lines in scripts.items():
        failure = run_script(lines, make_acceptor(find_logon(lines) or usual_logon))
        click.echo(f"FAIL {name}, {failure}" if failure else f"ok   {name}")
        passed += failure is None
    click.echo(f"{passed}/{len(scripts)} passed")
    sys.exit(0 if passed == len(scripts) else 1)


if __name__ == "__main__":
    main()
