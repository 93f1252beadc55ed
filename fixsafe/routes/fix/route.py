"""The FIX route on either engine, without its socket: bytes and time in, actions out."""

from collections.abc import Iterator
from functools import partial
from math import inf

from fixsafe import session as fix
from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.instant import Instant
from fixsafe.orders import protocol as p
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import endpoint_of
from fixsafe.routes.fix import inbound, logon
from fixsafe.routes.fix.connection import Connection, ManualTest, OpenSession, RoundTrips
from fixsafe.routes.fix.correlator import Correlator
from fixsafe.routes.fix.order_entry import OrderEntryLink
from fixsafe.routes.fix.outbound import Offer
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.routes.route import Route, RouteContext
from fixsafe.store.records import ReceivedEntry, SentEntry
from fixsafe.venues.profile import fits
from fixsafe.venues.reading import words_of
from fixsafe.wire import tags
from fixsafe.wire.framing import MESSAGE_BYTES_MAX, Framer
from fixsafe.wire.message import Garbled, Message, whole_number
from fixsafe.wire.timestamps import parse_utc

MOVES_APART = 120.0  # seconds; the next connection may get the same notice of maintenance
EARLY_RESET_MAX = 600.0  # seconds by which a venue's reset may precede the scheduled one
UNREAD_MAX = 256  # messages that may wait for a later turn, to keep their events in order


