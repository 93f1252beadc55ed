"""The `fixsafe` command.

Each module here that has no leading underscore holds the command of its own name. Modules import
only click at the top, so that a command loads no more than it needs.
"""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from fixsafe import errors
from fixsafe.cli._crashes import explaining_crashes
from fixsafe.cli._output import fail

_NEGATIVE_RESULTS = (
    errors.NotFound,
    errors.WrongState,
    errors.OverLimit,
    errors.SessionClosed,
    errors.Halted,
    errors.Overloaded,
    errors.Unavailable,
    errors.WaitTimeout,
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return [name.replace("_", "-") for name in names if name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_crashes():
                return super().invoke(ctx)
        except errors.FixsafeError as error:
            fail(error, 1 if isinstance(error, _NEGATIVE_RESULTS) else 2)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fixsafe", message="fixsafe %(version)s")
def main() -> None:
    """A FIX gateway that never places an order twice and never loses one.

    \b
    Example:
      fixsafe init
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
