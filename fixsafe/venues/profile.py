"""A venue profile: all that differs between FIX venues, as data."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from fixsafe.orders.facts import Facts
from fixsafe.orders.terms import OrderType, Side, TimeInForce
from fixsafe.session.schedule import ScheduleTable

# Tag to regular expression. A message fits if every value matches in full; a missing tag is "".
Pattern = dict[int, str]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Logon(_Table, frozen=True):
    appl_ver_id: str | None = None
    lone_password_tag: int = 554  # where the password goes if there is no user name


class Orders(_Table, frozen=True):
    """How terms are spelled. A choice that is left out is one that the venue cannot express."""

    sides: dict[Side, str]
    types: dict[OrderType, str]
    tifs: dict[TimeInForce, str]
    default_tif: TimeInForce
    post_only: str | None = None  # the value of ExecInst
    constants: dict[int, str] = {}  # an order's own tags may override these


class Messages(_Table, frozen=True):
    """The tags that each request may carry, in order. An empty list: the venue lacks it."""

    new: list[int]
    replace: list[int]
    cancel: list[int]
    status: list[int]


class Answers(_Table, frozen=True):
    """What the venue's refusals mean. Each is a list of alternative patterns."""

    not_found: list[Pattern] = []
    cannot_ask: list[Pattern] = []
    duplicate: list[Pattern] = []
    temporary: list[Pattern] = []
    order_gone: list[Pattern] = []
    outcome_unknown: list[Pattern] = []
    refusals: list[Pattern] = []  # if any is listed, an unlisted error means "outcome unknown"

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            for expression in (
                text for pattern in getattr(self, name) for text in pattern.values()
            ):
                try:
                    re.compile(expression)
                except re.error as error:
                    raise ValueError(
                        f"{name}: {expression!r} is no regular expression: {error}"
                    ) from None


class Profile(_Table, frozen=True):
    begin_string: str
    dictionary: str
    orders: Orders
    messages: Messages
    answers: Answers
    venue: Facts
    logon: Logon = Logon()
    reset_on_logon: bool = False
    schedule: ScheduleTable = ScheduleTable()
    defaults: dict[str, Any] = {}  # for a session's keys, such as `host`


def fits(patterns: list[Pattern], values: Mapping[int, str]) -> bool:
    return any(
        all(re.fullmatch(expression, values.get(tag, "")) for tag, expression in pattern.items())
        for pattern in patterns
    )
