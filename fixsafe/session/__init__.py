"""The FIX session layer, in both roles. Messages and the time go in; events come out."""

from fixsafe.session.events import (
    Cause,
    Close,
    Delivered,
    Event,
    LogonAccepted,
    Notice,
    NumbersReset,
    ResendAsked,
    TestAnswered,
    Transmit,
)
from fixsafe.session.outbox import MessageStore
from fixsafe.session.session import Session
from fixsafe.session.settings import Role, SeqNums, Settings

__all__ = [
    "Cause",
    "Close",
    "Delivered",
    "Event",
    "LogonAccepted",
    "MessageStore",
    "Notice",
    "NumbersReset",
    "ResendAsked",
    "Role",
    "SeqNums",
    "Session",
    "Settings",
    "TestAnswered",
    "Transmit",
]
