"""Secrets, which the configuration only points at. No message here quotes one."""

import os
from pathlib import Path

from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError


def is_reference(value: str) -> bool:
    return value.startswith(("env:", "file:"))


def read_secret(reference: str, key: str, folder: Path, may_be_pem: bool = False) -> str:
    source, _, name = reference.partition(":")
    if not is_reference(reference):
        raise ConfigError(
            f'{key}: keep the secret out of this file; write "env:NAME" or "file:PATH"'
        )
    if source == "env":
        if not (secret := os.environ.get(name)):
            raise ConfigError(f"{key}: the environment variable {name} is not set; set it")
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
