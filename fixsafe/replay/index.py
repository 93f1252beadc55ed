"""The first pass: counts every message, follows the numbers, and gathers each order's chain."""

import re
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import inf

from msgspec import Struct

from fixsafe.replay.client_lines import ClientLines
from fixsafe.replay.findings import Findings
from fixsafe.replay.scanning import CUT_OFF, scan
from fixsafe.replay.secrets import Secrets
from fixsafe.replay.sessions import CompIds, Flow, LoggedSession, SeqRange, regroup
from fixsafe.replay.sources import Source
from fixsafe.replay.spool import LogEntry, Spool
from fixsafe.replay.templates import HeadReader
from fixsafe.wire import tags
from fixsafe.wire.message import split, whole_number
from fixsafe.wire.timestamps import parse_utc

NEW_TYPES = frozenset({"D", "AB"})
AMENDMENT_TYPES = frozenset({"F", "G", "AC"})
REQUEST_TYPES = NEW_TYPES | AMENDMENT_TYPES | {"H"}

_REQUESTS = frozenset(name.encode() for name in REQUEST_TYPES)
_NEW = frozenset(name.encode() for name in NEW_TYPES)
_ABOUT_ORDERS = _REQUESTS | {b"8", b"9"}
_NOTABLE = frozenset({b"A", b"2", b"3", b"4", b"j", b"AF", b"BE"})
_COUNTER = re.compile(rb"(\D*)(\d{1,30})")
_BY_ORDER_ID = b"\x01"  # begins the name of a chain that is known by its OrderID
_SAMPLES_MAX = 25  # in an hour, or after a Logon
HELD_MAX = 20_000  # messages of one chain that stay parsed


_Route = tuple[bytes, tuple[bytes, ...]]  # BeginString; the CompIDs, SubIDs and LocationIDs


class Chain(Struct, gc=False):
    """The messages under ClOrdIDs that refer to each other: as a rule, those of one order."""

    refs: "array[int]"
    joined: "list[Chain] | None" = None


class ChainIndex:
    """The chains of the orders that one party sent to another."""

    def __init__(self) -> None:
        self.chains: dict[bytes, Chain] = {}
        self.placed: list[Chain] = []
        self.has_unnamed = False

    def chain(self, name: bytes, earlier_name: bytes | None) -> Chain:
        chains = self.chains
        chain = chains.get(name)
        if not earlier_name:
            return chain or chains.setdefault(name, Chain(array("Q")))
        earlier = chains.setdefault(earlier_name, chain or Chain(array("Q")))
        if chain is None:
            chain = chains[name] = earlier
        elif chain is not earlier:
            for one, other in ((chain, earlier), (earlier, chain)):
                one.joined = one.joined or []
                one.joined.append(other)
        return chain


