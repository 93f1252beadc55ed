"""A call to ccxt and its raw reply, as plain values."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.model import read_number
from fixsafe.orders.reasons import Evidence
from fixsafe.venues.rest.profile import MarketKind, Method, Pattern, RateLimit, RestProfile

WORDS_MAX = 300

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_UNIX_TIME = re.compile(r"(?i)(?:until|throttled:) *([0-9]{10})")
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")  # it may go into the path of a URL


class Market(Struct, frozen=True):
    symbol: str  # ccxt's name, which orders use
    id: str
    names: frozenset[str]  # all that the venue calls it
    kind: MarketKind
    qty_step: Decimal | None
    price_step: Decimal | None
    size: Decimal  # how much of the base currency a quantity of 1 is
    base: str | None  # the venue's name for the coin that it trades; None for a swap
    quote: str  # for a swap, what it settles in


class Call(Struct, eq=False):
    method: Method | None  # None: load the markets
    values: Mapping[str, Any] = {}  # for the method's placeholders
    about: str = ""  # a ClOrdID; a call without one is not journaled
    leave_by: Instant | None = None
    expires_at: float | None = None  # UTC

    def all_values(self, username: str, utc: float) -> dict[str, Any]:
        """With those that are known only when it is signed."""
        vault = username if self.values.get("has_vault") else None
        values = {**self.values, "username": username, "vault": vault}
        if (at := self.expires_at) is not None:
            window = max(1, millis(at - utc))
            values |= {"deadline_ms": millis(at), "deadline_iso": iso(at), "window_ms": window}
        return values


class Reply(Struct, kw_only=True):
    request: str = ""  # the HTTP method and path, without the query
    status: int | None = None  # None unless a whole reply came
    body: str = ""
    data: Any = None  # the body as JSON, with numbers as text
    failure: str = ""  # why there is no status
    # Why not a byte was sent, if that is sure. "barred": it would fare no better next time.
    unsent: Literal["stale", "barred", "unreachable"] | None = None
    clock_lag: float = 0.0  # the least by which the venue's clock is behind ours
    retry_after: float | None = None
    markets: dict[str, Market] = {}
    signer: str = ""  # with the markets: the address of a private key
    secrets: tuple[str, ...] = ()  # venues quote keys and signatures back
    position: int = 0  # in the journal
    source: str | None = None  # "lookup", beside a FIX session

    def __repr__(self) -> str:
        return f"Reply({self.summary})"

    @property
    def is_ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.position, self.summary, source=self.source)

    @property
    def summary(self) -> str:
        outcome = f"HTTP {self.status}" if self.status else self.shown(self.failure)
        return f"{self.request}: {outcome}" if self.request else outcome

    def shown(self, text: str, length: int = WORDS_MAX) -> str:
        """One line of the venue's text, fit to be stored."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return " ".join(text[:length].split()).encode(errors="replace").decode()

    def words(self, profile: RestProfile) -> str:
        """What the venue said of an error."""
        paths = profile.paths
        parts = (text_at(self.data, path) for path in (paths.code, paths.text, *paths.details))
        return self.shown(" ".join(dict.fromkeys(filter(None, parts))) or self.body)

    def trouble(self, profile: RestProfile) -> str:
        words = self.words(profile)
        return f'{self.summary}, "{words}"' if words else self.summary

    def fits(self, profile: RestProfile, pattern: Pattern) -> bool:
        named = {"code": profile.paths.code, "text": profile.paths.text}
        return all(
            re.fullmatch(
                expression,
                str(self.status) if key == "status" else text_at(self.data, named.get(key, key)),
            )
            for key, expression in pattern.items()
        )

    def says(self, profile: RestProfile, patterns: list[Pattern]) -> bool:
        """Whatever its body holds, a timeout, redirect or 5xx says nothing."""
        is_verdict = self.is_ok or self.status in (400, 401, 403, 404, 409, 418, 422, 429)
        has_json = isinstance(self.data, dict)
        return is_verdict and has_json and any(self.fits(profile, one) for one in patterns)

    def rate_limit(self, profile: RestProfile) -> RateLimit | None:
        for limit in profile.answers.rate_limits:
            if any(self.fits(profile, pattern) for pattern in limit.when):
                return limit
        is_limit = self.status in (418, 429) or (self.retry_after and not self.is_ok)
        return RateLimit([]) if is_limit else None

    def stated_pause(self, profile: RestProfile, utc: float) -> float | None:
        """By Retry-After, or by a Unix time in the error's words."""
        until = _UNIX_TIME.search(self.words(profile))
        pause = int(until[1]) + 1 - utc if until else 0
        return max(self.retry_after or 0, pause) or None


def fill_in(template: Any, values: Mapping[str, Any]) -> Any:
    """A table loses the keys whose value is None."""
    if isinstance(template, dict):
        filled = {key: fill_in(item, values) for key, item in template.items()}
        return {key: item for key, item in filled.items() if item is not None}
    if isinstance(template, list | tuple):
        return [fill_in(item, values) for item in template]
    if isinstance(template, str) and (named := _PLACEHOLDER.fullmatch(template)):
        return values.get(named[1])
    return template


def pick(data: Any, path: str | None) -> Any:
    for choice in path.split("|") if path else ():
        found = data
        for step in choice.split("."):
            if step == "$":
                continue
            if isinstance(found, dict):
                found = next(iter(found.values()), None) if step == "*" else found.get(step)
            elif isinstance(found, list) and step.removeprefix("-").isdecimal():
                found = next(iter(found[int(step) :]), None)
            else:
                found = None
        if found not in (None, ""):
            return found
    return None


def text_at(data: Any, path: str | None) -> str:
    found = pick(data, path)
    if isinstance(found, bool):
        return str(found).lower()
    return found if isinstance(found, str) else "" if found is None else "..."


def number_at(data: Any, path: str | None) -> Decimal | None:
    return read_number(text_at(data, path))


def valid_id(text: str | None) -> str | None:
    return text if text and _ID.fullmatch(text) else None


def millis(seconds: float) -> int:
    return int(seconds * 1000)


def iso(utc: float) -> str:
    return f"{datetime.fromtimestamp(utc, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
