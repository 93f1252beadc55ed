"""Options that mean the same in every command, and what they lead to.

CONFIG, --config and --json are kept in click's context, so that no command has to pass them on.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

import click

from fixsafe.cli._output import note, show
from fixsafe.errors import InvalidRequest, StoreBusy, Unavailable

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
_DAY_AND_TIME = re.compile(
    r"(?P<day>.{5,20}?)(?:(?:t|,? |(?<=\d{8})-)(?P<hour>\d\d?)"
    r"(?P<rest>(?::\d\d){1,2}(?:[.,]\d+)?|(?<=t\d\d)\d*|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
_DATE_FORMATS = ("%Y %m %d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAYS_AGO = {"today": 0, "yesterday": 1, "tomorrow": -1}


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


def holding_options(command: Command) -> Command:
    for name in ("symbol", "account", "label", "session"):
        command = click.option(f"--{name}", metavar="NAME", help=f"Only this {name}'s.")(command)
    return command


def selection_options(command: Command) -> Command:
    """`selection_fields` reads what they are given."""
    since = "From this on: a date, a date and time, today, or an age as 2h."
    until = "Up to this, which is left out. A date is its start."
    options = [
        holding_options,
        click.option("--since", metavar="WHEN", help=since),
        click.option("--until", metavar="WHEN", help=until),
        click.option(
            "--zone",
            type=time_zone,
            default="UTC",
            metavar="ZONE",
            help="Of those two. Default: UTC.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def selection_fields(zone: tzinfo, **typed: Any) -> dict[str, Any]:
    for name in ("since", "until"):
        try:
            typed[name] = None if typed[name] is None else moment(typed[name], zone)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint=f"--{name}") from None
    since, until = typed["since"], typed["until"]
    if since and until and since >= until:
        raise click.UsageError(
            "--until must be later than --since. It is left out, so for one day give the next."
        )
    if since or until:
        end = f"up to but not including {show(until)}" if until else "to the end"
        note(f"From {show(since) if since else 'the start'} {end}.")
    return typed


def moment(text: str, zone: tzinfo = UTC) -> datetime:
    """`zone` is for a time that names none. Forms such as 01/02/2030 are ambiguous, and refused."""
    text = " ".join(text.lower().split())
    try:
        if duration := _DURATION.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[duration[2]]: float(duration[1])})
        if not (parts := _DAY_AND_TIME.fullmatch(text)):
            raise ValueError
        day, hour, rest, half, offset = parts.group("day", "hour", "rest", "half", "offset")
        if half and not 1 <= int(hour) <= 12:
            raise ValueError
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        offset = offset or ("Z" if parts["utc"] else "")
        clock = time.fromisoformat(f"{hours:02}{rest or ''}{offset}")
        return datetime.combine(_day(day, zone), clock, clock.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "use 90s, 10m, 2h or 1d, today, a date like 2030-01-31, or a time like "
            "2030-01-31T14:30:00Z"
        ) from None


def _day(text: str, zone: tzinfo) -> date:
    if text in _DAYS_AGO:
        return datetime.now(zone).date() - timedelta(_DAYS_AGO[text])
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(re.sub("[-/, ]+", " ", text), form).replace(tzinfo=zone).date()
    return date.fromisoformat(text)


def tag_and_value(text: str) -> tuple[str, str]:
    tag, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as TAG=VALUE, such as 100=XNAS")
    return tag, value


def time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("give a zone's name, such as America/New_York or UTC") from None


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
    from fixsafe.cli._link import CommandClient

    if config.cluster:  # time for a takeover, or else only to be told the leader
        retry_for += config.cluster.lease if retry_for else _REDIRECT_SECONDS
    client = CommandClient.from_config(config, retry_for=retry_for)
    client._link.data_dir = config.data_dir
    return client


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
    except StoreBusy:
        # A cluster's leader may have died, and its lease has then run out by now.
        with suppress(*[Unavailable] if config.cluster else []), connect(config) as client:
            return in_gateway(client)
    return in_store(config)


def warn_of_unknown_session(config: "Config", name: str | None) -> None:
    """No error: the store also holds sessions that have since been taken out."""
    if name is not None and name not in (names := [*config.sessions, *config.clients]):
        note(f"The configuration has no session {name}; it has {', '.join(names)}.")


def refuse_orderless(config: "Config", name: str | None) -> None:
    """No order is stored under such a name, so a list would be empty and look like an answer."""
    if name in config.clients:
        config.session_for_orders(name)
    if (session := config.sessions.get(name or "")) and (copied := session.drop_copy_of):
        raise InvalidRequest(f"session: {name} is a drop copy, and has no orders; use {copied}")
