"""Write docs/cli.md from the commands' own help. Run it after changing a command."""

from collections.abc import Iterator
from pathlib import Path

import click

from fixsafe.cli import main

PAGE = Path(__file__).resolve().parent.parent / "docs" / "cli.md"

INTRODUCTION = """\
# Command line

<!-- Written by tools/make_cli_reference.py. Change the commands' help, and run it. -->

To see what a command takes, add `--help` to it. This page has that text for every command.

Results go to stdout, and notes and logs to stderr. Times are UTC. Control characters in a venue's
text are shown as escapes, such as `\\x1b`. `--json` prints the shapes of the [HTTP API](api.md);
errors stay text on stderr.

| Exit status | Meaning |
| --- | --- |
| 0 | Success |
| 1 | A negative result: no such order, a rejected order, a wait that ran out, no answer from the \
gateway within 5 s, or a crash. For `run`, also a failure while running, or a port or data \
directory that is in use. |
| 2 | A wrong call, configuration or input |
"""


def commands(context: click.Context) -> Iterator[click.Context]:
    """A context for this command, and for each one below it."""
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if command := group.get_command(context, name):
                yield from commands(
                    click.Context(command, context, name, **command.context_settings)
                )


def root() -> click.Context:
    return click.Context(main, info_name="fixsafe", terminal_width=100, **main.context_settings)


def reference() -> str:
    sections = (
        f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        for context in commands(root())
    )
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
