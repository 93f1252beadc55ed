"""The findings about sessions: gaps, resets, rejects and damaged messages."""

import re
from collections.abc import Iterator

from fixsafe.replay.decoding import dictionary_for
from fixsafe.replay.index import LogIndex
from fixsafe.replay.scanning import CUT_OFF
from fixsafe.replay.sessions import Flow
from fixsafe.replay.spool import LogEntry
from fixsafe.wire import msg_types, tags

# With its SOH, as 35=A may be what is left of 35=AB. A Reject (3) may be an order's answer.
_NOT_ABOUT_ORDERS = re.compile(rb"\x0135=[01245AWX]\x01")


def examine_sessions(index: LogIndex) -> None:
    for session in index.sessions:
        for flow in session.flows:
            _flag_numbers(flow, index)
    for flaw, refs in index.flawed.items():
        kind, text = "truncated", f"A message was left out, as {flaw}."
        if flaw is not CUT_OFF:
            kind = "bad_checksum"
            text = f"A message was read although {flaw}: it was edited, or damaged on its way."
        for logged in map(index.spool.get, refs):
            is_minor = flaw is CUT_OFF and bool(_NOT_ABOUT_ORDERS.search(logged.message.raw))
            index.findings.add(kind, logged, text, group=logged.source, is_minor=is_minor)
    for reset in _once(index, index.forced_resets):
        text = (
            f"{reset.flow.sender} forced its numbers to {reset.message.get(tags.NEW_SEQ_NO)} with "
            "a SequenceReset. Messages that it skipped cannot be fetched."
        )
        index.findings.add("sequence_reset", reset, text, group="forced")
    for reject in _once(index, index.rejects):
        _flag_reject(reject, index)


def _flag_numbers(flow: Flow, index: LogIndex) -> None:
    is_extract = not any(flow.types[name.encode()] for name in msg_types.SESSION_ONLY)
    for gap in flow.gaps:
        is_one = gap.first == gap.last
        numbers = f"message {gap.first}" if is_one else f"messages {gap.first} to {gap.last}"
        cause = (
            "It has no session messages either, so it may be an extract."
            if is_extract
            else "No resend or gap fill makes up for that."
        )
        text = f"The log lacks {numbers} from {flow.sender}. {cause}"
        index.findings.add("sequence_gap", index.spool.get(gap.after.ref), text, group=flow)
    for high, run in flow.resets:
        text = (
            f"The numbers from {flow.sender} went back from {high} to {run.first}, "
            f"{'at a' if run.is_logon else 'with no'} Logon. Earlier messages cannot be fetched."
        )
        index.findings.add(
            "sequence_reset", index.spool.get(run.ref), text, group=(flow, run.is_logon)
        )


def _flag_reject(reject: LogEntry, index: LogIndex) -> None:
    message, dictionary = reject.message, dictionary_for(reject.message)
    tag = tags.SESSION_REJECT_REASON if message.type == "3" else tags.BUSINESS_REJECT_REASON
    code, ref_type = message.get(tag) or "", message.get(tags.REF_MSG_TYPE) or ""
    reason = index.secrets.text(message) or dictionary.value_name(tag, code) or "no reason given"
    what = dictionary.messages[ref_type].name if ref_type in dictionary.messages else "message"
    name = message.get(tags.REF_SEQ_NUM) or message.get(tags.BUSINESS_REJECT_REF_ID) or "?"
    text = f"{reject.flow.sender} rejected {what} {name}: {reason}"
    group = (reject.flow, message.type, ref_type, code, message.get(tags.REF_TAG_ID))
    index.findings.add("reject", reject, text, group=group)


def _once(index: LogIndex, refs: list[int]) -> Iterator[LogEntry]:
    """Without the copies that overlapping files and resends make."""
    seen = set()
    for logged in map(index.spool.get, refs):
        key = (logged.flow, logged.flow.epoch(logged.time), logged.seq or logged.ref)
        if key not in seen:
            seen.add(key)
            yield logged
