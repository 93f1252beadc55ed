"""Reading and checking a configuration. Secrets and certificates wait until they are needed."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from fixsafe.config.clients import read_clients
from fixsafe.config.drop_copy import drop_copy_profile
from fixsafe.config.profiles import environment_of, load_profile
from fixsafe.config.schedules import make_schedule
from fixsafe.config.settings import (
    Config,
    FileSettings,
    FixConfig,
    FixSettings,
    LookupConfig,
    LookupSettings,
    RestConfig,
    RestSettings,
    SessionConfig,
    SessionSettings,
    TokenSettings,
)
from fixsafe.config.tables import NAME, check_encoding, check_listen, convert, read_toml, user_path
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.orders.validation import check_label, check_text, parse_tags
from fixsafe.orders.venue import VenueFacts
from fixsafe.session.schedule import Schedule
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile

Settings = TypeVar("Settings", bound=SessionSettings)

_URL = re.compile(r"https?://(\[[0-9A-Fa-f:]+\]|[A-Za-z0-9._-]+)(:[0-9]{1,5})?(/[\w./-]*)?")
_HOST = re.compile(r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*|([\w-]{1,63}\.)*[\w-]{1,63}\.?")


REST_LAG = 300.0  # seconds, unless the venue states a bound; users have logged 3 minutes


def load_config(path: str | Path) -> Config:
    path = Path(path).absolute()
    with suppress(OSError):  # `read_toml` explains why it cannot be read
        if not path.exists():
            raise ConfigError(f"{path} does not exist; `fixsafe init` writes a configuration")
    data = read_toml(path)
    try:
        file = convert({"sessions": {}} | data, FileSettings)
        _check_file(file)
        sessions = _sessions(file.sessions, path.parent)
        _check_distinct(sessions)
        tokens = {name: _token(name, table, sessions) for name, table in file.api.tokens.items()}
        clients = read_clients(file, sessions, path.parent)
    except (ConfigError, InvalidRequest) as error:
        raise ConfigError(f"{path}: {error}") from None
    data_dir = user_path(path.parent, file.data_dir)
    return Config(path, data_dir, file.api, sessions, file.alerts, tokens, clients, file.cluster)


def _check_file(file: FileSettings) -> None:
    check_text("data_dir", file.data_dir)
    for key in ("cert_file", "key_file"):
        if (name := getattr(file.api, key)) is not None:
            check_text(f"api.{key}", name)
    check_listen("api.listen", file.api.listen, 8471)
    if not file.sessions:
        raise ConfigError("sessions: add a [sessions.NAME] table")
    if file.cluster and not NAME.fullmatch(file.cluster.name):
        raise ConfigError("cluster.name: use up to 64 letters, digits, _ and -")
    if file.cluster and file.cluster.url is not None and not _URL.fullmatch(file.cluster.url):
        raise ConfigError('cluster.url: write it like "https://gateway-1.example.com:8471"')


def _token(name: str, table: object, sessions: dict[str, SessionConfig]) -> TokenSettings:
    prefix = f"api.tokens.{name}"
    if not NAME.fullmatch(name):
        raise ConfigError(f"{prefix}: name a token with up to 64 letters, digits, _ and -")
    if not isinstance(table, dict):
        raise ConfigError(f"{prefix}: put a token's secret and role in a table, [api.tokens.NAME]")
    token = convert(table, TokenSettings, prefix)
    for key, names in (("sessions", token.sessions), ("labels", token.labels)):
        if names == ():
            raise ConfigError(f"{prefix}.{key}: name at least one, or leave the key out for all")
        if names and token.role == "admin":
            raise ConfigError(
                f"{prefix}.{key}: an admin acts on the whole gateway; remove the key, or make "
                'the role "trade"'
            )
    trading = [one.name for one in sessions.values() if not one.drop_copy_of]
    if not set(token.sessions or ()) <= set(trading):
        raise ConfigError(f"{prefix}.sessions: choose among {', '.join(trading)}")
    try:
        for label in token.labels or ():
            check_label(label)
    except InvalidRequest as error:
        raise ConfigError(f"{prefix}.labels: {str(error).removeprefix('label: ')}") from None
    return token


def _sessions(tables: dict[str, Any], folder: Path) -> dict[str, SessionConfig]:
    """A drop copy's defaults follow the session that it copies, so that one is read first."""
    copies = [
        name for name, one in tables.items() if isinstance(one, dict) and "drop_copy_of" in one
    ]
    free = {name: _session(name, tables[name], folder) for name in tables if name not in copies}
    sessions = dict(free)
    for name in copies:
        if not isinstance(copied := tables[name]["drop_copy_of"], str) or copied not in free:
            choices = f"one of {', '.join(free)}" if free else "a session that trades"
            raise ConfigError(
                f"sessions.{name}.drop_copy_of: name {choices}; each has one drop copy at most"
            )
        sessions[name] = _session(name, tables[name], folder, free.pop(copied))
    return {name: sessions[name] for name in tables}


