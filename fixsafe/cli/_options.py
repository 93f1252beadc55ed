"""Options that mean the same in every command, and what they lead to.

CONFIG, --config and --json are kept in click's context, so that no command has to pass them on.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fixsafe.cli._output import note
from fixsafe.errors import LeaseHeld, StoreBusy

if TYPE_CHECKING:
    from fixsafe.client.clients import Client
    from fixsafe.config.settings import Config
    from fixsafe.store.reader import Reader

Command = TypeVar("Command", bound=Callable[..., None])
_Result = TypeVar("_Result")

FILE = click.Path(dir_okay=False, path_type=Path)
_REDIRECT_SECONDS = 1.0
RETRY_SECONDS = 5.0  # enough for a restart, and short enough for a person or a model's host

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _keep(context: click.Context, parameter: click.Parameter, value: object) -> None:
    context.meta[parameter.name] = value


_KEPT: dict[str, Any] = {"callback": _keep, "expose_value": False}
config_option = click.option(
    "--config",
    type=FILE,
    envvar="FIXSAFE_CONFIG",
    default="fixsafe.toml",
    help="The configuration. Default: FIXSAFE_CONFIG, or fixsafe.toml.",
    **_KEPT,
)
config_argument = click.argument("given", metavar="[CONFIG]", type=FILE, required=False, **_KEPT)
json_option = click.option("--json", is_flag=True, help="Print JSON, for programs.", **_KEPT)


def common_options(command: Command) -> Command:
    return config_option(json_option(command))


def instrument_options(command: Command) -> Command:
    options = [
        click.option("--security-id", metavar="ID", help="The instrument's ID (48)."),
        click.option("--security-id-source", metavar="CODE", help="The kind of that ID (22)."),
        click.option("--security-type", metavar="CODE", help="Such as FUT or OPT (167)."),
        click.option("--exchange", metavar="CODE", help="The instrument's exchange."),
        click.option("--currency", metavar="CODE", help="The instrument's currency."),
        click.option("--expiry", metavar="DATE", help="YYYYMM or YYYYMMDD."),
        click.option("--strike", metavar="NUMBER", help="An option's strike price."),
        click.option("--put-or-call", metavar="KIND", help="put or call."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def moment(text: str) -> datetime:
    try:
        if duration := _DURATION.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[duration[2]]: float(duration[1])})
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("use 90s, 10m, 2h or 1d, or a time like 2030-01-31T14:30:00Z") from None


def config_path() -> Path:
    context = click.get_current_context()
    path: Path = context.meta.get("given") or context.meta["config"]
    is_typed = context.get_parameter_source("config") is click.ParameterSource.COMMANDLINE
    if is_typed and path != context.meta["config"]:
        raise click.UsageError("Give CONFIG or --config, not both.")
    return path


def load() -> "Config":
    from fixsafe.config.loading import load_config

    return load_config(config_path())


def connect(config: "Config", retry_for: float = RETRY_SECONDS) -> "Client":
    from fixsafe.client.clients import Client

    if config.cluster:  # time for a takeover, or else only for a standby to name the leader
        retry_for += config.cluster.lease if retry_for else _REDIRECT_SECONDS
    return Client.from_config(config, retry_for=retry_for)


def read_store(config: "Config") -> AbstractContextManager["Reader"]:
    from fixsafe.store.reader import open_reader

    return open_reader(config.data_dir)


def in_store_or_gateway(
    in_store: Callable[["Config"], _Result], in_gateway: Callable[["Client"], _Result]
) -> _Result:
    """Make a change in the store, or ask the gateway that holds the store to make it."""
    config = load()
    try:
        return in_store(config)
    except StoreBusy as busy:
        with connect(config) as client:
            if isinstance(busy, LeaseHeld):
                client._link.go_to(busy.leader)
            return in_gateway(client)


def warn_of_unknown_session(config: "Config", name: str | None) -> None:
    """No error: the store also holds sessions that have since been taken out."""
    if name is not None and name not in config.sessions:
        note(f"The configuration has no session {name}; it has {', '.join(config.sessions)}.")
