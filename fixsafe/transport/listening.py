"""Opens a port, for the HTTP API or for FIX clients."""

import errno
import socket

from fixsafe.config.settings import ListenSettings
from fixsafe.errors import AddressUnavailable, ConfigError


def listen(settings: ListenSettings, key: str, backlog: int, advice: str = "") -> socket.socket:
    host = settings.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, settings.port), family=family, backlog=backlog)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AddressUnavailable(
                f"{key}: {settings.listen} is in use{advice or ';'} choose another port"
            ) from None
        if error.errno == errno.EADDRNOTAVAIL:
            raise AddressUnavailable(
                f"{key}: {host} is not an address of this machine; bring its interface up, or "
                "change it"
            ) from None
        problem = error.strerror
    except TypeError:  # how the socket module refuses a malformed host name
        problem = "not a host name"
    raise ConfigError(f"{key}: cannot listen on {settings.listen} ({problem}); change it")
