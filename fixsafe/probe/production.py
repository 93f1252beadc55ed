"""Keeps the probe away from venues where the money is real."""

import re
from importlib.resources import files
from urllib.parse import urlsplit

from fixsafe.config.settings import FixConfig, RestConfig, SessionConfig
from fixsafe.config.tables import read_toml
from fixsafe.errors import ConfigError


def hosts_of(session: SessionConfig) -> list[str]:
    """None for a REST session that takes its addresses from ccxt."""
    if isinstance(session, FixConfig):
        return [address.host for address in session.settings.addresses]
    url = session.settings.url if isinstance(session, RestConfig) else None
    return [urlsplit(url).hostname or url] if url else []


def refuse_production(session: SessionConfig) -> None:
    hosts = hosts_of(session)
    if isinstance(session, RestConfig) and not (hosts or session.settings.sandbox):
        raise ConfigError(
            f"{session.key('sandbox')}: a probe places real orders, so it will not run on the "
            "production venue; set sandbox = true"
        )
    known = read_toml(files("fixsafe.specs") / "production.toml")
    for host in hosts:
        name = host.lower().rstrip(".")
        is_known = any(f".{name}".endswith(f".{domain}") for domain in known["domains"])
        if is_known and set(known["test_words"]).isdisjoint(re.split("[.-]", name)):
            raise ConfigError(
                f"sessions.{session.name}: {host} is a production host, and a probe places real "
                "orders; point the session at the venue's test environment"
            )
