"""`fixsafe replay`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import FILE, json_option, moment
from fixsafe.cli._output import note, wants_json
from fixsafe.errors import InvalidRequest, NotFound

if TYPE_CHECKING:
    from fixsafe.replay.run import Progress, Replay

_QUIET_SECONDS = 0.5  # shorter work shows no progress bar


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option(
    "--profile",
    metavar="NAME",
    default="fix44",
    help="The venue's profile, by name or path, which says what its rejects mean. Default: fix44.",
)
@click.option("--order", metavar="ID", help="One order's timeline, by its key or any ID in it.")
@click.option(
    "--session",
    metavar="NAME",
    help="Only this session: a CompID, SENDER->TARGET, or a FIX client's name.",
)
@click.option(
    "--since",
    type=moment,
    metavar="WHEN",
    help="Only from then on: a duration such as 10m, or an ISO time (UTC unless it says so).",
)
@click.option("--until", type=moment, metavar="WHEN", help="Only up to then.")
@click.option("--all", "show_all", is_flag=True, help="List every finding and order.")
@click.option(
    "--html",
    type=FILE,
    metavar="FILE",
    help="Also write a self-contained page.",
)
@click.option("--check", is_flag=True, help="Exit with 1 if a finding that is shown is an error.")
@json_option
def replay(
    paths: tuple[str, ...],
    profile: str,
    order: str | None,
    session: str | None,
    since: datetime | None,
    until: datetime | None,
    show_all: bool,
    html: Path | None,
    check: bool,
) -> None:
    """Say what happened to each order in any engine's FIX logs.

    A PATH is a log, which may be compressed, an archive or folder of logs, a gateway's data
    directory, or - for standard input.

    \b
    Example:
      fixsafe replay logs/ --html report.html
    """
    from fixsafe.cli._verdict import print_replay, print_timelines
    from fixsafe.replay import run
    from fixsafe.replay.findings import Scope
    from fixsafe.replay.views import Views

    if not paths and sys.stdin.isatty():
        raise click.UsageError("Give a log, a folder or a data directory, or pipe a log in.")
    scope = Scope(
        session, since.timestamp() if since else -inf, until.timestamp() if until else inf, order
    )
    if scope.since > scope.until:
        raise click.UsageError("--since is later than --until.")
    with ExitStack() as stack:
        with _progress_bar() as progress:
            result = stack.enter_context(run.replay(paths or ["-"], scope, progress, profile))
        for source in result.sources:
            if source.is_skipped:
                note(f"Skipped {source.name}: it has no whole FIX message.")
        if order is not None and not (result.orders or result.other_orders or result.client_orders):
            unread = " in what could be read" if result.has_errors else ""
            raise NotFound(f"no order has the ID {order}{unread}; --all lists the orders")
        views = Views(result)
        if html:
            _write_page(result, html)
        if wants_json():
            sys.stdout.writelines(views.json_pieces(with_timelines=order is not None))
        elif order is not None:
            print_timelines(views)
        else:
            print_replay(views, show_all)
    if check and result.has_errors:
        raise SystemExit(1)


def _write_page(result: "Replay", path: Path) -> None:
    from fixsafe.replay.page import render_page

    # `--html *.log` would otherwise replace the first log with the page.
    try:
        if path.is_file() and path.suffix.lower() not in (".html", ".htm") and path.stat().st_size:
            raise InvalidRequest(f"--html: {path} exists and is no .html file; give another name")
        path.write_text(render_page(result), encoding="utf-8")
    except OSError as error:
        raise InvalidRequest(f"--html: cannot write {path}: {error.strerror}") from None
    note(f"Wrote {path}.")


@contextmanager
def _progress_bar() -> "Iterator[Progress]":
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(console=Console(stderr=True), transient=True)
    tasks: dict[str, progress.TaskID] = {}
    started = bar.get_time()

    def advance(stage: str, count: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bar.add_task(stage, total=total or None)
        bar.advance(tasks[stage], count)
        if bar.get_time() - started > _QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()
