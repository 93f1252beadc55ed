"""A FIX client's engine, and the gateway's end of its connection."""

from math import inf

from fixsafe import session as fix
from fixsafe.instant import Instant
from fixsafe.session.outbox import SentMessage
from fixsafe.session.seqnums import Renumbering
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, parse, render
from fixsafe.wire.timestamps import format_utc
from tools.simulation.network import Connection

NAME = "oms"
_BEGIN_STRINGS = {"fix42": "FIX.4.2", "fix44": "FIX.4.4", "fix50sp2": "FIXT.1.1"}
_TOO_LOW = (fix.Cause.OURS_TOO_LOW, fix.Cause.THEIRS_TOO_LOW)


class SimulatedPort:
    """One machine's transport for the client. It takes one connection at a time."""

    def __init__(self, timeline, host):
        self._timeline, self._host = timeline, host
        self.connection, self.full_until = None, 0.0
        self._opened_at = {}  # by connection, until its first bytes come
        self._logon_sent_at = 0.0

    @property
    def has_room(self):
        return self.connection is not None and self._timeline.time >= self.full_until

    def accept(self, connection, port):
        self._opened_at[connection] = self._timeline.time
        return connection

    def read(self, connection, data):
        if (opened_at := self._opened_at.pop(connection, None)) is not None:
            if self.connection:
                self._host.submit("probe", session=NAME)
                connection.down.close()
            else:
                self.connection, self._logon_sent_at, self.full_until = connection, opened_at, 0.0
                self._host.submit("connected", "127.0.0.1", session=NAME)
        if connection is self.connection:
            self._host.submit("received", data, session=NAME)

    def lose(self, connection):
        if connection is self.connection:
            self._host.submit("disconnected", "it broke", session=NAME)

    def fill_up(self, seconds):
        """The client does not read for so long."""
        self.full_until = max(self.full_until, self._timeline.time + seconds)
        self.connection.down.stall(seconds)
        for time in (self._timeline.time, self.full_until):  # a turn, to notice each
            self._timeline.at(time, self._host.call, lambda engine, now: True)

    def carry_out(self, output):
        self.write(output.data)
        if output.hang_up:
            self._close()

    def write(self, messages):
        if messages and self.connection:
            self._host.audit.client.written(messages, self._host.store, self._logon_sent_at)
            self.connection.down.write(b"".join(messages))

    def hang_up(self):
        self._close()
        for stranger in self._opened_at:
            stranger.down.close()
        self._opened_at = {}

    def _close(self):
        if self.connection:
            self.connection.down.close()
            self._host.audit.client.disconnected(self._host)
        self.connection = None


