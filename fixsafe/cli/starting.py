"""`fixsafe init` and `demo`, which both begin with the starter configuration."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import FILE, config_argument, config_option, config_path
from fixsafe.cli._output import fail, show
from fixsafe.errors import ConfigError

if TYPE_CHECKING:
    from fixsafe.config.from_quickfix import Conversion

_GENERIC = ("fix42", "fix44", "fix50sp2")
_ABOUT_CLIENTS = """
A client may send 35=D, F, G and H. If a session is for anything else, such as market data, leave
its lines as they are, and remove its two tables. What your program adds to its Logon, such as a
password, now ends at fixsafe: give it to the session, as username, password or logon_tags.
If its ClOrdIDs start again each day, give the client ids_restart = true.

To switch over:
1. Stop the application once each of its orders is final. fixsafe will not know them: it would call
   one unknown if asked, and place it if the program sent it again."""
_SET_NUMBERS = """\
3. Give both sides the engine's sequence numbers as they are after that stop, or it may replay old
   orders. Skip a side whose schedule has had a reset since."""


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
@click.option(
    "--keep-app",
    is_flag=True,
    help="With --from-quickfix: the application stays, and trades through fixsafe.",
)
@click.option("--profile", metavar="NAME", help="Write it for this built-in profile.")
def init(settings_path: Path | None, keep_app: bool, profile: str | None) -> None:
    """Write a configuration that works against `fixsafe sim`.

    \b
    Example:
      fixsafe init
      fixsafe init --profile kraken-spot
      fixsafe init --from-quickfix app.cfg --keep-app
    """
    path = config_path()
    option = "" if path == Path("fixsafe.toml") else f" --config {show(shlex.quote(str(path)))}"
    if settings_path and profile:
        fail("give --profile or --from-quickfix, not both", 2)
    if keep_app and not settings_path:
        fail("--keep-app needs the application's settings; add --from-quickfix FILE", 2)
    if settings_path:
        _convert(settings_path, keep_app, path, option)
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


def _convert(settings_path: Path, keep_app: bool, path: Path, option: str) -> None:
    from fixsafe.config.from_quickfix import convert_settings
    from fixsafe.config.loading import load_config

    conversion = convert_settings(settings_path, keep_app)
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
        if client := session.client:
            lines += ["", f"Client {client.name}", *(f"  {note}" for note in client.notes)]
        elif session.needs_numbers:
            step, (command,) = session.keep_numbers()
            unless = ", unless a reset has been due since QuickFIX ran"
            unless = unless if "schedule" in session.table else ""
            lines.append(f"  To keep the sequence numbers{unless}: stop QuickFIX, {step}, and run")
            lines.append(f"    {command}{option}")
    if keep_app:
        lines += _switch_over(conversion, settings_path, option)
    else:
        lines += [
            "",
            f"To keep the application, and change only its host and port: remove {path}, and run",
            "this again with --keep-app.",
            "",
            "fixsafe will not know the orders that QuickFIX has left open. Next:",
            f"  fixsafe check{option}",
            f"  fixsafe run{option}",
        ]
    click.echo("\n".join(map(show, lines)))


def _switch_over(conversion: "Conversion", settings_path: Path, option: str) -> list[str]:
    edits, numbers = set[tuple[int, str]](), []
    for session in conversion.sessions:
        edits.update(session.client.edits if session.client else ())
        step, commands = session.keep_numbers()
        if commands:
            numbers += [f"   For {session.name}, {step}, and run"]
            numbers += [f"     {command}{option}" for command in commands]
    return [
        *_ABOUT_CLIENTS.splitlines(),
        f"2. Edit {settings_path}. The last line comes first, so that the numbers stay right.",
        *(f"     line {line}: {what}" for line, what in sorted(edits, key=lambda e: (-e[0], e))),
        *(_SET_NUMBERS.splitlines() if numbers else ["3. There are no sequence numbers to keep."]),
        *numbers,
        "4. Start fixsafe, and then the application:",
        f"     fixsafe check{option}",
        f"     fixsafe run{option}",
    ]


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
