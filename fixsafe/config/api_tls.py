"""TLS for the HTTP API, on both of its sides."""

import re
import ssl
from pathlib import Path

from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def server_context(config: Config) -> ssl.SSLContext | None:
    api, folder = config.api, config.path.parent
    if not api.cert_file:
        if api.key_file:
            raise ConfigError("api.key_file: give api.cert_file too")
        if not (api.is_loopback or api.allow_clear_text):
            raise ConfigError(
                f"api.listen: {api.listen} is beyond loopback, where the token would travel in "
                "clear text. Set api.cert_file for TLS, or api.allow_clear_text = true"
            )
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    key_file = user_path(folder, api.key_file) if api.key_file else None
    try:
        # An empty passphrase, or OpenSSL would stop a daemon to ask for one.
        context.load_cert_chain(user_path(folder, api.cert_file), key_file, password="")
    except OSError as error:
        raise ConfigError(
            "api.cert_file: give a PEM certificate, with its key, unencrypted, in the same file "
            f"or in api.key_file ({error})"
        ) from None
    return context


def pinned_context(cert_file: Path) -> ssl.SSLContext:
    """Trusts the gateway's own certificate and no other, so its names need not hold 127.0.0.1."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        # The first alone: an issuer after it would vouch for all its other customers too.
        own = _CERTIFICATE.search(cert_file.read_bytes())
        context.load_verify_locations(cadata=own[0].decode() if own else "none")
    except OSError as error:
        raise ConfigError(f"api.cert_file: give a PEM certificate ({error})") from None
    return context


def trusting_context(ca_file: str | Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"ca_file: give a PEM certificate ({error})") from None
