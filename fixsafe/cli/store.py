"""`fixsafe store`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict

from fixsafe.cli._options import (
    common_options,
    config_option,
    load,
    moment,
    read_store,
    refuse_orderless,
    selection_fields,
    selection_options,
)
from fixsafe.cli._output import note, print_result, show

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
@common_options
def backup(path: Path) -> None:
    """Write a verified copy of the store to a new file.

    \b
    Example:
      fixsafe store backup /backups/fixsafe-2030-01-31.mdb
    """
    from fixsafe.store.admin.backup import back_up

    contents = back_up(load().data_dir, path)
    print_result(contents, f"Wrote {path}: {_describe(contents)}.")


@store.command()
@click.argument("path", type=_PATH, required=False)
@common_options
def verify(path: Path | None) -> None:
    """Check the store, or the backup or data directory at PATH.

    It checks the file's pages and each entry, rebuilds the indexes from the journal and compares
    them. Damage gives exit status 1. It works on a copy in TMPDIR.

    \b
    Example:
      fixsafe store verify
      fixsafe store verify /backups/fixsafe-2030-01-31.mdb
    """
    from fixsafe.store.admin import backup as copies
    from fixsafe.store.tables import Damaged

    path = path or load().data_dir
    try:
        contents = copies.verify(path)
    except Damaged as damage:
        print_result({"ok": False, "damage": damage.place}, f"{path} is damaged: {damage.place}.")
        note("Keep the file. `fixsafe store reindex` mends indexes; else `fixsafe store restore`.")
        raise SystemExit(1) from None
    print_result({"ok": True, **asdict(contents)}, f"{path} is sound: {_describe(contents)}.")


@store.command()
@common_options
def reindex() -> None:
    """Write the store anew from its journal, which mends any damage to the indexes.

    Nothing is lost. The gateway must be down, and the disk needs room for a second store.

    \b
    Example:
      fixsafe store reindex
    """
    from fixsafe.store.admin.verify import reindex

    contents = reindex(load().data_dir)
    print_result(contents, f"Rebuilt the indexes: {_describe(contents)}.")


@store.command()
@click.argument("path", type=_PATH)
@common_options
def restore(path: Path) -> None:
    """Make the store from a backup. It never overwrites a store.

    The backup knows no later key. So the gateway starts halted, with its unfinished orders in
    doubt, and never sends them.

    \b
    Example:
      fixsafe store restore /backups/fixsafe-2030-01-31.mdb
    """
    from fixsafe.gateway import offline

    restored = offline.restore(path, load().data_dir)
    print_result(
        {**asdict(restored.contents), "in_doubt": restored.in_doubt},
        f"Restored {_describe(restored.contents)}.",
        f"Trading is halted. Orders in doubt: {restored.in_doubt:,}.",
    )
    note("A key first used after that commit is unknown here, and would place its order again.")
    note("Check with the venue and stop callers from repeating such keys before `fixsafe resume`.")


@store.command()
@click.argument(
    "kind", type=click.Choice(["orders", "fills", "fees", "legs", "adjustments"]), default="orders"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "raw-csv", "jsonl"]),
    default="csv",
    help="csv (the default) is for spreadsheets. The others are for programs.",
)
@selection_options
@config_option
def export(kind: str, form: str, **typed: Any) -> None:
    """Print orders (the default), fills, fees, leg fills or adjustments, one in each row.

    In csv, text that a spreadsheet would run or change begins with an apostrophe. raw-csv and jsonl
    have each ID as it is.

    \b
    Example:
      fixsafe store export fills --format csv
      fixsafe store export fees --since 2030-01-01 --until 2030-02-01 --zone America/New_York
    """
    from fixsafe.orders.selection import parse_selection
    from fixsafe.store.admin.export import COLUMNS, as_csv, as_json_lines, pages

    selection, config = parse_selection(selection_fields(**typed)), load()
    refuse_orderless(config, typed["session"])
    with read_store(config) as reader:
        heading = "" if form == "jsonl" else as_csv([{name: name for name in COLUMNS[kind]}])
        for rows in pages(reader, kind, selection):
            text = as_json_lines(rows) if form == "jsonl" else as_csv(rows, form == "raw-csv")
            click.echo((heading + text).encode(), nl=False)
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
@common_options
def archive(folder: Path, before: datetime) -> None:
    """Move old FIX messages to gzip logs in DIR, which `fixsafe replay` reads.

    Every key, order, fill and event stays. The file does not shrink: its freed pages are used
    again.

    \b
    Example:
      fixsafe store archive --before 30d /backups/messages
    """
    from fixsafe.store.admin import archive as archiving

    config = load()
    done = archiving.archive(config.data_dir, before.timestamp(), folder)
    if config.cluster:
        import asyncio

        from fixsafe.cluster.admin import free_archived

        asyncio.run(free_archived(config))
    total = f"Messages archived from before {show(before)}: {done.messages:,}."
    print_result(done, *(f"Wrote {file}" for file in done.files), total)


def _describe(contents: "Contents") -> str:
    counts = f"orders {contents.orders:,}, events {contents.events:,}"
    return f"{counts}, messages {contents.messages:,}, last commit {show(contents.last_commit)}"
