"""The fills in a FIX log, as they stand after its busts and corrections."""

from collections.abc import Collection, Mapping
from math import inf
from pathlib import Path

from msgspec.structs import replace

from fixsafe.books.cells import DAY
from fixsafe.books.copies import Witnesses
from fixsafe.books.order_fees import OrderFees
from fixsafe.books.sheets import ROWS_MAX, too_large
from fixsafe.books.statement import (
    FOR_EVER,
    BookedFill,
    Statement,
    shared,
    shared_fees,
    sum_fees,
)
from fixsafe.config.settings import FixConfig
from fixsafe.errors import InvalidRequest
from fixsafe.orders.model import ZERO, ExecType, ExecutionReport, OrdStatus
from fixsafe.replay.client_lines import ClientLines
from fixsafe.replay.scanning import CUT_OFF, scan
from fixsafe.replay.sources import Source, UnreadableFile, cannot_read, open_logs
from fixsafe.venues.fills import STATE_ORDER_FEES, read_details
from fixsafe.venues.profile import FillRules
from fixsafe.venues.reading import UnreadableReport, is_leg_report, is_status_reply, read_report
from fixsafe.venues.trade_capture import as_execution_reports
from fixsafe.wire import tags
from fixsafe.wire.message import Message, split
from fixsafe.wire.timestamps import parse_utc

_TRADE_REPORT_ID = 571
_SESSION_LEVEL = frozenset("015A")
_SIDES = dict.fromkeys("13", "buy") | dict.fromkeys("2456", "sell")
_COMP_IDS = tags.SENDER_COMP_ID, tags.TARGET_COMP_ID
_USUAL_RULES = FillRules()
_CLOCK_SLACK = 1.0  # between TransactTime and SendingTime


def read_log(
    path: Path, sessions: Mapping[frozenset[str | None], FixConfig], in_doubt: Collection[str]
) -> Statement | None:
    """None if it has no FIX message. `sessions` has ours by their CompIDs."""
    log, has_clients = _FillLog(sessions, in_doubt), False
    try:
        for source, chunks in open_logs(Source(str(path))):
            clients = ClientLines()
            for line, raw, flaw in scan(clients.note(chunks)):
                if clients.names.pop(line, None):  # the gateway's word, which repeats each fill
                    has_clients = True
                    continue
                if not raw or flaw is CUT_OFF:
                    log.broken.append(line)
                    continue
                try:
                    log.add(split(raw), line)
                except UnreadableReport as cause:
                    raise InvalidRequest(f"{path}, line {line}: {cause}; mend it") from None
                if len(log.statement.fills) > ROWS_MAX:
                    raise too_large(path, f"{ROWS_MAX:,} fills")
            if source.is_cut:
                raise UnreadableFile(source.problem)
    except UnreadableFile as cause:
        if log.messages:
            raise cannot_read(str(path), cause) from None
    if has_clients and not log.messages:
        raise InvalidRequest(f"{path} has only FIX clients' messages; give those with the venue")
    return log.close() if log.messages else None