class FixRoute(Route):
    plan: FixPlan

    def __init__(
        self, plan: FixPlan, context: RouteContext, now: Instant, open_session: OpenSession
    ) -> None:
        if plan.config.profile.reset_on_logon:
            context.record.stopped = None
        super().__init__(plan, context, now)
        self._open_session = open_session
        self._connection: Connection | None = None
        self._backoff = logon.LogonBackoff(
            plan.config.profile.logon, plan.config.settings.reconnect
        )
        self.offer: Offer | None = None  # a caller's message, for this turn
        self._listed = frozenset(plan.config.settings.messages)
        self._moved_at = -inf
        self._obstacle = ""  # why the last connection that logged on never got ready

    # The socket

    def connected(self, now: Instant) -> None:
        if self.state != "connecting":
            return
        profile, sequence = self.plan.config.profile, self.record.sequence
        has_nothing_to_resume = profile.numbering == "resume" and sequence.numbers.next_in == 1
        reset = profile.reset_on_logon or sequence.reset_next or has_nothing_to_resume
        session = self._open_session(self.plan, sequence.numbers, now, reset)
        if reset:
            sequence.mind_reset(self._schedule, now.utc)
        framer = Framer(self.plan.dictionary.data_fields, self.plan.settings.encoding)
        round_trips = RoundTrips(self.plan.config.settings.recovery.ack_timeout)
        self._connection = Connection(framer, session, sequence.numbers.next_in, round_trips)
        self._drain(now)

    def received(self, data: bytes, now: Instant) -> None:
        if not (connection := self._connection):
            return
        redactor, numbers = self.plan.redactor, self.record.sequence.numbers
        messages = connection.framer.each_message(data)
        if self._listed:
            connection.unread += messages
            messages = self._for_this_turn(connection)
        for message in messages:
            if self._connection is not connection:
                break
            if isinstance(message, Garbled):
                connection.session.garbled(message.reason, now)
            else:
                message, masked = redactor.inbound(message)
                # It is committed in this turn's batch, with all that it changes.
                message.position = self._log.add(self._name, "in", masked, now.utc)
                connection.logon_reply = connection.logon_reply or message
                expected = numbers.next_in
                connection.session.receive(message, now)
                if message.type != "8" and connection.correlator:
                    self._mind_admin(message, expected, connection, now)
                connection.last_received = message
            self._drain(now)  # a report goes on to `Account.handle`
        if connection.has_gap_fill:  # once for each read, as a long resend may hold thousands
            connection.has_gap_fill = False
            self._orders.handle(p.GapFilled(), now)

    def _for_this_turn(self, connection: Connection) -> Iterator[Message | Garbled]:
        """A turn numbers its `message` events last, so what follows one waits for the next turn."""
        unread, entries = connection.unread, self._output.entries
        while unread:
            is_listed = isinstance(unread[0], Message) and unread[0].type in self._listed
            follows_one = entries and type(entries[-1]) is ReceivedEntry
            if follows_one and not is_listed and len(unread) <= UNREAD_MAX:
                self._output.then = partial(self._read_on, connection)
                return
            yield unread.popleft()

    def _read_on(self, connection: Connection, now: Instant) -> None:
        if connection is self._connection:
            self.received(b"", now)
        if connection is self._connection and connection.lost:
            self.disconnected(connection.lost, now)

    def disconnected(self, reason: str, now: Instant) -> None:
        connection, silence = self._connection, self.plan.config.profile.logon.silence
        if connection and connection.unread:  # after a reset, they could not be fetched again
            connection.lost = reason
        elif connection and not (connection.logon_reply or self._is_logging_out) and silence:
            self._on_refusal(f"our Logon got no answer: {reason}", None, now)
        elif connection and connection.correlator:
            if self.state == "recovering" and not self._is_logging_out:
                reason = self._mind_obstacle(reason, connection, now)
            lifetime = now.monotonic - connection.logged_on_at
            self._retry(reason, now, self._backoff.link_ended(lifetime, connection.was_used))
        else:
            self._retry(reason, now)

    def _mind_obstacle(self, reason: str, connection: Connection, now: Instant) -> str:
        """The link ended before the session got ready. If that repeats, someone must know."""
        if connection.last_resend_request:
            reason = f"{reason}. {logon.advise_on_gap(self.plan)}"
        if reason == self._obstacle:
            self._output.troubles.append(("session", reason))
        self._obstacle = reason
        return reason

    # A person's commands

    def test_request(self, now: Instant) -> ManualTest:
        connection, correlator = self._logged_on()
        test = ManualTest(correlator.label(self.record.sequence.numbers.next_out), now.monotonic)
        connection.manual_tests[test.test_id] = test
        connection.session.test_request(test.test_id, now)
        self._drain(now)
        return test

    def resend_request(self, begin: int, end: int, now: Instant) -> None:
        """What comes again was counted before, so the session layer lets none of it through."""
        session, last = self._logged_on()[0].session, self.record.sequence.numbers.next_in - 1
        if type(begin) is not int or not 1 <= begin <= last:
            raise InvalidRequest(f"begin: give a number that the venue has sent, 1 to {last}")
        if type(end) is not int or not (end == 0 or begin <= end <= last):
            raise InvalidRequest(f"end: give a number from {begin} to {last}, or 0 for no end")
        settings = self.plan.settings
        if settings.numbering == "no-resend":
            raise WrongState(f"the venue of session {self._name} has no ResendRequest")
        if (batch := settings.resend_batch) and not 0 <= end - begin < batch:
            raise InvalidRequest(f"end: this venue needs one, and resends {batch} at most")
        if session.gap_open:
            raise WrongState(f"session {self._name} is already fetching a gap; try again shortly")
        session.resend_request(begin, end, now)
        self._drain(now)

    def _logged_on(self) -> tuple[Connection, Correlator]:
        connection = self._connection
        if connection and connection.correlator and connection.session.logged_on:
            return connection, connection.correlator
        raise WrongState(f"session {self._name} is not logged on; `fixsafe session list` says why")

    # Each turn

    def _work(self, now: Instant, has_room: bool) -> None:
        offer, self.offer = self.offer, None
        if self._output.connect:
            self._backoff.connected(now.monotonic)
        if not (connection := self._connection):
            return
        connection.session.tick(now)
        self._drain(now)
        if not (self._connection and connection.correlator and connection.session.logged_on):
            return
        if self._wants_round_trip(connection):
            self._send_test_request(connection, connection.correlator, now)
        if connection.is_moving:
            orders = self._orders.live_orders()
            if not any(request.is_awaited for order in orders for request in order.outstanding):
                self._log_out("the venue announced maintenance", now)
        elif has_room:
            self.has_more = self._order_entry.send_commands(self._output, self._ask_elsewhere, now)
            if offer and self.is_ready and not (self.has_more or self.is_halted):
                self._send_offered(offer, connection, now)
        self._drain(now)

    def _send_offered(self, offer: Offer, connection: Connection, now: Instant) -> None:
        if not offer.limits.has_room(now.monotonic, is_order=False):
            return
        offer.limits.spend(now.monotonic, is_order=False)
        key, fields, msg_type, body, request_id = offer.message
        seq = connection.session.send(msg_type, body, now)
        epoch = self.record.sequence.numbers.epoch
        entry = SentEntry(now.utc, self._name, key, fields, epoch, seq, request_id)
        self._output.entries.append(entry)
        offer.is_taken = True

    @property
    def _work_deadline(self) -> float:
        if not (connection := self._connection):
            return inf
        tests = connection.session.logged_on and self._wants_round_trip(connection)
        return min(connection.session.deadline, connection.round_trips.send_at if tests else inf)

    @property
    def _may_connect_at(self) -> float:
        return self._backoff.free_at

    def _send_logout(self, now: Instant) -> bool:
        if not (self._connection and self._connection.session.logged_on):
            return False
        self._connection.session.logout("", now)
        self._drain(now)
        return True

    def _forget_link(self) -> bool:
        connection, self._connection = self._connection, None
        return bool(connection and connection.correlator)

    def _ask_elsewhere(self, request: p.StatusRequest, now: Instant) -> bool:
        """True if the question goes by another way than this connection."""
        return False

    def _logged_on_news(self, endpoints: set[int], epoch: int, utc: float | None) -> p.LoggedOn:
        return p.LoggedOn(frozenset(endpoints), True, epoch, utc)

    # Listen first: after a logon, nothing but cancels leaves until a TestRequest is answered

    def _wants_round_trip(self, connection: Connection) -> bool:
        is_wanted = self.state == "recovering" or self._orders.needs_round_trip
        return is_wanted and not connection.session.gap_open

    def _send_test_request(
        self, connection: Connection, correlator: Correlator, now: Instant
    ) -> None:
        trips = connection.round_trips
        self._on_round_trip(trips.give_up_on_echo(now.monotonic), now)
        if now.monotonic < trips.send_at or not self._wants_round_trip(connection):
            return
        if self.state == "recovering" and trips.send_at > -inf and len(trips.unanswered) == 1:
            reason = "logged on, but no Heartbeat has answered our TestRequest; ask the venue why"
            self._enter("recovering", reason, now)
        label = correlator.label(self.record.sequence.numbers.next_out)
        trips.sent(connection.session.test_request(label, now), now.monotonic)

    def _on_round_trip(self, seq: int | None, now: Instant) -> None:
        if seq is None:
            return
        self._orders.handle(p.RoundTrip(seq), now)
        if self.state == "recovering":
            self._obstacle = ""
            self._enter("ready", None, now)
            self._orders.handle(p.Ready(), now)

    def _start_listening(
        self, connection: Connection, logon_seq: int, venue_utc: float | None, now: Instant
    ) -> None:
        profile, sequence = self.plan.config.profile, self.record.sequence
        has_gap = sequence.log_on(logon_seq, profile.venue.trades_through_resets)
        connection.correlator = Correlator(profile, sequence, self._orders)
        connection.round_trips = RoundTrips(self.plan.config.settings.recovery.ack_timeout)
        host = f"{self.address.host}:{self.address.port}"
        endpoint = endpoint_of(host, self.plan.account)
        self._order_entry = OrderEntryLink(self.plan, connection, self._orders, sequence, endpoint)
        before = f" (the last time: {self._obstacle})" if self._obstacle else ""
        self._enter("recovering", f"logged on; listening for what was missed{before}", now)
        endpoints = {endpoint, endpoint_of(host)}  # an attempt need not name its account
        self._orders.handle(self._logged_on_news(endpoints, sequence.numbers.epoch, venue_utc), now)
        if has_gap:
            self._orders.handle(p.ReportsLost(because(Code.NUMBERS_RESET)), now)

    # What the venue sends

    def _mind_admin(
        self, message: Message, expected: int, connection: Connection, now: Instant
    ) -> None:
        """What the session layer's own messages mean for orders. `expected` is from before it."""
        get, sequence = message.values.get, self.record.sequence
        in_sequence = whole_number(get(tags.MSG_SEQ_NUM)) == expected
        next_in, ref_seq = sequence.numbers.next_in, whole_number(get(tags.REF_SEQ_NUM))
        if message.type == "5" and in_sequence:
            sequence.mind_logout(now.utc)
        elif message.type == "4" and get(tags.GAP_FILL_FLAG) == "Y":
            is_new = (whole_number(get(tags.MSG_SEQ_NUM)) or 0) >= expected
            if is_new and not connection.has_gap_fill:
                connection.has_gap_fill = True
                self._orders.handle(p.GapFillBegan(), now)
        elif message.type == "4" and next_in > expected:
            why = because(Code.NUMBERS_SKIPPED, expected, next_in - 1)
            self._orders.handle(p.ReportsLost(why), now)
        elif message.type == "0" and in_sequence and not get(tags.TEST_REQ_ID):
            silence, interval = connection.silence_before(message), self.plan.settings.heartbeat
            is_due = self.state == "ready" and silence > 0.9 * interval
            self._on_round_trip(connection.round_trips.heartbeat_without_id(is_due), now)
        elif message.type in ("3", "j") and connection.session.gap_open:
            is_ours = ref_seq is not None and ref_seq == connection.last_resend_request
            answers = self.plan.config.profile.answers
            if (is_ours or get(tags.REF_MSG_TYPE) == "2") and not fits(
                answers.temporary, message.values
            ):
                words = words_of(message, answers)
                reason = f'the venue will not resend its messages from {next_in} on: "{words}"'
                reason = f"{reason}. {logon.advise_on_gap(self.plan)}"
                self._send_logout(now)
                self._drop(reason, now)
                self._stop(reason, now, outlasts_reset=False)
        elif message.type in ("3", "j") and in_sequence:  # to reject a TestRequest is to read it
            self._on_round_trip(connection.round_trips.answered(ref_seq), now)

    def _drain(self, now: Instant) -> None:
        """Takes what the session layer has queued: bytes to send, and messages in sequence."""
        while (connection := self._connection) and (events := connection.session.take()):
            for event in events:
                if type(event) is fix.Transmit:
                    self._transmit(event, connection, now)
                elif type(event) is fix.Delivered and connection.correlator:
                    self._deliver(event.message, connection, now)
                else:
                    self._on_session_event(event, connection, now)

    def _transmit(self, event: fix.Transmit, connection: Connection, now: Instant) -> None:
        """Adds it to this turn's batch and output. It leaves only after the commit."""
        msg_type, output = event.msg_type, self._output
        self._log.add(self._name, "out", self.plan.redactor.outbound(event.data, msg_type), now.utc)
        output.data.append(event.data)
        output.ends_with_logout = msg_type == "5"
        if msg_type == "1":
            connection.last_test = event.seq
            connection.round_trips.left(event.seq)
        elif msg_type == "2":
            connection.last_resend_request = event.seq

    def _deliver(self, message: Message, connection: Connection, now: Instant) -> None:
        try:
            if message.is_cut:
                what = f"it is over {MESSAGE_BYTES_MAX >> 20} MiB, and was skipped"
                self._on_unreadable(message, what, now)
            elif message.type != "8" and self._pass_to_callers(message, connection, now):
                self._mind_maintenance(message, connection, now)
            elif notice := self._order_entry.deliver(message, now):
                self._output.notices.append(notice)
                self._mind_maintenance(message, connection, now)
            else:
                connection.was_used = True
        except Exception as error:  # it would be resent, and fail again, at every start
            self._on_unreadable(message, self._describe_failure(error), now)

    def _pass_to_callers(self, message: Message, connection: Connection, now: Instant) -> bool:
        """False unless its type is listed, or it rejects a caller's message."""
        correlator, sequence, key = connection.correlator, self.record.sequence, None
        assert correlator
        if message.type in ("3", "j"):
            where = correlator, sequence.numbers.epoch, self._store
            is_theirs, key = inbound.rejects_outbound(message, self.plan, *where)
            if not is_theirs:
                return False
            self._tell(correlator.was_read(correlator.ref_seq(message)), now)
        elif message.type not in self._listed:
            return False
        if not correlator.was_counted_before(message):
            self._output.entries.append(inbound.as_event(message, self.plan, key, now.utc))
        return True

    def _mind_maintenance(self, message: Message, connection: Connection, now: Instant) -> None:
        is_maintenance = fits(self.plan.config.profile.answers.maintenance, message.values)
        if is_maintenance and now.monotonic >= self._moved_at + MOVES_APART:
            connection.is_moving, self._moved_at = True, now.monotonic

    def _on_unreadable(self, message: Message, what: str, now: Instant) -> None:
        seq = message.values.get(tags.MSG_SEQ_NUM, "")[:32]
        self._lose_reports(
            f"35={message.type[:16]} 34={seq}: {what}", message.get(tags.CL_ORD_ID), now
        )

    def _on_session_event(self, event: fix.Event, connection: Connection, now: Instant) -> None:
        correlator = connection.correlator
        match event:
            case fix.LogonAccepted():
                self._failures, connection.logged_on_at = 0, now.monotonic
                venue_utc = parse_utc(event.message.values.get(tags.SENDING_TIME, ""))
                self._start_listening(connection, event.logon_seq, venue_utc, now)
            case fix.NumbersReset():
                self._on_reset(event, connection, now)
            case fix.ResendAsked() if correlator:
                self._output.notices.append(
                    f"the venue asked for our messages {event.begin} to {event.end}; "
                    "sent a gap fill, since old messages are never replayed"
                )
                self._tell(correlator.gap_filled(event.begin, event.end, event.filled_to), now)
                connection.round_trips.skipped()
            case fix.TestAnswered() if correlator:
                # The session layer's own TestRequests have no label, so assume the latest.
                seq = correlator.seq_in(event.test_id)
                self._tell(correlator.was_read(seq or connection.last_test), now)
                if test := connection.manual_tests.pop(event.test_id, None):
                    test.answered_at = now.monotonic
                trips = connection.round_trips
                trips.echoes = True if seq else trips.echoes
                self._on_round_trip(
                    trips.answered(seq) if seq else trips.heartbeat_without_id(), now
                )
            case fix.Notice():
                self._output.notices.append(self.plan.redactor.scrub(event.text))
            case fix.Close():
                self._on_close(event, connection, now)

    def _on_reset(self, event: fix.NumbersReset, connection: Connection, now: Instant) -> None:
        self.record.sequence.follow_reset()
        if not event.asked:
            text = (
                "the venue reset the sequence numbers unasked, and fixsafe followed; "
                "earlier numbers now prove nothing"
            )
            self._record_event(text, now)
            # If a scheduled reset is this near, that was it, by a clock that is ahead of ours.
            self._count_resets_from(now.utc + min(self.plan.settings.clock_margin, EARLY_RESET_MAX))
        if connection.correlator:  # in mid-session, so answers may have been lost
            self._orders.handle(p.Disconnected(because(Code.NUMBERS_RESET)), now)
            self._start_listening(connection, 1, None, now)

    def _on_refusal(self, reason: str, answer: Message | None, now: Instant) -> None:
        advice, least, most = self._backoff.refused(answer, now.utc)
        self._retry(f"{reason}. {advice}", now, least, most)
        if answer and most == inf:  # a hang-up, or a refusal with a fixed pause, may pass by itself
            self._output.troubles.append(("logon", f"{reason}. {advice}"))

    def _on_close(self, close: fix.Close, connection: Connection, now: Instant) -> None:
        profile, reason = self.plan.config.profile, self.plan.redactor.scrub(close.reason)
        connection.unread.clear()
        if close.cause is fix.Cause.TIMEOUT:
            self._output.ends_with_logout = False  # a dead link may still hold an order
        is_ours_too_low = close.cause is fix.Cause.OURS_TOO_LOW
        is_too_low = is_ours_too_low or close.cause is fix.Cause.THEIRS_TOO_LOW
        if is_too_low and profile.numbering == "standard":  # else the next Logon starts over
            self._drop(reason, now)
            if is_ours_too_low:
                self._orders.handle(p.SeqNumTooLow(), now)
            advice = logon.advise_on_numbers(self.plan, is_ours_too_low, close.their_number)
            self._stop(f"{reason}. {advice}", now, outlasts_reset=is_ours_too_low)
        elif connection.logon_reply and not connection.correlator:
            if profile.logon.signer:
                self.record.sequence.take_back_inbound(connection.first_in)
            self._on_refusal(reason, connection.logon_reply, now)
        else:
            self.disconnected(reason, now)
