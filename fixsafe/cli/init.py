"""`fixsafe init`."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from fixsafe.cli._options import config_argument, config_option
from fixsafe.cli._output import fail, show


@click.command()
@config_argument
@config_option
def init(given_path: Path | None, config_path: Path) -> None:
    """Write a configuration that works against `fixsafe sim`.

    \b
    Example:
      fixsafe init
    """
    path = given_path or config_path
    try:
        with path.open("xb") as file:
            file.write((files("fixsafe.cli") / "starter.toml").read_bytes())
    except FileExistsError:
        fail(f"{path} exists, and was left as it is; edit it, or give another path", 2)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}; give another path", 2)
    option = "" if path == Path("fixsafe.toml") else f" --config {show(shlex.quote(str(path)))}"
    click.echo(
        f"Wrote {show(path)}. Next, each in a terminal of its own:\n\n"
        "  fixsafe sim\n"
        f"  fixsafe run{option}\n"
        "  fixsafe order new first-1 --symbol AAPL --side buy --qty 100 --price 187.25 "
        f"--wait done{option}"
    )
