"""A replay in the terminal: the verdict, then findings, orders and sessions."""

import shutil
import textwrap
from itertools import groupby
from operator import attrgetter

import click

from fixsafe.cli._output import colored, print_table, show
from fixsafe.escaping import printable
from fixsafe.replay.findings import Finding
from fixsafe.replay.verdicts import Order
from fixsafe.replay.views import Step, Views

_ORDERS_MAX = 20
_FINDINGS_PER_KIND_MAX = 3
_COLORS = {"error": "red", "warning": "yellow", "info": "blue", "clean": "green"}


def print_replay(views: Views, show_all: bool) -> None:
    verdict = views.verdict()
    click.secho(verdict.headline, fg=_COLORS[verdict.level], bold=True)
    _paragraph(verdict.detail, "")
    for kind, group in groupby(views.replay.findings, attrgetter("kind")):
        findings = list(group)
        shown = findings if show_all else findings[:_FINDINGS_PER_KIND_MAX]
        for finding in shown:
            _print_finding(views, finding, with_evidence=show_all or finding.severity == "error")
        if rest := len(findings) - len(shown):
            click.echo(f"\n... and {rest:,} more {kind}; --all lists them.")
    _print_orders(views, show_all)
    click.echo()
    print_table(
        ("SESSION", "VERSION", "SENT", "RECEIVED", "LOGONS", "RESETS", "GAPS", "RESENT"),
        (
            (s.name, s.version, s.sent, s.received, s.logons, s.resets, s.gaps, s.resent)
            for s in views.sessions()
        ),
    )


def print_timelines(views: Views) -> None:
    for number, order in enumerate(views.worst_orders_first()):
        view, findings = views.order(order), views.findings_by_order.get(order.identity, [])
        if number:
            click.echo()
        click.echo(f"{click.style(show(_name(order)), bold=True)}: {show(_terms(order))}")
        click.echo(f"  {'status':<8} {colored(order.status)}")
        parts = (f"{p.order_id} ({p.status}, {p.filled_qty} filled)" for p in order.venue_orders)
        facts = {
            "reason": order.reason,
            "filled": order.filled_qty,
            "session": view.session,
            "key": order.key,
            "chain": len(order.chain) > 1 and " > ".join(order.chain),
            "OrderID": ", ".join(parts) or order.order_id,
        }
        for name, value in facts.items():
            if value:
                click.echo(f"  {name:<8} {show(value)}")
        for finding in findings:
            _print_finding(views, finding, with_evidence=False)
        click.echo()
        _print_steps(views.steps(order.refs, findings=findings))


def _print_finding(views: Views, finding: Finding, with_evidence: bool) -> None:
    view = views.finding(finding)
    label = click.style(f"{view.severity} {view.kind}", fg=_COLORS[view.severity], bold=True)
    repeats = f", and {view.count - 1:,} more like it" if view.count > 1 else ""
    click.echo(f"\n{label}  {printable(view.file)}:{view.line}{repeats}")
    _paragraph(view.message, "  ")
    if with_evidence:
        _print_steps(view.evidence, file=view.file)


def _print_steps(steps: list[Step], file: str | None = None) -> None:
    """The file and the day are named only when they change."""
    day = steps[0].time[:10] if file and steps[0].time else None
    width = max((len(str(step.line)) for step in steps), default=0)
    for step in steps:
        today, _, clock = (step.time or "").removesuffix("Z").partition("T")
        if (step.file, today) != (file, day or today):
            click.secho(f"  {printable(step.file)}, {today or 'no date'}", dim=True)
        file, day = step.file, today
        arrow = "->" if step.is_request else "<-"
        text = printable(f"{arrow} {step.title}  {step.summary}")
        place = click.style(f"line {step.line:<{width}}  {clock}", dim=True)
        click.echo(f"  {place}  {click.style(text, fg='red') if step.marks else text}")


def _print_orders(views: Views, show_all: bool) -> None:
    orders = views.worst_orders_first()
    shown = orders if show_all else orders[:_ORDERS_MAX]
    if not shown:
        return
    click.echo()
    print_table(
        ("CLORDID", "TIME", "ORDER", "FILLED", "STATUS", "NOTE"),
        (
            (
                _name(one),
                views.order(one).time,
                _terms(one),
                one.filled_qty,
                one.status,
                _note(views, one),
            )
            for one in shown
        ),
    )
    if rest := len(orders) - len(shown):
        click.echo(f"... and {rest:,} more; --all lists them, and --order ID shows one.")


def _name(order: Order) -> str | None:
    return order.cl_ord_id or order.key or order.order_id


def _terms(order: Order) -> str:
    return " ".join(filter(None, (order.side, order.qty, order.symbol)))


def _note(views: Views, order: Order) -> str:
    kinds = {finding.kind: None for finding in views.findings_by_order.get(order.identity, [])}
    unseen = "known from reports only" if order.refs and not order.sendings else ""
    return ", ".join(kinds) or textwrap.shorten(order.reason or unseen, 70, placeholder="...")


def _paragraph(text: str, indent: str) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100)
    for line in textwrap.wrap(
        printable(text), width - len(indent), break_long_words=False, break_on_hyphens=False
    ):
        click.echo(indent + line)
