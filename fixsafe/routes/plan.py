"""From a session's configuration to all that its route needs, with every check made up front."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.secrets import is_reference, read_secret
from fixsafe.config.settings import Address, FixConfig, SessionConfig
from fixsafe.config.tls import tls_context
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.orders.seam import Rules
from fixsafe.routes.secrecy import Secrecy
from fixsafe.session import Role, Settings
from fixsafe.venues.dialect import SESSION_TAGS, Dialect, check_lengths
from fixsafe.wire import tags
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import STANDARD, Field

_LOGON_TAGS = SESSION_TAGS | {98, 108, 141, 789, 1137}
_LENGTH_TAG_OF = {data: length for length, data in STANDARD.items()}


@dataclass(frozen=True)
class Plan(ABC):
    config: SessionConfig

    @property
    @abstractmethod
    def identity(self) -> str:
        """Who talks to whom. What the store knows of a session holds only under one identity."""

    @property
    @abstractmethod
    def addresses(self) -> tuple[Address, ...]: ...

    @property
    @abstractmethod
    def rules(self) -> Rules: ...


@dataclass(frozen=True)
class FixPlan(Plan):
    config: FixConfig
    settings: Settings
    dialect: Dialect
    dictionary: Dictionary
    secrecy: Secrecy
    tls: ssl.SSLContext | None

    @property
    def identity(self) -> str:
        settings = self.settings
        return f"{settings.begin_string}:{settings.sender_comp_id}->{settings.target_comp_id}"

    @property
    def addresses(self) -> tuple[Address, ...]:
        return self.config.settings.addresses

    @property
    def rules(self) -> Rules:
        return self.dialect


def make_fix_plan(config: FixConfig) -> FixPlan:
    own, profile = config.settings, config.profile
    if own.engine == "quickfix":
        _check_quickfix(config)
    try:
        dictionary = load_dictionary(profile.dictionary)
    except ConfigError as error:
        raise ConfigError(f"{config.key('dictionary')}: {error}") from None
    in_header = {tag for tag, _ in config.header_tags}
    dialect = Dialect(
        config.name,
        profile,
        dictionary.header_tags,
        in_header,
        own.recovery.max_age,
        own.account,
        config.order_tags,
    )
    logon, secrecy = _logon_fields(config)
    _refuse_owned(config, "header_tags", config.header_tags, SESSION_TAGS)
    _refuse_owned(config, "logon_tags", config.logon_tags, _LOGON_TAGS | in_header)
    try:
        dialect.check_tags(config.order_tags, config.key("order_tags"))
        check_lengths(config.header_tags, config.key("header_tags"))
        check_lengths(tuple(logon), config.key("logon_tags"))
    except InvalidRequest as error:
        raise ConfigError(str(error)) from None
    if any(tag in dictionary.header_tags for tag, _ in logon):
        raise ConfigError(f"{config.key('logon_tags')}: move header fields to header_tags")
    settings = Settings(
        Role.INITIATOR,
        profile.begin_string,
        own.sender_comp_id,
        own.target_comp_id,
        heartbeat=own.heartbeat,
        appl_ver_id=profile.logon.appl_ver_id,
        next_expected=own.next_expected,
        logon_timeout=own.logon_timeout,
        clock_margin=own.clock_margin,
        header_fields=config.header_tags,
        logon_fields=lambda _seq, _time: logon,
        strict=dictionary if own.strict else None,
    )
    return FixPlan(config, settings, dialect, dictionary, secrecy, tls_context(config))


def _check_quickfix(config: FixConfig) -> None:
    problems = []
    if not find_spec("quickfix"):
        problems.append(
            f"{config.key('engine')}: the extra fixsafe[quickfix] is not installed; in a clone of "
            "fixsafe, run `pip install '.[quickfix]'` (it needs a C++ compiler and some minutes)"
        )
    if config.settings.tls:
        problems.append(
            f"{config.key('tls')}: this build of QuickFIX has no TLS, and TLS is the default; use "
            'engine = "native", or set tls = false on a private line or behind a TLS tunnel'
        )
    if config.settings.strict:
        problems.append(f'{config.key("strict")}: it needs engine = "native"')
    if problems:
        raise ConfigError(". ".join(problems))


def _logon_fields(config: FixConfig) -> tuple[list[Field], Secrecy]:
    own = config.settings
    given = [(tag, value, config.key(f"logon_tags.{tag}")) for tag, value in config.logon_tags]
    credentials = []
    if own.username:
        credentials.append((tags.USERNAME, own.username, config.key("username")))
    if own.password:
        tag = tags.PASSWORD if own.username else config.profile.logon.lone_password_tag
        credentials.append((tag, own.password, config.key("password")))
    _refuse_owned(config, "logon_tags", config.logon_tags, {tag for tag, _, _ in credentials})

    fields: list[Field] = []
    secrets: list[Field] = []
    for tag, value, key in (*credentials, *given):
        if is_reference(value) or (tag in SECRET_TAGS and tag != tags.USERNAME):
            value = read_secret(value, key, config.folder)
            secrets.append((tag, value))
        length_tag = _LENGTH_TAG_OF.get(tag)
        if length_tag and not (fields and fields[-1][0] == length_tag):
            fields.append((length_tag, str(len(value.encode()))))
        fields.append((tag, value))
    return fields, Secrecy(secrets)


def _refuse_owned(
    config: FixConfig, name: str, fields: Sequence[Field], owned: frozenset[int] | set[int]
) -> None:
    for tag, _ in fields:
        if tag in owned:
            raise ConfigError(f"{config.key(name)}.{tag}: fixsafe sets this tag itself; remove it")