class LogIndex:
    def __init__(self, findings: Findings, secrets: Secrets) -> None:
        self.flows: list[Flow] = []  # by number; `close` may give one flow several
        self._templates = HeadReader()
        self.spool = Spool(self.flows, self._templates)
        self.findings = findings
        self.secrets = secrets
        self.sessions: list[LoggedSession] = []  # `close` lists them
        self.fallen: dict[int, int] = {}  # an order with a lower ClOrdID -> the one before
        self.flawed: dict[str, array[int]] = {}  # refs, by flaw
        self.rejects: list[int] = []
        self.forced_resets: list[int] = []
        self._routes: dict[_Route, tuple[Flow, ChainIndex, ChainIndex]] = {}
        self._comp_ids: dict[tuple[bytes, ...], CompIds] = {}
        self._chains: dict[tuple[bytes, ...], ChainIndex] = {}
        self._stamp, self._time = b"", 0.0  # of the last message that gave one

    def read(self, number: int, source: Source, chunks: Iterable[bytes]) -> None:
        line, has_part, clients = 0, False, ClientLines()
        for line, raw, flaw in scan(clients.note(chunks)):
            if raw:
                self.add(number, line, raw, flaw, b"", clients.names.pop(line, b""))
            else:
                text = f"A message was left out, as {flaw}."
                self.findings.add_for_file("truncated", number, line, text)
            if raw and flaw is not CUT_OFF:
                source.messages += 1
            elif not (source.messages or has_part or source.is_cut):
                source.problem = f"line {line} has a part of a message, but {flaw}"
                has_part = True
        if source.is_cut and source.messages:
            text = "The compressed file ends early, so whatever followed this line is missing."
            self.findings.add_for_file("truncated", number, line, text)

    def add(
        self,
        source: int,
        line: int,
        raw: bytes,
        flaw: str | None = None,
        drop_copy: bytes = b"",
        client: bytes = b"",
    ) -> Flow:
        """A `drop_copy` or a gateway's FIX `client`, by its name, may share its CompIDs.

        A drop copy's reports only repeat others. A client's have ClOrdIDs of their own.
        """
        head, template, is_sensitive = self._templates.head(raw)
        msg_type, number, stamp, poss_dup, name, earlier_name = head[:6]
        route = raw[2:9] + drop_copy + client, head[6:]
        flow, sent, received = self._routes.get(route) or self._open(route, raw, client)
        if stamp != self._stamp:
            self._stamp, self._time = stamp, _seconds(stamp) or self._time
        time, pair, speaker = self._time, flow.session.comp_ids, flow.number & 1
        if pair.source != source:
            pair.source, pair.speaker, pair.other_time = source, speaker, 0.0
        elif pair.speaker != speaker:
            pair.speaker, pair.other_time = speaker, pair.time
            pair.turns += 1
        pair.time = time
        seq = int(number) if number.isdigit() and len(number) < 19 else 0
        ref = 0
        is_about_order = msg_type in _ABOUT_ORDERS and not drop_copy
        if is_about_order and not (flaw or is_sensitive):
            ref = self.spool.add(source, line, flow, time, seq, raw, template)
        else:
            if is_sensitive or msg_type in (b"A", b"BE"):
                self.secrets.learn(raw)
            if is_about_order or flaw or msg_type in _NOTABLE:
                ref = self._keep(source, line, flow, seq, raw)
            if flaw:
                self.flawed.setdefault(flaw, array("Q")).append(ref)
                if flaw is CUT_OFF:
                    return flow

        flow.types[msg_type] += 1
        is_resent, last = poss_dup == b"Y", seq
        flow.resent += is_resent
        if msg_type in _NEW:
            self._note_new(flow, name, ref, sent)
        elif is_about_order:
            known = sent if msg_type in _REQUESTS else received
            if not earlier_name and (not name or msg_type in (b"F", b"G")):
                order_id = split(raw).values.get(tags.ORDER_ID)
                earlier_name = _BY_ORDER_ID + order_id.encode() if order_id else b""
                known.has_unnamed = True
            known.chain(name or earlier_name or _BY_ORDER_ID * 2, earlier_name).refs.append(ref)
        elif msg_type in _NOTABLE:
            last = self._note(self.spool.get(ref), received)
            is_resent = is_resent or msg_type == b"4"

        run = flow.resending if is_resent else flow.live
        is_same_file = run is not None and run.source == source
        if run and is_same_file and (seq == run.last + 1 or seq == run.last == 0):
            run.last, run.last_time = last, time
        elif not (run and is_same_file and last == run.last and time == run.last_time):
            ref = ref or self._keep(source, line, flow, seq, raw)
            run = SeqRange(seq, last, time, time, source, ref, is_resent, msg_type == b"A")
            flow.runs.append(run)
            setattr(flow, "resending" if is_resent else "live", run)
        return flow

    def _keep(self, source: int, line: int, flow: Flow, seq: int, raw: bytes) -> int:
        """The spool is a file, so a secret must not reach it."""
        return self.spool.add(source, line, flow, self._time, seq, self.secrets.masked(raw))

    def close(self) -> None:
        """Settle the sessions, once all is read."""
        for pair in self._comp_ids.values():
            groups = regroup(list(pair.sessions.values()))
            for session, *others in groups:
                for other in others:
                    session.alias = session.alias or other.alias
                    for flow, absorbed in zip(session.flows, other.flows, strict=True):
                        flow.absorb(absorbed)
                        self.flows[absorbed.number] = flow
                if len(groups) == 1:
                    session.sub_ids = "", ""
                session.is_interleaved = pair.turns > 1
                one, back = session.flows
                one.close()
                back.close()
                if back.types[b"D"] + one.types[b"8"] > one.types[b"D"] + back.types[b"8"]:
                    session.turn_around()
                session.take_name(self.secrets.party)
                if one.types or back.types:  # a cut-off message may have left half a name
                    self.sessions.append(session)

    @property
    def filed(self) -> int:
        """How many messages the chains hold."""
        return sum(flow.types[name] for flow in set(self.flows) for name in _ABOUT_ORDERS)

    def take_chains(self) -> Iterator[list[LogEntry]]:
        """Each chain's messages, once. Those with a new order come first, and claim the rest."""
        for known in self._chains.values():
            for chains in (known.placed, known.chains.values()):
                for chain in chains:
                    if chain.refs or chain.joined:
                        yield self._take(known, chain)
            known.placed.clear()
            known.chains.clear()

    def _take(self, known: ChainIndex, first: Chain) -> list[LogEntry]:
        taken: list[LogEntry] = []
        waiting = [first]
        while waiting:
            chain = waiting.pop()
            is_long = len(taken) + len(chain.refs) > HELD_MAX
            messages = list(map(self.spool.get_lightly if is_long else self.spool.get, chain.refs))
            taken += messages
            waiting += chain.joined or ()
            del chain.refs[:]
            chain.joined = None
            for logged in messages if known.has_unnamed else ():
                name = _BY_ORDER_ID + logged.message.values.get(tags.ORDER_ID, "").encode()
                if name in known.chains:
                    waiting.append(known.chains[name])
        return taken

    def _open(
        self, route: _Route, raw: bytes, client: bytes
    ) -> tuple[Flow, ChainIndex, ChainIndex]:
        version, (sender, target, *subs) = route
        sub_ids = (b"/".join(filter(None, subs[::2])), b"/".join(filter(None, subs[1::2])))
        side = sender != target and (version, target, sender) in self._comp_ids
        key = (version, target, sender) if side else (version, sender, target)
        if key not in self._comp_ids:
            begin_string = split(raw).values[tags.BEGIN_STRING][:11]
            self._comp_ids[key] = CompIds(begin_string, _text(sender), _text(target), _text(client))
        pair, sub_ids = self._comp_ids[key], sub_ids[::-1] if side else sub_ids
        if sub_ids not in pair.sessions:
            names = _text(sub_ids[0]), _text(sub_ids[1])
            pair.sessions[sub_ids] = LoggedSession(pair, names, len(self.flows))
            self.flows += pair.sessions[sub_ids].flows
        sent = self._chains.setdefault((client, sender, target), ChainIndex())
        received = self._chains.setdefault((client, target, sender), ChainIndex())
        return self._routes.setdefault(route, (pair.sessions[sub_ids].flows[side], sent, received))

    def _note_new(self, flow: Flow, name: bytes, ref: int, sent: ChainIndex) -> None:
        chain = sent.chain(name, None)
        chain.refs.append(ref)
        sent.placed.append(chain)
        last_name, last_ref = flow.last_id
        flow.last_id = name, ref
        if (len(name), name) < (len(last_name), last_name):
            now, before = _COUNTER.fullmatch(name), _COUNTER.fullmatch(last_name)
            if now and before and now[1] == before[1] and int(now[2]) < int(before[2]):
                self.fallen[ref] = last_ref
        hour = self._time // 3600
        count = flow.sampled[1] if flow.sampled[0] == hour else 0
        if count < _SAMPLES_MAX:
            flow.sampled = hour, count + 1
            flow.samples.append((self._time, chain))

    def _note(self, logged: LogEntry, received: ChainIndex) -> int:
        """Take in a session message. Returns the last number that it accounts for."""
        flow, time, message = logged.flow, logged.time, logged.message
        match message.type:
            case "A":
                flow.logon_times.add(time)
                flow.sampled = 0, 0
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
                    received.chain(name.encode(), None).refs.append(logged.ref)
                if seq := whole_number(message.get(tags.REF_SEQ_NUM)):
                    flow.rejects.setdefault(seq, []).append((time, logged.ref))
        return logged.seq


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _seconds(stamp: bytes) -> float | None:
    """`parse_utc`, which need only be asked once a second."""
    second, fraction = _whole_seconds(stamp[:17]), stamp[18:]
    return second + float(b"." + fraction) if second and fraction.isdigit() else second


@lru_cache(maxsize=64)
def _whole_seconds(stamp: bytes) -> float | None:
    return parse_utc(stamp.decode("latin-1"))
