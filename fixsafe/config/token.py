"""The API's token: `FIXSAFE_TOKEN`, or else a file in the data directory. No message quotes it."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from fixsafe.config.secrets import read_secret
from fixsafe.config.settings import Config
from fixsafe.errors import ConfigError

VARIABLE = "FIXSAFE_TOKEN"

_TOKEN = re.compile(r"[!-~]{1,1024}")


def token_path(config: Config) -> Path:
    return config.data_dir / "token"


def check_token(token: str, source: str) -> str:
    if not _TOKEN.fullmatch(token := token.strip()):
        raise ConfigError(f"{source}: a token is 1 to 1024 ASCII characters, with no blanks")
    return token


def read_token(config: Config) -> str | None:
    """None until a gateway has created it."""
    if token := os.environ.get(VARIABLE):
        return check_token(token, VARIABLE)
    path = token_path(config)
    with suppress(OSError):  # `read_secret` explains why it cannot be read
        if not path.exists():
            return None
    return check_token(read_secret(f"file:{path}", "the token", config.data_dir), str(path))


def ensure_token(config: Config) -> str:
    """Only for the process that holds the store, so that there is never a second writer."""
    if token := read_token(config):
        return token
    token, path = secrets.token_urlsafe(32), token_path(config)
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
