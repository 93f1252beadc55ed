"""A whole reconciliation, from a path and a store to the result."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fixsafe.books.doubts import ProposedResolution, names_of, propose
from fixsafe.books.logs import read_log
from fixsafe.books.reconciling import Reconciliation, Selection
from fixsafe.books.sheets import NoTable
from fixsafe.books.tables import Conventions
from fixsafe.books.trades import read_trades
from fixsafe.config.settings import Config, FixConfig
from fixsafe.errors import InvalidRequest
from fixsafe.orders.sightings import shown_id
from fixsafe.orders.views import Order, view_order
from fixsafe.store.reader import PAGE_MAX, Reader

_PAGES_MAPPED = 10


def reconcile_file(
    path: Path, given: Conventions, selection: Selection, config: Config, reader: Reader
) -> tuple[Reconciliation, list[ProposedResolution]]:
    sessions = frozenset({*config.sessions, *reader.summary.sessions})
    if selection.session not in (None, *sessions):
        raise InvalidRequest(f"--session: use one of {', '.join(sorted(sessions))}")
    in_doubt = [
        view_order(order)
        for order in reader.live_orders()
        if order.is_in_doubt and selection.has(order.session, order.params.account)
    ]
    try:
        statement = read_trades(path, given, selection.zone, sessions)
    except NoTable:
        by_comp_ids: dict[frozenset[str | None], FixConfig] = {
            frozenset((one.settings.sender_comp_id, one.settings.target_comp_id)): one
            for one in config.sessions.values()
            if isinstance(one, FixConfig)
        }
        if not (log := read_log(path, by_comp_ids, set().union(*map(names_of, in_doubt)))):
            raise
        statement = log
    result = Reconciliation(statement, selection)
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
    """No transaction stays open for long, so a running gateway can use its pages again."""
    after, pages = None, 0
    while True:
        page = reader.page(limit=PAGE_MAX, after=after)
        yield from page.orders
        if (after := page.next) is None:
            return
        if (pages := pages + 1) % _PAGES_MAPPED == 0:
            reader.reopen()  # what has been read of the store counts as our memory until then
