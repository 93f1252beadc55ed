"""Which orders or positions a list, an export or a cancel-all is about."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.errors import InvalidRequest
from fixsafe.orders.holding import folded
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.validation import check_label, check_text
from fixsafe.orders.views import moment

PARAMETERS = ("session", "label", "account", "symbol", "since", "until")


class Selection(Struct, frozen=True):
    """None stands for any. An empty set selects nothing."""

    sessions: frozenset[str] | None = None
    labels: frozenset[str] | None = None
    account: str | None = None
    symbol: str | None = None  # in any case
    since: datetime | None = None
    until: datetime | None = None  # which is left out

    def within(
        self, sessions: Collection[str] | None, labels: Collection[str] | None
    ) -> "Selection":
        """The part of it that lies in these."""
        return replace(
            self, sessions=_common(self.sessions, sessions), labels=_common(self.labels, labels)
        )

    def check_sessions(self, known: Collection[str]) -> None:
        if self.sessions and not self.sessions.issubset(known):
            raise InvalidRequest(f"session: use one of {', '.join(known)}")

    def under_all_names(self, renamed: Mapping[str, str]) -> "Selection":
        """An order stays under the name that its session had when it was placed."""
        if not (self.sessions and renamed):
            return self
        current = {renamed.get(name, name) for name in self.sessions}
        former = (old for old, new in renamed.items() if new in current)
        return replace(self, sessions=frozenset({*current, *former}))

    def has(self, order: OrderRecord) -> bool:
        params = order.params
        return (
            self.has_label(params.label)
            and self.has_holding(order.session, params.account, params.symbol)
            and self.has_time(moment(order.created_at))
        )

    def has_session(self, session: str) -> bool:
        return self.sessions is None or session in self.sessions

    def has_label(self, label: str | None) -> bool:
        return self.labels is None or label in self.labels

    def has_holding(self, session: str, account: str | None, symbol: str) -> bool:
        return (
            self.has_session(session)
            and self.account in (None, account)
            and (self.symbol is None or folded(self.symbol) == folded(symbol))
        )

    def has_time(self, at: datetime) -> bool:
        return (not self.since or self.since <= at) and (not self.until or at < self.until)


ALL = Selection()


def parse_selection(fields: Mapping[str, object]) -> Selection:
    """Only a field that is left out or None means any. An empty one is most likely a bug."""
    for name in fields.keys() - PARAMETERS:
        raise InvalidRequest(f"unknown field {name[:64]!r}; the fields are {', '.join(PARAMETERS)}")
    session, label, account, symbol = (_text(name, fields.get(name)) for name in PARAMETERS[:4])
    since, until = _time("since", fields.get("since")), _time("until", fields.get("until"))
    if since and until and since >= until:
        raise InvalidRequest(
            "until: give a time after `since`. It is left out, so for one day give the next"
        )
    sessions = None if session is None else frozenset({session})
    labels = None if label is None else frozenset({check_label(label)})
    return Selection(sessions, labels, account, symbol, since, until)


def _text(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise InvalidRequest(f"{name}: give a string")
    return None if value is None else check_text(name, value)


def _time(name: str, value: object) -> datetime | None:
    if isinstance(value, str):
        with suppress(ValueError):
            is_date = len(value) <= len("2030-01-31")
            value = date.fromisoformat(value) if is_date else datetime.fromisoformat(value)
    if type(value) is date:
        return datetime.combine(value, time(), UTC)
    if value is None or (isinstance(value, datetime) and value.utcoffset() is not None):
        return value
    raise InvalidRequest(
        f"{name}: give a UTC date such as 2030-01-31, or a time with its zone such as "
        "2030-01-31T14:30:00Z. In a URL, write + as %2B"
    )


def _common(own: frozenset[str] | None, other: Collection[str] | None) -> frozenset[str] | None:
    if other is None:
        return own
    return frozenset(other) if own is None else own.intersection(other)
