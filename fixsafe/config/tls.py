"""A session's TLS context: the certificate and the host name are always verified."""

import ssl

from fixsafe.config.settings import FixConfig
from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError


def tls_context(session: FixConfig) -> ssl.SSLContext | None:
    settings, folder = session.settings, session.folder
    if not settings.tls:
        for name in ("tls_server_name", "ca_file", "cert_file", "key_file"):
            if getattr(settings, name):
                raise ConfigError(f"{session.key(name)}: it needs tls = true")
        return None
    if settings.key_file and not settings.cert_file:
        raise ConfigError(f"{session.key('key_file')}: give cert_file too")
    try:
        context = ssl.create_default_context(
            cafile=settings.ca_file and user_path(folder, settings.ca_file)
        )
    except OSError as error:
        raise ConfigError(f"{session.key('ca_file')}: give a PEM certificate ({error})") from None
    if settings.cert_file:
        key_file = user_path(folder, settings.key_file) if settings.key_file else None
        try:
            # An empty passphrase, or OpenSSL would stop a daemon to ask for one.
            context.load_cert_chain(user_path(folder, settings.cert_file), key_file, password="")
        except OSError as error:
            raise ConfigError(
                f"{session.key('cert_file')}: give a PEM certificate, with its key, unencrypted, "
                f"in the same file or in key_file ({error})"
            ) from None
    return context
