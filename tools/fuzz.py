"""Feed damaged FIX to the parser, the session, the route, a client's port and the log reader.

Run it as `python -m tools.fuzz`. A case fails on an exception, a broken invariant, or too much
processor time or memory. Most damage is done to fields, under a right length and checksum, so that
it gets past the framing.
"""

import gzip
import json
import re
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from fixsafe import session as fix
from fixsafe.acceptor.plan import BYTES, identify
from fixsafe.config.dictionaries import load_dictionary
from fixsafe.errors import Halted, InvalidRequest, WrongState
from fixsafe.instant import Instant
from fixsafe.orders.relay import name_of
from fixsafe.orders.views import to_json
from fixsafe.replay.page import render_page
from fixsafe.replay.run import replay
from fixsafe.replay.views import Views
from fixsafe.wire.framing import Framer
from fixsafe.wire.masking import mask
from fixsafe.wire.message import Message, frame, parse, scan
from fixsafe.wire.timestamps import format_utc
from fixsafe.wire.validation import validate
from tests.acceptor.rig import ClientRig
from tests.rig import NOON, Rig
from tools.launch import LOOPBACK

CASE_SECONDS_MAX = 5
MEMORY_BYTES_MAX = 512 << 20
SHOWN_BYTES_MAX = 2000  # of each piece of a failing input
VERSIONS = {"fix42": "FIX.4.2", "fix44": "FIX.4.4", "fix50sp2": "FIXT.1.1"}
SECRET = "hunter2"

LOGON = f"35=A|98=0|108=30|1137=9|554={SECRET}"
# In a template, {id} and {old} are ClOrdIDs, {n} is a small number and {test} a TestReqID.
ADMIN = [
    LOGON,
    *["35=A|98=0|108=30|141=Y", "35=A|98=0|108=1|789={n}", "35=0", "35=0|112={test}", "35=1|112=T"],
    *[
        "35=2|7={n}|16=0",
        "35=2|7={n}|16={n}",
        "35=4|123=Y|36={n}",
        "35=4|36={n}",
        "35=3|45={n}|373=1",
    ],
    "35=5|58=MsgSeqNum too low, expecting {n} but received {n}",
]
REPORT = "35=8|11={id}|37=V{n}|17=E{n}|55=AAPL|54=1|38=100|44=10|60={time}|"
ANSWERS = [
    REPORT + "150=0|39=0|14=0|151=100|6=0",
    REPORT + "150=F|39=1|32={n}|31=10.5|14={n}|151={n}|6=10.5",
    REPORT + "150=2|39=2|20=0|32=100|31=10|14=100|151=0|6=10|453=1|448=X|447=D|452=1",
    REPORT + "150=H|20=1|39=0|19=E{n}|32={n}|31=10|14=0|151=100|6=0",
    REPORT + "150=G|20=2|39=1|19=E{n}|32={n}|31=9|14={n}|151={n}|6=9",
    REPORT + "150=D|39=1|378=0|14={n}|151={n}|6=3",
    REPORT + "150=4|39=4|41={old}|14={n}|151=0",
    REPORT + "150=5|39=0|41={old}|14=0|151=100",
    REPORT + "150=8|39=8|103={n}|14=0|58=No|354=3|355=a\x01b",
    REPORT + "150=I|39=8|103=5|14=0|790={test}",
    "35=9|11={id}|41={old}|37=V{n}|39=0|434=1|102={n}",
    "35=j|45={n}|372=D|379={id}|380={n}",
]
REQUESTS = [
    "35=D|11={id}|55=AAPL|54=1|38=100|40=2|44=10|60={time}",
    "35=G|11={id}|41={old}|55=AAPL|54=1|38={n}|40=2|44=11|60={time}",
    "35=F|11={id}|41={old}|55=AAPL|54=1|60={time}",
    "35=H|11={id}|55=AAPL|54=1",
]
ORDER = "35=D|11={id}|21=1|55=AAPL|54=1|38=1{n}|60={time}|"
CLIENT_REQUESTS = [
    *REQUESTS,
    ORDER + "40=2|44=10|1=ACC|59=6|126={time}|18=6|111={n}|58=T|354=3|355=a\x01b",
    ORDER + "40=4|44=10|99=9|167=OPT|200=203006|205={n}|201=1|202=5|207=X|15=USD|48=X|22=8",
    ORDER + "40=5|453=2|448=X|447=D|452=1|448=Y|447=D|452=3|78=1|79=A|80={n}|5001=x",
    ORDER.replace("|11=", "|97=Y|50=DESK|115=X|11=") + "40=2|44=10",
    "35=G|97=Y|11={id}|41={old}|55=AAPL|54=1|38=2{n}|40=2|44=11|111=1|5001=y|60={time}",
    "35=H|11={id}|55=AAPL|54=1|790=Q",
    "35=j|45={n}|372=8|380={n}|58=No",
    "35=V|262=R|263=1",
]
CLIENT_TAGS = b"1 15 18 21 22 40 44 48 54 55 59 60 65 78 99 111 126 200 201 202 205 432 541 790"
TAGS = [
    *b"0 -1 x 6 7 8 9 10 11 14 16 17 19 31 32 34 35 36 37 38 39 41 43 45 52 58 95 96 97".split(),
    *b"115 122 123 141 150 213 354 355 448 453 554 789 802 99999999999".split(),
]
VALUES = [
    *b"0 1 2 8 -1 -0 +1 00 Y N A D F = | . 1. .5 1e9 1E-999999 1e999999999 NaN sNaN Inf".split(),
    *b"1_0 999999 999999999999999999 9223372036854775808 0.000000000000000001".split(),
    *b"00000000-00:00:00 00010101-00:00:00 99991231-23:59:60.999 20300230-12:00:00".split(),
    *b"\x00 \xff\xfe \xed\xa0\x80 \x1b[2J \x01 \x0110=000\x01 8=FIX.4.4\x019=5\x01".split(),
    *(b"", b" ", b"\r\n", b"</script>", "²".encode(), "٣".encode(), b"9" * 40, b"9" * 5000),
]


