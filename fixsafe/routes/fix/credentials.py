"""What a FIX session's Logon says of who it is, and which of that must stay secret."""

import re
from collections.abc import Callable, Collection, Sequence
from hashlib import blake2b
from typing import NamedTuple

from fixsafe.config.secrets import is_reference, read_secret
from fixsafe.config.settings import FixConfig
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.routes.fix.redactor import Redactor
from fixsafe.venues.dialect import check_text_fields
from fixsafe.venues.signers import SIGNERS, BadSecret, Credentials, Signer
from fixsafe.wire import tags
from fixsafe.wire.masking import SECRET_TAGS
from fixsafe.wire.message import LENGTH_TAG_OF, Field


class Introduction(NamedTuple):
    sender: str
    shown_sender: str  # stands in for a sender that is a secret
    logon_fields: Callable[[int, str], Sequence[Field]]
    redactor: Redactor
    username: str


def introduce(config: FixConfig) -> Introduction:
    logon, sender = config.profile.logon, config.settings.sender_comp_id
    if logon.sender_is_key:
        sender = _plain_or_secret(config, sender, "sender_comp_id")
    if logon.sender and not re.fullmatch(logon.sender, sender):
        raise ConfigError(f"{config.key('sender_comp_id')}: this venue wants {logon.sender}")
    if config.settings.passphrase and not (logon.signer and SIGNERS[logon.signer].needs_passphrase):
        raise ConfigError(f"{config.key('passphrase')}: this venue has none; remove it")
    fixed, secrets = _fixed_fields(config)
    if logon.signer is None:
        username = dict(fixed).get(tags.USERNAME, "")
        return Introduction(
            sender,
            sender,
            lambda _seq, _time: fixed,
            Redactor(secrets, config.settings.encoding),
            username,
        )

    kind = SIGNERS[logon.signer]
    own = _credentials(config, sender, kind)
    try:
        signer = kind(own)
    except BadSecret as problem:
        raise ConfigError(f"{config.key('password')}: {problem}") from None
    refuse_owned(config, "logon_tags", config.logon_tags, dict(signer.sign(1, "")))
    secrets += [(tags.PASSWORD, text) for text in (own.key, own.secret, own.passphrase) if text]
    shown = sender
    if logon.sender_is_key:
        shown = f"key-{blake2b(sender.encode(), digest_size=4).hexdigest()}"
        secrets.append((tags.USERNAME, sender))
    redactor = Redactor(
        secrets, config.settings.encoding, (sender, shown) if logon.sender_is_key else None
    )

    def logon_fields(seq: int, sending_time: str) -> list[Field]:
        signed = signer.sign(seq, sending_time)
        redactor.mind_signature(signed[-1][1])
        return signed + fixed

    return Introduction(sender, shown, logon_fields, redactor, own.key)


def refuse_owned(
    config: FixConfig, name: str, fields: Sequence[Field], owned: Collection[int]
) -> None:
    for tag, _ in fields:
        if tag in owned:
            raise ConfigError(f"{config.key(name)}.{tag}: fixsafe sets this tag itself; remove it")


def _credentials(config: FixConfig, sender: str, signer: type[Signer]) -> Credentials:
    own = config.settings

    def given(name: str, what: str) -> str:
        if not (value := getattr(own, name)):
            raise ConfigError(f'{config.key(name)} is missing; give {what}, as "env:NAME"')
        return str(value)

    key = _plain_or_secret(config, given("username", "the API key"), "username")
    reference = given("password", "the API key's secret")
    secret = read_secret(reference, config.key("password"), config.folder, may_be_pem=True)
    passphrase = ""
    if signer.needs_passphrase:
        reference = given("passphrase", "the API key's passphrase")
        passphrase = read_secret(reference, config.key("passphrase"), config.folder)
    return Credentials(sender, own.target_comp_id, key, secret, passphrase, own.encoding)


def _plain_or_secret(config: FixConfig, value: str, name: str) -> str:
    return read_secret(value, config.key(name), config.folder) if is_reference(value) else value


def _fixed_fields(config: FixConfig) -> tuple[list[Field], list[Field]]:
    """The fields that are the same in every Logon, and those of them that are secret."""
    own, logon = config.settings, config.profile.logon
    given = [(tag, value, config.key(f"logon_tags.{tag}")) for tag, value in config.logon_tags]
    credentials = []
    if own.username and not logon.signer:
        credentials.append((tags.USERNAME, own.username, config.key("username")))
    if own.password and not logon.signer:
        tag = tags.PASSWORD if own.username else logon.lone_password_tag
        credentials.append((tag, own.password, config.key("password")))
    refuse_owned(config, "logon_tags", config.logon_tags, {tag for tag, _, _ in credentials})

    overridden = dict(config.logon_tags)
    fields = [(tag, value) for tag, value in logon.constants.items() if tag not in overridden]
    fields += _cancel_on_disconnect(config)
    secrets: list[Field] = []
    for tag, value, key in (*credentials, *given):
        if is_reference(value) or (tag in SECRET_TAGS and tag != tags.USERNAME):
            value = read_secret(value, key, config.folder)
            secrets.append((tag, value))
        length_tag = LENGTH_TAG_OF.get(tag)
        if length_tag and not (fields and fields[-1][0] == length_tag):
            fields.append((length_tag, str(len(value.encode(own.encoding, "replace")))))
        fields.append((tag, value))
    try:
        check_text_fields(tuple(fields), config.key("logon_tags"), own.encoding)
    except InvalidRequest as error:
        raise ConfigError(str(error)) from None
    return fields, secrets


def _cancel_on_disconnect(config: FixConfig) -> list[Field]:
    switch, wanted = config.profile.logon.cancel_on_disconnect, config.settings.cancel_on_disconnect
    key = config.key("cancel_on_disconnect")
    if switch is None:
        if wanted:
            raise ConfigError(f"{key}: this profile has no way to ask for that; remove the key")
        return []
    if wanted is None and switch.why:
        raise ConfigError(
            f"{key} is missing: {switch.why}. Set it to true to have open orders canceled when "
            "the connection drops, or to false to keep them"
        )
    if switch.tag in dict(config.logon_tags):
        raise ConfigError(f"{config.key('logon_tags')}.{switch.tag}: set {key} instead")
    value = switch.on if wanted else switch.off
    return [(switch.tag, value)] if value else []
