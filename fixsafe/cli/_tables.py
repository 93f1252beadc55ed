"""Options that say how a broker's file is to be read."""

from typing import TYPE_CHECKING, Any

import click

from fixsafe.cli._options import Command

if TYPE_CHECKING:
    from fixsafe.books.tables import Conventions


def _column(text: str) -> tuple[str, str]:
    name, equals, heading = text.partition("=")
    if not equals:
        raise ValueError('write it as NAME=HEADING, such as qty="Shares Done"')
    return name.strip().lower(), heading.strip()


def table_options(command: Command) -> Command:
    column = click.option(
        "--column",
        "columns",
        type=_column,
        multiple=True,
        metavar="NAME=HEADING",
        help="A column's heading, if it is unusual; with none, do without it. May be repeated.",
    )
    decimal = click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, if the file does not show it.",
    )
    dates = click.option(
        "--dates",
        type=click.Choice(["dmy", "mdy"]),
        help="Day or month first, if the file does not show it.",
    )
    sheet = click.option("--sheet", metavar="NAME", help="The sheet, if several fit.")
    return column(decimal(dates(sheet(command))))


def conventions(columns: list[tuple[str, str]], **others: Any) -> "Conventions":
    from fixsafe.books.tables import Conventions

    return Conventions(dict(columns), **others)
