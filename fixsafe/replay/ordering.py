"""Puts a chain's messages in the order in which they happened, each one once.

The order of lines is the best witness, where one file has both sides as they came. Otherwise
SendingTime decides, after allowing for the two clocks.
"""

from bisect import bisect_left
from math import inf
from operator import attrgetter

from fixsafe.replay.clocks import LATENCY_MAX, USUAL_LEAD_MAX
from fixsafe.replay.index import REQUEST_TYPES
from fixsafe.replay.spool import LogEntry, Spool
from fixsafe.wire import tags

_JITTER_MAX = 2.0
_CROSSING_SECONDS = 0.1
_REF = attrgetter("ref")
_EARLIER_USE_SECONDS = 3600.0  # an answer this long before its request belongs to another


def in_order(chain: list[LogEntry], spool: Spool) -> list[LogEntry]:
    chain = _once(chain, spool)
    first = chain[0]
    session, source = first.flow.session, first.source
    slack = _JITTER_MAX + abs(first.flow.lead(first.time))
    is_as_logged = session.is_interleaved and first.message.type in REQUEST_TYPES
    latest = latest_request = latest_answer = first.time - slack
    for logged in chain:
        if logged.message.type in REQUEST_TYPES:
            falls, latest_request = logged.time < latest_request, logged.time
        else:
            logged.at = logged.flow.reverse.own_time(logged.time)
            falls, latest_answer = logged.at < latest_answer, logged.at
        if falls or logged.source != source or logged.at < latest - slack:
            is_as_logged = False
        latest = logged.at
    if not is_as_logged:
        _sort_by_time(chain)
    return chain


def had_seen(request: LogEntry, answer: LogEntry) -> bool:
    """Whether the sender of `request` knew of `answer`. If they may have crossed, it did not."""
    lead, later_by = request.flow.lead(request.time), request.at - answer.at
    if answer.flow.was_held(answer.seq, answer.time, request.time + lead):
        return False
    if request.source != answer.source or not request.flow.session.is_interleaved:
        return later_by > (_CROSSING_SECONDS if lead < 0 else 0)
    # In the venue's own log, a request that crossed the answer also comes after it.
    is_next = answer.ref < request.ref and later_by >= (-LATENCY_MAX if lead > 0 else 0)
    return is_next or later_by > _JITTER_MAX + abs(lead)


def arrival(answer: LogEntry) -> float:
    """When the answer came, at the earliest, by the clock of whoever waited for it."""
    # A lead is taken to be less than was measured, by the latency that it may hold.
    time = answer.at - (LATENCY_MAX if answer.at < answer.time else 0)
    # It may have been stamped at once and then held up, which only the order of lines shows.
    is_held = answer.flow.session.is_interleaved and 0 < answer.other_time - time < USUAL_LEAD_MAX
    return answer.other_time if is_held else time


def _once(chain: list[LogEntry], spool: Spool) -> list[LogEntry]:
    """In the order of reading, with the rejects that name a request by its number alone."""
    if chain[0].flow.reverse.rejects or chain[-1].flow.rejects:
        chain += [reject for one in chain if (reject := _reject_of(one, spool))]
    chain.sort(key=_REF)
    if len({(one.flow, one.seq) for one in chain}) == len(chain):
        return chain
    copies: dict[object, LogEntry] = {}
    for one in chain:
        get = one.message.values.get
        names = get(tags.MSG_TYPE), get(tags.CL_ORD_ID), get(tags.EXEC_ID), get(tags.POSS_DUP_FLAG)
        copies.setdefault((one.flow, one.seq or one.message.raw, one.time, names), one)
    return list(copies.values())


def _reject_of(request: LogEntry, spool: Spool) -> LogEntry | None:
    flow = request.flow
    rejects = flow.reverse.rejects.get(request.seq)
    if not rejects or request.message.type not in REQUEST_TYPES:
        return None
    # Between two resets a number names one message, whatever the clocks say.
    epoch = flow.epoch(request.time)
    since = flow.resets[epoch - 1].after.first_time if epoch else -inf
    since = min(max(since, request.time - USUAL_LEAD_MAX), request.time - _JITTER_MAX)
    index = bisect_left(rejects, (since + flow.lead(request.time),))
    for time, ref in rejects[index : index + 1]:
        if flow.epoch(max(flow.own_time(time), request.time)) == epoch:
            reject = spool.get(ref)
            values = reject.message.values
            if values.setdefault(tags.REF_MSG_TYPE, request.message.type) == request.message.type:
                values[tags.CL_ORD_ID] = request.message.get(tags.CL_ORD_ID) or ""
                return reject
    return None


def _sort_by_time(chain: list[LogEntry]) -> None:
    """Each side keeps its own order, and no answer comes before its request."""
    chain.sort(key=attrgetter("at", "seq"))
    asked: dict[str | None, float] = {}
    for logged in chain:
        if logged.message.type in REQUEST_TYPES:
            asked.setdefault(logged.message.get(tags.CL_ORD_ID), logged.at)
    keys: dict[int, tuple[float, bool]] = {}
    floor = chain[0].at
    for logged in chain:
        if logged.message.type in REQUEST_TYPES:
            keys[logged.ref] = logged.at, False
            continue
        request_at = asked.get(logged.message.get(tags.CL_ORD_ID), logged.at)
        is_its_answer = request_at - logged.at < _EARLIER_USE_SECONDS
        floor = max(floor, logged.at, request_at if is_its_answer else floor)
        keys[logged.ref] = floor, True
    chain.sort(key=lambda logged: keys[logged.ref])


def as_made(chain: list[LogEntry]) -> list[LogEntry]:
    """An ordered chain, with each resent answer back where the venue first made it."""
    if not (chain[0].flow.resent or chain[0].flow.reverse.resent):
        return chain
    answers = [logged for logged in chain if logged.message.type not in REQUEST_TYPES]
    if not any(logged.message.get(tags.POSS_DUP_FLAG) == "Y" for logged in answers):
        return chain
    flow = answers[0].flow
    if any(logged.flow is not flow for logged in answers):
        return chain
    ordered = iter(sorted(answers, key=lambda logged: (flow.epoch(logged.time), logged.seq)))
    return [one if one.message.type in REQUEST_TYPES else next(ordered) for one in chain]
