"""Puts a thread's messages in the order in which they happened, each one once.

The order of lines is the best witness, where one file has both sides as they came. Otherwise
SendingTime decides, after allowing for the two clocks.
"""

from bisect import bisect_left
from operator import attrgetter
from statistics import median_low

from fixsafe.replay.index import NEW_TYPES, REQUEST_TYPES, Index
from fixsafe.replay.sessions import Flow
from fixsafe.replay.spool import Logged, Spool
from fixsafe.wire import tags

_LATENCY_MAX = 1.0  # a quicker answer says nothing about the clocks
_LEAD_MAX = 14.5 * 3600  # a clock may be set to any time zone
_JITTER_MAX = 2.0
_CROSSING_SECONDS = 0.1
_USUAL_LEAD_MAX = 120.0  # most engines refuse more
_REF = attrgetter("ref")
_SAMPLES_MIN = 3
_SAMPLE_MESSAGES_MAX = 50
_EARLIER_USE_SECONDS = 3600.0  # an answer this long before its request belongs to another


def compare_clocks(index: Index) -> None:
    """Set each flow's `lead`, from how long the first answers to its orders seem to take."""
    for flow, threads in index.samples.items():
        delays = []
        for thread in threads:
            messages = list(map(index.spool.get, thread.refs[:_SAMPLE_MESSAGES_MAX]))
            sent = [one.time for one in messages if one.message.type in NEW_TYPES]
            answered = [one.time for one in messages if one.flow is flow.reverse]
            if sent and answered and abs(delay := min(answered) - min(sent)) < _LEAD_MAX:
                delays.append(delay)
        estimates = _logon_delay(flow)
        if delays and (estimates or len(delays) >= _SAMPLES_MIN or min(delays) < 0):
            estimates.append(median_low(delays))
        delay = min(estimates, default=0.0)
        flow.lead = delay if delay < 0 else max(delay - _LATENCY_MAX, 0.0)


def _logon_delay(flow: Flow) -> list[float]:
    """A Logon is answered at once. Empty if no two seem to belong together."""
    ours, theirs = flow.logon_times, flow.reverse.logon_times
    if not (ours and theirs):
        return []
    answer = min(theirs)
    if len(ours) == len(theirs):
        delay, limit = answer - min(ours), _LEAD_MAX
    else:
        delay, limit = min((answer - time for time in ours), key=abs), _USUAL_LEAD_MAX
    return [delay] if abs(delay) < limit else []


def in_order(thread: list[Logged], spool: Spool) -> list[Logged]:
    thread = _once(thread, spool)
    first = thread[0]
    session, source = first.flow.session, first.source
    slack = _JITTER_MAX + abs(first.flow.lead)
    is_as_logged = session.is_interleaved and first.message.type in REQUEST_TYPES
    latest = latest_request = latest_answer = first.time - slack
    for logged in thread:
        if logged.message.type in REQUEST_TYPES:
            falls, latest_request = logged.time < latest_request, logged.time
        else:
            logged.at = logged.time - logged.flow.reverse.lead
            falls, latest_answer = logged.at < latest_answer, logged.at
        if falls or logged.source != source or logged.at < latest - slack:
            is_as_logged = False
        latest = logged.at
    if not is_as_logged:
        _sort_by_time(thread)
    return thread


def had_seen(request: Logged, answer: Logged) -> bool:
    """Whether the sender of `request` knew of `answer`. If they may have crossed, it did not."""
    lead, later_by = request.flow.lead, request.at - answer.at
    if answer.flow.was_held(answer.seq, answer.time, request.time + lead):
        return False
    if request.source != answer.source or not request.flow.session.is_interleaved:
        return later_by > (_CROSSING_SECONDS if lead < 0 else 0)
    # In the venue's own log, a request that crossed the answer also comes after it.
    is_next = answer.ref < request.ref and later_by >= (-_LATENCY_MAX if lead > 0 else 0)
    return is_next or later_by > _JITTER_MAX + abs(lead)


def _once(thread: list[Logged], spool: Spool) -> list[Logged]:
    """In the order of reading, with the rejects that name a request by its number alone."""
    if thread[0].flow.reverse.rejects or thread[-1].flow.rejects:
        thread += [reject for one in thread if (reject := _reject_of(one, spool))]
    thread.sort(key=_REF)
    if len({(one.flow, one.seq) for one in thread}) == len(thread):
        return thread
    copies: dict[object, Logged] = {}
    for one in thread:
        get = one.message.values.get
        names = get(tags.MSG_TYPE), get(tags.CL_ORD_ID), get(tags.EXEC_ID), get(tags.POSS_DUP_FLAG)
        copies.setdefault((one.flow, one.seq or one.message.raw, one.time, names), one)
    return list(copies.values())


def _reject_of(request: Logged, spool: Spool) -> Logged | None:
    flow = request.flow
    rejects = flow.reverse.rejects.get(request.seq)
    if not rejects or request.message.type not in REQUEST_TYPES:
        return None
    index = bisect_left(rejects, (request.time + flow.lead - _JITTER_MAX,))
    for time, ref in rejects[index : index + 1]:
        if flow.epoch(max(time - flow.lead, request.time)) == flow.epoch(request.time):
            reject = spool.get(ref)
            values = reject.message.values
            if values.setdefault(tags.REF_MSG_TYPE, request.message.type) == request.message.type:
                values[tags.CL_ORD_ID] = request.message.get(tags.CL_ORD_ID) or ""
                return reject
    return None


def _sort_by_time(thread: list[Logged]) -> None:
    """Each side keeps its own order, and no answer comes before its request."""
    thread.sort(key=attrgetter("at", "seq"))
    asked: dict[str | None, float] = {}
    for logged in thread:
        if logged.message.type in REQUEST_TYPES:
            asked.setdefault(logged.message.get(tags.CL_ORD_ID), logged.at)
    keys: dict[int, tuple[float, bool]] = {}
    floor = thread[0].at
    for logged in thread:
        if logged.message.type in REQUEST_TYPES:
            keys[logged.ref] = logged.at, False
            continue
        request_at = asked.get(logged.message.get(tags.CL_ORD_ID), logged.at)
        is_its_answer = request_at - logged.at < _EARLIER_USE_SECONDS
        floor = max(floor, logged.at, request_at if is_its_answer else floor)
        keys[logged.ref] = floor, True
    thread.sort(key=lambda logged: keys[logged.ref])


def as_made(thread: list[Logged]) -> list[Logged]:
    """An ordered thread, with each resent answer back where the venue first made it."""
    if not (thread[0].flow.resent or thread[0].flow.reverse.resent):
        return thread
    answers = [logged for logged in thread if logged.message.type not in REQUEST_TYPES]
    if not any(logged.message.get(tags.POSS_DUP_FLAG) == "Y" for logged in answers):
        return thread
    flow = answers[0].flow
    if any(logged.flow is not flow for logged in answers):
        return thread
    ordered = iter(sorted(answers, key=lambda logged: (flow.epoch(logged.time), logged.seq)))
    return [one if one.message.type in REQUEST_TYPES else next(ordered) for one in thread]
