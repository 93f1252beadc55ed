"""Journal entries as the events that callers read."""

from fixsafe.orders.report import Report
from fixsafe.orders.views import Event, moment, view_summary, view_trade
from fixsafe.store.entries import Entry, ForeignEntry, HaltEntry, OrderEntry, SessionEntry


def view_event(entry: Entry) -> Event:
    at = moment(entry.at)
    match entry:
        case OrderEntry(change=change):
            return Event(
                entry.event,
                at,
                "order",
                change.order.session,
                "; ".join(note.text for note in change.notes),
                alert=any(note.level == "alert" for note in change.notes),
                key=change.order.key,
                order=view_summary(change.order),
                trades=[view_trade(execution) for execution in change.executions],
            )
        case SessionEntry():
            text, alert = entry.text, entry.alert
            return Event(entry.event, at, "session", entry.session, text, alert, state=entry.state)
        case ForeignEntry():
            text = describe_foreign(entry.report)
            return Event(entry.event, at, "foreign", entry.session, text, alert=False)
        case HaltEntry():
            halted = entry.halt is not None
            return Event(entry.event, at, "halt", None, entry.text, alert=halted, halted=halted)
    raise TypeError(f"a {type(entry).__name__} is no event")


def describe_foreign(report: Report) -> str:
    facts = {
        "ClOrdID": report.cl_ord_id,
        "OrderID": report.order_id,
        "symbol": report.symbol,
        "side": report.side,
        "qty": report.qty,
        "filled": report.cum_qty,
    }
    given = ", ".join(f"{name} {value}"[:300] for name, value in facts.items() if value is not None)
    return f"an order that fixsafe did not send is {report.state}: {given} ({report.evidence})"
