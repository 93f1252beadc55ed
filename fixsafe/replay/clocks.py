"""How far the venue's clock is ahead, from how long its answers seem to take.

That is worked out anew for each Logon and each hour, as clocks drift and are set.
"""

from bisect import bisect_right
from math import inf
from statistics import median_low

from fixsafe.replay.index import NEW_TYPES, Chain, LogIndex
from fixsafe.replay.sessions import Flow

LATENCY_MAX = 1.0  # a quicker answer says nothing about the clocks
USUAL_LEAD_MAX = 120.0  # most engines refuse more
_LEAD_MAX = 14.5 * 3600  # a clock may be set to any time zone
_SAMPLES_MIN = 3
_SAMPLE_MESSAGES_MAX = 50


def compare_clocks(index: LogIndex) -> None:
    for session in index.sessions:
        for flow in session.flows:
            if flow.samples:
                _set_leads(flow, index)


def _set_leads(flow: Flow, index: LogIndex) -> None:
    logons = _logon_delays(flow)
    logon_times = sorted(logons)
    periods: dict[float, list[float]] = {time: [] for time in logons}  # the delays, by start
    for time, chain in flow.samples:
        if (sample := _answer_delay(flow, time, chain, index)) is not None:
            passed = bisect_right(logon_times, time)
            start = max([time - time % 3600, *logon_times[passed - 1 : passed]])
            periods.setdefault(start, []).append(sample)
    delay: float | None = None
    for start, delays in sorted(periods.items()):
        # Slow answers look like a lead, so until the next Logon it only falls, or goes to zero.
        is_sure = len(delays) >= _SAMPLES_MIN
        if start in logons:
            delay = logons[start]
        elif delay is None:
            delay = inf if is_sure else 0.0
        elif is_sure:
            delay = max(delay, 0.0)
        delay = min(delay, median_low(delays or [delay]))
        lead = delay if delay < 0 else max(delay - LATENCY_MAX, 0.0)
        flow.leads.append((start, start + lead, lead))
    if not any(lead for _, _, lead in flow.leads):
        flow.leads.clear()


def _answer_delay(flow: Flow, time: float, chain: Chain, index: LogIndex) -> float | None:
    """For the order that was sent at `time`. Its ClOrdID may have been used on other days too."""
    messages = list(map(index.spool.get, chain.refs[:_SAMPLE_MESSAGES_MAX]))
    sent = [one.time - time for one in messages if one.message.type in NEW_TYPES]
    if any(-_LEAD_MAX < earlier < 0 for earlier in sent):
        return None  # it is a resend, and the answer may be to the first
    limit = _LEAD_MAX if len(sent) == 1 else USUAL_LEAD_MAX
    delays = (one.time - time for one in messages if one.flow is flow.reverse)
    return min((delay for delay in delays if abs(delay) < limit), default=None)


def _logon_delays(flow: Flow) -> dict[float, float]:
    """By the time of each Logon that seems to have an answer, which comes at once."""
    ours, theirs = sorted(flow.logon_times), sorted(flow.reverse.logon_times)
    if len(ours) == len(theirs):
        delays = {time: answer - time for time, answer in zip(ours, theirs, strict=True)}
        spread = max(delays.values(), default=0) - min(delays.values(), default=0)
        if spread < USUAL_LEAD_MAX:
            return {time: delay for time, delay in delays.items() if abs(delay) < _LEAD_MAX}
    delays = {}
    for answer in theirs if ours else ():
        after = bisect_right(ours, answer)
        time = min(ours[max(after - 1, 0) : after + 1], key=lambda time: abs(answer - time))
        if abs(answer - time) < abs(delays.get(time, USUAL_LEAD_MAX)):
            delays[time] = answer - time
    return delays
