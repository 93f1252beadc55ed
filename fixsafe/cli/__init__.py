"""The `fixsafe` command.

A command's module is loaded when the command is used. `--help` loads them all, so they import
what is slow to load only inside a command.
"""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from fixsafe import errors
from fixsafe.cli._crashes import explaining_crashes
from fixsafe.cli._output import fail

_MODULES = {
    **{name: name for name in ("check", "decode", "log", "probe", "reconcile", "replay", "sim")},
    **{name: name for name in ("cluster", "order", "positions", "session", "store")},  # groups
    **dict.fromkeys(("init", "demo"), "starting"),
    **dict.fromkeys(("run", "reload", "console", "mcp"), "gateway"),
    **dict.fromkeys(("halt", "resume", "cancel-all", "deadman"), "trading"),
}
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
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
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
    gc.set_threshold(20_000)  # imports make many objects, and next to no garbage
    atexit.register(gc.freeze)  # a last collection would take a fifth of a short command's time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
