"""Write specs/dictionaries/*.json from the XML dictionaries of the quickfix package."""

import sys
from pathlib import Path

import click
import msgspec

from fixsafe.wire.quickfix_xml import read_spec

NAMES = ("fix42", "fix44", "fix50sp2", "fixt11")
TARGET = Path(__file__).resolve().parent.parent / "specs" / "dictionaries"


@click.command(help=__doc__)
@click.argument(
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=Path(sys.prefix, "share", "quickfix"),
)
def main(folder: Path) -> None:
    for name in NAMES:
        source = folder / f"{name.upper()}.xml"
        if not source.is_file():
            raise click.UsageError(f"{source} is missing. Name a folder with QuickFIX's XML files.")
        data = msgspec.json.encode(read_spec(source.read_bytes())) + b"\n"
        (TARGET / f"{name}.json").write_bytes(data)
        click.echo(f"{name}.json: {len(data):,} bytes")


if __name__ == "__main__":
    main()
