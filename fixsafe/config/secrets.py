"""Secrets, which the configuration only points at, and the default token. None is ever quoted."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from secrets import token_urlsafe

from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError

_TOKEN_VARIABLE = "FIXSAFE_TOKEN"
_TOKEN = re.compile(r"[!-~]{1,1024}")


def is_reference(value: str) -> bool:
    return value.startswith(("env:", "file:"))


def read_secret(reference: str, key: str, folder: Path, may_be_pem: bool = False) -> str:
    source, _, name = reference.partition(":")
    if not is_reference(reference):
        raise ConfigError(
            f'{key}: keep the secret out of this file; write "env:NAME" or "file:PATH"'
        )
    if "\0" in name:
        raise ConfigError(f"{key}: take the NUL character out of the name")
    if source == "env":
        if not (secret := os.environ.get(name)):
            raise ConfigError(
                f"{key}: the environment variable {name} is not set; set it before the start, or "
                'write "file:PATH"'
            )
    else:
        path = user_path(folder, name)
        try:
            secret = path.read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise ConfigError(f"{key}: cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{key}: {path} is not UTF-8 text; save it as UTF-8") from None
    secret = secret.strip() if may_be_pem else secret
    if may_be_pem and secret.startswith("-----BEGIN"):
        return secret.replace("\\n", "\n")  # as it stands in a venue's JSON key file
    if not secret or not secret.isprintable():
        raise ConfigError(f"{key}: {name} must hold one line of printable text")
    return secret


def check_token(token: str, source: str) -> str:
    if not _TOKEN.fullmatch(token := token.strip()):
        raise ConfigError(f"{source}: a token is 1 to 1024 ASCII characters, with no blanks")
    return token


def read_token(config: Config) -> str | None:
    """The variable's, or else the file's. None until a gateway has created that."""
    if token := os.environ.get(_TOKEN_VARIABLE):
        if token.startswith("file:"):  # which a reload can change, unlike a variable
            token = read_secret(token, _TOKEN_VARIABLE, config.path.parent)
        return check_token(token, _TOKEN_VARIABLE)
    if config.cluster:
        raise ConfigError(
            f"cluster: a token in data_dir would be this node's alone, and clients must be able to "
            f"use any; give all nodes the same {_TOKEN_VARIABLE}"
        )
    path = config.data_dir / "token"
    with suppress(OSError):  # `read_secret` explains why it cannot be read
        if not path.exists():
            return None
    return check_token(read_secret(f"file:{path}", "the token", config.data_dir), str(path))


def create_token(config: Config) -> str:
    """Only for the process that holds the store, so that there is never a second writer."""
    token, path = token_urlsafe(32), config.data_dir / "token"
    try:
        descriptor, draft = tempfile.mkstemp(prefix=".token-", dir=path.parent)  # mode 0600
        with os.fdopen(descriptor, "w", encoding="ascii") as file:
            file.write(token)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    except OSError as error:
        raise ConfigError(f"data_dir: cannot write {path}: {error.strerror}") from None
    return token
