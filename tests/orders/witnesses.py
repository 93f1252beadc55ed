"""One order of 100 at a venue with a session and a drop copy, told as a line of steps.

The order:  f30 a fill · b1 a bust of the first · c1:20 its correction to 20 · x a cancel ·
            n a GTC renewal, from which 14 and 38 count afresh.
            With /S or /C only that side is told, and with /s or /c only that side receives it.
The links:  S- the session drops · S+ it is back, and resends · S! back with a gap fill ·
            S< it falls behind · S> it catches up. C is the copy. K restarts the gateway.
            w waits until all is settled, and r then resolves any doubt with the truth.
"""

import random
from dataclasses import dataclass, field

from fixsafe.config.loading import load_config
from fixsafe.wire.message import encode, parse
from fixsafe.wire.timestamps import format_utc
from tests.orders.test_drop_copy import COPY
from tests.rig import Rig, run_turn

QTY = 100


@dataclass(frozen=True)
class Habits:
    trade_captures: bool = False  # the copy sends 35=AE
    own_ids: bool = False  # with ExecIDs of its own
    halves: str = ""  # the side that reports each fill in two pieces
    lookup: str = "all"  # what a 35=H finds; or "open", or "none"


class Link:
    """The venue's end of one session."""

    has_room = True

    def __init__(self, rig, name, comp_id):
        self.rig, self.name, self.comp_id = rig, name, comp_id
        self.next, self.stored, self.inbox, self.outbox = 1, {}, [], []
        self.is_allowed, self.is_up, self.is_behind, self.is_wanted = True, False, False, False

    def carry_out(self, output):
        self.inbox += map(parse, output.data)
        self.is_wanted |= output.connect
        self.is_up &= not output.hang_up

    def send(self, text, event=None, is_lost=False):
        seq, self.next = self.next, self.next + 1
        if event is not None and not is_lost:
            self.stored[seq] = text, event
        if self.is_up and not is_lost:
            self.outbox.append((seq, text, event, False))

    def drop(self):
        self.is_up, self.is_behind, self.inbox, self.outbox = False, False, [], []

    def serve(self):
        """Returns whether anything has happened."""
        route = self.rig.engine.routes[self.name]
        if self.is_wanted and self.is_allowed:
            self.is_wanted, self.is_up = False, True
            route.connected(self.rig.now)
        elif self.inbox:
            self._answer(self.inbox.pop(0))
        elif self.outbox and not self.is_behind:
            route.received(self._encode(*self.outbox.pop(0)), self.rig.now)
        else:
            return False
        return True

    def _encode(self, seq, text, event, is_resent):
        if event is not None:
            self.rig.on_heard(event, text)
        (msg_type, _, body), time = text.partition("|"), format_utc(self.rig.now.utc)
        header = f"{msg_type}|49=THEM|56={self.comp_id}|34={seq}|52={time}|"
        header += f"43=Y|122={time}|" if is_resent else ""
        return encode("FIX.4.4", f"{header}{body and body + '|'}".replace("|", "\x01"))

    def _answer(self, message):
        match message.type:
            case "A":
                self.send("35=A|98=0|108=3600")
            case "1":
                self.send(f"35=0|112={message.get(112)}")
            case "2":
                for seq in range(int(message.get(7)), (int(message.get(16)) or self.next - 1) + 1):
                    text, event = self.stored.get(seq, (f"35=4|123=Y|36={seq + 1}", None))
                    self.outbox.append((seq, text, event, True))
            case "D" | "H":
                self.rig.on_request(message)


@dataclass
class Book:
    """The order as one side tells it."""

    pieces: list[list[tuple[str, int]]] = field(default_factory=list)  # of each fill
    carried: int = 0

    @property
    def total(self):
        return sum(qty for fill in self.pieces for _, qty in fill)


