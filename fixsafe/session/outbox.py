"""Everything that a session sends or says, in order. Only this file spends outbound numbers.

simplefix builds the administrative messages. It is too slow for orders, whose bodies come as text.
"""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple, Protocol

import simplefix

from fixsafe.instant import Instant
from fixsafe.session.events import Event, Notice, NumbersReset, ResendAsked, Transmit
from fixsafe.session.settings import VERSIONS, SeqNums, Settings
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import LENGTH_TAG_OF, SOH, Field, Message, frame, render, whole_number
from fixsafe.wire.timestamps import format_utc

# A Reject goes back the way that its message came.
_ROUTES = {
    tags.ON_BEHALF_OF_COMP_ID: tags.DELIVER_TO_COMP_ID,
    tags.ON_BEHALF_OF_SUB_ID: tags.DELIVER_TO_SUB_ID,
    tags.ON_BEHALF_OF_LOCATION_ID: tags.DELIVER_TO_LOCATION_ID,
}
_REVERSE_ROUTES = _ROUTES | {to: behalf for behalf, to in _ROUTES.items()}
_LOCATIONS = (tags.ON_BEHALF_OF_LOCATION_ID, tags.DELIVER_TO_LOCATION_ID)
_SEQ = attrgetter("seq")


class SentMessage(NamedTuple):
    seq: int
    msg_type: str
    sending_time: str
    body: str


class SentMessages(Protocol):
    """Application messages to replay, until the numbers are reset. None is kept for a venue."""

    def record(self, sent: SentMessage) -> None: ...

    def between(self, begin: int, end: int) -> Iterable[SentMessage]:
        """Those numbered `begin` to `end`, both included."""

    def clear(self) -> None: ...


class MessageStore:
    """`SentMessages` in memory."""

    def __init__(self) -> None:
        self._sent: list[SentMessage] = []

    def record(self, sent: SentMessage) -> None:
        # If the owner has set its numbers back, what was sent under them is void.
        while self._sent and self._sent[-1].seq >= sent.seq:
            self._sent.pop()
        self._sent.append(sent)

    def between(self, begin: int, end: int) -> list[SentMessage]:
        first = bisect_left(self._sent, begin, key=_SEQ)
        return self._sent[first : bisect_left(self._sent, end + 1, key=_SEQ)]

    def clear(self) -> None:
        self._sent.clear()


