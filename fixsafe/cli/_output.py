"""Printing. All text passes `printable`, as any of it may have come from a venue."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import NoReturn

import click

from fixsafe.escaping import printable

_COLORS = {
    **dict.fromkeys(("filled", "ready", "accepted"), "green"),
    **dict.fromkeys(("in_doubt", "recovering", "recovery"), "yellow"),
    **dict.fromkeys(("rejected", "not_placed", "stopped", "alert"), "red"),
}
_COLORED_COLUMNS = ("STATUS", "STATE", "LEVEL")


def show(value: object) -> str:
    match value:
        case None:
            return "-"
        case Decimal():
            return format(value, "f")
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
    return printable(str(value))


def colored(word: str) -> str:
    color = _COLORS.get(word)
    return click.style(word, fg=color) if color else word


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def fail(problem: object, status: int) -> NoReturn:
    note(f"Error: {problem}")
    raise SystemExit(status)


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def print_json(value: object) -> None:
    from fixsafe.orders.views import to_json

    # Written as ASCII, so that no control character in it reaches a terminal.
    click.echo(json.dumps(json.loads(to_json(value))))


def print_result(value: object, *lines: str) -> None:
    """The value with --json, or else the lines."""
    if wants_json():
        print_json(value)
    else:
        click.echo("".join(f"{printable(line)}\n" for line in lines), nl=False)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = ""
) -> None:
    """One line for each row, however narrow the terminal: IDs stay whole, and grep works."""
    from rich.cells import cell_len

    lines = [list(headings), *([show(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            (colored(cell) if heading in _COLORED_COLUMNS else cell)
            + " " * (width - cell_len(cell))
            for heading, cell, width in zip(headings, line, widths, strict=True)
        )
        click.secho(indent + "  ".join(cells).rstrip(), bold=line is lines[0] or None)
