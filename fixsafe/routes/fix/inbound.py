"""Which of a venue's messages become `message` events."""

from fixsafe.routes.fix.correlator import Correlator
from fixsafe.routes.fix.outbound import sendable_types
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.store.index import request_id_key, seq_key
from fixsafe.store.records import ReceivedEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.wire import tags
from fixsafe.wire.message import Message


def as_event(message: Message, plan: FixPlan, key: str | None, utc: float) -> ReceivedEntry:
    fields = plan.caller_fields(plan.redactor.for_caller(message.raw, message.type))
    return ReceivedEntry(utc, 0, plan.config.name, fields, key)


def rejects_outbound(
    reject: Message, plan: FixPlan, correlator: Correlator, epoch: int, store: Snapshot
) -> tuple[bool, str | None]:
    """Whether a 35=3 or 35=j is about a caller's message, and its key if that can be told.

    The caller chooses the ID that 379 quotes, so it may equal a ClOrdID. If in doubt the reject is
    the message's: an order that then goes unanswered is asked about.
    """
    name, ref_type = plan.config.name, reject.get(tags.REF_MSG_TYPE)
    seq, ref_id = correlator.ref_seq(reject), reject.get(tags.BUSINESS_REJECT_REF_ID)
    is_of_type = ref_type in sendable_types(plan)
    sent = store.sent_message(seq_key(name, epoch, seq)) if seq else None
    if not sent and ref_id and (is_of_type or not (seq or ref_type)):
        sent = store.sent_message(request_id_key(name, ref_id))
    return is_of_type or sent is not None, sent.key if sent else None
