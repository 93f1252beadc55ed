"""TLS contexts: for a FIX session, for a FIX client, and for both sides of the HTTP API."""

import re
import ssl
from pathlib import Path

from fixsafe.config.settings import ClientConfig, Config, FixConfig, FixSettings, ListenSettings
from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def tls_context(session: FixConfig) -> ssl.SSLContext | None:
    """The venue's certificate and host name are always verified."""
    settings, folder = session.settings, session.folder
    if not settings.tls:
        for name in ("tls_server_name", "ca_file", "cert_file", "key_file"):
            if getattr(settings, name):
                raise ConfigError(f"{session.key(name)}: it needs tls = true")
        return None
    ca_file = user_path(folder, settings.ca_file) if settings.ca_file else None
    context = trusting_context(ca_file, session.key("ca_file"))
    _load_own_certificate(context, settings, folder, f"sessions.{session.name}")
    return context


def server_context(config: Config) -> ssl.SSLContext | None:
    return _listening_context(config.api, config.path.parent, "api", "the token")


def acceptor_context(client: ClientConfig) -> ssl.SSLContext | None:
    """With `ca_file`, the client must show a certificate that is in it, or one so signed."""
    settings = client.settings
    context = _listening_context(settings, client.folder, f"clients.{client.name}", "its orders")
    if not settings.ca_file:
        return context
    if context is None:
        raise ConfigError(f"{client.key('ca_file')}: it needs TLS; give cert_file too")
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(user_path(client.folder, settings.ca_file))
    except OSError as error:
        raise ConfigError(f"{client.key('ca_file')}: give a PEM certificate ({error})") from None
    return context


def _listening_context(
    settings: ListenSettings, folder: Path, table: str, secret: str
) -> ssl.SSLContext | None:
    if settings.cert_file or settings.key_file:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # it trusts none of the system's CAs
        _load_own_certificate(context, settings, folder, table)
        return context
    if not (settings.is_loopback or settings.allow_clear_text):
        raise ConfigError(
            f"{table}.listen: {settings.listen} is beyond loopback, where {secret} would travel in "
            f"clear text. Set {table}.cert_file for TLS, or {table}.allow_clear_text = true"
        )
    return None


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


def trusting_context(ca_file: str | Path | None, key: str = "ca_file") -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"{key}: give a PEM certificate ({error})") from None


def _load_own_certificate(
    context: ssl.SSLContext, settings: ListenSettings | FixSettings, folder: Path, table: str
) -> None:
    key_file = user_path(folder, settings.key_file) if settings.key_file else None
    if not settings.cert_file:
        if key_file:
            raise ConfigError(f"{table}.key_file: give cert_file too")
        return
    try:
        # An empty passphrase, or OpenSSL would stop a daemon to ask for one.
        context.load_cert_chain(user_path(folder, settings.cert_file), key_file, password="")
    except OSError as error:
        raise ConfigError(
            f"{table}.cert_file: give a PEM certificate, with its key, unencrypted, in the same "
            f"file or in key_file ({error})"
        ) from None
