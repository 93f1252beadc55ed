"""Answers a `Query` over REST, whichever route the order went by.

Each function is a generator: it yields a call, is sent the reply, and returns what it has learnt.
"""

from collections.abc import Generator
from typing import Any, TypeVar

from msgspec import structs

from fixsafe.orders import seam
from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.report import Kind, Report
from fixsafe.venues.rest.calls import (
    Call,
    Market,
    Reply,
    iso,
    market_values,
    millis,
    number_at,
    text_at,
    valid_id,
)
from fixsafe.venues.rest.profile import Read, RestProfile
from fixsafe.venues.rest.rows import Unreadable, read_fill, read_order, read_position, read_rows

PAGES_MAX = 20
CLOCK_MARGIN = 5.0  # how long before an attempt a fill may be stamped, beyond the lag that we see
LIST_MARGIN = 300.0  # lists are asked for from this much earlier, as the lag is not yet known

Learnt = TypeVar("Learnt")
Steps = Generator[Call, Reply, Learnt]
Values = dict[str, Any]


def look_up(profile: RestProfile, market: Market, query: seam.Query) -> Steps[list[seam.Event]]:
    """`Found` and any `Fills`, or `NotFound` with what else was seen, or `Unanswered`."""
    try:
        answer = yield from _search(profile, market, query)
        if isinstance(answer, seam.NotFound):
            if query.since is not None:
                yield from _add_traces(profile, market, answer, query.since)
            return [answer]
    except Unreadable as trouble:
        return [seam.Unanswered(query, str(trouble))]
    answer.cl_ord_id = query.cl_ord_id
    fills: list[seam.Event] = []
    known_qty = query.standing and query.standing.cum_qty
    if query.wants_fills and answer.cum_qty and answer.cum_qty != known_qty:
        fills = yield from list_fills(profile, market, answer)
    return [seam.Found(query, answer), *fills]


def list_fills(profile: RestProfile, market: Market, report: Report) -> Steps[list[seam.Event]]:
    """The fills behind a report's total. Those that the list lacks stay inferred."""
    read = profile.calls.fills
    reply = yield Call(read, market_values(profile, market) | {"order_id": report.order_id})
    try:
        fills = [read_fill(profile.paths.fill, row) for row in read_rows(profile, read, reply)]
    except Unreadable:
        return []
    reports, total = [], ZERO
    for fill in sorted(fill for fill in fills if fill.order_id == report.order_id):
        total = EXACT.add(total, fill.qty)
        if total > (report.cum_qty or ZERO):
            break  # newer than the report; the next poll brings it
        trade = {"exec_id": fill.id, "last_qty": fill.qty, "last_price": fill.price, "at": fill.at}
        reports.append(structs.replace(report, kind=Kind.FILL, evidence=reply.evidence, **trade))
    return [seam.Fills(reports)]


def _search(
    profile: RestProfile, market: Market, query: seam.Query
) -> Steps[Report | seam.NotFound]:
    calls, paths, order_id = profile.calls, profile.paths.order, valid_id(query.order_id)
    values = _values(profile, market, query.since) | {"id": query.cl_ord_id, "order_id": order_id}
    path, wanted = (paths.order_id, order_id) if order_id else (paths.id, query.cl_ord_id)
    evidence, lag = [], 0.0
    for read in (order_id and calls.lookup_by_order_id) or calls.lookup:
        cursor = None
        for _ in range(PAGES_MAX):
            reply = yield Call(read, values | {"cursor": cursor})
            is_denial = reply.says(profile, profile.answers.not_found)
            rows = [] if is_denial else read_rows(profile, read, reply)
            if row := next((row for row in rows if text_at(row, path) == wanted), None):
                return read_order(paths, row, Kind.STATUS, reply.evidence)
            if rows and read.filtered:
                raise Unreadable(f"{reply.evidence}: it answers with another order")
            if text_at(reply.data, read.more) != "true":
                break
            cursor = text_at(reply.data, read.cursor)
        else:
            raise Unreadable(f"the order is not in the first {PAGES_MAX} pages of the list")
        evidence.append(reply.trouble(profile) if is_denial else f"{reply.evidence}, no match")
        lag = max(lag, reply.clock_lag)
    return seam.NotFound(query, "; ".join(evidence), clock_lag=lag)


def _add_traces(
    profile: RestProfile, market: Market, answer: seam.NotFound, sent_at: float
) -> Steps[None]:
    """Every lookup can be blind, so look for what the order would have left behind."""
    read, side = profile.calls.recent_fills, answer.query.terms.side
    values = _values(profile, market, sent_at - answer.clock_lag)
    reply = yield Call(read, values)
    fills = [read_fill(profile.paths.fill, row) for row in read_rows(profile, read, reply)]
    recent = [fill for fill in fills if fill.at >= sent_at - answer.clock_lag - CLOCK_MARGIN]
    answer.traces = tuple(
        seam.Trace(
            fill.order_id,
            f"fill {fill.id} ({side} {fill.qty:f} at {fill.price:f}, {iso(fill.at)}, "
            f"venue order {fill.order_id})",
        )
        for fill in recent
        if fill.market in market.names and fill.is_buy == (side == "buy")
    )
    if read.page and len(fills) >= read.page and (read.oldest_first or recent == fills):
        answer.traces += (seam.Trace(None, f"the fills beyond the {len(fills)} that were listed"),)
    if (listing := profile.calls.position) and listing.kind in (None, market.kind):
        yield from _add_position(profile, market, answer, listing)


def _add_position(
    profile: RestProfile, market: Market, answer: seam.NotFound, read: Read
) -> Steps[None]:
    assert profile.paths.position
    reply = yield Call(read, market_values(profile, market))
    answer.position = read_position(profile.paths.position, read_rows(profile, read, reply), market)
    if read.funds and not number_at(reply.data, read.funds):
        answer.traces += (
            seam.Trace(None, "an empty account, which is how a wrong username looks"),
        )


def _values(profile: RestProfile, market: Market, since: float | None) -> Values:
    values = market_values(profile, market)
    if since is not None:
        since -= LIST_MARGIN
        values |= {"since_ms": millis(since), "since_s": int(since), "since_iso": iso(since)}
    return values
