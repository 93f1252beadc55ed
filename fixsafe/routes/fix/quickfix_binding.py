"""QuickFIX's initiator session, driven by hand: it gets no socket, thread or file of its own.

What it would send is taken from `toAdmin` and `toApp`. So its bytes wait for the turn's commit
and pass the same transport as the native engine's, which lets nothing stale out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from math import ceil
from typing import Any

import quickfix

from fixsafe.session import SeqNums, Settings
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import render

_NEVER = "86400000"  # seconds; our own timers, which take fractions, end a logon or logout
_qualifiers = count()  # QuickFIX has one registry of sessions for the whole process
# Never freed: a session that outlived it, as one can at exit, would crash the process.
_STORES = quickfix.MemoryStoreFactory()
_STORES.thisown = False


class _Application(quickfix.Application):  # type: ignore[misc]
    def __init__(self, settings: Settings, reset: bool) -> None:
        super().__init__()
        self.sent: list[bytes] = []
        self.has_ended = False
        self.failure: BaseException | None = None
        self._settings = settings
        self._reset = reset
        self._header = render(settings.header_fields)

    def toAdmin(self, message: Any, _session: Any) -> None:
        with self._guard():
            if message.getHeader().getField(tags.MSG_TYPE) == msg_types.LOGON:
                self._complete_logon(message)
            self._collect(message)

    def toApp(self, message: Any, _session: Any) -> None:
        with self._guard():
            self._collect(message)

    def onLogout(self, _session: Any) -> None:
        self.has_ended = True

    def _ignore(self, *_: Any) -> None:
        """A message is acted on when its number is counted, and both are committed together."""

    onCreate = onLogon = fromAdmin = fromApp = _ignore

    def _complete_logon(self, logon: Any) -> None:
        if self._reset:
            logon.setField(tags.RESET_SEQ_NUM_FLAG, "Y")
        header = logon.getHeader()
        seq, time = int(header.getField(tags.MSG_SEQ_NUM)), header.getField(tags.SENDING_TIME)
        _put(logon, render(self._settings.logon_fields(seq, time)))

    def _collect(self, message: Any) -> None:
        _put(message.getHeader(), self._header)
        self.sent.append(message.toString().encode())

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """An exception that reached QuickFIX would end the process on the spot."""
        try:
            yield
        except BaseException as failure:
            self.failure = failure


class Initiator:
    """For one connection. Its store is in memory, and starts at `numbers`."""

    def __init__(self, settings: Settings, numbers: SeqNums, reset: bool) -> None:
        names = (settings.begin_string, settings.sender_comp_id, settings.target_comp_id)
        session_id = quickfix.SessionID(*names, str(next(_qualifiers)))
        all_sessions = quickfix.SessionSettings()
        all_sessions.set(session_id, _options(settings))
        self._application = _Application(settings, reset)
        # It owns the session. As it is never started, it never needs stopping.
        self._owner = quickfix.SocketInitiator(self._application, _STORES, all_sessions)
        self._session = quickfix.Session.lookupSession(session_id)
        self.renumber(numbers)

    def renumber(self, numbers: SeqNums) -> None:
        self._session.setNextSenderMsgSeqNum(numbers.next_out)
        self._session.setNextTargetMsgSeqNum(numbers.next_in)

    @property
    def next_in(self) -> int:
        return int(self._session.getExpectedTargetNum())

    @property
    def next_out(self) -> int:
        return int(self._session.getExpectedSenderNum())

    @property
    def logged_on(self) -> bool:
        return bool(self._session.isLoggedOn())

    @property
    def sent_logout(self) -> bool:
        return bool(self._session.sentLogout())

    @property
    def has_ended(self) -> bool:
        return self._application.has_ended

    def take(self) -> list[bytes]:
        """What QuickFIX has sent since the last call. Raises what a callback has raised."""
        application = self._application
        if application.failure:
            raise application.failure
        sent, application.sent = application.sent, []
        return sent

    def tick(self) -> None:
        """Run its timers. The first call sends the Logon."""
        self._session.next(quickfix.UtcTimeStamp.now())

    def receive(self, raw: bytes) -> None:
        try:
            self._session.next(raw.decode(), quickfix.UtcTimeStamp.now())
        except (quickfix.FIXException, RuntimeError):  # over a value, such as 108 past 32 bits
            self._application.has_ended = True

    def send(self, msg_type: str, body: str) -> None:
        message = quickfix.Message()
        message.getHeader().setField(tags.MSG_TYPE, msg_type)
        _put(message, body)
        self._session.send(message)

    def logout(self, text: str) -> None:
        self._session.logout(text)
        self.tick()

    def ask_for_gaps(self) -> None:
        """After sending 789 it expects gaps to be filled unasked, even by a peer that sent none."""
        self._session.setSendNextExpectedMsgSeqNum(False)


def _options(settings: Settings) -> Any:
    options = quickfix.Dictionary()
    for name, value in {
        "ConnectionType": "initiator",
        "NonStopSession": "Y",
        "PersistMessages": "N",  # with nothing to replay, it answers with a gap fill
        "UseDataDictionary": "N",
        "HeartBtInt": str(settings.heartbeat),
        "MaxLatency": str(ceil(settings.clock_margin)),
        "LogonTimeout": _NEVER,
        "LogoutTimeout": _NEVER,
        "SendNextExpectedMsgSeqNum": "Y" if settings.next_expected else "N",
        "DefaultApplVerID": settings.appl_ver_id,
    }.items():
        if value:
            options.setString(name, value)
    return options


def _put(fields: Any, rendered: str) -> None:
    """Add fields as one. QuickFIX would sort them, and keep only one of each tag in a group."""
    if rendered:
        tag, _, rest = rendered.partition("=")
        fields.setField(int(tag), rest[:-1])