class Case:
    """One seeded input. `fed` is all that the target has been given."""

    def __init__(self, name: str, folder: Path) -> None:
        self.chance = Random(name)
        self.folder = folder
        self.fed: list[bytes] = []
        self.profile = self.chance.choice(list(VERSIONS))
        self.damage = self.chance.choice([0.05, 0.3, 0.9])
        self.ids, self.tags = ["A", "B", "C"], TAGS
        self.test_id = "T"

    def message(self, template: str, seq: int, utc: float, route: str = "49=THEM|56=US") -> bytes:
        chance, time = self.chance, format_utc(utc)
        if chance.random() < 0.1:
            seq = max(0, seq + chance.randint(-3, 3))
        resent = f"|43=Y|122={time}" if chance.random() < 0.1 else ""
        msg_type, *body = template.split("|")
        text = "|".join([msg_type, f"{route}|34={seq}|52={time}{resent}", *body])
        while "{n}" in text:
            text = text.replace("{n}", str(chance.randrange(12)), 1)
        ids = {"id": chance.choice(self.ids), "old": chance.choice(self.ids)}
        fields = text.format(time=time, test=self.test_id, **ids).encode().split(b"|")
        while chance.random() < self.damage * 0.8:
            self.damage_field(fields)
        data = frame(VERSIONS[self.profile].encode(), b"\x01".join(fields) + b"\x01")
        return self.damage_bytes(data) if chance.random() < self.damage / 5 else data

    def damage_field(self, fields: list[bytes]) -> None:
        chance = self.chance
        index, value = chance.randrange(len(fields)), chance.choice(VALUES)
        match chance.randrange(8):
            case 0 if len(fields) > 1:
                del fields[index]
            case 1:
                fields.insert(index, chance.choice(fields))
            case 2 | 3:
                fields.insert(index + 1, chance.choice(self.tags) + b"=" + value)
            case 4 if chance.random() < 0.05:  # long enough to show work that grows too fast
                run = fields[index : index + chance.randint(1, 4)]
                fields[index:index] = run * (100_000 // (1 + sum(map(len, run)) + len(run)))
            case _:
                fields[index] = fields[index].partition(b"=")[0] + b"=" + value

    def damage_bytes(self, data: bytes) -> bytes:
        chance = self.chance
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 5, len(data)])
        run = data[start : start + 30] * chance.choice([2, 2, 2, 3000])
        filling = chance.choice([b"", chance.randbytes(3), chance.choice(VALUES), run])
        return data[:start] + filling + data[end:]

    def feed(self, data: bytes) -> bytes:
        self.fed.append(data)
        return data


def messages_in(framer: Framer, *pieces: bytes) -> list[Message]:
    return [one for piece in pieces for one in framer.feed(piece) if isinstance(one, Message)]


def fuzz_wire(case: Case) -> None:
    templates = case.chance.choices(ADMIN + ANSWERS + REQUESTS, k=5)
    data = case.feed(b"".join(case.message(template, 1, NOON) for template in templates))
    step = case.chance.choice([1, 7, 100, 4096])
    pieces = (data[start : start + step] for start in range(0, len(data), step))
    messages = messages_in(Framer(), data)
    assert [one.raw for one in messages_in(Framer(), *pieces)] == [one.raw for one in messages]
    for message in messages:
        slowly = [(tag, value.decode(errors="replace")) for tag, value in scan(message.raw)]
        assert message.fields == slowly, "the fast and the slow reading differ"
        assert (554, SECRET.encode()) not in scan(mask(message.raw)), "a secret is not masked"
        validate(message, load_dictionary(case.profile))


