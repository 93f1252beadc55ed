"""The API's tokens: the default one, and those that the configuration names."""

from dataclasses import dataclass, field
from hashlib import blake2b, scrypt
from typing import NamedTuple

from msgspec import Struct

from fixsafe.config.secrets import check_token, read_secret, read_token
from fixsafe.config.settings import Config, Role
from fixsafe.errors import ConfigError

DEFAULT_NAME = "the default token"  # with its blanks, no table can have this name


@dataclass(frozen=True)
class Token:
    name: str
    secret: str = field(repr=False)
    role: Role
    sessions: tuple[str, ...] | None = None  # None: any
    labels: tuple[str, ...] | None = None

    @property
    def is_confined(self) -> bool:
        return bool(self.sessions or self.labels)


class Fingerprint(NamedTuple):
    """All that a journal has of a token."""

    secret: str
    rights: str  # the secret together with what it may do


def fingerprint(token: Token, cluster: str) -> Fingerprint:
    salt, rights = f"fixsafe {cluster}".encode(), (token.role, token.sessions, token.labels)
    key = scrypt(token.secret.encode(), salt=salt, n=1 << 12, r=8, p=1)
    return Fingerprint(key[:8].hex(), blake2b(key + repr(rights).encode()).hexdigest()[:16])


class TokenInfo(Struct, frozen=True):
    """What a token may do."""

    name: str
    role: Role
    sessions: tuple[str, ...] | None
    labels: tuple[str, ...] | None
    may: list[str]  # operations, by their IDs in the OpenAPI description


def default_token(secret: str) -> Token:
    return Token(DEFAULT_NAME, secret, "admin")


def read_tokens(config: Config) -> list[Token]:
    """The default one comes first. It is missing until a gateway has created it."""
    tokens = {secret: default_token(secret)} if (secret := read_token(config)) else {}
    for name, table in sorted(config.tokens.items()):
        if (secret := secret_of(config, name)) in tokens:
            raise ConfigError(
                f"api.tokens.{name}.secret: {tokens[secret].name} has the same secret; give each "
                "token its own"
            )
        tokens[secret] = Token(name, secret, table.role, _set(table.sessions), _set(table.labels))
    return list(tokens.values())


def secret_of(config: Config, name: str) -> str:
    if name not in config.tokens:  # it is not quoted, as it may be a secret in place of a name
        raise ConfigError(
            f"no token has that name; [api.tokens] in {config.path} has "
            f"{', '.join(config.tokens) or 'none'}"
        )
    key = f"api.tokens.{name}.secret"
    return check_token(read_secret(config.tokens[name].secret, key, config.path.parent), key)


def _set(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return names and tuple(sorted(set(names)))
