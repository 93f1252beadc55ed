"""The first pass: counts every message, follows the numbers, and gathers each order's thread."""

import re
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import inf

from msgspec import Struct

from fixsafe.replay.findings import Findings
from fixsafe.replay.scanning import CUT_OFF, Found
from fixsafe.replay.secrets import SENSITIVE_TAGS, Secrets
from fixsafe.replay.sessions import Flow, Run, Session
from fixsafe.replay.sources import Source
from fixsafe.replay.spool import Logged, Spool
from fixsafe.wire import tags
from fixsafe.wire.message import scan, split, whole_number
from fixsafe.wire.timestamps import parse_utc

NEW_TYPES = frozenset({"D", "AB"})
REQUEST_TYPES = NEW_TYPES | {"F", "G", "AC", "H"}

_REQUESTS = frozenset(name.encode() for name in REQUEST_TYPES)
_ABOUT_ORDERS = _REQUESTS | {b"8", b"9"}
_NOTABLE = frozenset({b"A", b"2", b"3", b"4", b"j", b"AF", b"BE"})
_SENSITIVE = frozenset(b"%d" % tag for tag in SENSITIVE_TAGS)
# Reading a few fields is much quicker than reading all, which the second pass does. These are the
# header's, the ClOrdIDs and `_SENSITIVE`, merged by first digit for speed.
_HEAD = re.compile(
    rb"\x01(3(?:4|5|55)|4[139]|5(?:[268]|5[34])|1(?:1|48|328|40[24])|213|89|9(?:[16]|2[57]))"
    rb"=([^\x01]*)"
)
_COUNTER = re.compile(rb"(\D*)(\d{1,30})")
_BY_ORDER_ID = b"\x01"  # begins the name of a thread that is known by its OrderID
_SAMPLES_MAX = 25
HELD_MAX = 20_000  # messages of one thread that stay parsed


class Thread(Struct, gc=False):
    """The messages under ClOrdIDs that refer to each other: as a rule, those of one order."""

    refs: "array[int]"
    joined: "list[Thread] | None" = None


class Book:
    """The threads of the orders that one party sent to another."""

    def __init__(self) -> None:
        self.threads: dict[bytes, Thread] = {}
        self.placed: list[Thread] = []
        self.has_unnamed = False

    def thread(self, name: bytes, earlier_name: bytes | None) -> Thread:
        threads = self.threads
        thread = threads.get(name)
        if not earlier_name:
            return thread or threads.setdefault(name, Thread(array("Q")))
        earlier = threads.setdefault(earlier_name, thread or Thread(array("Q")))
        if thread is None:
            thread = threads[name] = earlier
        elif thread is not earlier:
            for one, other in ((thread, earlier), (earlier, thread)):
                one.joined = one.joined or []
                one.joined.append(other)
        return thread


