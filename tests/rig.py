"""The real engine and store on a simulated clock, with the test playing the venue by hand.

Messages are written as in the standard's matrices: `rig.says("35=8|11=X|150=0|39=0")`.
"""

import json
from datetime import UTC, datetime
from math import inf

from fixsafe.config.loading import load_config
from fixsafe.gateway.clock import Clock
from fixsafe.gateway.engine import Engine
from fixsafe.gateway.routing import check_clients, check_config
from fixsafe.instant import Instant
from fixsafe.monitoring.watch import Watch
from fixsafe.orders import validation
from fixsafe.orders.views import Reload, view_order
from fixsafe.store.records import ReloadEntry
from fixsafe.store.store import Store
from fixsafe.wire.message import encode, parse
from fixsafe.wire.timestamps import format_utc

NOON = datetime(2030, 3, 5, 12, tzinfo=UTC).timestamp()
ORDER = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "10"}


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(str(key))} = {toml(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value)


def write_config(folder, name="broker", **settings):
    table = {
        "profile": "fix44",
        "host": "127.0.0.1",
        "port": 9878,
        "tls": False,
        "sender_comp_id": "US",
        "target_comp_id": "THEM",
        **settings,
    }
    folder.mkdir(exist_ok=True)
    lines = [f"[sessions.{name}]", *(f"{key} = {toml(value)}" for key, value in table.items())]
    (folder / "fixsafe.toml").write_text("\n".join(lines))
    return folder / "fixsafe.toml"


class Wire:
    """Stands in for a route's transport."""

    def __init__(self, rig):
        self._rig = rig

    @property
    def has_room(self):
        return self._rig.has_room

    def carry_out(self, output):
        self._rig.last_output = output


def run_turn(engine, now):
    turn = engine.prepare(now)
    while turn.batch and not engine.store.append(turn.batch):
        engine.store.grow()
    engine.release(turn)
    return turn


class Rig:
    has_bug = False  # the gateway outlives its own failures, so each turn is searched for one
    down_after = inf

    def __init__(self, folder, utc=NOON, **settings):
        self.folder = folder
        self.now = Instant(0.0, utc)
        self.has_room = True
        self.wire = []  # all that the gateway has sent
        self.their_next = 1
        self.their_lead = 0  # how far the venue's clock is ahead
        self.wants_link = self.linked = False
        self._unread = 0
        self._exec_ids = 0
        self.control, self.sees_filled = None, True
        self.store = None
        self.boot, self._offset = 1, 0.0
        self.configure(**settings)
        self.restart()

    def configure(self, **settings):
        """This venue counts a message before it acts on it, unless the test says otherwise."""
        settings["venue"] = {"sequence_proof": True} | settings.get("venue", {})
        self.config = load_config(write_config(self.folder, **{"heartbeat": 3600, **settings}))

    def restart(self, after=0.0, reboot=False):
        """Lose all memory, as in a crash."""
        if self.store:
            self.store.close()
        self.store = Store(self.config.data_dir)
        self.boot += reboot
        utc, uptime = self.now.utc + after, self.now.monotonic - self._offset + max(after, 0)
        clock = Clock(self.store.reader.last_turn(), utc, uptime, self.boot)
        self.now, self._offset = Instant(uptime + clock.offset, utc), clock.offset
        plans = check_config(self.config)
        clients = check_clients(self.config, plans)
        self.engine = Engine(self.store, plans, clock, self.now, clients=clients)
        self.engine.transports = self.make_transports()
        self.route, self.manager = next(iter(self.engine.routes.values())), self.engine.manager
        watched = self.store.reader.summary, self.engine.routes, self.manager
        self.engine.watch = Watch(*watched, lambda: self.down_after)
        self.wants_link = self.linked = False
        self.turn()

    def reload(self, **settings):
        """Only for limits and the schedule."""
        self.configure(**settings)
        entry = ReloadEntry(self.now.utc, 0, None, Reload({}, []), ())
        self.engine.reload(check_config(self.config), entry, self.now)
        self.turn()

    def make_transports(self):
        return dict.fromkeys(self.engine.routes, Wire(self))

    def turn(self):
        last_event = self.store.reader.summary.last_event
        turn = run_turn(self.engine, self.now)
        output = self.last_output
        self.wire += map(parse, output.data)
        self.linked = self.linked and not output.hang_up
        self.wants_link = self.wants_link or output.connect
        self.check(turn, last_event)

    def check(self, turn, last_event):
        """The turn can be told, has met no bug, and has stored what is in memory."""
        for event in self.store.reader.events(last_event):
            assert self.has_bug or "please report that" not in event.text
        for change in turn.changes:
            stored = self.store.reader.by_key(change.order.key)
            assert stored == change.order

    def wait(self, seconds):
        end = self.now.monotonic + seconds
        for _ in range(10_000):
            step = max(min(self.engine.deadline, end), self.now.monotonic)
            self.now = Instant(step, self.now.utc + step - self.now.monotonic)
            self.turn()
            if step >= end and self.engine.deadline > end:
                return
        raise AssertionError("the gateway spins")

    def set_clock(self, by):
        self.now = Instant(self.now.monotonic, self.now.utc + by)

    # The caller

    def place(self, key="k", **fields):
        """Returns the ClOrdID, if the order has left."""
        self.manager.place(key, validation.parse_order(ORDER | fields), self.now, self.now)
        self.turn()
        return self.order(key).cl_ord_id

    def working(self, key="k", **fields):
        cl_ord_id = self.place(key, **fields)
        self.report(cl_ord_id, f"150=0|39=0|14=0|37=V-{key}")
        self.take()
        return cl_ord_id

    def replace(self, order="k", key="r", **fields):
        change = validation.parse_amendment({"key": key, **fields})
        self.manager.replace(order, change, self.now, self.now)
        self.turn()
        return self.order(order).chain[-1].cl_ord_id

    def cancel(self, key="k"):
        self.manager.cancel(key, self.now)
        self.turn()
        return self.order(key).chain[-1].cl_ord_id

    def resolve(self, key="k", **fields):
        verdict = validation.parse_resolution({"note": "by phone", **fields})
        self.manager.resolve(key, verdict, self.now)
        self.turn()

    def order(self, key="k"):
        return view_order(self.store.reader.by_key(key))

    def status(self, key="k"):
        return self.order(key).status

    def story(self, key="k"):
        return "\n".join(step.text for step in self.store.reader.story(key))

    def codes(self, key="k"):
        """Of each step in the order's story."""
        return [step.code for step in self.store.reader.story(key)]

    def why(self, key="k"):
        return self.order(key).reason_code

    def alert_codes(self, key="k"):
        return [step.code for step in self.store.reader.story(key) if step.level == "alert"]

    def alerts(self):
        return [event.text for event in self.store.reader.events(0) if event.alert]

    def pages(self):
        """The topic of each alert and all-clear, and whether it is the all-clear."""
        return [(event.topic, event.over) for event in self.store.reader.events(0) if event.topic]

    # The venue

    def take(self, *types):
        """What the gateway has sent since the last call, of these types if any are given."""
        unread, self._unread = self.wire[self._unread :], len(self.wire)
        return [message for message in unread if not types or message.type in types]

    def sent(self, msg_type):
        return [message for message in self.wire if message.type == msg_type]

    def says(self, text, seq=None, resent=False):
        msg_type, _, body = text.partition("|")
        if seq is None:
            seq, self.their_next = self.their_next, self.their_next + 1
        settings, time = self.route.plan.settings, format_utc(self.now.utc + self.their_lead)
        names = f"49={settings.target_comp_id}|56={settings.sender_comp_id}"
        header = f"{msg_type}|{names}|34={seq}|52={time}|"
        header += f"43=Y|122={time}|" if resent else ""
        text = header + body + ("|" if body else "")
        self.route.received(encode(settings.begin_string, text.replace("|", "\x01")), self.now)
        self.turn()

    def report(self, cl_ord_id, fields, **options):
        self._exec_ids += 1
        exec_id = "" if "|17=" in f"|{fields}" else f"|17=auto{self._exec_ids}"
        self.says(f"35=8|11={cl_ord_id}|{fields}{exec_id}", **options)

    def answer(self, question, fields, under=None, **options):
        """A status reply, `under` the question's ClOrdID unless another is given."""
        label = f"|790={question.get(790)}" if question.get(790) else ""
        form = "20=3|150=8" if question.get(8) == "FIX.4.2" else "150=I"
        self.report(under or question.get(11), f"{form}|17=0|{fields}{label}", **options)

    def not_found(self, question, **options):
        self.answer(question, "39=8|103=5|37=NONE|14=0|151=0", **options)

    def finds_only(self, cl_ord_id, fields):
        """A `reply` for `serve`: the venue knows the order under this ClOrdID alone."""

        def reply(question):
            if question.get(11) == cl_ord_id:
                self.answer(question, fields)
            else:
                self.not_found(question)

        return reply

    def serve(self, seconds, reply=None):
        """Let time pass, and answer every status request: by default, with "not found".

        One about an order that has filled is a control, and is answered as `sees_filled` says.
        """
        end, answered, pending = self.now.monotonic + seconds, len(self.wire), self.take("H", "1")
        while True:
            while pending:
                self._reply_to(pending.pop(0), reply)
                pending += [one for one in self.wire[answered:] if one.type in ("H", "1")]
                answered = len(self.wire)
            if self.now.monotonic >= end:
                self._unread = len(self.wire)
                return
            self.wait(max(min(self.engine.deadline, end) - self.now.monotonic, 0))
            pending += [one for one in self.wire[answered:] if one.type in ("H", "1")]
            answered = len(self.wire)

    def _reply_to(self, message, reply):
        if message.type == "1":
            if self.route.state == "ready" and message.get(112) != "TEST":
                self.says(f"35=0|112={message.get(112)}")
        elif message.get(11) == self.control and self.sees_filled:
            self.answer(message, "39=2|37=V-control|14=1|151=0")
        else:
            (reply or self.not_found)(message)

    def fill_a_control(self):
        """An earlier filled order, by which the lookup can be tested."""
        self.control = self.place("control", symbol="CTRL", qty="1")
        self.report(self.control, "150=F|39=2|37=V-control|32=1|31=10|14=1")
        self.take()

    def drop(self):
        self.linked = False
        self.route.disconnected("the link dropped", self.now)
        self.turn()

    def accept(self):
        """Accept the gateway's next connection."""
        while not self.wants_link:
            assert self.route.state == "disconnected"
            self.wait(self.route.deadline - self.now.monotonic)
        self.wants_link, self.linked = False, True
        self.route.connected(self.now)
        self.turn()
        return self.sent("A")[-1]

    def log_on(self, extra=""):
        logon = self.accept()
        if logon.get(141) == "Y":
            self.their_next, extra = 1, "|141=Y"
        version = "|1137=9" if logon.get(1137) else ""
        self.says(f"35=A|98=0|108={logon.get(108)}{version}{extra}")

    def sync(self):
        self.says(f"35=0|112={self.sent('1')[-1].get(112)}")

    def connect(self, ask_from=None):
        self.log_on()
        if ask_from:
            self.says(f"35=2|7={ask_from}|16=0")
        self.sync()

    def reconnect(self, unread=None):
        """With `unread`, the venue asks for everything from that message on."""
        self.drop()
        self.take()
        self.connect(ask_from=unread and unread.get(34))

    def lose_last(self, msg_type="D"):
        self.reconnect(unread=self.sent(msg_type)[-1])