def fuzz_session(case: Case) -> None:
    chance, now, numbers = case.chance, Instant(0, NOON), fix.SeqNums()
    settings = fix.Settings(
        chance.choice(list(fix.Role)),
        VERSIONS[case.profile],
        sender_comp_id="US",
        target_comp_id="THEM",
        next_expected=chance.random() < 0.3,
        strict=chance.choice([None, load_dictionary(case.profile)]),
    )
    history, last_delivered = chance.choice([None, fix.MessageStore()]), 0
    for _ in range(4):
        session, framer = fix.Session(settings, numbers, now, history=history), Framer()
        for template in [LOGON, *chance.choices(ADMIN + ANSWERS, k=20)]:
            for item in framer.feed(case.feed(case.message(template, numbers.next_in, now.utc))):
                if isinstance(item, Message):
                    session.receive(item, now)
                else:
                    session.garbled(item.reason, now)
            if session.logged_on and chance.random() < 0.2:
                session.send("D", "11=A\x01", now)
            pause = chance.choice([0, 0, 0, 1, 11, 40])
            now = Instant(now.monotonic + pause, now.utc + pause)
            session.tick(now)
            assert session.deadline > now.monotonic, "the session spins"
            for event in session.take():
                if isinstance(event, fix.Transmit):
                    sent = parse(event.data)
                    assert all(tag > 0 and value for tag, value in sent.fields), sent.raw
                elif isinstance(event, fix.NumbersReset):
                    last_delivered = 0
                elif isinstance(event, fix.Delivered):
                    seq = int(event.message.values[34])
                    assert seq > last_delivered, f"message {seq} is delivered again, or late"
                    last_delivered = seq
            if session.closed:
                break


def fuzz_route(case: Case) -> None:
    """After each turn, the rig checks that no bug was caught, and that store and memory agree."""
    chance, rig = case.chance, Rig(case.folder, profile=case.profile)
    try:
        rig.connect()
        case.ids = [rig.place(key) for key in "abc"]
        for template in chance.choices(ADMIN + ANSWERS * 6, k=30):
            if rig.route.state == "stopped":
                break
            if not rig.linked:
                rig.accept()
                template = LOGON
            data = case.message(template, rig.route.record.sequence.numbers.next_in, rig.now.utc)
            rig.route.received(case.feed(data), rig.now)
            rig.turn()
            with suppress(WrongState, Halted):
                if (draw := chance.random()) < 0.05:
                    rig.cancel(chance.choice("abc"))
                elif draw < 0.1:
                    rig.replace(chance.choice("abc"), f"r{len(case.fed)}", qty="200")
                elif draw < 0.2:
                    rig.wait(chance.choice([1, 6, 11]))
            for sent in rig.take():
                case.ids += [sent.get(11)] if sent.type in ("F", "G") else []
                case.test_id = sent.get(112) or sent.get(790) or case.test_id
        assert len([one for one in rig.sent("D") if not one.get(97)]) == 3, "an order left twice"
        assert all(rig.manager.find(key) == rig.store.reader.by_key(key) for key in "abc")
        rig.restart()
        reader = rig.store.reader
        to_json([reader.events(0), [(rig.order(key), reader.story(key)) for key in "abc"]])
    finally:
        rig.store.close()


def fuzz_client(case: Case) -> None:
    """The rig validates each message to the client. The venue's reports are damaged too."""
    chance, venue_profile, version = case.chance, case.profile, case.chance.choice(list(VERSIONS))
    (case.folder / "password").write_text(SECRET)
    client = {"version": version, "password": "file:password"}
    rig = ClientRig(case.folder, client, profile=venue_profile)
    oms, requests, own_ids = rig.oms, [], [f"I{number}" for number in range(8)]
    case.tags = TAGS + CLIENT_TAGS.split()
    try:
        rig.connect()
        for template in chance.choices(ADMIN + CLIENT_REQUESTS * 6, k=40):
            case.profile, case.ids, route = version, own_ids, oms.route
            seq, template = route.record.sequence.numbers.next_in, template if oms.linked else LOGON
            data = case.feed(case.message(template, seq, rig.now.utc, "49=CLIENT|56=VENUE"))
            messages = messages_in(Framer(route.plan.dictionary.data_fields, BYTES), data)
            requests += messages
            if (
                not oms.linked
                and messages
                and identify(messages[0], LOOPBACK, [route.plan]) is route.plan
            ):
                oms.linked = True
                route.connected(LOOPBACK, rig.now)
            route.received(data, rig.now)
            rig.wait(chance.choice([0, 0, 0, 0, 0.2]))
            case.test_id = next((one.get(112) for one in oms.heard[::-1] if one.type == "1"), "T")
            case.profile, case.ids = venue_profile, [one.get(11) for one in rig.wire if one.get(11)]
            if case.ids and rig.linked and chance.random() < 0.5:
                seq = rig.route.record.sequence.numbers.next_in
                answer = case.message(chance.choice(ANSWERS), seq, rig.now.utc)
                rig.route.received(case.feed(answer), rig.now)
                rig.turn()
        check_client_orders(rig, requests)
        rig.restart()
    finally:
        rig.store.close()


