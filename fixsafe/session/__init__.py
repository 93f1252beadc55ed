"""The FIX session layer, in both roles. Messages and the time go in; events come out."""

from fixsafe.session.events import (
    Cause,
    Close,
    Delivered,
    Event,
    LoggedOn,
    Notice,
    NumbersReset,
    ResendAsked,
    TestAnswered,
    Transmit,
)
from fixsafe.session.history import History
from fixsafe.session.session import Session
from fixsafe.session.settings import Numbers, Role, Settings

__all__ = [
    "Cause",
    "Close",
    "Delivered",
    "Event",
    "History",
    "LoggedOn",
    "Notice",
    "Numbers",
    "NumbersReset",
    "ResendAsked",
    "Role",
    "Session",
    "Settings",
    "TestAnswered",
    "Transmit",
]
