"""Checkers that compare the store with the venue's book, once the faults have stopped."""

from collections import Counter, defaultdict

from fixsafe.orders.views import view_order
from tools.simulation.violation import require

_STATUS_AT_VENUE = {"done_for_day": "expired"}
_NEVER_LIVED = ("not_placed", "rejected")


def check_cancels(audit, venue):
    for theirs in venue.orders:
        key = audit.key_of(theirs)
        require(not (theirs.is_open and key in audit.canceled), "cancels stand", key)


def reckon(scenario, audit, host, venue):
    """Returns how many orders ended in each status."""
    reader = host.store.reader
    one_day = not (scenario.meets_midnight or host.lost_track_of_time)
    at_venue = defaultdict(list)
    for theirs in venue.orders:
        at_venue[audit.key_of(theirs)].append(theirs)
        for cl_ord_id in theirs.chain:
            require(
                cl_ord_id not in audit.denied, "no false verdict", audit.key_of(theirs), cl_ord_id
            )
    for key, orders in at_venue.items():
        require(len(orders) == 1, "never twice", key)
        require(key in audit.placed, "never lost", key)
    if "garbled" not in scenario.faults:
        require(not venue.violations, "nothing forbidden", *venue.violations[:3])
    statuses, net = Counter(), Counter()
    for key in sorted(audit.placed):
        stored = reader.by_key(key)
        require(stored, "never lost", key)
        ours = view_order(stored)
        theirs = at_venue[key][0] if at_venue[key] else None
        _check_settled(scenario, reader, ours, theirs, one_day)
        # A person can look before a slow order arrives, and only its report corrects them.
        too_soon = stored.resolution and ours.status == "not_placed" and scenario.loses_reports
        if ours.status != "in_doubt" and not too_soon:
            _check_agreement(scenario, audit, ours, theirs)
        require(ours.filled_qty <= (theirs.filled_qty if theirs else 0), "fills equal", key)
        require(ours.filled_qty == sum(fill.qty for fill in ours.fills), "fills equal", key)
        statuses[str(ours.status)] += 1
        net[ours.account] += ours.filled_qty if ours.side == "buy" else -ours.filled_qty
    held = Counter({position.account: position.net_qty for position in reader.positions()})
    require(held == net, "positions equal", held, net)
    return statuses


def _hears_everything(scenario):
    return not scenario.loses_reports


def _check_settled(scenario, reader, ours, theirs, one_day):
    """Doubt may remain only where the rules have no evidence to go by."""
    key, lookup = ours.key, scenario.lookup
    require(ours.status not in ("queued", "sent"), "settles", key, ours.status)
    in_doubt = ours.status == "in_doubt" or any(link.status == "in_doubt" for link in ours.chain)
    can_be_seen = (lookup == "all" and one_day) or (lookup != "none" and theirs and theirs.is_open)
    # A message lost in mid-connection, or a venue that miscounts, leaves no sequence proof.
    has_proof = not {"garbled", "venue forgets what it read"} & set(scenario.faults)
    has_proof = has_proof and scenario.facts.get("sequence_proof", True)
    # A late answer to an old sending, or to an unlabelled question, can seem to answer a new one.
    if in_doubt and "late" in scenario.faults:
        voided = any("proof is void" in step.text for step in reader.story(key))
        has_proof = has_proof and not voided and scenario.session["profile"] != "fix42"
    if in_doubt and (can_be_seen or (_hears_everything(scenario) and has_proof)):
        require(False, "settles", key, ours.reason)
    may_have_grown = any(link.status == "in_doubt" for link in ours.chain[1:])
    if ours.status == "in_doubt" and _hears_everything(scenario) and not may_have_grown:
        require(theirs is None, "settles", key, ours.reason)


def _check_agreement(scenario, audit, ours, theirs):
    key = ours.key
    if theirs is None:
        never_left = ours.status == "canceled" and ours.cl_ord_id is None
        require(ours.status in _NEVER_LIVED or never_left, "states equal", key, ours.status)
        return
    require(ours.status not in _NEVER_LIVED, "no false verdict", key)
    if scenario.lookup == "none" and not _hears_everything(scenario):
        return  # what was missed can never be learned
    status = _STATUS_AT_VENUE.get(theirs.state, theirs.state)
    is_ioc_rest = (theirs.terms.tif, status, ours.status) == ("ioc", "canceled", "expired")
    if is_ioc_rest and scenario.rules.venue == "coinbase-exchange":  # its word for that
        status = "expired"
    require(ours.status == status, "states equal", key, ours.status, status)
    require(ours.filled_qty == theirs.filled_qty, "fills equal", key)
    require(not (theirs.is_open and key in audit.canceled), "cancels stand", key)
    if theirs.is_open:
        terms = (theirs.cl_ord_id, theirs.terms.qty, theirs.terms.price)
        require((ours.cl_ord_id, ours.qty, ours.price) == terms, "chains are right", key)
    if _hears_everything(scenario):
        fills = [sorted((fill.qty, fill.price) for fill in side.fills) for side in (ours, theirs)]
        require(fills[0] == fills[1], "fills equal", key, *fills)