def _session(
    name: str, table: object, folder: Path, copied: SessionConfig | None = None
) -> SessionConfig:
    prefix = f"sessions.{name}"
    if not NAME.fullmatch(name):
        raise ConfigError(f"{prefix}: name a session with up to 64 letters, digits, _ and -")
    if not isinstance(table, dict):
        raise ConfigError(f"{prefix}: put a session's keys in a table, [sessions.NAME]")
    if not isinstance(chosen := table.get("profile"), str):
        raise ConfigError(f'{prefix}.profile is missing; name one, such as "fix44"')
    check_text(f"{prefix}.profile", chosen)
    try:
        profile = load_profile(chosen, folder)
    except ConfigError as error:
        raise ConfigError(f"{prefix}.profile: {error}") from None
    if copied:
        profile = drop_copy_profile(prefix, table, profile, copied)
    if isinstance(profile, RestProfile):
        return _rest_session(name, table, profile, folder)
    return _fix_session(name, table, profile, folder)


def _settings(
    table: dict[str, Any], defaults: dict[str, Any], kind: type[Settings], prefix: str
) -> Settings:
    merged = defaults | table
    for key, default in defaults.items():
        if isinstance(default, dict) and isinstance(merged[key], dict):
            merged[key] = default | merged[key]
    settings = convert(merged, kind, prefix)
    for key, value in asdict(settings).items():
        if isinstance(value, str):
            check_text(f"{prefix}.{key}", value)
    return settings


def _facts(facts: VenueFacts, settings: SessionSettings, prefix: str) -> VenueFacts:
    facts = convert(asdict(facts) | settings.venue, VenueFacts, f"{prefix}.venue")
    settle, memory = settings.recovery.settle, facts.memory or 86_400
    needed = (facts.request_expiry or 0) + max(facts.lag or 0, settle) + settle
    if facts.lookup == "all" and facts.resend and facts.settles and needed >= memory:
        raise ConfigError(
            f"{prefix}.venue.memory: a verdict takes {needed:g} s by request_expiry, lag and "
            f"settle, but the lookup is trusted for only {memory:g} s; raise it, or lower those"
        )
    return facts


def _with_lag(facts: VenueFacts) -> VenueFacts:
    return facts if facts.lag is not None else replace(facts, lag=REST_LAG)


def _rest_session(
    name: str, table: dict[str, Any], profile: RestProfile, folder: Path
) -> RestConfig:
    prefix = f"sessions.{name}"
    settings = _settings(table, profile.defaults, RestSettings, prefix)
    profile = replace(profile, venue=_facts(_with_lag(profile.venue), settings, prefix))
    schedule = make_schedule(profile.schedule, settings.schedule, prefix)
    return RestConfig(name, folder, settings, profile, schedule)


def _fix_session(name: str, table: dict[str, Any], profile: Profile, folder: Path) -> FixConfig:
    prefix = f"sessions.{name}"
    defaults = profile.defaults
    if profile.logon.sender_is_key:
        defaults = defaults | {"sender_comp_id": str(table.get("username", "the API key"))}
    settings = _settings(table, defaults, FixSettings, prefix)
    for place, address in enumerate(settings.addresses):
        if not _HOST.fullmatch(address.host):
            key = f"{prefix}.backup_hosts[{place - 1}]" if place else prefix
            raise ConfigError(f"{key}.host: give a host name or address alone, and the port apart")
    check_encoding(settings.encoding, f"{prefix}.encoding")
    if settings.tls_server_name and not _HOST.fullmatch(settings.tls_server_name):
        raise ConfigError(f"{prefix}.tls_server_name: give a host name alone, without a port")
    facts, lookup = profile.venue, _lookup(name, settings, profile, folder)
    if lookup:
        seen = _with_lag(lookup.profile.venue)
        facts = replace(facts, lookup=seen.lookup, memory=seen.memory, lag=seen.lag)
    profile = replace(profile, venue=_facts(facts, settings, prefix))
    needs_rest = profile.venue.lookup_by_order_id or not profile.messages.status
    if profile.venue.lookup != "none" and needs_rest and not lookup:
        raise ConfigError(
            f'{prefix}.venue.lookup: this profile cannot ask by ClOrdID over FIX; set it to "none"'
        )
    if settings.cancel_on_disconnect:
        profile = replace(profile, venue=replace(profile.venue, cancels_on_disconnect=True))
    if settings.reset_on_logon is not None:
        profile = replace(profile, reset_on_logon=settings.reset_on_logon)
    if settings.resend_batch:
        profile = replace(profile, resend_batch=settings.resend_batch)
    if settings.dictionary:
        profile = replace(profile, dictionary=str(user_path(folder, settings.dictionary)))
    return FixConfig(
        name,
        folder,
        settings,
        profile,
        logon_tags=parse_tags(settings.logon_tags, f"{prefix}.logon_tags"),
        header_tags=parse_tags(settings.header_tags, f"{prefix}.header_tags"),
        order_tags=parse_tags(settings.order_tags, f"{prefix}.order_tags"),
        request_tags={
            key: parse_tags(getattr(settings, key), f"{prefix}.{key}")
            for key in ("replace_tags", "cancel_tags", "status_tags")
        },
        schedule=make_schedule(profile.schedule, settings.schedule, prefix),
        lookup=lookup,
    )


