"""`fixsafe store`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import config_option, json_option, load, moment, read_store
from fixsafe.cli._output import note, print_json, show
from fixsafe.escaping import printable

if TYPE_CHECKING:
    from fixsafe.store.admin.verify import Contents

_PATH = click.Path(path_type=Path)


@click.group()
def store() -> None:
    """Back up, verify, restore, export and archive the store.

    All but restore also work while the gateway runs.

    \b
    Example:
      fixsafe store verify
    """


@store.command()
@click.argument("path", type=_PATH)
@config_option
@json_option
def backup(path: Path, config_path: Path, as_json: bool) -> None:
    """Write a verified copy of the store to a new file.

    \b
    Example:
      fixsafe store backup /backups/fixsafe-2030-01-31.mdb
    """
    from fixsafe.store.admin.backup import back_up

    contents = back_up(load(config_path).data_dir, path)
    if as_json:
        print_json(contents)
    else:
        click.echo(f"Wrote {show(path)}: {_describe(contents)}.")


@store.command()
@click.argument("path", type=_PATH, required=False)
@config_option
@json_option
def verify(path: Path | None, config_path: Path, as_json: bool) -> None:
    """Check the store, or the backup or data directory at PATH.

    It checks the file's pages and each entry, rebuilds the indexes from the journal and compares
    them. Damage gives exit status 1. It works on a copy in TMPDIR.

    \b
    Example:
      fixsafe store verify
      fixsafe store verify /backups/fixsafe-2030-01-31.mdb
    """
    from msgspec.structs import asdict

    from fixsafe.store.admin import backup as copies
    from fixsafe.store.tables import Damaged

    path = path or load(config_path).data_dir
    try:
        contents = copies.verify(path)
    except Damaged as damage:
        if as_json:
            print_json({"ok": False, "damage": damage.place})
        else:
            click.echo(printable(f"{path} is damaged: {damage.place}."))
        note("Keep the file. `fixsafe store reindex` mends indexes; else `fixsafe store restore`.")
        raise SystemExit(1) from None
    if as_json:
        print_json({"ok": True, **asdict(contents)})
    else:
        click.echo(f"{show(path)} is sound: {_describe(contents)}.")


@store.command()
@config_option
@json_option
def reindex(config_path: Path, as_json: bool) -> None:
    """Write the store anew from its journal, which mends any damage to the indexes.

    Nothing is lost. The gateway must be down, and the disk needs room for a second store.

    \b
    Example:
      fixsafe store reindex
    """
    from fixsafe.store.admin.verify import reindex

    contents = reindex(load(config_path).data_dir)
    if as_json:
        print_json(contents)
    else:
        click.echo(f"Rebuilt the indexes: {_describe(contents)}.")


@store.command()
@click.argument("path", type=_PATH)
@config_option
@json_option
def restore(path: Path, config_path: Path, as_json: bool) -> None:
    """Make the store from a backup. It never overwrites a store.

    The backup knows no later key. So the gateway starts halted, with its unfinished orders in
    doubt, and never sends them.

    \b
    Example:
      fixsafe store restore /backups/fixsafe-2030-01-31.mdb
    """
    from msgspec.structs import asdict

    from fixsafe.gateway import offline

    restored = offline.restore(path, load(config_path).data_dir)
    if as_json:
        print_json({**asdict(restored.contents), "in_doubt": restored.in_doubt})
    else:
        click.echo(f"Restored {_describe(restored.contents)}.")
        click.echo(f"Trading is halted. Orders in doubt: {restored.in_doubt:,}.")
    note("A key first used after that commit is unknown here, and would place its order again.")
    note("Check with the venue and stop callers from repeating such keys before `fixsafe resume`.")


@store.command()
@click.argument("kind", type=click.Choice(["orders", "fills"]), default="orders")
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "jsonl"]),
    default="csv",
    help="CSV (the default) or JSON Lines.",
)
@click.option("--session", metavar="NAME", help="Only this session's.")
@config_option
def export(kind: str, form: str, session: str | None, config_path: Path) -> None:
    """Print all orders (the default) or all fills, one in each row.

    In CSV, text that a spreadsheet would take for a formula, a number or a date begins with an
    apostrophe. JSON Lines has each value as it is.

    \b
    Example:
      fixsafe store export fills --format csv
    """
    from fixsafe.store.admin.export import COLUMNS, as_csv, as_json_lines, pages

    with read_store(load(config_path)) as reader:
        heading = as_csv([list(COLUMNS[kind])])
        for rows in pages(reader, kind, session):
            text = heading + as_csv(rows) if form == "csv" else as_json_lines(kind, rows)
            click.echo(text.encode(), nl=False)
            heading = ""


@store.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option(
    "--before",
    type=moment,
    required=True,
    metavar="WHEN",
    help="An age such as 30d, or an ISO time (UTC unless it says otherwise).",
)
@config_option
@json_option
def archive(folder: Path, before: datetime, config_path: Path, as_json: bool) -> None:
    """Move old FIX messages to gzip logs in DIR, which `fixsafe replay` reads.

    Every key, order, fill and event stays. The file does not shrink: its freed pages are used
    again.

    \b
    Example:
      fixsafe store archive --before 30d /backups/messages
    """
    from fixsafe.store.admin import archive as archiving

    done = archiving.archive(load(config_path).data_dir, before.timestamp(), folder)
    if as_json:
        print_json(done)
        return
    for file in done.files:
        click.echo(f"Wrote {show(file)}")
    click.echo(f"Messages archived from before {show(before)}: {done.messages:,}.")


def _describe(contents: "Contents") -> str:
    counts = f"orders {contents.orders:,}, events {contents.events:,}"
    return f"{counts}, messages {contents.messages:,}, last commit {show(contents.last_commit)}"