def check_client_orders(rig: ClientRig, requests: list[Message]) -> None:
    reader = rig.store.reader
    orders = [order for page in reader.pages() for order in page]
    for order in orders:
        placed = reader.by_key(order.key)
        terms = placed.chain[0].params or placed.params
        told = order.key, terms.symbol, terms.qty, terms.price or 0
        assert told in map(plain_reading, requests), f"no readable message has {told}"
    assert len([one for one in rig.sent("D") if not one.get(97)]) <= len(orders)
    assert all(tag > 0 and value for one in rig.wire for tag, value in one.fields)
    assert not any(b"554=" + SECRET.encode() in one.raw for one in rig.oms.heard + rig.wire)


def plain_reading(message: Message) -> tuple[str, str, Decimal, Decimal] | None:
    """An order's key, symbol, quantity and price, if no reader could doubt them."""
    numbers = [message.get(38, ""), message.get(44, "0")]
    present = [tag for tag, _ in message.fields]
    if (
        message.type != "D"
        or min(present) <= 0
        or any(present.count(tag) != 1 for tag in (11, 35, 38, 40, 54, 55))
        or present.count(44) > 1
        or not all(re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)", text) for text in numbers)
    ):
        return None
    symbol = message.values[55].encode(BYTES).decode(errors="replace")
    return f"oms:{name_of(message.values[11])}", symbol, *map(Decimal, numbers)


def fuzz_replay(case: Case) -> None:
    chance, lines = case.chance, []
    separator = chance.choice([b"\x01", b"\x01", b"|", b"^A", b" | ", b"\\x01"])
    prefix = chance.choice([b"", b"20300305-12:00:00.000 : ", b"2030-03-05 12:00:00,123 INFO <"])
    next_seqs = {"49=US|56=THEM": 1, "49=THEM|56=US": 1}
    for second in range(chance.randint(1, 40)):
        route = chance.choice(list(next_seqs))
        template = chance.choice(ADMIN + (REQUESTS * 9 if "49=US" in route else ANSWERS * 3))
        data = case.message(template, next_seqs[route], NOON + second, route)
        next_seqs[route] += 1
        lines.append(prefix + data.replace(b"\x01", separator))
    log = chance.choice([b"\n", b"\r\n", b""]).join(lines)
    if chance.random() < 0.1:
        log = case.damage_bytes(gzip.compress(log, mtime=0))
    path = case.folder / "messages.log"
    path.write_bytes(case.feed(log))
    with suppress(InvalidRequest), replay([str(path)]) as result:
        json.loads("".join(Views(result).json_pieces(with_timelines=True)))
        render_page(result).encode()


TARGETS: dict[str, Callable[[Case], None]] = {
    "wire": fuzz_wire,
    "session": fuzz_session,
    "route": fuzz_route,
    "client": fuzz_client,
    "replay": fuzz_replay,
}


def out_of_time(*_: object) -> None:
    raise TimeoutError(f"the case took more than {CASE_SECONDS_MAX} s of processor time")


def run_case(target: str, seed: int) -> bool:
    with TemporaryDirectory(prefix="fixsafe-fuzz-") as folder:
        case = Case(f"{target} {seed}", Path(folder))
        signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS_MAX)
        try:
            TARGETS[target](case)
        except Exception:
            signal.setitimer(signal.ITIMER_PROF, 0)
            click.echo(f"FAIL python -m tools.fuzz {target} --seed {seed} --cases 1")
            for data in case.fed:
                click.echo(f"  {len(data)} bytes: {data[:SHOWN_BYTES_MAX]!r}")
            click.echo(traceback.format_exc())
            return False
        signal.setitimer(signal.ITIMER_PROF, 0)
        return True


@click.command(help=__doc__)
@click.argument("targets", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--cases", type=click.IntRange(min=1), default=1000, help="For each target.")
@click.option("--seed", default=1, help="Of the first case.")
def main(targets: tuple[str, ...], cases: int, seed: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES_MAX, MEMORY_BYTES_MAX))
    signal.signal(signal.SIGPROF, out_of_time)
    failed = False
    for target in targets or TARGETS:
        passed = sum(run_case(target, number) for number in range(seed, seed + cases))
        click.echo(f"{target}: {passed}/{cases} passed")
        failed |= passed < cases
    sys.exit(failed)


if __name__ == "__main__":
    main()
