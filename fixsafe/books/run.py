"""A whole reconciliation, from a path and a store to the result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from fixsafe.books.doubts import ProposedResolution, names_of, propose
from fixsafe.books.logs import read_log
from fixsafe.books.reconciling import Coverage, Reconciliation
from fixsafe.books.sheets import NoTable
from fixsafe.books.tables import Conventions
from fixsafe.books.trades import read_trades
from fixsafe.config.settings import Config, FixConfig
from fixsafe.errors import InvalidRequest
from fixsafe.orders.sightings import shown_id
from fixsafe.orders.views import Order, view_order
from fixsafe.store.reader import Reader

_PAGES_MAPPED = 10


def reconcile_file(
    path: Path, given: Conventions, coverage: Coverage, config: Config, reader: Reader
) -> tuple[Reconciliation, list[ProposedResolution]]:
    sessions = frozenset({*config.sessions, *reader.summary.sessions})
    if coverage.session not in (None, *sessions):
        raise InvalidRequest(f"--session: use one of {', '.join(sorted(sessions))}")
    renamed = reader.summary.manager.renamed
    former = [old for old, new in renamed.items() if new == coverage.session]
    coverage = replace(coverage, former_names=former)
    in_doubt = [
        view_order(order)
        for order in reader.live_orders()
        if order.is_in_doubt and coverage.has(order.session, order.params.account)
    ]
    try:
        statement = read_trades(path, given, coverage.zone, sessions)
    except NoTable:
        by_comp_ids: dict[frozenset[str | None], FixConfig] = {
            frozenset((one.settings.sender_comp_id, one.settings.target_comp_id)): one
            for one in config.sessions.values()
            if isinstance(one, FixConfig)
        }
        if not (log := read_log(path, by_comp_ids, set().union(*map(names_of, in_doubt)))):
            raise
        statement = log
    result = Reconciliation(statement, coverage)
    for order in _orders(reader):
        result.take(order, partial(_aliases, reader))
    result.close()
    return result, propose(in_doubt, result)


def _aliases(reader: Reader, key: str) -> dict[str, list[str]]:
    """By each fill's ExecID, those of its corrections and its drop copy, the latest first."""
    order, found = reader.by_key(key), defaultdict(list)
    assert order
    for exec_id, place in reversed(order.fills.places.items()):
        if place is not None and (own := order.fills.lots[place].exec_id) != exec_id:
            found[shown_id(own) or ""].append(shown_id(exec_id) or "")
    return found


def _orders(reader: Reader) -> Iterator[Order]:
    for count, orders in enumerate(reader.pages(), 1):
        yield from orders
        if count % _PAGES_MAPPED == 0:
            reader.reopen()  # what has been read of the store counts as our memory until then
