"""`fixsafe reconcile`."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from math import inf, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import click

from fixsafe.cli._options import (
    FILE,
    common_options,
    config_path,
    load,
    moment,
    read_store,
    time_zone,
)
from fixsafe.cli._output import note, print_table, show, wants_json
from fixsafe.cli._tables import conventions, table_options
from fixsafe.escaping import printable
from fixsafe.orders import views

if TYPE_CHECKING:
    from fixsafe.books.doubts import ProposedResolution
    from fixsafe.books.reconciling import Break, Reconciliation

_SHOWN_MAX = 1000
_HEADINGS = "BREAK IN TIME SYMBOL SIDE QTY PRICE FEES ACCOUNT EXECID ORDER"


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--since",
    type=moment,
    metavar="WHEN",
    help="The period's start: an age such as 2h, or an ISO time (UTC unless it says otherwise).",
)
@click.option("--until", type=moment, metavar="WHEN", help="The period's end, likewise.")
@click.option("--session", metavar="NAME", help="Only this session's fills.")
@click.option("--account", help="Leave out the fills of other accounts.")
@click.option(
    "--zone", type=time_zone, metavar="ZONE", help="The zone of the file's dates and times."
)
@table_options
@common_options
def reconcile(
    file: Path,
    since: datetime | None,
    until: datetime | None,
    session: str | None,
    account: str | None,
    zone: ZoneInfo | None,
    **reading: Any,
) -> None:
    """Hold our fills against a broker's trade file (CSV or xlsx) or a FIX log.

    It lists each break with both sides, and exits with 1 if there is one. It changes nothing, and
    works whether the gateway is up or down.

    \b
    Example:
      fixsafe reconcile trades.csv
      fixsafe reconcile trades.xlsx --column qty="Shares Done" --zone America/New_York
    """
    from fixsafe.books.reconciling import Coverage
    from fixsafe.books.run import reconcile_file

    first, last = since.timestamp() if since else -inf, until.timestamp() if until else inf
    if first >= last:
        raise click.UsageError("--until must be later than --since. A date alone is its midnight.")
    config, coverage = load(), Coverage(first, last, session, account, zone)
    with read_store(config) as reader:
        result, proposals = reconcile_file(file, conventions(**reading), coverage, config, reader)
    doubts = [
        {"key": one.key, "command": _command(one, file), "caution": one.caution}
        for one in proposals
    ]
    (_print_json if wants_json() else _print_text)(result, doubts)
    if any(result.breaks()):
        raise SystemExit(1)


def _command(proposal: "ProposedResolution", file: Path) -> str:
    words = [*proposal.options, "--note", printable(f"As in {file.name}")]
    if config_path() != Path("fixsafe.toml"):
        words += ["--config", str(config_path())]
    words = [*words, "--", proposal.key] if proposal.key[0] == "-" else [proposal.key, *words]
    return shlex.join(["fixsafe", "order", "resolve", *words])


def _period(result: "Reconciliation") -> list[datetime | None]:
    return [views.moment(at) if isfinite(at) else None for at in result.period]


def _print_json(result: "Reconciliation", doubts: list[dict[str, Any]]) -> None:
    """A thousand breaks at a time, as there may be millions."""

    def inside(value: object) -> str:
        return json.dumps(json.loads(views.to_json(value)))[1:-1]

    click.echo(f'{{"matched": {result.matched}, "breaks": [', nl=False)
    breaks, comma = result.breaks(), ""
    while some := list(islice(breaks, 1000)):
        click.echo(comma + inside(some), nl=False)
        comma = ", "
    since, until = _period(result)
    rest = {"in_doubt": doubts, "since": since, "until": until, "notes": result.notes}
    click.echo(f"], {inside(rest)}}}")


def _print_text(result: "Reconciliation", doubts: list[dict[str, Any]]) -> None:
    kinds = Counter(one.kind for one in result.breaks())
    if kinds:
        shown = islice(result.breaks(), _SHOWN_MAX)
        print_table(_HEADINGS.split(), (line for one in shown for line in _lines(one)))
        click.echo()
    for one in doubts:
        click.echo(
            printable(f"{one['key']} is in doubt. {one['caution'] or 'The file settles it.'}")
        )
        click.echo(printable(f"  {one['command']}") + "\n")
    since, until = map(show, _period(result))
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    click.echo(f"From {since} to {until}: {result.matched:,} matched, {counts or 'no break'}.")
    if kinds.total() > _SHOWN_MAX:
        note(f"These are the first {_SHOWN_MAX:,} breaks; --json has all.")
    for text in result.notes:
        note(text)


def _lines(one: "Break") -> Iterator[tuple[object, ...]]:
    kind = f"{one.kind}: {', '.join(one.fields)}" if one.fields else one.kind
    for side in filter(None, (one.here, one.there)):
        place = f"row {side.row}" if side.row else "store"
        yield (
            kind,
            place if side.count == 1 else f"{place} (sum of {side.count})",
            *(side.at, side.symbol, side.side, side.qty, side.price, side.fees, side.account),
            side.exec_id,
            side.key or side.cl_ord_id or side.order_id,
        )
        kind = ""