class ClientEngine:
    """As QuickFIX does, it numbers what it gets while logged out, and replays at any age.

    It keeps trying to log on, so numbers that are too low creep up until they are taken.
    """

    def __init__(self, timeline, chance, scenario, host, audit):
        self._timeline, self._chance, self._scenario = timeline, chance, scenario
        self._host, self._audit = host, audit
        version = scenario.client["version"]
        self._settings = fix.Settings(
            fix.Role.INITIATOR,
            _BEGIN_STRINGS[version],
            "OMS",
            "FIXSAFE",
            heartbeat=int(max(3, scenario.pace * chance.choice((1, 3)))),
            appl_ver_id="9" if version == "fix50sp2" else None,
            next_expected=version != "fix42" and chance.random() < 0.2,
            clock_margin=inf,
        )
        self._skew = chance.choice((0, 1, 45)) * chance.uniform(-1, 1)
        self._answers_in_a_gap = chance.random() < 0.3  # a TestRequest, without waiting its turn
        self._resets_at_each_logon = scenario.client["reset_on_logon"] or chance.random() < 0.1
        self.numbers, self._history = fix.SeqNums(), fix.MessageStore()
        self.connection = self._session = self._framer = None
        self.resets_next = False
        self.down_until = self.cut_off_until = 0.0
        self._tick_at = inf
        self._connect_soon()

    @property
    def now(self):
        return Instant(self._timeline.time, self._timeline.utc + self._skew)

    @property
    def is_logged_on(self):
        return self._session is not None and self._session.logged_on

    @property
    def is_up(self):
        return self._timeline.time >= self.down_until

    def send(self, msg_type, fields, poss_resend=False):
        body = render([(97, "Y")] * poss_resend + [(tag, str(one)) for tag, one in fields.items()])
        if self.is_logged_on:
            self._session.send(msg_type, body, self.now)
            self._carry_out()
        elif self._session is None:
            seq, self.numbers.next_out = self.numbers.next_out, self.numbers.next_out + 1
            self._history.record(SentMessage(seq, msg_type, format_utc(self.now.utc), body))

    # What befalls it

    def log_out(self, away):
        self.cut_off_until = max(self.cut_off_until, self._timeline.time + away)
        self._session.logout("", self.now)
        self._carry_out()

    def crash(self, seconds):
        """Its engine may not have counted the last messages, or may have lost all its files."""
        self.hang_up()
        self.down_until, roll = self._timeline.time + seconds, self._chance.random()
        if roll < 0.3:
            self.numbers.next_in = max(1, self.numbers.next_in - self._chance.randint(1, 5))
        elif roll < 0.5:
            self.start_over()

    def start_over(self):
        """Without ResetSeqNumFlag (141), so the gateway has to be told too."""
        self.hang_up()
        self.numbers, self._history = fix.SeqNums(), fix.MessageStore()

    def renumber_at_gateway(self, change):
        self._audit.client.may_have_a_past = True
        self._host.call(lambda engine, now: engine.clients.routes[NAME].renumber(change, now))

    def _mend_numbers(self):
        if self._chance.random() < 0.5:
            self.resets_next = True
        else:
            self.renumber_at_gateway(Renumbering(self.numbers.next_out, self.numbers.next_in))

    # Its connection

    def _connect_soon(self):
        pause = self._chance.uniform(0.05, 0.3) * self._scenario.pace
        time = max(self._timeline.time, self.down_until, self.cut_off_until)
        self._timeline.at(time + pause, self._connect)

    def _connect(self):
        hosts = [node for node in self._host.nodes if node.engine]
        is_away = self._timeline.time < max(self.down_until, self.cut_off_until)
        # Until the venue says so, nothing shows that a whole disk was put back.
        if is_away or not hosts or self._audit.awaits_sign:
            self._connect_soon()
            return
        port = self._chance.choice(hosts).port
        self.connection = Connection(self._timeline, self._chance, port, None, self)
        self._framer, reset = Framer(), self.resets_next or self._resets_at_each_logon
        self._session = fix.Session(
            self._settings, self.numbers, self.now, reset=reset, history=self._history
        )
        self._carry_out()

    def read(self, connection, data):
        for message in self._framer.feed(data) if connection is self.connection else ():
            if connection is not self.connection:
                return
            if isinstance(message, Garbled):
                self._session.garbled(message.reason, self.now)
            else:
                self._session.receive(message, self.now)
                is_early = message.type == "1" and self._session.gap_open and self.is_logged_on
                if is_early and self._answers_in_a_gap:
                    self._answer_early(message)
                    continue
            self._carry_out()

    def _answer_early(self, test_request):
        """And it may then give up on the gap."""
        self._session.send("0", f"112={test_request.get(112)}\x01", self.now)
        self._carry_out()
        if self._chance.random() < 0.3:
            self.resets_next = True
            self.hang_up()

    def lose(self, connection):
        if connection is self.connection:
            self.hang_up()

    def hang_up(self):
        if self.connection:
            self.connection.up.close()
            self.connection = self._session = None
            self._connect_soon()

    def _tick(self, time):
        if time == self._tick_at:
            self._tick_at = inf
            if self._session:
                self._session.tick(self.now)
                self._carry_out()

    def _carry_out(self):
        for event in self._session.take():
            match event:
                case fix.Transmit():
                    if event.msg_type in ("F", "G"):
                        self._audit.client.transmitted(parse(event.data))
                    self.connection.up.write(event.data)
                case fix.LogonAccepted():
                    self.resets_next = False
                case fix.Delivered():
                    self._audit.client.delivered(event.message)
                case fix.Close():
                    self.hang_up()
                    is_calm = self._timeline.time > self._scenario.storm
                    if event.cause in _TOO_LOW and (is_calm or self._chance.random() < 0.4):
                        self._mend_numbers()
        if self._session and self._session.deadline < self._tick_at:
            self._tick_at = self._session.deadline
            self._timeline.at(self._tick_at, self._tick, self._tick_at)