class _FillLog:
    def __init__(
        self, sessions: Mapping[frozenset[str | None], FixConfig], in_doubt: Collection[str]
    ) -> None:
        self._sessions, self._in_doubt = sessions, in_doubt
        self.statement = Statement()
        self._named: dict[tuple[str, str | None, str | None], BookedFill] = {}  # ID, symbol, side
        self._revisions: set[tuple[ExecType, str]] = set()
        self._witnesses = Witnesses()
        self._order_fees = OrderFees()
        self._first, self._last, self._is_whole = inf, -inf, False
        self.messages = 0
        self.broken: list[int] = []

    def add(self, message: Message, line: int) -> None:
        self.messages += 1
        self._is_whole |= message.type in _SESSION_LEVEL
        if (sent := parse_utc(message.get(tags.SENDING_TIME) or "")) and 0 < sent < FOR_EVER:
            self._first, self._last = min(self._first, sent), max(self._last, sent)
        if message.type not in ("8", "AE") or is_leg_report(message):
            return
        if message.type == "AE":
            for side, aliases in as_execution_reports(message):
                self._book(side, replace(read_report(side), aliases=aliases), line, sent, "AE")
            return
        try:
            report = read_report(message)
        except UnreadableReport:
            if message.values.get(tags.LAST_QTY, "").strip("0."):
                raise
            return
        self._note_state(message, report)
        self._book(message, report, line, sent, "8")
        has_order_fees = message.get(tags.EXEC_TYPE) in STATE_ORDER_FEES
        if has_order_fees and report.cum_qty and not report.last_qty:
            rules = _rules_of(self._session_of(message))
            self._order_fees.note(message, report, rules, len(self.statement.fills))

    def _session_of(self, message: Message) -> FixConfig | None:
        return self._sessions.get(frozenset(map(message.values.get, _COMP_IDS)))

    def _note_state(self, message: Message, report: ExecutionReport) -> None:
        name = report.cl_ord_id or report.order_id
        reports = self.statement.last_reports
        if name is None:
            return
        if report.ord_status is OrdStatus.REJECTED:  # perhaps of a resend, a replace or a question
            is_of_order = not (report.orig_cl_ord_id or is_status_reply(message, report))
            if name in self._in_doubt and is_of_order and not _is_duplicate(message):
                reports.setdefault(name, report)
            return
        is_repeat = report.poss_resend or message.get(tags.POSS_DUP_FLAG) == "Y"
        if report.cum_qty and not (is_repeat and name in self.statement.cum_qty):
            self.statement.cum_qty[name] = report.cum_qty
        is_watched = name in self._in_doubt or report.orig_cl_ord_id in self._in_doubt
        if is_watched and not (is_repeat and name in reports):
            reports.pop(name, None)  # so that the latest comes last
            reports[name] = report

    def _book(
        self, message: Message, report: ExecutionReport, line: int, sent: float | None, form: str
    ) -> None:
        kind, get = report.exec_type, message.values.get
        if kind not in (ExecType.TRADE, ExecType.BUST, ExecType.CORRECTION):
            return
        session = self._session_of(message)
        fill = BookedFill(
            shared(report.symbol or ""),
            _SIDES.get(get(tags.SIDE, "")),
            report.last_qty or ZERO,
            report.last_price,
            exec_id=report.exec_id,
            cl_ord_id=report.cl_ord_id,
            order_id=report.order_id,
            account=shared(get(tags.ACCOUNT, "")),
            session=(session.drop_copy_of or session.name) if session else None,
            row=line,
            witness=shared(" ".join([form, *(get(tag, "") for tag in _COMP_IDS)])),
        )
        details = read_details(message, report.last_qty, report.last_price, _rules_of(session))
        if details and not details.is_cumulative:
            fill.fees = shared_fees(details.fees)
            fill.commission, fill.other_fees = sum_fees(fill.fees)
        if at := report.at or parse_utc(get(tags.ORIG_SENDING_TIME, "")) or sent:
            fill.at, fill.span = at, 1.0
        names = [name for name in (report.exec_id, get(_TRADE_REPORT_ID)) if name]
        if kind is ExecType.TRADE:
            if (known := self._find(names, fill)) and _is_repeat(known, fill):
                self._witnesses.note_repeat(known, fill)
                fill = known
            else:
                self.statement.fills.append(fill)
        elif not names or (kind, names[-1]) not in self._revisions:
            self._revisions.update((kind, name) for name in names[-1:])
            refs = [name for name in (report.ref_exec_id, *report.aliases) if name]
            fill = self._revise(self._find(refs + names, fill), fill, report)
            names += refs
        else:
            return
        for name in names:
            self._named[name, fill.symbol, fill.side] = fill

    def _find(self, names: list[str], like: BookedFill) -> BookedFill | None:
        """A venue may count each symbol's trades apart, and give both sides of one the same ID."""
        found = (self._named.get((name, like.symbol, like.side)) for name in names)
        return next(filter(None, found), None)

    def _revise(
        self, known: BookedFill | None, revision: BookedFill, report: ExecutionReport
    ) -> BookedFill:
        if known is None:  # the fill is older than the log
            known = revision
            known.exec_id, known.at, known.span = report.ref_exec_id or known.exec_id, 0.0, FOR_EVER
            self.statement.fills.append(known)
        self._witnesses.note_revision(known)
        if report.exec_type is ExecType.BUST:
            known.qty = ZERO
        else:
            known.qty = known.qty if report.last_qty is None else report.last_qty
            known.price = known.price if report.last_price is None else report.last_price
            known.commission, known.other_fees = revision.commission, revision.other_fees
            known.fees = revision.fees
        return known

    def close(self) -> Statement:
        """A log with its heartbeats shows how far it reaches. An extract stands for whole days."""
        statement, first, last = self.statement, self._first, self._last
        self._named.clear()  # for the memory
        copies = self._witnesses.find_copies(statement)
        kept = [None if id(fill) in copies else fill for fill in statement.fills]
        self._order_fees.share_out(kept)
        statement.fills = [fill for fill in kept if fill is not None]
        if first <= last and self._is_whole:
            statement.period = first - _CLOCK_SLACK, last + _CLOCK_SLACK
        elif first <= last:
            statement.period = first - first % DAY, last - last % DAY + DAY
        if self.broken:
            statement.notes.append(
                f"Broken messages left out: {len(self.broken):,}, the first in line "
                f"{self.broken[0]}. `fixsafe replay` says more."
            )
        return statement


def _rules_of(session: FixConfig | None) -> FillRules:
    return session.profile.fills if session else _USUAL_RULES


def _is_duplicate(reject: Message) -> bool:
    return reject.get(tags.ORD_REJ_REASON) == "6" or "dup" in (reject.get(tags.TEXT) or "").lower()


def _is_repeat(known: BookedFill, fill: BookedFill) -> bool:
    """Some venues begin their ExecIDs anew each day."""
    ours, theirs = (known.cl_ord_id, known.order_id), (fill.cl_ord_id, fill.order_id)
    same = [one == other for one, other in zip(ours, theirs, strict=True) if one and other]
    is_near = known.span == FOR_EVER or abs(known.at - fill.at) < DAY / 2
    return is_near and (any(same) or not same)