class Witnesses(Rig):
    def __init__(self, folder, habits, tif="day"):
        self.habits, self.cl_ord_id, self.is_canceled = habits, None, False
        self.links = {"S": Link(self, "broker", "US"), "C": Link(self, "copy", "WATCHER")}
        self.books = {"S": Book(), "C": Book()}
        self.totals, self.questions = [0], 0  # after each event
        self.heard, self.total_heard = {0}, 0  # events, and the latest that came with a CumQty
        super().__init__(folder, venue={"lookup": "none"} if habits.lookup == "none" else {})
        self.run(1)
        self.place(tif=tif)
        self.run(1)

    def configure(self, **settings):
        file = self.folder / "fixsafe.toml"
        super().configure(**settings)
        file.write_text(file.read_text() + COPY.replace("reset_on_logon = true", ""))
        self.config = load_config(file)

    def make_transports(self):
        return {link.name: link for link in self.links.values()}

    def turn(self):
        last_event = self.store.reader.summary.last_event
        self.check(run_turn(self.engine, self.now), last_event)

    def run(self, seconds):
        end = self.now.monotonic + seconds
        while True:
            while sum(link.serve() for link in self.links.values()):
                self.turn()
            if self.now.monotonic >= end:
                return
            self.wait(max(min(self.engine.deadline, end) - self.now.monotonic, 0.001))

    def on_request(self, message):
        if message.type == "D":
            assert not self.cl_ord_id
            self.cl_ord_id = message.get(11)
            for side in "SC":
                self._tell(side, {150: "0", 17: "ack"})
            return
        self.questions += 1
        fields = self._state("S") | {150: "I", 17: "0", 790: message.get(790)}
        if self.habits.lookup == "open" and fields[39] in "24":
            self.links["S"].send(_text("8", fields | {39: 8, 103: 5, 37: "NONE", 14: 0}))
        else:
            self.links["S"].send(_text("8", fields), len(self.totals) - 1)

    def on_heard(self, event, text):
        if "|150=4" in text and "|14=0|" in text:  # some venues write that on any cancel
            return
        self.heard.add(event)
        self.total_heard = max(self.total_heard, event if "|14=" in text else 0)

    def is_right(self, qty):
        """It is the venue's total, unless what has reached the gateway cannot show that."""
        lookup, latest = self.habits.lookup, max(self.heard)
        since = latest if lookup == "all" else self.total_heard  # it can ask on any sign
        if since == latest:
            return qty in self.totals[since:]
        has_all = self.heard >= set(range(since, len(self.totals)))  # as 35=AE, with no CumQty
        return qty == self.totals[-1] or not has_all

    def play(self, steps):
        for step in steps.split():
            if step == "K":
                for link in self.links.values():
                    link.drop()
                self.restart()
            elif step[0] in "SC":
                self._change_link(self.links[step[0]], step[1])
            elif step == "r":
                self._resolve()
            elif step != "w":
                self._change_order(*step.partition("/")[::2])
            self.run(60 if step == "w" else 0.1)

    def _resolve(self):
        if self.status() == "in_doubt" and (total := self.totals[-1]):
            status = "canceled" if self.is_canceled else "filled" if total == QTY else "open"
            self.resolve(status=status, filled_qty=str(total))

    def _change_link(self, link, change):
        if change == "-":
            link.drop()
            link.is_allowed = False
            self.engine.routes[link.name].disconnected("it broke", self.now)
            self.turn()
        elif change in "<>":
            link.is_behind = change == "<"
        else:
            link.is_allowed, link.stored = True, link.stored if change == "+" else {}
            while not link.is_up:
                self.run(0.5)

    def _change_order(self, step, only):
        self.totals.append(None)
        self.is_canceled |= step == "x"
        for side in "SC":
            for fields in self._reports(side, step):
                if only not in ("S", "C") or only == side:
                    self._tell(side, fields, is_lost=only.islower() and only != side.lower())
        self.totals[-1] = self.books["S"].total
        for link in self.links.values():
            link.send("35=0")  # which shows a gap

    def _reports(self, side, step):
        """It changes that side's book as it goes."""
        kind, name, pieces = step[0], f"E{len(self.totals)}", self.books[side].pieces
        if kind == "n":
            self.books[side].carried = self.books[side].total
            yield {150: "D", 17: name, 378: 1}
            return
        if kind == "x":
            yield {150: "4", 17: name}
            return
        is_halved = self.habits.halves == side
        if kind == "f":
            pieces.append([(None, 0)] * (1 + is_halved))
            fill, size = pieces[-1], int(step[1:])
        else:
            place, _, size = step[1:].partition(":")
            fill, size = pieces[int(place) - 1], int(size or 0)
        for index, qty in enumerate([size // 2, size - size // 2] if is_halved else [size]):
            (ref, was), exec_id = fill[index], name + "ab"[index] * is_halved
            fill[index] = exec_id, qty
            exec_type = {"f": "F", "b": "H", "c": "G"}[kind]
            yield {150: exec_type, 17: exec_id, 19: ref, 32: qty or was, 31: 10}

    def _state(self, side):
        book = self.books[side]
        total, qty = book.total - book.carried, QTY - book.carried
        status = "4" if self.is_canceled else "2" if total == qty else "1" if total else "0"
        leaves = 0 if self.is_canceled else qty - total
        names = {37: "V", 11: self.cl_ord_id, 55: "AAPL", 54: 1, 38: qty}
        return names | {39: status, 14: total, 151: leaves, 60: format_utc(self.now.utc)}

    def _tell(self, side, fields, is_lost=False):
        fields, msg_type = self._state(side) | fields, "8"
        if side == "C" and self.habits.own_ids:
            fields |= {tag: f"c{fields[tag]}" for tag in (17, 19) if fields.get(tag)}
        if side == "C" and self.habits.trade_captures:
            if fields[150] not in "FHG":
                return
            ids = {571: f"T{fields[17]}", 572: fields[19] and f"T{fields[19]}"}
            kept = {tag: fields[tag] for tag in (150, 17, 55, 32, 31, 60)}
            trade_side = {552: 1, 54: 1, 37: "V", 11: self.cl_ord_id}
            fields, msg_type = ids | {487: "FHG".index(fields[150])} | kept | trade_side, "AE"
        self.links[side].send(_text(msg_type, fields), len(self.totals) - 1, is_lost)


def _text(msg_type, fields):
    pairs = (f"{tag}={value}" for tag, value in fields.items() if value is not None)
    return "|".join([f"35={msg_type}", *pairs])


def make_history(seed):
    """The venue's habits, and steps after which both links are up."""
    rng = random.Random(seed)
    own_ids, halves = rng.choice([(False, ""), (True, ""), (True, ""), (True, "S"), (True, "C")])
    habits = Habits(rng.random() < 0.6, own_ids, halves, rng.choice(["all", "all", "open", "none"]))
    steps, links, fills, is_canceled = [], {"S": "up", "C": "up"}, [], False
    loses, revises, is_even = (
        rng.choice([0, 0, 0.3]),
        rng.choice([0, 0.3, 0.45]),
        rng.random() < 0.5,
    )
    renews, first = rng.choice([0, 0, 0.25]), 0
    for _ in range(rng.randint(4, 13)):
        room, live = QTY - sum(fills), [at for at in range(first, len(fills)) if fills[at]]
        if rng.random() < 0.5:
            steps.append(_link_step(rng, links))
            continue
        if live and rng.random() < revises:
            place, qty = rng.choice(live), rng.choice([0, 0, 0, 0, 0, 10, 16, 20, 30])
            fills[place] = qty = qty if qty - fills[place] <= room else 0
            step = f"c{place + 1}:{qty}" if qty else f"b{place + 1}"
        elif is_canceled or not room:
            continue
        elif live and rng.random() < renews:
            step, first = "n", len(fills)
        elif is_canceled := rng.random() < 0.1:
            step = "x"
        else:
            fills.append(min(20 if is_even else rng.choice([10, 20, 30, 40, room]), room))
            step = f"f{fills[-1]}"
        told = "/" + rng.choice("sc" if step[0] in "fxn" else "scSC")
        steps.append(step + told * (rng.random() < loses))
    for side in rng.sample("SC", 2):
        steps += {"up": [], "behind": [f"{side}>"], "down": [side + rng.choice("+!")]}[links[side]]
    return habits, " ".join([*steps, "w"])


def _link_step(rng, links):
    side = rng.choice("SSSCCCKw")
    if side in "Kw":
        return "w" if "behind" in links.values() else rng.choice([side, side, "w r"])
    change = rng.choice({"up": "--<", "down": "+!!", "behind": ">"}[links[side]])
    links[side] = {"-": "down", "<": "behind"}.get(change, "up")
    return side + change
