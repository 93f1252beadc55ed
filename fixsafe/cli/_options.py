"""Options that mean the same in every command, and what they lead to."""

import re
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixsafe.cli._output import note

if TYPE_CHECKING:
    from fixsafe.client.clients import Client
    from fixsafe.config.settings import Config
    from fixsafe.store.reader import Reader

_RETRY_SECONDS = 5.0  # enough for a restart, and short enough for a person

_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_PATH = click.Path(dir_okay=False, path_type=Path)

config_option = click.option(
    "--config",
    "config_path",
    type=_PATH,
    envvar="FIXSAFE_CONFIG",
    default="fixsafe.toml",
    help="The configuration. Default: FIXSAFE_CONFIG, or fixsafe.toml.",
)
config_argument = click.argument("given_path", metavar="[CONFIG]", type=_PATH, required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def moment(text: str) -> datetime:
    try:
        if duration := _DURATION.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[duration[2]]: float(duration[1])})
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("use 90s, 10m, 2h or 1d, or a time like 2030-01-31T14:30:00Z") from None


def chosen_path(config_path: Path, given_path: Path | None) -> Path:
    source = click.get_current_context().get_parameter_source("config_path")
    if given_path and given_path != config_path and source is click.ParameterSource.COMMANDLINE:
        raise click.UsageError("Give CONFIG or --config, not both.")
    return given_path or config_path


def load(config_path: Path, given_path: Path | None = None) -> "Config":
    from fixsafe.config.loading import load_config

    return load_config(chosen_path(config_path, given_path))


def connect(config: "Config", retry_for: float = _RETRY_SECONDS) -> "Client":
    from fixsafe.client.clients import Client

    return Client.from_config(config, retry_for=retry_for)


def read_store(config: "Config") -> AbstractContextManager["Reader"]:
    from fixsafe.store.reader import open_reader

    return open_reader(config.data_dir)


def warn_of_unknown_session(config: "Config", name: str | None) -> None:
    """No error: the store also holds sessions that have since been taken out."""
    if name is not None and name not in config.sessions:
        note(f"The configuration has no session {name}; it has {', '.join(config.sessions)}.")
