"""A replay in the terminal: the verdict, then findings, orders and sessions."""

import shutil
import textwrap
from itertools import groupby
from operator import attrgetter, itemgetter

import click

from fixsafe.cli._output import colored, print_table, show
from fixsafe.escaping import printable
from fixsafe.replay.findings import ReplayFinding
from fixsafe.replay.verdicts import ReplayedOrder
from fixsafe.replay.views import TimelineStep, Views, iso

_ORDERS_MAX = 20
_FINDINGS_PER_KIND_MAX = 3
_COLORS = {"error": "red", "warning": "yellow", "info": "blue", "clean": "green"}


def _print_verdict(views: Views) -> None:
    verdict = views.verdict()
    click.secho(verdict.headline, fg=_COLORS[verdict.level], bold=True)
    _paragraph(verdict.detail, "")
    _paragraph(verdict.skipped or "", "")
    _paragraph(verdict.shown or "", "")


def print_replay(views: Views, show_all: bool) -> None:
    _print_verdict(views)
    for kind, group in groupby(views.replay.findings, attrgetter("kind")):
        findings = list(group)
        in_full = len(findings) if show_all else _FINDINGS_PER_KIND_MAX
        is_urgent = findings[0].needs_action
        for finding in findings[:in_full]:
            _print_finding(views, finding, with_evidence=show_all or is_urgent)
        rest = findings[in_full:]
        for finding in rest if is_urgent else ():
            _print_finding(views, finding, with_evidence=False)
        if rest and is_urgent:
            click.echo(f"\n--all adds the messages of the last {len(rest):,} {kind}.")
        elif rest:
            click.echo(f"\n... and {len(rest):,} more {kind}; --all lists them.")
    _print_orders(views, show_all)
    click.echo()
    counts = ("sent", "received", "logons", "resets", "gaps", "resent")
    rows = map(itemgetter("name", "version", *counts), views.sessions())
    print_table(("SESSION", "VERSION", *map(str.upper, counts)), rows)


def print_timelines(views: Views) -> None:
    _print_verdict(views)
    for finding in views.replay.findings:
        if not finding.orders:
            _print_finding(views, finding, with_evidence=False)
    for order in views.worst_orders_first():
        click.echo()
        click.echo(f"{click.style(show(_name(order)), bold=True)}: {show(_terms(order))}")
        click.echo(f"  {'status':<8} {colored(order.status)}")
        parts = (f"{p.order_id} ({p.status}, {p.filled_qty} filled)" for p in order.venue_orders)
        facts = {
            "reason": order.reason,
            "filled": order.filled_qty,
            "session": order.session_name,
            "key": order.key,
            "chain": len(order.chain) > 1 and " > ".join(order.chain),
            "OrderID": ", ".join(parts) or order.order_id,
        }
        for name, value in facts.items():
            if value:
                click.echo(f"  {name:<8} {show(value)}")
        for finding in order.findings:
            _print_finding(views, finding, with_evidence=False)
        click.echo()
        _print_steps(views.steps(order.refs, order.findings))


def _print_finding(views: Views, finding: ReplayFinding, with_evidence: bool) -> None:
    source, line = finding.places[0]
    file, severity = views.files[source], finding.severity
    label = click.style(f"{severity} {finding.kind}", fg=_COLORS[severity], bold=True)
    repeats = f", and {finding.count - 1:,} more like it" if finding.count > 1 else ""
    click.echo(f"\n{label}  {printable(file)}{f':{line}' if line else ''}{repeats}")
    _paragraph(finding.message, "  ")
    if with_evidence and finding.evidence:
        _print_steps(views.steps(finding.evidence, [finding]), file)
        if finding.left_out:
            click.echo(f"  ... and {finding.left_out:,} more between these; --order ID shows all.")


def _print_steps(steps: list[TimelineStep], file: str | None = None) -> None:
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
    if not orders:
        return
    urgent = sum(order.needs_action for order in orders)
    shown = orders if show_all else orders[: max(_ORDERS_MAX, urgent)]
    rows = (
        (_name(one), iso(one.time), _terms(one), one.filled_qty, one.status, _note(one))
        for one in shown
    )
    click.echo()
    print_table(("CLORDID", "TIME", "ORDER", "FILLED", "STATUS", "NOTE"), rows)
    if rest := len(orders) - len(shown):
        click.echo(f"... and {rest:,} more; --all lists them, and --order ID shows one.")


def _name(order: ReplayedOrder) -> str | None:
    return order.cl_ord_id or order.key or order.order_id


def _terms(order: ReplayedOrder) -> str:
    return " ".join(filter(None, (order.side, order.qty, order.symbol)))


def _note(order: ReplayedOrder) -> str:
    kinds = {finding.kind: None for finding in order.findings}
    unseen = "known from reports only" if order.refs and not order.sendings else ""
    return ", ".join(kinds) or textwrap.shorten(order.reason or unseen, 70, placeholder="...")


def _paragraph(text: str, indent: str) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100)
    for line in textwrap.wrap(
        printable(text), width - len(indent), break_long_words=False, break_on_hyphens=False
    ):
        click.echo(indent + line)
