"""Keeps the probe away from venues where the money is real."""

from collections.abc import Collection
from urllib.parse import urlsplit

from fixsafe.config.profiles import environment_of
from fixsafe.config.settings import FixConfig, RestConfig, SessionConfig
from fixsafe.errors import ConfigError


def hosts_of(session: SessionConfig) -> list[str]:
    """None for a REST session that takes its addresses from ccxt."""
    if isinstance(session, FixConfig):
        return [address.host for address in session.settings.addresses]
    url = session.settings.url if isinstance(session, RestConfig) else None
    return [urlsplit(url).hostname or url] if url else []


def refuse_production(session: SessionConfig) -> None:
    hosts, advice = hosts_of(session), "point the session at the venue's test environment"
    own_production = None  # by its profile, which may be of a venue that is not listed
    if isinstance(session, RestConfig):
        own_production = session.profile.ccxt.host
        if session.profile.ccxt.sandbox:
            advice = "set sandbox = true, and no url"
        else:
            advice = "ccxt knows no test environment of this venue, so give `url` that of one"
        if not (hosts or session.settings.sandbox):
            raise ConfigError(
                f"sessions.{session.name}: a probe places real orders, so it will not run on the "
                f"production venue; {advice}"
            )
    elif isinstance(session, FixConfig):
        hosts += filter(None, [session.settings.tls_server_name])  # it tells where a tunnel ends
        if test_host := session.profile.test_host:
            advice = f'set host = "{test_host}"'
            if (default := session.profile.defaults.get("host")) != test_host:
                own_production = default
    for host in hosts:
        if _canonical(host) == own_production or environment_of(host) == "production":
            raise ConfigError(
                f"sessions.{session.name}: {host} is a production host, and a probe places real "
                f"orders; {advice}"
            )


def refuse_unknown_hosts(session: SessionConfig, test_hosts: Collection[str]) -> None:
    """An address, a tunnel or a broker's name may lead to production as well."""
    known = set(map(_canonical, test_hosts))
    if isinstance(session, FixConfig) and session.profile.test_host:
        known.add(_canonical(session.profile.test_host))
    for host in hosts_of(session):
        if _canonical(host) not in known and environment_of(host) != "test":
            raise ConfigError(
                f"sessions.{session.name}: a probe places real orders, and fixsafe cannot tell "
                f"where {host} leads. If it is a test environment, add --test-host {host}"
            )


def _canonical(host: str) -> str:
    return host.lower().rstrip(".")