class Index:
    def __init__(self, findings: Findings) -> None:
        self.flows: list[Flow] = []
        self.spool = Spool(self.flows)
        self.secrets = Secrets()
        self.sessions: list[Session] = []
        self.samples: dict[Flow, list[Thread]] = {}  # a few orders, to compare the clocks by
        self.fallen: dict[int, int] = {}  # an order with a lower ClOrdID -> the one before
        self.rejects: list[int] = []
        self.forced_resets: list[int] = []
        self._findings = findings
        self._routes: dict[tuple[bytes, bytes, bytes], tuple[Flow, Book, Book]] = {}
        self._books: dict[tuple[bytes, bytes], Book] = {}
        self._stamp, self._time = b"", 0.0  # of the last message that gave one

    def read(self, number: int, source: Source, messages: Iterable[Found]) -> bool:
        """False if the source has not even a part of a message."""
        line, flaw = 0, None
        for line, raw, flaw in messages:
            flow = self.add(number, line, raw, flaw)
            source.messages += flaw is not CUT_OFF
        if source.is_cut and line and flaw is not CUT_OFF:
            last = self.spool.get(self._keep(number, line, flow, 0, raw))
            text = "The compressed file breaks off after this message."
            self._findings.add("truncated", last, text, group=number)
        return line > 0

    def add(self, source: int, line: int, raw: bytes, flaw: str | None = None) -> Flow:
        fields = _HEAD.findall(raw)
        head = dict(fields)
        is_plain = not flaw and _SENSITIVE.isdisjoint(head)
        if len(head) != len(fields):  # it quotes another message, or repeats a tag
            head = {b"%d" % tag: value for tag, value in reversed(list(scan(raw)))}
        get = head.get
        route = (raw[2:9], get(b"49", b""), get(b"56", b""))
        flow, sent, received = self._routes.get(route) or self._open(route, raw)
        if (stamp := get(b"52", b"")) != self._stamp:
            self._stamp, self._time = stamp, _seconds(stamp) or self._time
        time = self._time
        number, msg_type = get(b"34", b""), get(b"35", b"")
        seq = int(number) if number.isdigit() and len(number) < 19 else 0
        ref = 0
        is_about_order = msg_type in _ABOUT_ORDERS
        if is_about_order and is_plain:
            ref = self.spool.add(source, line, flow, time, seq, raw)
        elif is_about_order or flaw or msg_type in _NOTABLE:
            if msg_type in (b"A", b"BE"):
                self.secrets.learn(raw)
            ref = self._keep(source, line, flow, seq, raw)
        if flaw:
            self._flag(self.spool.get(ref), flaw)
            if flaw is CUT_OFF:
                return flow

        flow.types[msg_type] += 1
        is_resent, last = get(b"43") == b"Y", seq
        flow.resent += is_resent
        if is_about_order:
            self._file(sent if msg_type in _REQUESTS else received, flow, head, raw, ref)
        elif msg_type in _NOTABLE:
            last = self._note(self.spool.get(ref), received)
            is_resent = is_resent or msg_type == b"4"

        run = flow.resending if is_resent else flow.live
        is_same_file = run is not None and run.source == source
        if run and is_same_file and (seq == run.last + 1 or seq == run.last == 0):
            run.last, run.last_time = last, time
        elif not (run and is_same_file and last == run.last and time == run.last_time):
            ref = ref or self._keep(source, line, flow, seq, raw)
            flow.runs.append(Run(seq, last, time, time, source, ref, is_resent, msg_type == b"A"))
            setattr(flow, "resending" if is_resent else "live", flow.runs[-1])
        session = flow.session
        if session.speaker is not flow:
            other = flow.reverse.live
            session.turns += other is not None and other.source == source
            session.speaker = flow
        return flow

    def _keep(self, source: int, line: int, flow: Flow, seq: int, raw: bytes) -> int:
        """The spool is a file, so a secret must not reach it."""
        return self.spool.add(source, line, flow, self._time, seq, self.secrets.masked(raw))

    @property
    def filed(self) -> int:
        """How many messages the threads hold."""
        return sum(flow.types[name] for flow in self.flows for name in _ABOUT_ORDERS)

    def take_threads(self) -> Iterator[list[Logged]]:
        """Each thread's messages, once. Those with a new order come first, and claim the rest."""
        for book in self._books.values():
            for threads in (book.placed, book.threads.values()):
                for thread in threads:
                    if thread.refs or thread.joined:
                        yield self._take(book, thread)
            book.placed.clear()
            book.threads.clear()

    def _take(self, book: Book, first: Thread) -> list[Logged]:
        taken: list[Logged] = []
        waiting = [first]
        while waiting:
            thread = waiting.pop()
            is_long = len(taken) + len(thread.refs) > HELD_MAX
            messages = list(map(self.spool.get_lightly if is_long else self.spool.get, thread.refs))
            taken += messages
            waiting += thread.joined or ()
            del thread.refs[:]
            thread.joined = None
            for logged in messages if book.has_unnamed else ():
                name = _BY_ORDER_ID + logged.message.values.get(tags.ORDER_ID, "").encode()
                if name in book.threads:
                    waiting.append(book.threads[name])
        return taken

    def _open(self, route: tuple[bytes, bytes, bytes], raw: bytes) -> tuple[Flow, Book, Book]:
        version, sender, target = route
        if known := self._routes.get((version, target, sender)):
            flow = known[0].reverse
        else:
            one, other = sender.decode(errors="replace"), target.decode(errors="replace")
            session = Session(
                split(raw).values[tags.BEGIN_STRING][:11], one, other, len(self.flows)
            )
            self.sessions.append(session)
            self.flows += session.flows
            flow = session.flows[0]
        sent = self._books.setdefault((sender, target), Book())
        received = self._books.setdefault((target, sender), Book())
        return self._routes.setdefault(route, (flow, sent, received))

    def _flag(self, logged: Logged, flaw: str) -> None:
        if flaw is CUT_OFF:
            text = f"A message was left out, as {flaw}."
            self._findings.add("truncated", logged, text, group=logged.source)
        else:
            text = f"A message was read although {flaw}: it was edited, or damaged on its way."
            self._findings.add("bad_checksum", logged, text, group=logged.source)

    def _file(self, book: Book, flow: Flow, head: dict[bytes, bytes], raw: bytes, ref: int) -> None:
        name, earlier_name = head.get(b"11", b""), head.get(b"41")
        if head[b"35"] in (b"D", b"AB"):
            thread = book.thread(name, None)
            book.placed.append(thread)
            self._note_new(flow, name, ref, thread)
        else:
            if not earlier_name and (not name or head[b"35"] in (b"F", b"G")):
                order_id = split(raw).values.get(tags.ORDER_ID)
                earlier_name = _BY_ORDER_ID + order_id.encode() if order_id else None
                book.has_unnamed = True
            thread = book.thread(name or earlier_name or _BY_ORDER_ID * 2, earlier_name)
        thread.refs.append(ref)

    def _note_new(self, flow: Flow, name: bytes, ref: int, thread: Thread) -> None:
        last_name, last_ref = flow.last_id
        flow.last_id = name, ref
        if (len(name), name) < (len(last_name), last_name):
            now, before = _COUNTER.fullmatch(name), _COUNTER.fullmatch(last_name)
            if now and before and now[1] == before[1] and int(now[2]) < int(before[2]):
                self.fallen[ref] = last_ref
        if len(samples := self.samples.setdefault(flow, [])) < _SAMPLES_MAX:
            samples.append(thread)

    def _note(self, logged: Logged, received: Book) -> int:
        """Take in a session message. Returns the last number that it accounts for."""
        flow, time, message = logged.flow, logged.time, logged.message
        match message.type:
            case "A":
                flow.logon_times.add(time)
                if expected := whole_number(message.get(tags.NEXT_EXPECTED_MSG_SEQ_NUM)):
                    flow.asked_again.append((time, expected, inf))
            case "2" if first := whole_number(message.get(tags.BEGIN_SEQ_NO)):
                last = whole_number(message.get(tags.END_SEQ_NO)) or inf
                flow.asked_again.append((time, first, last))
            case "4":
                if message.get(tags.GAP_FILL_FLAG) != "Y":
                    self.forced_resets.append(logged.ref)
                return max((whole_number(message.get(tags.NEW_SEQ_NO)) or 0) - 1, logged.seq)
            case "AF":
                flow.mass_status_times.append(time)
            case "3" | "j":
                self.rejects.append(logged.ref)
                name = message.get(tags.BUSINESS_REJECT_REF_ID)
                if name and message.get(tags.REF_MSG_TYPE, "D") in REQUEST_TYPES:
                    received.thread(name.encode(), None).refs.append(logged.ref)
                if seq := whole_number(message.get(tags.REF_SEQ_NUM)):
                    flow.rejects.setdefault(seq, []).append((time, logged.ref))
        return logged.seq


def _seconds(stamp: bytes) -> float | None:
    """`parse_utc`, which need only be asked once a second."""
    second, fraction = _whole_seconds(stamp[:17]), stamp[18:]
    return second + float(b"." + fraction) if second and fraction.isdigit() else second


@lru_cache(maxsize=64)
def _whole_seconds(stamp: bytes) -> float | None:
    return parse_utc(stamp.decode("latin-1"))
