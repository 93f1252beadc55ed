"""What ends a doubt on a session as it is configured, in words. The rules: orders/recovery.py."""

from collections.abc import Iterator

from fixsafe.config.settings import FixConfig, SessionConfig


def settled_by_itself(session: SessionConfig) -> Iterator[str]:
    """Each way in which an order that got no answer can settle."""
    facts, policy = session.profile.venue, session.settings.recovery
    can_ask = facts.lookup != "none"
    if isinstance(session, FixConfig):
        yield "the venue reports it after all"
    if can_ask:
        yield "a lookup finds it"
    if facts.unique != "open" and facts.resend and policy.resend:
        answer = "rejects a repeat" if facts.unique == "day" else "answers a repeat with the order"
        yield f"it can be resent within max_age ({policy.max_age:g} s), as the venue {answer}"
    if not (facts.resend and facts.settles):
        return
    missing = "it is not found twice" if can_ask else f"it leaves no trace for {policy.settle:g} s"
    if can_ask and facts.lag:
        missing += f" by a lookup that has caught up (within {facts.lag:g} s)"
    if can_ask:
        yield f"{missing}, and the same lookup finds an earlier filled order (the control)"
    if facts.lookup == "all":
        yield f'{missing}, and no control refutes lookup = "all"'
    if facts.sequence_proof:
        yield f"{missing}, and the venue asks for that message again (sequence_proof)"


def doubts_for_a_person(session: SessionConfig) -> Iterator[str]:
    facts = session.profile.venue
    if not (facts.resend and facts.settles) or facts.lookup == "none":
        yield "any other order that gets no answer"
    elif facts.lookup == "open":
        yield "an order that is not found, if none has filled before it or the control fails"
    else:
        yield "an order that is not found, if the lookup may be blind or of another account"
    if isinstance(session, FixConfig) and facts.lookup == "none" and not facts.lookup_by_order_id:
        if session.profile.messages.replace:
            yield "a replace that gets no answer"
        if facts.trades_through_resets:
            when = "after any reconnect" if session.profile.reset_on_logon else "after each reset"
            yield f"every working order {when}, until its next report"
        if facts.cancels_on_disconnect:
            yield "a working order whose cancel on disconnect is not reported"
