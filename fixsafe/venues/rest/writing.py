"""An order, replace or cancel as a call, and what its reply means. Unlisted means unknown."""

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders import seam
from fixsafe.orders.numbers import plain
from fixsafe.orders.report import Kind, Report, State
from fixsafe.venues.rest.calls import Call, Reply, market_values, pick, text_at, valid_id
from fixsafe.venues.rest.profile import RestProfile, Write
from fixsafe.venues.rest.rows import Unreadable, read_order
from fixsafe.venues.rest.rules import RestRules


def write_call(rules: RestRules, command: seam.Send) -> Call:
    """Raises `InvalidRequest` if the venue cannot be sent exactly this."""
    profile, terms, sending = rules.profile, command.terms, command.sending
    if isinstance(command, seam.Replace):
        rules.check_replace(terms)
    method, order_id = _method(profile, command), valid_id(command.order_id)
    if "{order_id}" in method.args and not order_id:
        raise InvalidRequest("it needs the venue's ID for the order, which is not yet known")
    values = market_values(profile, rules.market(terms.symbol)) | {
        "id": command.orig_cl_ord_id or sending.cl_ord_id,
        "request_id": sending.cl_ord_id,
        "order_id": order_id,
        "type": terms.type,
        "side": terms.side,
        "qty": plain(terms.qty),
        "price": None if terms.price is None else plain(terms.price),
        "post_only": terms.post_only or None,
    }
    if command.stale_at is None:
        return Call(method, values)
    rules.check_steps(terms)
    if isinstance(command, seam.Place) and terms.type == "limit":
        spelling = profile.orders
        extra = spelling.post_only if terms.post_only else spelling.tifs.get(terms.tif or "gtc")
        if extra is None:
            raise InvalidRequest("the session's profile no longer has its tif or post_only")
        method = structs.replace(method, params=method.params | extra)
    if (lifetime := profile.venue.request_expiry) is None:
        return Call(method, values, command.stale_at)
    # The core counts the expiry from the attempt, so a request that is held up gets no later one.
    began = command.attempt.at
    leave_by = min(command.stale_at, began.plus(lifetime / 2))
    return Call(method, values, leave_by, began.utc + lifetime)


def read_reply(profile: RestProfile, command: seam.Send, reply: Reply) -> seam.Event:
    answers, name = profile.answers, command.sending.cl_ord_id
    if reply.unsent:
        return never_left(command, reply.evidence, for_good=reply.unsent == "barred")
    if reply.is_ok and reply.fits(profile, _method(profile, command).accepted):
        try:
            return _acceptance(profile, command, reply)
        except Unreadable as trouble:
            return seam.Unknown(name, f"the outcome is unknown ({trouble})")
    is_new = isinstance(command, seam.Place)
    if is_new and reply.says(profile, answers.duplicate):
        reason = f"the venue already has an order with this ID ({reply.trouble(profile)})"
        return seam.Unknown(name, reason, exists=True)
    is_gone = not is_new and reply.says(profile, answers.order_gone)
    if not (is_gone or reply.says(profile, answers.refusals)):
        return seam.Unknown(name, f"the outcome is unknown ({reply.trouble(profile)})")
    return seam.Refused(
        cl_ord_id=name,
        attempt=command.sending.attempt,
        text=reply.words(profile),
        evidence=reply.evidence,
        of_amendment=not is_new,
        temporary=not is_gone,  # only a cancel is repeated, and it stands while the order does
        order_gone=is_gone,
    )


def never_left(command: seam.Send, reason: str, for_good: bool) -> seam.Event:
    if not isinstance(command, seam.Cancel):
        return seam.NeverLeft(command.sending, reason, for_good)
    return seam.Refused(
        cl_ord_id=command.sending.cl_ord_id,
        text=reason,
        evidence="it never left",
        of_amendment=True,
        temporary=not for_good,
    )


def _method(profile: RestProfile, command: seam.Send) -> Write:
    calls = profile.calls
    if isinstance(command, seam.Replace):
        assert calls.replace
        return calls.replace
    return calls.place if isinstance(command, seam.Place) else calls.cancel


def _acceptance(profile: RestProfile, command: seam.Send, reply: Reply) -> Report:
    method, paths, name = _method(profile, command), profile.paths.order, command.sending.cl_ord_id
    is_done = isinstance(command, seam.Replace) and method.means is not State.PENDING_REPLACE
    kind = Kind.REPLACED if is_done else Kind.UPDATE
    if method.order:
        row = pick(reply.data, method.order)
        if text_at(row, paths.id) not in (name, command.orig_cl_ord_id):
            raise Unreadable(f"{reply.evidence}: it answers with another order")
        report = read_order(paths, row, kind, reply.evidence)
    else:
        order_id = valid_id(text_at(reply.data, method.order_id))
        if isinstance(command, seam.Place) and not order_id:
            raise Unreadable(f"{reply.evidence}: it gives no order ID")
        report = Report(kind, method.means, reply.evidence, order_id=order_id)
    report.cl_ord_id = name
    return report
