"""An order, replace or cancel as a call, and what its reply means. Unlisted means unknown."""

from msgspec import structs

from fixsafe.errors import InvalidRequest
from fixsafe.orders import protocol as p
from fixsafe.orders.model import ExecType, ExecutionReport, OrderParams, OrdStatus, plain
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.validation import check_order_id
from fixsafe.venues.choices import STANDARD
from fixsafe.venues.rest.calls import Call, Reply, pick, text_at, valid_id
from fixsafe.venues.rest.profile import Extra, RestProfile, WriteMethod
from fixsafe.venues.rest.rows import UnreadableReply, read_order
from fixsafe.venues.rest.rules import RestRules


def write_call(rules: RestRules, command: p.OrderCommand) -> Call:
    """Raises `InvalidRequest` if the venue cannot be sent exactly this."""
    profile, params = rules.profile, command.params
    if isinstance(command, p.ReplaceRequest):
        rules.check_replace(params)
    method, order_id = _method(profile, command), valid_id(command.order_id)
    if method.takes("order_id"):
        check_order_id(order_id)
    values = rules.values(params.symbol) | {
        "id": command.orig_cl_ord_id or command.cl_ord_id,
        "request_id": command.cl_ord_id,
        "order_id": order_id,
        "type": "market" if params.price is None else "limit",  # of a stop, once it triggers
        "side": params.side,
        "qty": plain(params.qty),
        "price": None if params.price is None else plain(params.price),
        "stop_price": None if params.stop_price is None else plain(params.stop_price),
        "post_only": params.post_only or None,
    }
    if command.stale_at is None:
        return Call(method, values, command.cl_ord_id)
    rules.check_market(params)
    if isinstance(command, p.NewOrder):
        method = _place(rules, params)
        if (own := profile.orders.own("types", params.names[1])) and own.value:
            values["type"] = own.value
    if (lifetime := profile.venue.request_expiry) is None:
        return Call(method, values, command.cl_ord_id, command.stale_at)
    # The core counts the expiry from the attempt, so a request that is held up gets no later one.
    began = command.sent
    leave_by = command.stale_at.earliest(began.plus(lifetime / 2))
    return Call(method, values, command.cl_ord_id, leave_by, began.utc + lifetime)


def _place(rules: RestRules, params: OrderParams) -> WriteMethod:
    spelling, method = rules.profile.orders, rules.profile.calls.place
    owns = rules.own_extras(params)
    manner = spelling.post_only if params.post_only else spelling.tifs.get(params.tif or "gtc")
    if "tifs" in owns:
        manner = {}
    if params.price is None:
        manner = spelling.market_params.get(rules.market(params.symbol).kind, {})
    extras = [None if manner is None else Extra(manner, {})]
    if params.reduce_only:
        extras.append(spelling.reduce_only)
    if params.stop_price is not None:
        extras.append(spelling.stops.get("buy" if params.side == "buy" else "sell"))
    terms = zip(STANDARD, params.names, (params.side, params.type, params.tif), strict=True)
    for key, name, like in terms:
        if name != like:
            own = owns.get(key)
            extras.append(Extra(own.params, own.carries) if own and like in own.likes else None)
    for extra in extras:
        if extra is None:
            raise InvalidRequest("the session's profile no longer has this kind of order")
        added = {"params": method.params | extra.params, "carries": method.carries | extra.carries}
        method = structs.replace(method, **added)
    return method


def read_reply(profile: RestProfile, command: p.OrderCommand, reply: Reply) -> p.Input:
    answers, name = profile.answers, command.cl_ord_id
    if reply.unsent:
        return never_left(command, reply.summary, for_good=reply.unsent == "barred")
    if reply.is_ok and reply.fits(profile, _method(profile, command).accepted):
        try:
            return _acceptance(profile, command, reply)
        except UnreadableReply as trouble:
            return p.OutcomeUnknown(name, because(Code.CALL_FAILED, str(trouble)))
    is_new = isinstance(command, p.NewOrder)
    if is_new and reply.says(profile, answers.duplicate):
        return p.OutcomeUnknown(name, because(Code.ID_IN_USE, reply.trouble(profile)), True)
    is_gone = not is_new and reply.says(profile, answers.order_gone)
    if not (is_gone or reply.says(profile, answers.refusals)):
        return p.OutcomeUnknown(name, because(Code.CALL_FAILED, reply.trouble(profile)))
    return (p.OrderReject if is_new else p.CancelReject)(
        cl_ord_id=name,
        attempt=command.attempt,
        why=because(Code.TEXT, reply.words(profile), evidence=reply.evidence),
        is_temporary=not is_gone,  # only a cancel is repeated, and it stands while the order does
        order_is_gone=is_gone,
    )


def never_left(command: p.OrderCommand, reason: str, for_good: bool) -> p.Input:
    if not isinstance(command, p.CancelRequest):
        return p.NeverLeft(command.cl_ord_id, command.attempt, reason, for_good)
    why = because(Code.NEVER_LEFT, reason)
    return p.CancelReject(cl_ord_id=command.cl_ord_id, why=why, is_temporary=not for_good)


def _method(profile: RestProfile, command: p.OrderCommand) -> WriteMethod:
    calls = profile.calls
    if isinstance(command, p.ReplaceRequest):
        assert calls.replace
        return calls.replace
    return calls.place if isinstance(command, p.NewOrder) else calls.cancel


def _acceptance(profile: RestProfile, command: p.OrderCommand, reply: Reply) -> ExecutionReport:
    method, paths, name = _method(profile, command), profile.paths.order, command.cl_ord_id
    is_done = (
        isinstance(command, p.ReplaceRequest) and method.means is not OrdStatus.PENDING_REPLACE
    )
    kind = ExecType.REPLACED if is_done else ExecType.UPDATE
    if method.order:
        row = pick(reply.data, method.order)
        if text_at(row, paths.id) not in (name, command.orig_cl_ord_id):
            raise UnreadableReply(f"{reply.summary}: it answers with another order")
        report = read_order(paths, row, reply, name)
    else:
        order_id = valid_id(text_at(reply.data, method.order_id))
        if isinstance(command, p.NewOrder) and not order_id:
            raise UnreadableReply(f"{reply.summary}: it gives no order ID")
        report = ExecutionReport(kind, method.means, reply.evidence, name, order_id=order_id)
    report.exec_type = kind
    return report
