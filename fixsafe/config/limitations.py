"""Which doubts a session cannot settle by itself, as its venue's facts stand."""

from fixsafe.config.settings import FixConfig


def doubts_for_a_person(session: FixConfig) -> list[str]:
    profile, facts = session.profile, session.profile.venue
    doubts = []
    if facts.lookup == "none" and facts.unique == "open":
        unless = "reports it or asks for that message" if facts.sequence_proof else "reports it"
        doubts.append(f"an order that gets no answer, unless the venue later {unless}")
    elif facts.lookup == "open" and facts.unique == "open" and not facts.sequence_proof:
        doubts.append("an order that gets no answer, if the venue then does not find it")
    if facts.lookup == "none" and not facts.lookup_by_order_id:
        if profile.messages.replace:
            doubts.append("a replace that gets no answer")
        if facts.trades_through_resets:
            when = "after any reconnect" if profile.reset_on_logon else "after each reset"
            doubts.append(f"every working order {when}, until its next report")
        if facts.cancels_on_disconnect:
            doubts.append("a working order whose cancel on disconnect is not reported")
    return doubts
