"""The `[clients.NAME]` tables: order systems that speak FIX to the gateway."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import combinations
from pathlib import Path

from msgspec.structs import asdict, replace

from fixsafe.config.schedules import make_schedule
from fixsafe.config.settings import (
    ClientConfig,
    ClientSettings,
    FileSettings,
    FixConfig,
    ListenSettings,
    SessionConfig,
)
from fixsafe.config.tables import NAME, check_encoding, check_listen, convert
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.orders.validation import check_label, check_text
from fixsafe.session.schedule import ScheduleTable

_IGNORED = re.compile(r"([1-9][0-9]{0,8})(=.+)?")
_ESSENTIAL_TAGS = (11, 38, 40, 41, 44, 54, 55, 60, 99)
_ANY_HOST, _THIS_HOST = {"0.0.0.0", "::"}, {"127.0.0.1", "localhost"}


def read_clients(
    file: FileSettings, sessions: dict[str, SessionConfig], folder: Path
) -> dict[str, ClientConfig]:
    clients = {name: _client(name, table, sessions, folder) for name, table in file.clients.items()}
    for client in clients.values():
        if _collide(client.settings, file.api):
            raise ConfigError(f"{client.key('listen')}: the API has that port; choose another")
        for session in sessions.values():
            _check_no_loop(client, session)
    for one, other in combinations(clients.values(), 2):
        _check_pair(one, other)
    return clients


def _client(
    name: str, table: object, sessions: dict[str, SessionConfig], folder: Path
) -> ClientConfig:
    prefix = f"clients.{name}"
    if not NAME.fullmatch(name) or name in sessions:
        raise ConfigError(
            f"{prefix}: give it a name that no session has, of up to 64 letters, digits, _ and -"
        )
    if not isinstance(table, dict):
        raise ConfigError(f"{prefix}: put a client's keys in a table, [clients.NAME]")
    settings = convert(table, ClientSettings, prefix)
    _check(settings, prefix)
    trading = [one.name for one in sessions.values() if not one.drop_copy_of]
    session = settings.session or (trading[0] if len(trading) == 1 else "")
    if session not in trading:
        raise ConfigError(f"{prefix}.session: name one of {', '.join(trading)}")
    schedule = make_schedule(ScheduleTable(), settings.schedule, prefix)
    rolls = schedule.day_rolls or schedule.reset or sessions[session].schedule.day_rolls
    schedule.day_rolls = rolls
    networks = tuple(_network(text, f"{prefix}.allow") for text in settings.allow or ())
    return ClientConfig(name, folder, settings, session, networks, schedule)


def _check(settings: ClientSettings, prefix: str) -> None:
    for key, value in asdict(settings).items():
        if isinstance(value, str):
            check_text(f"{prefix}.{key}", value)
    check_listen(f"{prefix}.listen", settings.listen, 9880)
    check_encoding(settings.encoding, f"{prefix}.encoding")
    for key in ("sender_comp_id", "target_comp_id"):
        if not getattr(settings, key).isascii():
            raise ConfigError(f"{prefix}.{key}: use ASCII characters")
    if settings.allow == ():
        raise ConfigError(f"{prefix}.allow: name at least one address, or leave the key out")
    if not (settings.allow or settings.password or settings.ca_file):
        raise ConfigError(
            f"{prefix}: comp IDs alone are easy to guess; add a password, a ca_file for the "
            'client\'s certificate, or the addresses that it comes from, as allow = ["127.0.0.1"]'
        )
    if settings.label is not None:
        try:
            check_label(settings.label)
        except InvalidRequest as error:
            raise ConfigError(f"{prefix}.{error}") from None
    for entry in settings.ignore_tags:
        if not (found := _IGNORED.fullmatch(str(entry))):
            raise ConfigError(f'{prefix}.ignore_tags: give tags, or tags with a value, as "59=0"')
        if int(found[1]) in _ESSENTIAL_TAGS or found[0] == "59":
            advice = 'name one value, as "59=0"' if found[0] == "59" else "remove it"
            raise ConfigError(
                f"{prefix}.ignore_tags: without tag {found[1]} it would be another order; {advice}"
            )
    own = settings.schedule
    if replace(own, zone=None, reset=None, day_rolls=None) != ScheduleTable():
        raise ConfigError(
            f"{prefix}.schedule: a client's takes only zone, reset and day_rolls; the hours are "
            "its session's"
        )


def _network(text: str, key: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text)
    except ValueError:
        raise ConfigError(
            f'{key}: give addresses or networks, such as "10.0.0.7" or "10.0.0.0/24", not {text!r}'
        ) from None
    if network.network_address.is_unspecified:
        raise ConfigError(f"{key}: to let in any address, leave this key out, and give a password")
    return network


def _listens_at(settings: ListenSettings, host: str, port: int) -> bool:
    """As far as that can be told without looking a name up."""
    own, host = settings.host.lower(), host.lower()
    is_local = host in _THIS_HOST | {"::1"} if own in _ANY_HOST else {own, host} <= _THIS_HOST
    return port == settings.port and (host == own or is_local)


def _collide(one: ListenSettings, other: ListenSettings) -> bool:
    is_any = one.port == other.port and "0.0.0.0" in (one.host, other.host)
    return is_any or _listens_at(one, other.host, other.port)


def _check_no_loop(client: ClientConfig, session: SessionConfig) -> None:
    """The gateway would log on to itself, and each order would make another, for ever."""
    for address in session.settings.addresses if isinstance(session, FixConfig) else ():
        if _listens_at(client.settings, address.host, address.port):
            raise ConfigError(
                f"{client.key('listen')}: sessions.{session.name} connects to that port; give the "
                "session the venue's address, and the client a port of its own"
            )


def _check_pair(one: ClientConfig, other: ClientConfig) -> None:
    ours, theirs = one.settings, other.settings
    if (ours.sender_comp_id, ours.target_comp_id) == (theirs.sender_comp_id, theirs.target_comp_id):
        raise ConfigError(
            f"{other.key('target_comp_id')}: clients.{one.name} has the same comp IDs; give each "
            "client its own"
        )
    if ours.listen != theirs.listen and _collide(ours, theirs):
        raise ConfigError(
            f"{other.key('listen')}: clients.{one.name} has this port as {ours.listen}; write it "
            "the same way, or choose another"
        )
    # TLS comes before the Logon, and so before anything tells which client it is.
    is_same_tls = (ours.cert_file, ours.key_file) == (theirs.cert_file, theirs.key_file)
    if ours.listen == theirs.listen and (ours.ca_file or theirs.ca_file or not is_same_tls):
        raise ConfigError(
            f"{other.key('listen')}: clients.{one.name} has this port too, which needs the same "
            "cert_file and key_file, and no ca_file; give it a port of its own"
        )
