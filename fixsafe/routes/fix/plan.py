"""From a session's configuration to all that its route needs, with every check made up front."""

import re
import ssl
from dataclasses import dataclass, field
from importlib.util import find_spec

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.settings import Address, FixConfig
from fixsafe.config.tls import tls_context
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.orders.protocol import OrderRules
from fixsafe.routes.fix.credentials import introduce, refuse_owned
from fixsafe.routes.fix.redactor import Redactor
from fixsafe.routes.route import Plan
from fixsafe.session import Role, Settings
from fixsafe.venues.dialect import SESSION_TAGS, Dialect, check_text_fields
from fixsafe.venues.writing import fit_to_dictionary
from fixsafe.wire import msg_types
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import scan

_LOGON_TAGS = SESSION_TAGS | {98, 108, 141, 789, 1137}


@dataclass(frozen=True)
class FixPlan(Plan):
    config: FixConfig
    settings: Settings
    dialect: Dialect
    dictionary: Dictionary
    redactor: Redactor
    tls: ssl.SSLContext | None
    shown_sender: str
    account: str = field(repr=False)  # the user name, which may be a secret

    @property
    def identity(self) -> str:
        settings = self.settings
        return f"{settings.begin_string}:{self.shown_sender}->{settings.target_comp_id}"

    @property
    def addresses(self) -> tuple[Address, ...]:
        return self.config.settings.addresses

    @property
    def rules(self) -> OrderRules:
        return self.dialect

    @property
    def order_types(self) -> frozenset[str]:
        """The MsgTypes that the order path sends or reads."""
        messages = self.config.profile.messages
        types = frozenset({*"DFGH89j", messages.replace_type, messages.replace_refusal_type})
        return types | {"AE"} if self.config.drop_copy_of else types

    def caller_fields(self, raw: bytes) -> list[tuple[int, bytes]]:
        """Text becomes UTF-8, as simplefix takes it. Raw data keeps its bytes."""
        data_fields, encoding = self.dictionary.data_fields, self.settings.encoding
        data_tags = set(data_fields.values())
        return [
            (tag, value if tag in data_tags else value.decode(encoding, "replace").encode())
            for tag, value in scan(raw, data_fields)
        ]


def make_fix_plan(config: FixConfig) -> FixPlan:
    own, profile = config.settings, config.profile
    _check_fit(config)
    if own.engine == "quickfix":
        _check_quickfix(config)
    try:
        dictionary = load_dictionary(profile.dictionary)
    except ConfigError as error:
        raise ConfigError(f"{config.key('dictionary')}: {error}") from None
    in_header = {tag for tag, _ in config.header_tags}
    dialect = Dialect(
        config.name,
        fit_to_dictionary(profile, dictionary) if own.dictionary else profile,
        dictionary,
        in_header,
        own.recovery.max_age,
        own.account,
        config.order_tags,
        config.request_tags["replace_tags"],
        config.request_tags["cancel_tags"],
        config.request_tags["status_tags"],
        own.encoding,
    )
    sender, shown_sender, logon_fields, redactor, username = introduce(config)
    refuse_owned(config, "header_tags", config.header_tags, SESSION_TAGS)
    refuse_owned(config, "logon_tags", config.logon_tags, _LOGON_TAGS | in_header)
    try:
        for name, extras in {"order_tags": config.order_tags, **config.request_tags}.items():
            dialect.check_tags(extras, config.key(name))
        for term, choices in dialect.choices.items():
            for name, one in choices.items():
                own_tags = () if isinstance(one, str) else tuple(one.tags.items())
                dialect.check_tags(own_tags, f"{config.key('profile')}: orders.{term}s.{name}.tags")
        check_text_fields(config.header_tags, config.key("header_tags"), own.encoding)
    except InvalidRequest as error:
        raise ConfigError(str(error)) from None
    if any(tag in dictionary.header_tags for tag, _ in config.logon_tags):
        raise ConfigError(f"{config.key('logon_tags')}: move header fields to header_tags")
    settings = Settings(
        Role.INITIATOR,
        profile.begin_string,
        sender,
        own.target_comp_id,
        heartbeat=own.heartbeat,
        appl_ver_id=profile.logon.appl_ver_id,
        next_expected=own.next_expected,
        logon_timeout=own.logon_timeout,
        clock_margin=own.clock_margin,
        header_fields=config.header_tags,
        logon_fields=logon_fields,
        strict=dictionary if own.strict else None,
        numbering=profile.numbering,
        resend_batch=profile.resend_batch,
        encoding=own.encoding,
    )
    plan = FixPlan(
        config, settings, dialect, dictionary, redactor, tls_context(config), shown_sender, username
    )
    _check_messages(plan)
    return plan


def _check_messages(plan: FixPlan) -> None:
    key = plan.config.key("messages")
    by_name = {spec.name.lower(): name for name, spec in plan.dictionary.messages.items()}
    for name in plan.config.settings.messages:
        if name in plan.order_types | msg_types.ADMIN:
            raise ConfigError(f"{key}: fixsafe handles 35={name} itself; remove it")
        if name.lower() in by_name or not re.fullmatch(r"[A-Za-z0-9]{1,16}", name):
            example = by_name.get(name.lower(), "B")
            raise ConfigError(f'{key}: give values of tag 35, such as "{example}", not {name!r}')
    for name in plan.config.settings.send_messages:
        if name in plan.order_types or not re.fullmatch(r"U[A-Za-z0-9]{1,15}", name):
            raise ConfigError(
                f"{plan.config.key('send_messages')}: list only the venue's own types, which begin "
                f"with U, and none that touches an order; remove {name!r}"
            )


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
    if config.settings.encoding != "utf-8":
        problems.append(f'{config.key("encoding")}: it needs engine = "native"')
    if problems:
        raise ConfigError(". ".join(problems))


def _check_fit(config: FixConfig) -> None:
    """Settings that the profile's venue would refuse."""
    own, profile = config.settings, config.profile
    least, most = profile.logon.heartbeats or (own.heartbeat, own.heartbeat)
    if not least <= own.heartbeat <= most:
        allowed = f"{least} to {most}" if least < most else f"only {least}"
        raise ConfigError(f"{config.key('heartbeat')}: this venue takes {allowed}")
    if profile.numbering != "standard" and own.next_expected:
        raise ConfigError(f"{config.key('next_expected')}: this venue has no tag 789; remove it")
    if profile.numbering == "no-resend" and not profile.reset_on_logon:
        raise ConfigError(f"{config.key('reset_on_logon')}: this venue needs it to be true")
    if own.engine == "quickfix" and (profile.logon.signer or profile.numbering != "standard"):
        raise ConfigError(
            f"{config.key('engine')}: QuickFIX cannot speak this profile, whose Logon is signed "
            'or whose numbering is not standard; use engine = "native"'
        )
