"""`fixsafe init` and `demo`, which both begin with the starter configuration."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from fixsafe.cli._options import FILE, config_argument, config_option, config_path
from fixsafe.cli._output import fail, show
from fixsafe.errors import ConfigError

_GENERIC = ("fix42", "fix44", "fix50sp2")


@click.command()
@config_argument
@config_option
@click.option(
    "--from-quickfix",
    "settings_path",
    type=FILE,
    metavar="FILE",
    help="Convert these QuickFIX settings instead, and say what was left out.",
)
@click.option("--profile", metavar="NAME", help="Write it for this built-in profile.")
def init(settings_path: Path | None, profile: str | None) -> None:
    """Write a configuration that works against `fixsafe sim`.

    \b
    Example:
      fixsafe init
      fixsafe init --profile kraken-spot
    """
    path = config_path()
    option = "" if path == Path("fixsafe.toml") else f" --config {show(shlex.quote(str(path)))}"
    if settings_path and profile:
        fail("give --profile or --from-quickfix, not both", 2)
    if settings_path:
        _convert(settings_path, path, option)
        return
    if profile and profile not in _GENERIC:
        _write_for_venue(profile, path, option)
        return
    _write(path, _starter().replace('= "fix44"', f'= "{profile or "fix44"}"').encode())
    click.echo(
        f"Wrote {show(path)}. Next, each in a terminal of its own:\n\n"
        "  fixsafe sim\n"
        f"  fixsafe run{option}\n"
        "  fixsafe order new first-1 --symbol AAPL --side buy --qty 100 --price 187.25 "
        f"--wait done{option}"
    )


def _write_for_venue(name: str, path: Path, option: str) -> None:
    from fixsafe.config.profiles import built_in_profiles, load_profile
    from fixsafe.config.starter import simulator, starter

    if name not in (names := built_in_profiles()):
        fail(f"--profile: use one of {', '.join(sorted(names))}", 2)
    profile = load_profile(name, path.parent)
    _write(path, starter(name, profile).encode())
    click.echo(
        f"Wrote {show(path)}. It points at a simulator, and says how to reach the venue. Next:\n\n"
        f"  {simulator(name, profile)}\n\n"
        "In another terminal, put the credentials that it prints, if any, into the variables\n"
        f"that the file names. Then:\n\n  fixsafe check{option}\n  fixsafe run{option}"
    )


def _write(path: Path, content: bytes) -> None:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        fail(f"{path} exists, and was left as it is; edit it, or give another path", 2)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}; give another path", 2)


def _convert(settings_path: Path, path: Path, option: str) -> None:
    from fixsafe.config.from_quickfix import convert_settings
    from fixsafe.config.loading import load_config

    conversion = convert_settings(settings_path)
    _write(path, conversion.toml().encode())
    try:
        load_config(path)
    except ConfigError as error:
        path.unlink()
        fault = conversion.explain(str(error))
        fail(f"{settings_path}: {fault}. Nothing was written; change that session, or remove it", 2)
    lines = [f"Wrote {path}.", *conversion.notes]
    for session in conversion.sessions:
        lines += ["", f"Session {session.name}", *(f"  {note}" for note in session.notes)]
        if session.numbers:
            numbers = "--next-out {} --next-in {}".format(*session.numbers)
            lines.append(f"    fixsafe session set-seq {session.name} {numbers}{option}")
    lines += [
        "",
        "fixsafe will not know the orders that QuickFIX has left open. Next:",
        f"  fixsafe check{option}",
        f"  fixsafe run{option}",
    ]
    click.echo("\n".join(map(show, lines)))


@click.command()
def demo() -> None:
    """Show how a retry doubles an order, and how fixsafe avoids it.

    It runs the real gateway against a simulated venue, needs no configuration and leaves nothing
    behind. It exits with 1 if the venue's book is not as promised.

    \b
    Example:
      fixsafe demo
    """
    import asyncio

    from fixsafe.demo.run import run_demo

    if not asyncio.run(run_demo(_starter())):
        raise SystemExit(1)


def _starter() -> str:
    return (files("fixsafe.cli") / "starter.toml").read_text(encoding="utf-8")
