"""Checkers that compare the store with the venue's book, once the faults have stopped."""

from collections import Counter

from fixsafe.orders.views import view_order
from tools.simulation.audit import words_for
from tools.simulation.person import is_invited
from tools.simulation.violation import require

_NEVER_LIVED = ("not_placed", "rejected")


def compare(scenario, audit, host, market):
    """Every order is compared, or is `in_doubt`. Returns the orders as callers see them."""
    reader, at_venue = host.store.reader, audit.orders_at_venue()
    for key, orders in at_venue.items():
        require(len(orders) == 1, "never twice", key)
    for key, link in audit.denied.values():
        for theirs in at_venue[key]:
            audit.check_denial(key, link, theirs)
    if market.fix and "garbled" not in scenario.faults:
        require(not market.fix.violations, "nothing forbidden", *market.fix.violations[:3])
    orders, held, doubted = [], Counter(), Counter()
    for key in sorted(audit.placed | audit.stored):
        require(stored := reader.by_key(key), "never lost", key)
        ours, theirs = view_order(stored), next(iter(at_venue[key]), None)
        require(stored == host.engine.manager.find(key), "store equals memory", key)
        require(ours.status not in ("queued", "sent"), "silence is doubt", key, ours.status)
        _compare_known_fills(ours, theirs, theirs and market.unsure_busts.get(theirs.order_id))
        # What a replace in doubt did, such as filling at its new price, is part of that doubt.
        if ours.status != "in_doubt" and not (theirs and audit.is_replaced(ours, theirs)):
            _compare_order(scenario, audit, ours, theirs, stored)
        filled = (theirs.filled_qty if theirs else 0) * (1 if ours.side == "buy" else -1)
        held[ours.symbol] += filled
        doubted[ours.symbol] += stored.is_in_doubt
        orders.append(ours)
    shown = Counter({position.symbol: position.net_qty for position in reader.positions()})
    for symbol in {*held, *shown}:
        require(doubted[symbol] or shown[symbol] == held[symbol], "positions equal", shown, held)
    for ours in orders:
        _check_settled(scenario, audit, market, ours, next(iter(at_venue[ours.key]), None))
    return orders


def _check_settled(scenario, audit, market, ours, theirs):
    key = ours.key
    if "in_doubt" in (ours.status, *(link.status for link in ours.chain if link.kind == "replace")):
        require(is_invited(ours) and audit.alerted[key], "settles", key, "nobody is asked")
        has_evidence = _has_evidence(scenario, audit, market, ours, theirs)
        require(not has_evidence, "settles", key, "the lookup could tell")
    else:
        require(ours.pending is None, "settles", key, ours.pending)


def check_all_settled(audit, orders):
    """After a person has looked up each order in doubt."""
    at_venue = audit.orders_at_venue()
    for ours in filter(is_invited, orders):
        # A verdict has no field for a quantity that the store never saw.
        has_other_qty = any(
            theirs.terms.qty != _qty_by_verdict(audit, ours, theirs)
            for theirs in at_venue[ours.key]
        )
        refusal = audit.refused_verdicts.get(ours.key)
        require(refusal and has_other_qty, "a person can settle it", ours.key, refusal)


def _qty_by_verdict(audit, ours, theirs):
    in_doubt = (link.qty for link in ours.chain if link.status == "in_doubt")
    return next(in_doubt) if audit.is_replaced(ours, theirs) else ours.qty


def _compare_known_fills(ours, theirs, busted):
    """Even an order in doubt shows no fill that the venue never made, and none twice."""
    require(ours.filled_qty == sum(fill.qty for fill in ours.fills), "fills equal", ours.key)
    known = Counter((fill.qty, fill.price) for fill in ours.fills if not fill.inferred)
    made = [*(theirs.fills if theirs else ()), *filter(None, [busted])]
    real = Counter((fill.qty, fill.price) for fill in made)
    require(known <= real, "fills equal", ours.key, known, real)
    require(ours.filled_qty <= sum(fill.qty for fill in made), "fills equal", ours.key)


def _has_evidence(scenario, audit, market, ours, theirs):
    """The plainest cases in which no doubt may wait for a person."""
    if ours.status != "in_doubt" or ours.cl_ord_id is None or not scenario.is_generic:
        return False
    if scenario.rules.lookup == "none" or "blind lookup" in scenario.quirks:
        return False
    book = market.broker.book
    if theirs:
        is_renamed = {theirs.cl_ord_id, book.found_by(theirs)} != {ours.cl_ord_id}
        is_unreadable = market.is_hidden(theirs)
        is_unreadable |= market.may_have_ambiguous_total(theirs, ours.pending == "replace")
        if ours.key in audit.guessed and theirs.order_id in market.broker.dialect.renewals:
            is_unreadable |= ours.reason_code == "renewal_unexplained"  # a verdict set our size
        return theirs.is_open and not (is_renamed or is_unreadable)
    if any(ours.cl_ord_id in refused.chain for refused in market.venue.refusals):
        return False
    is_one_place = {"changed host", "old copy"}.isdisjoint(scenario.faults)
    sees_controls = scenario.rules.lookup == "all" and not scenario.meets_midnight
    sees_controls &= _can_be_found(audit.controls.get(ours.key), scenario, book)
    # Busts, which can spoil a control, are drawn only where no report is lost.
    return is_one_place and sees_controls and scenario.loses_reports


def _can_be_found(control, scenario, book):
    """By the last ClOrdID that the venue has given us for it."""
    if control is None:
        return False
    theirs = book.orders[control.order_id]
    is_renamed_unseen = theirs.cl_ord_id.startswith("BROKER") and not control.named(
        theirs.cl_ord_id
    )
    if is_renamed_unseen and "finds the latest ID only" in scenario.quirks:
        return False
    return book.found_by(theirs) == theirs.cl_ord_id


def _compare_order(scenario, audit, ours, theirs, stored):
    key = ours.key
    if theirs is None:
        never_left = ours.status == "canceled" and ours.cl_ord_id is None
        require(ours.status in _NEVER_LIVED or never_left, "states equal", key, ours.status)
        return
    is_true = ours.status in words_for(theirs, scenario)
    require(is_true, "states equal", key, ours.status, theirs.state)
    require(ours.filled_qty == theirs.filled_qty, "fills equal", key, ours.filled_qty)
    if ours.avg_price is not None:
        require(abs(ours.avg_price - theirs.avg_price) < 1e-6, "fills equal", key, ours.avg_price)
    if not scenario.loses_reports:
        require(not any(fill.inferred for fill in ours.fills), "fills equal", key, "inferred")
    if theirs.is_open and not stored.is_in_doubt:
        # A venue rejects a cancel for good if it names an ID that the broker has changed.
        is_renamed = any(name.startswith("BROKER") for name in theirs.chain)
        has_failed = is_renamed and audit.alerted[key]
        require(key not in audit.canceled or has_failed, "cancels stand", key)
        is_same = (ours.qty, ours.price) == (theirs.terms.qty, theirs.terms.price)
        # A person's verdict has no field for terms that the venue changed by itself.
        require(is_same or stored.resolution, "terms equal", key, ours.qty, ours.price)
