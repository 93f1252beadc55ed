"""Matches a FIX venue's answers to what we sent. It owns the map from numbers to attempts."""

from collections import deque

from fixsafe.orders import seam
from fixsafe.orders.numbers import AVERAGE, read_number
from fixsafe.orders.report import Kind, Report, State
from fixsafe.routes.proof import ProofKeeper
from fixsafe.store.entries import SessionRecord
from fixsafe.venues.profile import Profile, fits
from fixsafe.venues.reading import (
    TEXT_LENGTH_MAX,
    Unreadable,
    evidence,
    is_leg_report,
    read_report,
)
from fixsafe.wire import tags
from fixsafe.wire.message import Message, whole_number

QUESTIONS_PER_ID_MAX = 64


class Correspondence:
    """Lives for one logon. Only the attempts, which come from the store, are older."""

    def __init__(
        self,
        profile: Profile,
        record: SessionRecord,
        logon_seq: int,
        unanswered: list[tuple[seam.Sending, tuple[int, int]]],
    ) -> None:
        messages = profile.messages
        self.answer_types = frozenset({"8", "9", "j", "3", messages.replace_refusal_type})
        self._amendment_types = ("F", messages.replace_type)
        self._answers = profile.answers
        self._by_order_id = profile.venue.lookup_by_order_id
        self._old_numbers_return = profile.numbering == "resume"
        self._sees_closed_orders = profile.venue.lookup == "all"
        self._epoch = record.numbers.epoch
        self._proofs = ProofKeeper(record, logon_seq, profile.venue.sequence_proof)
        self._sent: dict[int, seam.Sending] = {}
        self._numbers: dict[str | None, list[int]] = {}  # by ClOrdID
        self._questions: dict[int, seam.Query] = {}
        self._asked_about: dict[str | None, deque[int]] = {}  # by `_subject`, oldest first
        self._own_ids: dict[str | None, int] = {}  # of the questions that have one
        self._last_test: int | None = None
        for sending, (epoch, seq) in unanswered:
            if epoch == self._epoch:
                self._remember(sending, seq)

    def label(self, seq: int) -> str:
        """The ID for a question or a TestRequest. An echo of it tells which number was read."""
        return f"{self._epoch}-{seq}"

    def sent(self, command: seam.Command, seq: int) -> None:
        if isinstance(command, seam.Query):
            self._questions[seq] = command
            if command.own_id:
                self._own_ids[command.own_id] = seq
            waiting = self._asked_about.setdefault(_subject(command), deque())
            waiting.append(seq)
            if len(waiting) > QUESTIONS_PER_ID_MAX:
                # Dropping the second keeps the oldest, so no answer is dated later than is sure.
                self._take_question(waiting[1])
        else:
            command.attempt.ticket = (self._epoch, seq)
            self._remember(command.sending, seq)

    def tested(self, seq: int) -> None:
        self._last_test = seq

    def echoed(self, label: str) -> list[seam.Event]:
        """The session layer's own TestRequests have no label, so assume the latest."""
        return self._proofs.answered(self._number_in(label) or self._last_test)

    def gap_filled(self, begin: int, end: int, filled_to: int) -> list[seam.Event]:
        """The venue asked for `begin` to `end`, and was told to skip up to `filled_to`."""
        events: list[seam.Event] = []
        if proof := self._proofs.resend_asked(begin, end):
            unread = [sent for seq, sent in self._sent.items() if proof.begin <= seq <= proof.end]
            events.append(seam.NeverRead(unread, proof.text))
        for seq, sending in self._sent.items():
            if begin <= seq < filled_to and seq == self._numbers[sending.cl_ord_id][-1]:
                reason = f"the venue asked again for its message ({seq}), which is never replayed"
                events.append(seam.Unknown(sending.cl_ord_id, reason))
        skipped = (query for seq, query in self._questions.items() if begin <= seq < filled_to)
        return [*events, *map(seam.Unanswered, skipped)]

    def read(self, message: Message) -> list[seam.Event]:
        """What one of the `answer_types` means for the orders."""
        values, known = message.values, self._answers
        if message.type != "8":
            return self._read_error(message, None)
        if known.code_tag in values and fits(known.outcome_unknown, values):
            return self._read_refusal(message, None)
        if is_leg_report(message):
            return []
        try:
            report = read_report(message)
        except Unreadable as problem:
            if values.get(tags.EXEC_TYPE) == "I" and fits(known.not_found, values):
                return self._read_error(message, None)
            cl_ord_id = message.get(tags.CL_ORD_ID) or ""
            reason = f"a report could not be read: {problem} ({evidence(message)})"
            return [*self._heard_of(cl_ord_id), seam.Unknown(cl_ord_id, reason)]
        if report.kind is Kind.REFUSAL or report.state is State.REJECTED:
            return self._read_error(message, report)
        if known.value_tag and report.cum_qty and not report.avg_price:
            value = read_number(values.get(known.value_tag, ""))
            report.avg_price = value and AVERAGE.divide(value, report.cum_qty)
        answers = report.kind is Kind.STATUS or tags.ORD_STATUS_REQ_ID in values
        if answers and fits(known.not_found, values):
            return self._read_error(message, report)
        events = self._heard_of(report.cl_ord_id)
        if report.orig_cl_ord_id:
            events += self._heard_of(report.orig_cl_ord_id)
        if answers:
            query, voided = self._match_question(message)
            if self._by_order_id:
                report.cl_ord_id = None  # it may be the question's, or any that the order has had
            return [*events, *voided, seam.Found(query, report) if query else report]
        events.append(report)
        return events

    def _read_error(self, message: Message, report: Report | None) -> list[seam.Event]:
        values = message.values
        not_found = fits(self._answers.not_found, values)
        if report:
            is_answer = report.kind is Kind.STATUS or tags.ORD_STATUS_REQ_ID in values
            # Some venues word "not found" like a refusal; one of a cancel also names the order.
            is_answer = is_answer or (
                not_found and report.orig_cl_ord_id in (None, report.cl_ord_id)
            )
        else:
            is_answer = (
                values.get(tags.REF_MSG_TYPE) == "H"
                or values.get(tags.EXEC_TYPE) == "I"
                or self._ref_seq(message) in self._questions
            )
        if not is_answer:
            return self._read_refusal(message, report)

        query, events = self._match_question(message)
        if fits(self._answers.cannot_ask, values):
            return [*events, seam.CannotAsk(evidence(message))]
        if not_found:
            return [*events, seam.NotFound(query, evidence(message))] if query else events
        if report and self._shows_rejected_order(report, values):
            events += self._read_refusal(message, report, by_lookup=True)
        if query is None:
            return events
        reason = f"{evidence(message)}: {_words(message)}"
        is_malformed = message.type == "3" and tags.REF_TAG_ID in values
        return [*events, seam.Unanswered(query, reason, is_malformed)]

    def _shows_rejected_order(self, report: Report, values: dict[int, str]) -> bool:
        """Venues also answer "rejected" when they mean the question, in words of their own."""
        answers = self._answers
        if fits(answers.temporary, values) or fits(answers.outcome_unknown, values):
            return False
        names_cause = values.get(tags.ORD_REJ_REASON, "0") not in ("0", "99")
        return bool(report.order_id) or names_cause or self._sees_closed_orders

    def _read_refusal(
        self, message: Message, report: Report | None, by_lookup: bool = False
    ) -> list[seam.Event]:
        values, answers = message.values, self._answers
        ref_seq = self._ref_seq(message)
        events = self._proofs.answered(ref_seq)
        cl_ord_id, attempt = self._refused_request(message, ref_seq)
        if cl_ord_id is None:
            return [*events, report] if report else events
        events += self._heard_of(cl_ord_id, ref_seq if attempt is not None else None)
        text = _words(message)
        if answers.code_tag and (code := values.get(answers.code_tag)):
            text = f"{text} ({code[:16]})"
        duplicate = fits(answers.duplicate, values)
        unlisted = answers.refusals and not (duplicate or fits(answers.refusals, values))
        if not by_lookup and (unlisted or fits(answers.outcome_unknown, values)):
            reason = f'the venue answered "{text}", which leaves the outcome unknown'
            return [*events, seam.Unknown(cl_ord_id, f"{reason} ({evidence(message)})")]

        # A duplicate reject describes the first order, which lives on.
        alive = report if report and report.state is not State.REJECTED else None
        refusal = seam.Refused(
            cl_ord_id=cl_ord_id,
            attempt=attempt,
            text=text,
            evidence=evidence(message),
            of_amendment=message.type not in ("8", "j", "3")
            or values.get(tags.REF_MSG_TYPE) in self._amendment_types,
            by_lookup=by_lookup,
            duplicate=duplicate,
            temporary=fits(answers.temporary, values),
            order_gone=by_lookup or fits(answers.order_gone, values),
            shows_order=alive is not None or (message.type == "9" and _shows_order(values)),
            report=None if alive else report,
        )
        return [*events, refusal, alive] if alive else [*events, refusal]

    def _refused_request(
        self, message: Message, ref_seq: int | None
    ) -> tuple[str | None, int | None]:
        if message.type not in ("j", "3"):
            return message.get(tags.CL_ORD_ID) or None, None
        ref_type = message.get(tags.REF_MSG_TYPE)
        is_request = ref_type == "D" or ref_type in self._amendment_types
        named = message.get(tags.BUSINESS_REJECT_REF_ID) or None
        sending = self._sent.get(ref_seq or 0)
        if sending and (is_request or ref_type is None):
            # It may name a cancel or replace by its order's OrderID.
            by_order_id = ref_type in self._amendment_types and named not in self._numbers
            if by_order_id or named in (None, sending.cl_ord_id):
                return sending
        return named if is_request else None, None

    def _ref_seq(self, message: Message) -> int | None:
        if self._old_numbers_return and message.get(tags.POSS_DUP_FLAG) == "Y":
            return None  # it may count in an earlier connection
        return whole_number(message.get(tags.REF_SEQ_NUM))

    def _match_question(self, message: Message) -> tuple[seam.Query | None, list[seam.Event]]:
        """The question that this answers. Without a label, it is the oldest that it could be."""
        get = message.values.get
        ref_id = get(tags.BUSINESS_REJECT_REF_ID)
        label = get(tags.ORD_STATUS_REQ_ID)
        seq = (
            self._number_in(label or ref_id or "")
            or self._ref_seq(message)
            or self._own_ids.get(ref_id or get(tags.CL_ORD_ID))
        )
        is_resent = "Y" in (get(tags.POSS_DUP_FLAG), get(tags.POSS_RESEND))
        if not (seq or label or is_resent):
            names = (get(tags.CL_ORD_ID), get(tags.ORIG_CL_ORD_ID), ref_id)
            if self._by_order_id:
                names = (get(tags.ORDER_ID), ref_id, None)
            seq = next(
                (self._asked_about[name][0] for name in names if name in self._asked_about), None
            )
        voided = self._proofs.answered(seq)
        if is_resent or seq not in self._questions:
            return None, voided
        return self._take_question(seq), voided

    def _take_question(self, seq: int) -> seam.Query:
        query = self._questions.pop(seq)
        self._own_ids.pop(query.own_id, None)
        waiting = self._asked_about[_subject(query)]
        waiting.remove(seq)
        if not waiting:
            del self._asked_about[_subject(query)]
        return query

    def _number_in(self, label: str) -> int | None:
        epoch, dash, seq = label.partition("-")
        return whole_number(seq) if dash and epoch == str(self._epoch) else None

    def _remember(self, sending: seam.Sending, seq: int) -> None:
        self._sent[seq] = sending
        self._numbers.setdefault(sending.cl_ord_id, []).append(seq)

    def _heard_of(self, cl_ord_id: str | None, seq: int | None = None) -> list[seam.Event]:
        """The venue has read an attempt under this ID: number `seq`, or else perhaps the last."""
        numbers = self._numbers.pop(cl_ord_id, None)
        if numbers is None:
            return []
        for number in numbers:
            del self._sent[number]
        return self._proofs.answered(seq or numbers[-1])


def _subject(query: seam.Query) -> str | None:
    return query.order_id if query.own_id else query.cl_ord_id


def _shows_order(cancel_reject: dict[int, str]) -> bool:
    status, reason = cancel_reject.get(tags.ORD_STATUS), cancel_reject.get(tags.CXL_REJ_REASON)
    return status not in (None, "", "8") and reason != "1"


def _words(message: Message) -> str:
    return message.values.get(tags.TEXT, "")[:TEXT_LENGTH_MAX] or _reason_codes(message)


def _reason_codes(message: Message) -> str:
    names = {
        tags.ORD_REJ_REASON: "OrdRejReason",
        tags.CXL_REJ_REASON: "CxlRejReason",
        tags.BUSINESS_REJECT_REASON: "BusinessRejectReason",
        tags.SESSION_REJECT_REASON: "SessionRejectReason",
        tags.REF_TAG_ID: "tag",
    }
    codes = [f"{name} {code[:16]}" for tag, name in names.items() if (code := message.get(tag))]
    return ", ".join(codes) or "no reason given"
