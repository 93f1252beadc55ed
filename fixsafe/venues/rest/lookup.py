"""Reads a venue's account, orders and fills over REST, whichever route the orders went by.

Each reader is a generator: it yields a call, is sent the reply, and returns what it has learnt.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from fixsafe.orders import protocol as p
from fixsafe.orders.booked import add_fees
from fixsafe.orders.fills import Lot
from fixsafe.orders.model import (
    EXACT,
    LIVE,
    ZERO,
    ExecType,
    ExecutionReport,
    FillDetails,
    OrdStatus,
)
from fixsafe.orders.reasons import Evidence
from fixsafe.venues.rest.calls import Call, Reply, iso, millis, text_at, valid_id
from fixsafe.venues.rest.profile import ReadMethod
from fixsafe.venues.rest.rows import (
    UnreadableReply,
    is_older,
    read_fill,
    read_fill_details,
    read_order,
    read_position,
    read_rows,
    time_at,
)
from fixsafe.venues.rest.rules import RestRules

PAGES_MAX = 40
CLOCK_MARGIN = 5.0  # how long before an attempt a fill may be stamped, beyond the lag that we see
LIST_MARGIN = 300.0  # lists are asked for from this much earlier, as the lag is not yet known

Learnt = TypeVar("Learnt")
Steps = Generator[Call, Reply, Learnt]


class Row(NamedTuple):
    fields: dict[str, Any]
    reply: Reply


class NoMatch(NamedTuple):
    evidence: Evidence
    clock_lag: float


class Lookup:
    """In one market. Calls that are `about` a ClOrdID are journaled under it."""

    def __init__(self, rules: RestRules, symbol: str, about: str = "") -> None:
        """Raises `InvalidRequest` if the venue lists no such market."""
        self._profile, self._calls = rules.profile, rules.profile.calls
        self._market, self._values, self._about = rules.market(symbol), rules.values(symbol), about

    def answer(self, request: p.StatusRequest, fills_since: float | None) -> Steps[list[p.Input]]:
        """One answer; and with `fills_since`, the order's fills."""
        try:
            found = yield from self.find(request.cl_ord_id, request.order_id, request.since)
            if isinstance(found, NoMatch):
                answer = p.OrderNotFound(request, found.evidence, clock_lag=found.clock_lag)
                if request.since is not None and not request.control:
                    yield from self._add_traces(answer, request.since - found.clock_lag)
                return [answer]
            report = read_order(self._profile.paths.order, *found, request.cl_ord_id)
            self._refuse_namesake(request, found, report)
            if self._profile.total_is_unsure(request.params):
                if fills_since is not None:
                    fills = yield from self.count_fills(report, fills_since)
                    return [p.StatusReply(request, report), fills]
                report.cum_qty = None
        except UnreadableReply as trouble:
            return [p.StatusFailed(request, str(trouble))]
        may_have_fills = report.cum_qty or self._calls.lookup_hides_fills
        if fills_since is None and report.cum_qty and not request.control:
            report.details = yield from self._total_fees(report)
        if fills_since is None or not may_have_fills:
            return [p.StatusReply(request, report)]
        return [p.StatusReply(request, report), (yield from self.fills(report, fills_since))]

    def _total_fees(self, report: ExecutionReport) -> Steps[FillDetails | None]:
        """Beside FIX only totals count, so a missed fill's fee must come as one too."""
        if not self._calls.fills.takes("order_id"):
            return None
        fills = (yield from self.fills(report, None)).reports
        if sum(fill.last_qty or ZERO for fill in fills) != report.cum_qty:
            return None
        fees = tuple(fee for fill in fills if fill.details for fee in fill.details.fees or ())
        return FillDetails(add_fees((), fees) or None, base=self._market.base, is_cumulative=True)

    def _refuse_namesake(self, request: p.StatusRequest, row: Row, report: ExecutionReport) -> None:
        """The same key and body give the same ID, also in a store that was begun afresh."""
        if request.since is None or request.may_predate or report.ord_status in LIVE:
            return
        sent_at = request.since - row.reply.clock_lag - LIST_MARGIN
        if is_older(self._profile.paths.order, row.fields, sent_at):
            raise UnreadableReply(f"it shows {report.order_id}, an older order with the same ID")

    def find(
        self, cl_ord_id: str, order_id: str | None, since: float | None
    ) -> Steps[Row | NoMatch]:
        profile, paths, order_id = self._profile, self._profile.paths.order, valid_id(order_id)
        path, wanted = (paths.order_id, order_id) if order_id else (paths.id, cl_ord_id)
        values = _since(since, LIST_MARGIN) | {"id": cl_ord_id, "order_id": order_id}
        labels, lag = [], 0.0
        for read in (order_id and self._calls.lookup_by_order_id) or self._calls.lookup:
            rows, reply = yield from self._rows(
                read, values, lambda row: text_at(row, path) == wanted
            )
            if found := next((row for row in rows if text_at(row.fields, path) == wanted), None):
                return found
            if rows and read.filtered:
                raise UnreadableReply(f"{reply.summary}: it answers with another order")
            is_denial = reply.says(profile, profile.answers.not_found)
            labels.append(reply.trouble(profile) if is_denial else f"{reply.summary}, no match")
            lag = max(lag, reply.clock_lag)
        return NoMatch(structs.replace(reply.evidence, label="; ".join(labels)), lag)

    def orders(
        self, read: ReadMethod, order_ids: set[str | None], since: float
    ) -> Steps[list[Row]]:
        """A list of orders, as far as it takes to find these."""

        def completes(row: dict[str, Any]) -> bool:
            order_ids.discard(text_at(row, self._profile.paths.order.order_id))
            return not order_ids

        return (yield from self._rows(read, _since(since, LIST_MARGIN), completes))[0]

    def fills(
        self, report: ExecutionReport, since: float | None, known: Iterable[Lot] = ()
    ) -> Steps[p.ListedFills]:
        """They may be fewer than the report's total, or more. The core counts each once.

        No page is read for those that are `known`.
        """
        with suppress(UnreadableReply):
            return (yield from self._fills(report, since, known, needs_all=False))
        return p.ListedFills([])  # the core asks again until they add up

    def count_fills(self, report: ExecutionReport, since: float) -> Steps[p.ListedFills]:
        """All of the order's, which then make the report's total. Raises `UnreadableReply`."""
        fills = yield from self._fills(report, since)
        report.cum_qty = reduce(EXACT.add, (one.last_qty or ZERO for one in fills.reports), ZERO)
        if report.ord_status is OrdStatus.FILLED and not report.cum_qty:
            raise UnreadableReply("the order has filled, but none of its fills is listed yet")
        for one in fills.reports:
            one.cum_qty = one.cum_qty and report.cum_qty
        return fills

    def _fills(
        self,
        report: ExecutionReport,
        since: float | None,
        known: Iterable[Lot] = (),
        needs_all: bool = True,
    ) -> Steps[p.ListedFills]:
        values = _since(since, LIST_MARGIN) | {"order_id": report.order_id}
        paths, sizes = self._profile.paths.fill, {lot.exec_id: lot.qty for lot in known}
        listed = reduce(EXACT.add, sizes.values(), ZERO)

        def completes(row: dict[str, Any]) -> bool:
            nonlocal listed
            name = text_at(row, paths.id)
            if text_at(row, paths.order_id) == report.order_id and name not in sizes:
                sizes[name] = read_fill(paths, row).qty
                listed = EXACT.add(listed, sizes[name])
            return not self._calls.fills.oldest_first and listed == report.cum_qty

        rows, _ = yield from self._rows(self._calls.fills, values, completes, needs_all)
        own = (row for row in rows if text_at(row.fields, paths.order_id) == report.order_id)
        fills = {read_fill(paths, row.fields): row for row in own}  # pages may overlap
        total = report.cum_qty if report.ord_status is OrdStatus.FILLED else None
        return p.ListedFills(
            [
                ExecutionReport(
                    ExecType.TRADE,
                    report.ord_status,
                    row.reply.evidence,
                    report.cl_ord_id,
                    order_id=report.order_id,
                    cum_qty=total,
                    exec_id=fill.id,
                    last_qty=fill.qty,
                    last_price=fill.price,
                    at=fill.at,
                    details=read_fill_details(paths, row.fields, self._market),
                )
                for fill, row in sorted(fills.items())
            ]
        )

    def _rows(
        self,
        read: ReadMethod,
        values: dict[str, Any],
        is_last: Callable[[dict[str, Any]], bool] = lambda row: False,
        needs_all: bool = True,
    ) -> Steps[tuple[list[Row], Reply]]:
        """All pages of a list, or those up to the one that holds the last row of interest."""
        profile, rows = self._profile, list[Row]()
        is_lookup = read in (*self._calls.lookup, *self._calls.lookup_by_order_id)
        for _ in range(PAGES_MAX):
            reply = yield Call(read, self._values | values, self._about)
            if is_lookup and reply.says(profile, profile.answers.not_found):
                return rows, reply
            page = read_rows(profile, read, reply)
            rows += [Row(fields, reply) for fields in page]
            is_full = read.page is not None and len(page) >= read.page
            has_more = text_at(reply.data, read.more) == "true" if read.more else is_full
            if not has_more or any(map(is_last, page)):
                return rows, reply
            cursor = text_at(reply.data, read.cursor)
            if read.cursor and not (cursor or read.more):
                return rows, reply
            goes_back = read.first_cursor is not None and "cursor" not in values
            following = values | {"cursor": read.first_cursor if goes_back else cursor}
            if read.takes("offset"):
                following["offset"] = len(rows)
            if read.oldest_first:
                following |= _since(
                    max(time_at(row, profile.paths.fill.time) for row in page), 0.001
                )
            if following == values:
                break
            values = following
        if needs_all:
            raise UnreadableReply(f"{reply.summary}: the list does not end within {len(rows)} rows")
        return rows, reply

    def _add_traces(self, answer: p.OrderNotFound, sent_at: float) -> Steps[None]:
        """Every lookup can be blind, so look for what the order would have left behind."""
        calls, paths, side = self._calls, self._profile.paths, answer.request.params.side
        read, since = calls.recent_fills, sent_at - CLOCK_MARGIN
        rows, _ = yield from self._rows(
            read,
            _since(sent_at, LIST_MARGIN),
            lambda row: not read.oldest_first and time_at(row, paths.fill.time) < since,
        )
        answer.recent_fills = tuple(
            p.StrayFill(
                fill.order_id,
                f"fill {fill.id} ({side} {fill.qty:f} at {fill.price:f}, {iso(fill.at)}, "
                f"venue order {fill.order_id})",
            )
            for fill in sorted({read_fill(paths.fill, row) for row, _ in rows})
            if fill.at >= since and fill.market in self._market.names
            if fill.is_buy == (side == "buy")
        )
        if calls.position and paths.position and calls.position.kind in (None, self._market.kind):
            rows, _ = yield from self._rows(calls.position, {})
            answer.position = read_position(paths.position, [row for row, _ in rows], self._market)
        if calls.state:
            reply = yield Call(calls.state, self._values, self._about)
            with suppress(UnreadableReply):  # the verdict then waits for `lag`
                answer.as_of = time_at(reply.data if reply.is_ok else None, paths.as_of)