def _lookup(name: str, own: FixSettings, profile: Profile, folder: Path) -> LookupConfig | None:
    """Where the session's own key serves, and the API's address is known, no table is needed."""
    key, given = f"sessions.{name}.lookup", own.lookup
    hosts = {profile.rest_hosts.get(one.host.lower().rstrip(".")) for one in own.addresses}
    known = hosts.pop() if len(hosts) == 1 else None
    if given is False or (given is None and not (known and find_spec("ccxt"))):
        return None
    rest = load_profile(profile.rest_lookup, folder) if profile.rest_lookup else None
    if not isinstance(rest, RestProfile):
        raise ConfigError(f"{key}: this profile has no lookup by REST; remove the table")
    given = given if isinstance(given, LookupSettings) else LookupSettings()
    if known and known != rest.ccxt.host and not (given.sandbox or given.url):
        given = replace(given, url=f"https://{known}")
    if profile.rest_hosts and not (given.username or given.password):
        given = replace(given, username=own.username, password=own.password)
    if not known or given.sandbox or given.url:
        _check_same_environment(own, given, profile, key)
    table = {field: value for field, value in asdict(given).items() if value is not None}
    settings = _settings(table | {"profile": profile.rest_lookup}, rest.defaults, RestSettings, key)
    has_session_key = bool(profile.rest_hosts) and given.password == own.password
    return LookupConfig(name, folder, settings, rest, Schedule(), has_session_key)


def _check_same_environment(
    own: FixSettings, lookup: LookupSettings, profile: Profile, key: str
) -> None:
    """A lookup in another environment would find nothing, and so call every order absent."""
    is_default, environment = own.host == profile.defaults.get("host"), environment_of(own.host)
    if not (is_default or lookup.sandbox or lookup.url):
        raise ConfigError(
            f"{key}.url is missing: {own.host} is not the profile's production host, so give the "
            "address of the REST API that belongs to it"
        )
    if lookup.sandbox and (environment == "production" or (is_default and not environment)):
        raise ConfigError(f"{key}.sandbox: {own.host} is production, so the lookup must be too")
    if not (lookup.url and environment):
        return
    host = re.split("[:/]", lookup.url.partition("://")[2])[0]
    if (environment == "production") != (environment_of(host) == "production"):
        raise ConfigError(
            f"{key}.url: {own.host} is a {environment} host, so the lookup's must be one too; "
            "give the address of the REST API that belongs to it"
        )


def _check_distinct(sessions: dict[str, SessionConfig]) -> None:
    """Two sessions under one identity would fight over its sequence numbers or its nonces."""
    seen: dict[object, str] = {}
    for name, session in sessions.items():
        if isinstance(session, RestConfig):
            rest = session.settings
            account = (session.profile.ccxt.exchange, rest.username, rest.sandbox, rest.url)
            if rest.username and (twin := seen.setdefault(account, name)) != name:
                raise ConfigError(
                    f"{session.key('username')}: sessions.{twin} uses the same key at the same "
                    "venue; give each session its own"
                )
        if not isinstance(session, FixConfig):
            continue
        own = session.settings
        identity = (own.host, own.port, own.sender_comp_id, own.target_comp_id, session.header_tags)
        if (twin := seen.setdefault((session.profile.begin_string, identity), name)) != name:
            raise ConfigError(
                f"{session.key('sender_comp_id')}: sessions.{twin} logs on to the same venue "
                "with the same comp IDs; give each session its own"
            )
