"""`fixsafe decode`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import json_option
from fixsafe.cli._output import note, print_json, wants_json
from fixsafe.config.dictionaries import load_dictionary
from fixsafe.errors import InvalidRequest
from fixsafe.escaping import printable
from fixsafe.replay import decoding
from fixsafe.replay.secrets import Secrets
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import Message, split

if TYPE_CHECKING:
    from fixsafe.replay.scanning import Found

_FOLLOW_SECONDS = 0.1
_CHUNK_BYTES = 1 << 16


@click.command()
@click.argument("inputs", metavar="[MESSAGE | PATH]...", nargs=-1)
@click.option(
    "--dictionary",
    metavar="FILE",
    help="A QuickFIX XML dictionary, or fix42, fix44 or fix50sp2. Default: by BeginString.",
)
@click.option("--follow", "-f", is_flag=True, help="Go on as the file grows, until Ctrl-C.")
@json_option
def decode(inputs: tuple[str, ...], dictionary: str | None, follow: bool) -> None:
    """Print FIX messages with the names of their fields and values, and secrets masked.

    With no argument it reads standard input, so messages can be pasted or piped.

    \b
    Example:
      fixsafe decode '8=FIX.4.4|9=5|35=0|10=163|'
    """
    own = load_dictionary(dictionary) if dictionary else None
    secrets = Secrets(decoding.secret_tags(own), own.fields) if own else Secrets()
    if follow and len(inputs) > 1:
        raise click.UsageError("--follow takes one file.")
    if not inputs and sys.stdin.isatty():
        note("Paste FIX messages. Ctrl-D ends.")
    with suppress(KeyboardInterrupt):
        for given in inputs or ["-"]:
            count, name = 0, "the input" if given == "-" or "=" in given else given
            for line, raw, flaw in _messages(given, name, follow):
                if not raw:
                    note(f"Line {line} of {name} has a message that cannot be read, as {flaw}.")
                    continue
                count += 1
                secrets.learn(raw)
                message = split(secrets.masked(raw))
                names = own or decoding.dictionary_for(message)
                _print(split(message.raw, names.data_fields), names, line, flaw)
            if not count:
                raise InvalidRequest(f"no FIX message in {name}: each begins like 8=FIX.4.4|9=")


def _messages(given: str, name: str, follow: bool) -> "Iterator[Found]":
    from fixsafe.replay import sources
    from fixsafe.replay.scanning import scan

    try:
        # An error about a missing file would repeat its name, which here may hold a password.
        if "=" in given and not os.path.exists(given):  # noqa: PTH110 (pathlib refuses a long name)
            yield from scan([os.fsencode(given)])
        elif follow and given != sources.STDIN:
            yield from scan(_growing(Path(given)))
        else:
            for file in sources.find_sources([given]):
                if file.is_store:
                    raise InvalidRequest("for a data directory, use `fixsafe log | fixsafe decode`")
                name = file.name
                for log, chunks in sources.open_logs(file):
                    yield from scan(chunks)
                    if log.is_cut:
                        note(f"{log.name} breaks off before its end.")
    except sources.UnreadableFile as cause:
        raise sources.cannot_read(name, cause) from None


def _growing(path: Path) -> Iterator[bytes]:
    """The file's bytes for ever. If it is rotated or emptied, the new file's follow."""
    try:
        while True:
            with path.open("rb") as file:
                is_current = True
                while is_current:
                    time.sleep(_FOLLOW_SECONDS)
                    with suppress(FileNotFoundError):
                        now = path.stat()
                        is_same = os.path.samestat(now, os.fstat(file.fileno()))
                        is_current = is_same and now.st_size >= file.tell()
                    yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
    except OSError as error:
        raise InvalidRequest(f"cannot follow {path}: {error.strerror}") from None


def _print(message: Message, dictionary: Dictionary, line: int, flaw: str | None) -> None:

    title, fields = decoding.title(message, dictionary), decoding.fields(message, dictionary)
    if wants_json():
        rows = [field._asdict() for field in fields]
        print_json(
            {"line": line, "type": message.type, "name": title, "flaw": flaw, "fields": rows}
        )
        return
    summary = printable(decoding.summary(message, dictionary))
    lines = [f"{click.style(printable(title), bold=True)}  {summary}".rstrip()]
    if flaw:
        lines.append(click.style(f"  Warning: {flaw}.", fg="yellow"))
    labels = [_label(f.depth, f.starts_entry, printable(f.name or "?")) for f in fields]
    width = max(map(len, labels))
    for field, label in zip(fields, labels, strict=True):
        tag = click.style(f"{field.tag:>6}", dim=True)
        meaning = click.style(f"  {printable(field.meaning)}", fg="cyan") if field.meaning else ""
        lines.append(f"{tag}  {label:<{width}}  {printable(field.value)}{meaning}")
    click.echo("\n".join(lines) + "\n")


def _label(depth: int, starts_entry: bool, name: str) -> str:
    return "  " * (depth - 1) + "- " + name if starts_entry else "  " * depth + name