def open_account(rules: RestRules, username: str) -> Steps[str | None]:
    """Loads the markets, and checks whose account the key trades. Returns what is wrong."""
    profile = rules.profile
    listing = yield Call(None)
    if not listing.markets:
        return f"cannot load the markets ({listing.trouble(profile)})"
    rules.markets = listing.markets
    reply = yield Call(profile.calls.check)
    if not (
        reply.is_ok and reply.data is not None and reply.fits(profile, profile.answers.success)
    ):
        advice = "check the credentials, `sandbox` and this machine's clock"
        return f"a signed request failed ({reply.trouble(profile)}); {advice}"
    if profile.calls.role is None:
        return None

    # Hyperliquid takes no account with an order. It goes to the signer's, or to `vaultAddress`.
    role = text_at(reply.data, "role")
    rules.has_vault = role in ("subAccount", "vault")
    if rules.has_vault or (role == "user" and listing.signer == username.lower()):
        return None
    if role != "user":
        return (
            f'username is no account (its role is "{reply.shown(role)}"); give the address of the '
            "account or sub-account, not an API wallet's, and check `sandbox`"
        )
    reply = yield Call(profile.calls.role, {"signer": listing.signer})
    if not reply.is_ok:
        return f"cannot tell whose key password is ({reply.trouble(profile)})"
    if text_at(reply.data, "data.user").lower() != username.lower():
        return "password does not sign for username; give its key, or that of its API wallet"
    return None


def _since(utc: float | None, margin: float) -> dict[str, Any]:
    if utc is None:
        return {}
    utc -= margin
    return {"since_ms": millis(utc), "since_s": int(utc), "since_iso": iso(utc)}