class Outbox:
    def __init__(
        self, settings: Settings, numbers: SeqNums, history: SentMessages | None, now: Instant
    ) -> None:
        self.settings = settings
        self.numbers = numbers
        self.version = VERSIONS[settings.begin_string]
        self.events: list[Event] = []
        self.sent_at = now.monotonic
        self.owed: tuple[int, int] | None = None  # the rest of a long resend
        self._history = history
        self._begin_string = settings.begin_string.encode()
        self._sender = render([(tags.SENDER_COMP_ID, settings.sender_comp_id)])
        self._target = render(
            [(tags.TARGET_COMP_ID, settings.target_comp_id), *settings.header_fields]
        )

    def notice(self, text: str) -> None:
        self.events.append(Notice(text))

    def reset_numbers(self, *, asked: bool) -> None:
        self.numbers.next_in = self.numbers.next_out = 1
        self.numbers.epoch += 1
        self.owed = None
        if self._history is not None:
            self._history.clear()
        self.events.append(NumbersReset(asked))

    def send(self, msg_type: str, body: str, now: Instant) -> int:
        seq = self.numbers.next_out
        self._transmit_text(msg_type, seq, body, now)
        self.numbers.next_out = seq + 1
        if self._history is not None and msg_type not in msg_types.ADMIN:
            self._history.record(SentMessage(seq, msg_type, self._timestamp(now), body))
        return seq

    def send_kept(self, messages: list[tuple[str, str]], flags: str, now: Instant) -> list[bytes]:
        """`send` for many that the history has already. They are returned, and make no events."""
        first, encoding, begin_string = (
            self.numbers.next_out,
            self.settings.encoding,
            self._begin_string,
        )
        header = f"{self._sender}52={self._timestamp(now)}\x01{self._target}{flags}"
        self.numbers.next_out, self.sent_at = first + len(messages), now.monotonic
        return [
            frame(begin_string, f"35={msg_type}\x0134={seq}\x01{header}{body}".encode(encoding))
            for seq, (msg_type, body) in enumerate(messages, first)
        ]

    def logon(self, heartbeat: int, now: Instant, *, reset: bool) -> int:
        settings = self.settings
        fields = [(tags.ENCRYPT_METHOD, "0"), (tags.HEART_BT_INT, str(heartbeat))]
        if reset:
            fields.append((tags.RESET_SEQ_NUM_FLAG, "Y"))
        elif settings.numbering == "resume":
            fields.append((tags.RESET_SEQ_NUM_FLAG, "N"))
        if settings.next_expected:
            fields.append((tags.NEXT_EXPECTED_MSG_SEQ_NUM, str(self.numbers.next_in)))
        if settings.appl_ver_id:
            fields.append((tags.DEFAULT_APPL_VER_ID, settings.appl_ver_id))
        fields += settings.logon_fields(self.numbers.next_out, self._timestamp(now))
        return self._send_admin(msg_types.LOGON, fields, now)

    def logout(self, text: str, now: Instant) -> None:
        self._send_admin(msg_types.LOGOUT, _text_field(text), now)

    def heartbeat(self, test_id: str | None, now: Instant) -> None:
        self._send_admin(msg_types.HEARTBEAT, [(tags.TEST_REQ_ID, test_id)] if test_id else [], now)

    def test_request(self, test_id: str, now: Instant) -> int:
        return self._send_admin(msg_types.TEST_REQUEST, [(tags.TEST_REQ_ID, test_id)], now)

    def resend_request(self, begin: int, end: int, now: Instant) -> None:
        fields = [
            (tags.BEGIN_SEQ_NO, str(begin)),
            (tags.END_SEQ_NO, str(end or self.version.no_end)),
        ]
        self._send_admin(msg_types.RESEND_REQUEST, fields, now)

    def reject(
        self, message: Message, reason: int, tag: int | None, text: str, now: Instant
    ) -> None:
        seq = whole_number(message.get(tags.MSG_SEQ_NUM)) or 0
        fixed = dict(self.settings.header_fields)
        fields = [
            (reverse, value)
            for route, reverse in _REVERSE_ROUTES.items()
            if (value := message.get(route)) and reverse not in fixed
            if self.version.has_locations or route not in _LOCATIONS
        ]
        fields.append((tags.REF_SEQ_NUM, str(seq)))
        if self.version.reject_reasons and tag is not None:
            fields.append((tags.REF_TAG_ID, str(tag)))
        if self.version.reject_reasons and message.type:
            fields.append((tags.REF_MSG_TYPE, message.type))
        if reason in self.version.reject_reasons:
            fields.append((tags.SESSION_REJECT_REASON, f"{reason:d}"))
        self.notice(f"rejected the peer's message {seq}: {text}")
        self._send_admin(msg_types.REJECT, fields + _text_field(text), now)

    def serve_resend(self, begin: int, end: int, now: Instant) -> None:
        """Replay what the history holds from `begin` to `end`, and gap-fill the rest."""
        self.events.append(ResendAsked(begin, end, end + 1))
        first, last = self.owed or (begin, end)
        self.owed = min(first, begin), max(last, end)
        self.resend_more(now)

    def resend_more(self, now: Instant) -> None:
        assert self.owed
        (begin, end), self.owed = self.owed, None
        kept = self._history.between(begin, end) if self._history is not None else ()
        for count, sent in enumerate(kept):
            if count == self.settings.resent_at_once:
                self.owed = begin, end
                return
            self._gap_fill(begin, sent.seq, now)
            self._resend(sent, now)
            begin = sent.seq + 1
        self._gap_fill(begin, end + 1, now)

    def _gap_fill(self, seq: int, new_seq: int, now: Instant) -> None:
        if seq < new_seq:
            fields = self._poss_dup(self._timestamp(now), now)
            fields += [(tags.GAP_FILL_FLAG, "Y"), (tags.NEW_SEQ_NO, str(new_seq))]
            self._transmit_admin(msg_types.SEQUENCE_RESET, seq, fields, now)

    def _resend(self, sent: SentMessage, now: Instant) -> None:
        body = render(self._poss_dup(sent.sending_time, now)) + sent.body
        self._transmit_text(sent.msg_type, sent.seq, body, now)

    def _poss_dup(self, first_time: str, now: Instant) -> list[Field]:
        # After a clock is set back, the true 122 would be later than 52, which ends a session.
        first_time = min(first_time, self._timestamp(now))
        return [(tags.POSS_DUP_FLAG, "Y"), (tags.ORIG_SENDING_TIME, first_time)]

    def _send_admin(self, msg_type: str, fields: list[Field], now: Instant) -> int:
        seq = self.numbers.next_out
        self._transmit_admin(msg_type, seq, fields, now)
        self.numbers.next_out = seq + 1
        return seq

    def _transmit_admin(self, msg_type: str, seq: int, fields: list[Field], now: Instant) -> None:
        settings, message = self.settings, simplefix.FixMessage()
        header = [
            (tags.BEGIN_STRING, settings.begin_string),
            (tags.MSG_TYPE, msg_type),
            (tags.MSG_SEQ_NUM, str(seq)),
            (tags.SENDER_COMP_ID, settings.sender_comp_id),
            (tags.SENDING_TIME, self._timestamp(now)),
            (tags.TARGET_COMP_ID, settings.target_comp_id),
        ]
        for tag, text in (*header, *settings.header_fields, *fields):
            value = text.encode(settings.encoding, "replace")  # simplefix would take UTF-8
            # simplefix checks no value. Only raw data that follows its length may hold a SOH.
            if SOH in text and message.get(LENGTH_TAG_OF.get(tag, 0)) != b"%d" % len(value):
                raise ValueError(f"the value of tag {tag} holds a field separator")
            message.append_pair(tag, value)
        self.events.append(Transmit(message.encode(), seq, msg_type))
        self.sent_at = now.monotonic

    def _transmit_text(self, msg_type: str, seq: int, body: str, now: Instant) -> None:
        """It only queues the bytes, for whoever drives the session."""
        time = self._timestamp(now)
        text = f"35={msg_type}\x0134={seq}\x01{self._sender}52={time}\x01{self._target}{body}"
        data = frame(self._begin_string, text.encode(self.settings.encoding, "replace"))
        self.events.append(Transmit(data, seq, msg_type))
        self.sent_at = now.monotonic

    def _timestamp(self, now: Instant) -> str:
        return format_utc(now.utc)[: self.version.timestamp_length]


def _text_field(text: str) -> list[Field]:
    return [(tags.TEXT, text.replace(SOH, " "))] if text else []
