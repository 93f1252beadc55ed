"""Matches a FIX venue's answers to the attempts and the status requests that they belong to."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from msgspec.structs import replace

from fixsafe.orders import protocol as p
from fixsafe.orders.model import CUT_SHORT, ExecType, ExecutionReport, OrdStatus
from fixsafe.orders.reasons import Code, Evidence, Reason, because
from fixsafe.orders.state import Absent, Rejected
from fixsafe.orders.text import cite
from fixsafe.session.admin import is_poss_dup
from fixsafe.session.seqnums import Proof, Sequence
from fixsafe.venues import reading
from fixsafe.venues.choices import name_in
from fixsafe.venues.fills import STATE_ORDER_FEES, read_details, read_order_fees, states_fees
from fixsafe.venues.profile import Profile, fits
from fixsafe.venues.reading import Meaning
from fixsafe.wire import tags
from fixsafe.wire.message import Message, whole_number

QUESTIONS_PER_ID_MAX = 64
LOST_QUESTIONS_MAX = 32  # with more, making up for them would flood the venue
_NEW_OR_TRADE = ("0", "1", "2", "F")  # ExecType (150)

Inputs = list[p.Input]


class Correlator:
    """Lives for one logon. Only the attempts, which come from the store, are older."""

    def __init__(self, profile: Profile, sequence: Sequence, orders: p.OrderFlow) -> None:
        messages = profile.messages
        self.answer_types = frozenset({"8", "9", "j", "3", messages.replace_refusal_type})
        self._amendment_types = ("F", messages.replace_type)
        self._profile, self._answers = profile, profile.answers
        self._sides, self._types, self._tifs = (
            {value: name for name, value in choices.items() if isinstance(value, str)}
            for choices in (profile.orders.sides, profile.orders.types, profile.orders.tifs)
        )
        self._sequence, self._orders = sequence, orders
        self._epoch = sequence.numbers.epoch
        self._attempts: dict[int, tuple[str, int]] = {}  # by MsgSeqNum, until they are answered
        self._seqs: dict[str | None, tuple[int, ...]] = {}  # of those, by ClOrdID
        self._questions: dict[int, p.StatusRequest] = {}  # by MsgSeqNum
        self._asked_about: dict[str | None, deque[int]] = {}  # by `_subject`, oldest first
        self._own_ids: dict[str | None, int] = {}  # of the questions that have one
        self._has_echoed = False  # OrdStatusReqID (790)
        self._found_once: dict[int, int] = {}  # by order: the question that found its control
        self._unnamed: list[Meaning] = []  # answers that do not say to which question
        self._dropped = 0  # questions that were too many to keep; those may be their answers
        for order in orders.live_orders():
            for request in order.chain if order.outstanding else ():
                for index, attempt in enumerate(request.attempts):
                    state, envelope = attempt.state, attempt.envelope
                    never_left = type(state) is Absent and state.why.code is Code.NEVER_LEFT
                    is_open = request.outcome in (None, "dropped") and type(state) is not Rejected
                    has_number = envelope.seq and envelope.epoch == self._epoch
                    if is_open and has_number and not never_left:
                        self.sent(request.cl_ord_id or "", index, envelope.seq)

    # What we send

    def label(self, seq: int) -> str:
        """An OrdStatusReqID (790) or TestReqID (112). Its echo tells which number was read."""
        return f"{self._epoch}-{seq}"

    def seq_in(self, label: str) -> int | None:
        epoch, dash, seq = label.partition("-")
        return whole_number(seq) if dash and epoch == str(self._epoch) else None

    def sent(self, cl_ord_id: str, attempt: int, seq: int) -> None:
        self._attempts[seq] = cl_ord_id, attempt
        self._seqs[cl_ord_id] = (*self._seqs.get(cl_ord_id, ()), seq) if attempt else (seq,)

    def asked(self, request: p.StatusRequest, seq: int) -> None:
        self._questions[seq] = request
        if request.own_id:
            self._own_ids[request.own_id] = seq
        waiting = self._asked_about.setdefault(_subject(request), deque())
        waiting.append(seq)
        if len(waiting) > QUESTIONS_PER_ID_MAX:
            # Dropping the second keeps the oldest, so no answer is dated later than is sure.
            self._take_question(waiting[1])
            self._dropped += 1

    def gap_filled(self, begin: int, end: int, filled_to: int) -> Inputs:
        """The venue asked for `begin` to `end`, and was told to skip up to `filled_to`."""
        inputs: Inputs = []
        if (proof := self._sequence.prove(begin, end)) and self._profile.venue.sequence_proof:
            inputs.append(p.SequenceProof(proof.begin, proof.end, _as_reason(proof)))
        for seq, (cl_ord_id, attempt) in self._attempts.items():
            if begin <= seq < filled_to:
                why = because(Code.GAP_FILLED, seq)
                inputs.append(p.OutcomeUnknown(cl_ord_id, why, attempt=attempt))
        skipped = (request for seq, request in self._questions.items() if begin <= seq < filled_to)
        return [*inputs, *(p.StatusFailed(request, is_answered=False) for request in skipped)]

    def was_read(self, seq: int | None) -> Inputs:
        """An answer to our message with this number voids any proof that covers it."""
        void = self._sequence.answered(seq) if seq else None
        return [p.ProofWithdrawn(_as_reason(proof)) for proof in void] if void else []

    # What the venue sends

    def read(self, message: Message) -> Inputs:
        """What one of the `answer_types` means for the orders."""
        values, answers = message.values, self._answers
        has_error_code = answers.code_tag in values and fits(answers.outcome_unknown, values)
        if message.type != "8" or has_error_code:
            return self._read_no(message, None)
        if reading.is_leg_report(message):
            with suppress(reading.UnreadableReport):
                return [p.LegReport(self._read_report(message))]
            return []
        try:
            report = self._read_report(message)
        except reading.UnreadableReport as problem:
            if reading.is_status_reply(message, None) and fits(answers.not_found, values):
                return self._read_no(message, None)
            cl_ord_id = message.get(tags.CL_ORD_ID) or ""
            why = because(Code.UNREADABLE_REPORT, str(problem), evidence=evidence_of(message))
            return [*self._answered(cl_ord_id), p.OutcomeUnknown(cl_ord_id, why, may_exist=True)]
        if self._sequence.counted_to and self.was_counted_before(message):
            report.poss_resend = True
        if reading.says_no(message, report, answers):
            return self._read_no(message, report)
        is_reply = reading.is_status_reply(message, report)
        is_update = report.exec_type is ExecType.UPDATE
        if self._questions and is_update and self._is_unmarked_reply(message, report):
            report = replace(report, exec_type=ExecType.STATUS, at=None, sent_at=None)
            # If it is none after all, the real answer may say "rejected". With fills, that is safe.
            is_reply = is_reply or bool(report.cum_qty)
        inputs = self._answered(report.cl_ord_id)
        if report.orig_cl_ord_id:
            inputs += self._answered(report.orig_cl_ord_id)
        if is_reply:
            return inputs + self._read_status_reply(message, report)
        inputs.append(report)
        return inputs

    def _read_report(self, message: Message) -> ExecutionReport:
        report = reading.read_report(message, message.position, self._answers.value_tag)
        if report.last_qty:
            trade = report.last_qty, report.last_price
            report.details = read_details(message, *trade, self._profile.fills)
        elif message.values.get(tags.EXEC_TYPE) in STATE_ORDER_FEES:
            whole = report.cum_qty, report.avg_price
            report.details = read_order_fees(message, *whole, self._profile.fills)
        if report.cl_ord_id not in self._seqs:
            self._add_terms(report, message)
        return report

    def _add_terms(self, report: ExecutionReport, message: Message) -> None:
        """It may be of an order that someone will adopt."""
        values, own = message.values, self._profile.orders
        side, kind, tif = map(values.get, (tags.SIDE, tags.ORD_TYPE, tags.TIME_IN_FORCE))
        if side not in self._sides:
            report.own_side = name_in(own.sides, tags.SIDE, values)
        if kind:
            report.type = self._types.get(kind) or name_in(own.types, tags.ORD_TYPE, values)
        if tif:
            report.tif = self._tifs.get(tif) or name_in(own.tifs, tags.TIME_IN_FORCE, values)
        report.account = values.get(tags.ACCOUNT, "")[: reading.ID_LENGTH_MAX] or None
        report.suffix = values.get(tags.SYMBOL_SFX, "")[: reading.ID_LENGTH_MAX] or None
        report.instrument = reading.read_contract(message)

    def was_counted_before(self, message: Message) -> bool:
        """A person has set our number back, and the venue replays what we have acted on."""
        seq = whole_number(message.get(tags.MSG_SEQ_NUM)) or 0
        return is_poss_dup(message) and seq <= self._sequence.counted_to

    def _is_unmarked_reply(self, message: Message, report: ExecutionReport) -> bool:
        """Some venues answer with the order's own ExecType (150), and not with 150=I."""
        values, name = message.values, report.cl_ord_id
        if report.details or _is_poss_dup_or_resend(message):
            return False
        if tags.ORD_STATUS_REQ_ID in values:
            return report.ord_status not in CUT_SHORT or bool(report.cum_qty)  # some always write 0
        if self._has_echoed or name in self._seqs or states_fees(message):
            return False
        waiting = self._asked_about.get(name)
        if values.get(tags.EXEC_TYPE) == "0" and waiting:
            return self._questions[waiting[-1]].order_id is not None  # or it is a late ack
        is_plain = values.get(tags.EXEC_TYPE) in _NEW_OR_TRADE
        return is_plain and (bool(waiting) or self._orders.has_open_question(name, report.order_id))

    def _read_status_reply(self, message: Message, report: ExecutionReport) -> Inputs:
        request, inputs = self._match_question(message)
        name = report.cl_ord_id or ""
        if self._profile.venue.lookup_by_order_id:
            report.cl_ord_id = None  # it may be the question's, or any that the order has had
        if request is None:
            inputs += [report, p.LateAnswer(name)]
        elif self._needs_repeat(message, request):
            inputs.append(p.StatusFailed(request, is_silence=False))
        else:
            inputs.append(p.StatusReply(request, report))
        return inputs + self._match_unnamed(report.evidence)

    def _needs_repeat(self, reply: Message, request: p.StatusRequest) -> bool:
        """With no OrdStatusReqID (790), a report on a control may have come unasked.

        Then the real answer follows, and is taken for that of the repeated question.
        """
        is_control = request.control_order_id and request.order_id is None  # and no witness
        if not is_control or reply.get(tags.ORD_STATUS_REQ_ID):
            return False
        if self._found_once.pop(request.order, None) == request.number - 1:
            return False
        self._found_once[request.order] = request.number
        return True

    def _read_no(self, message: Message, report: ExecutionReport | None) -> Inputs:
        get, evidence = message.values.get, evidence_of(message)
        name = get(tags.CL_ORD_ID) or get(tags.BUSINESS_REJECT_REF_ID) or ""
        name = "" if name in reading.NO_ID else name
        names_question = self.ref_seq(message) in self._questions or (
            message.type == "j" and (name in self._own_ids or bool(self.seq_in(name)))
        )
        order_id = report.order_id if report else None
        may_be_asked = name in self._asked_about or self._orders.has_open_question(name, order_id)
        if is_poss_dup(message):  # after `set-seq` or a reset, it may be an old answer once more
            may_be_asked |= self._orders.was_asked_about(name, order_id)
        meaning = reading.classify(
            message,
            report,
            self._answers,
            names_question=names_question,
            may_be_asked=may_be_asked,
            is_first_answer=self._orders.awaits_first_answer(name),
        )
        why = because(Code.TEXT, reading.words_of(message, self._answers), evidence=evidence)
        if meaning in (Meaning.REJECT, Meaning.OUTCOME_UNKNOWN):
            return self._read_reject(message, report, why, meaning is Meaning.REJECT)

        request, inputs = self._match_question(message)
        if meaning is Meaning.CANNOT_ASK:
            inputs.append(p.CannotAsk(evidence))
        elif meaning is Meaning.AMBIGUOUS and not (request and request.control):
            may_be_real = not (names_question or reading.is_status_reply(message, report))
            is_of_order = reading.shows_rejected_order(message, report, self._answers)
            name = request.cl_ord_id if request else name
            inputs.append(p.AmbiguousReject(name, request, why, may_be_real, is_of_order))
        elif request:
            is_malformed = message.type == "3" and tags.REF_TAG_ID in message.values
            inputs.append(_answer(request, meaning, evidence, f"{why.args[0]}", is_malformed))
        elif name:
            is_not_found = meaning is Meaning.NOT_FOUND and not _is_poss_dup_or_resend(message)
            inputs.append(p.LateAnswer(name, is_not_found))
        elif not (_is_poss_dup_or_resend(message) or self.ref_seq(message)) and self._questions:
            self._unnamed.append(meaning)
            inputs += self._match_unnamed(evidence)
            return inputs + self._ask_again() if meaning is Meaning.NOT_FOUND else inputs
        return inputs + self._match_unnamed(evidence)

    def _ask_again(self) -> Inputs:
        """After lost questions, it takes as many more for `_match_unnamed` to be sure of one."""
        latest = next(reversed(self._questions.values()), None)
        if latest is None or self._maybe_lost > LOST_QUESTIONS_MAX:
            return []
        is_repeat = len(self._asked_about[_subject(latest)]) > 1
        return [p.StatusFailed(latest, is_answered=False, is_silence=False)] if is_repeat else []

    @property
    def _maybe_lost(self) -> int:
        """The open questions that no not-found is left for. Any other answer counts as lost."""
        return len(self._questions) + self._dropped - self._unnamed.count(Meaning.NOT_FOUND)

    def _match_unnamed(self, evidence: Evidence) -> Inputs:
        """Answers that name no order count for one once the other open questions are too few."""
        if not self._unnamed:
            return []
        unnamed, not_found = self._unnamed, Meaning.NOT_FOUND
        if len(unnamed) >= len(self._questions) + self._dropped:
            meaning = unnamed[0] if len(set(unnamed)) == 1 else Meaning.STATUS_FAILED
            seqs, self._unnamed, self._dropped = list(self._questions), [], 0
        else:
            meaning, lost, asked = not_found, self._maybe_lost, self._asked_about.values()
            seqs = [seq for one in asked for seq in islice(one, max(len(one) - lost, 0))]
            for _ in seqs:
                unnamed.remove(not_found)
        requests = [self._take_question(seq) for seq in sorted(seqs)]
        return [_answer(request, meaning, evidence, "it names no order") for request in requests]

    def _read_reject(
        self, message: Message, report: ExecutionReport | None, why: Reason, is_sure: bool
    ) -> Inputs:
        values, answers = message.values, self._answers
        ref_seq = self.ref_seq(message)
        inputs = self.was_read(ref_seq)
        cl_ord_id, attempt = self._rejected_attempt(message, ref_seq)
        unknown = because(Code.OUTCOME_UNKNOWN, why, evidence=why.evidence)
        if cl_ord_id is None and report is None:
            is_of_some_order = values.get(tags.REF_MSG_TYPE) == "D" and not ref_seq
            oldest = islice(self._attempts.values(), is_of_some_order)  # venues answer in turn
            return [*inputs, *(p.OutcomeUnknown(name, unknown, False, n) for name, n in oldest)]
        inputs += self._answered(cl_ord_id, ref_seq if attempt is not None else None)
        if not is_sure:
            return [*inputs, p.OutcomeUnknown(cl_ord_id or "", unknown)]

        # A duplicate reject describes the first order, which lives on.
        alive = report if report and report.ord_status is not OrdStatus.REJECTED else None
        is_of_amendment = message.type not in ("8", "j", "3")
        is_of_amendment |= values.get(tags.REF_MSG_TYPE) in self._amendment_types
        is_shown = message.type == "9" and _shows_order(values)
        reject = (p.CancelReject if is_of_amendment else p.OrderReject)(
            cl_ord_id=cl_ord_id or "",
            attempt=attempt,
            why=why,
            is_duplicate=fits(answers.duplicate, values),
            is_temporary=fits(answers.temporary, values),
            order_is_gone=fits(answers.order_gone, values),
            shows_order=alive is not None or is_shown,
            ord_status=reading.ord_status_of(message) if is_shown else None,
            orig_cl_ord_id=values.get(tags.ORIG_CL_ORD_ID) or None,
            order_id=values.get(tags.ORDER_ID) or None,
            report=None if alive else report,
        )
        return [*inputs, reject, alive] if alive else [*inputs, reject]

    def _rejected_attempt(
        self, message: Message, ref_seq: int | None
    ) -> tuple[str | None, int | None]:
        if message.type not in ("j", "3"):
            return message.get(tags.CL_ORD_ID) or None, None
        ref_type = message.get(tags.REF_MSG_TYPE)
        if ref_type not in (None, "D", *self._amendment_types):
            return None, None
        named = message.get(tags.BUSINESS_REJECT_REF_ID) or None
        if sent := self._attempts.get(ref_seq or 0):
            # It may name a cancel or replace by its order's OrderID.
            by_order_id = ref_type in self._amendment_types and named not in self._seqs
            if by_order_id or named in (None, sent[0]):
                return sent
        # With no 372, it must name an attempt that still waits for its first answer.
        return named if ref_type or (named in self._seqs and not ref_seq) else None, None

    def ref_seq(self, message: Message) -> int | None:
        if self._profile.numbering == "resume" and is_poss_dup(message):
            return None  # it may count in an earlier connection
        return whole_number(message.get(tags.REF_SEQ_NUM))

    def _match_question(self, message: Message) -> tuple[p.StatusRequest | None, Inputs]:
        """The question that this answers. Without a label, it is the oldest that it could be."""
        get = message.values.get
        ref_id, label = get(tags.BUSINESS_REJECT_REF_ID), get(tags.ORD_STATUS_REQ_ID)
        seq = (
            self.seq_in(label or ref_id or "")
            or self.ref_seq(message)
            or self._own_ids.get(ref_id or get(tags.CL_ORD_ID))
        )
        self._has_echoed |= bool(label)
        if not (seq or label or _is_poss_dup_or_resend(message)):
            names: Iterable[str | None] = [get(tags.CL_ORD_ID), get(tags.ORIG_CL_ORD_ID), ref_id]
            if self._profile.venue.lookup_by_order_id:
                names = [get(tags.ORDER_ID), ref_id]
            elif order_id := get(tags.ORDER_ID):  # the reply may have another of its ClOrdIDs
                asked = self._questions.values()
                by_order_id = (q for q in asked if order_id in (q.order_id, q.control_order_id))
                names = chain(names, (q.cl_ord_id for q in by_order_id))
            seq = next((self._asked_about[n][0] for n in names if n in self._asked_about), None)
        if _is_poss_dup_or_resend(message) or seq not in self._questions:
            return None, self.was_read(seq)
        return self._take_question(seq), self.was_read(seq)

    def _take_question(self, seq: int) -> p.StatusRequest:
        request = self._questions.pop(seq)
        self._own_ids.pop(request.own_id, None)
        waiting = self._asked_about[_subject(request)]
        waiting.remove(seq)
        if not waiting:
            del self._asked_about[_subject(request)]
        return request

    def _answered(self, cl_ord_id: str | None, seq: int | None = None) -> Inputs:
        """The venue has read an attempt under this ID: number `seq`, or else perhaps the last."""
        seqs = self._seqs.pop(cl_ord_id, None)
        if seqs is None:
            return []
        for one in seqs:
            del self._attempts[one]
        return self.was_read(seq or seqs[-1])


def evidence_of(message: Message) -> Evidence:
    seq = message.values.get(tags.MSG_SEQ_NUM, "")[:32]
    return Evidence(message.position, message.type[:16], seq)


def _answer(
    request: p.StatusRequest,
    meaning: Meaning,
    evidence: Evidence,
    words: str,
    is_malformed: bool = False,
) -> p.Answer:
    if meaning is Meaning.NOT_FOUND:
        return p.OrderNotFound(request, evidence)
    return p.StatusFailed(request, f"{cite(evidence)}: {words}", is_malformed=is_malformed)


def _as_reason(proof: Proof) -> Reason:
    return because(Code.SEQUENCE_PROOF, *proof)


def _is_poss_dup_or_resend(message: Message) -> bool:
    return "Y" in (message.get(tags.POSS_DUP_FLAG), message.get(tags.POSS_RESEND))


def _subject(request: p.StatusRequest) -> str | None:
    return request.order_id if request.own_id else request.cl_ord_id


def _shows_order(cancel_reject: dict[int, str]) -> bool:
    status, reason = cancel_reject.get(tags.ORD_STATUS), cancel_reject.get(tags.CXL_REJ_REASON)
    return status not in (None, "", "8") and reason != "1"
