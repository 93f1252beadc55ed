"""From a REST session's configuration to all that its route needs. It does not import ccxt."""

from dataclasses import dataclass, field
from hashlib import blake2b
from importlib.util import find_spec
from ipaddress import ip_address
from urllib.parse import urlsplit

from fixsafe.config.secrets import is_reference, read_secret
from fixsafe.config.settings import Address, LookupConfig, RestConfig
from fixsafe.errors import ConfigError
from fixsafe.routes.route import Plan
from fixsafe.venues.rest.profile import Credential
from fixsafe.venues.rest.rules import RestRules
from fixsafe.venues.signers import ed25519_pem

_CREDENTIALS: tuple[Credential, ...] = ("username", "password", "passphrase")


@dataclass(frozen=True)
class RestPlan(Plan):
    config: RestConfig
    address: Address
    origin: str | None  # takes the place of the scheme and host of every request
    credentials: dict[Credential, str] = field(repr=False)
    venue_rules: RestRules

    @property
    def username(self) -> str:
        return self.credentials.get("username", "")

    @property
    def source(self) -> str | None:
        """Of its evidence."""
        return "lookup" if isinstance(self.config, LookupConfig) else None

    @property
    def identity(self) -> str:
        """Another key may be another account, whose lookup knows nothing of earlier orders."""
        key = blake2b(self.username.encode(), digest_size=4).hexdigest()
        place = self.origin or ("sandbox" if self.config.settings.sandbox else "production")
        return f"{self.config.profile.ccxt.exchange}:{key}->{place}"

    @property
    def addresses(self) -> tuple[Address, ...]:
        return (self.address,)

    @property
    def rules(self) -> RestRules:
        return self.venue_rules


def make_rest_plan(config: RestConfig) -> RestPlan:
    own, profile = config.settings, config.profile
    if not find_spec("ccxt"):
        raise ConfigError(
            f"{config.key('profile')}: it needs the extra fixsafe[rest]; in a clone of fixsafe, "
            "run `pip install '.[rest]'`"
        )
    if own.sandbox and not profile.ccxt.sandbox:
        raise ConfigError(
            f"{config.key('sandbox')}: ccxt knows no test environment of this venue; "
            "remove the key, and give `url` the address of one"
        )
    if own.margin_mode and not profile.calls.place.takes("margin_mode"):
        raise ConfigError(f"{config.key('margin_mode')}: this venue's orders name none; remove it")
    _check_facts(config)
    host = profile.ccxt.sandbox.host if own.sandbox and profile.ccxt.sandbox else profile.ccxt.host
    address = Address(host, 443) if own.url is None else _address(own.url, config.key("url"))
    origin = own.url and own.url.removesuffix("/")
    rules = RestRules(config.name, profile, own.recovery.max_age, own.margin_mode)
    return RestPlan(config, address, origin, _credentials(config), rules)


def _check_facts(config: RestConfig) -> None:
    facts, calls = config.profile.venue, config.profile.calls
    writes = (write for write in (calls.place, calls.replace) if write)
    expires = all(write.takes("deadline_ms", "deadline_iso", "window_ms") for write in writes)
    if expires != (facts.request_expiry is not None):
        advice = "give the seconds" if expires else "this venue's requests carry none; remove it"
        raise ConfigError(f"{config.key('venue.request_expiry')}: {advice}")
    if facts.settles and not expires:
        raise ConfigError(
            f"{config.key('venue.settles')}: no wait proves a request without an expiry dead; "
            "set it to false"
        )
    if facts.lookup == "none" or facts.poll is None:
        name = "poll" if facts.poll is None else "lookup"
        raise ConfigError(f"{config.key(f'venue.{name}')}: a REST session sees no fill without it")


def _address(url: str, key: str) -> Address:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        host = None
    if not (
        host and "@" not in url and url.removesuffix("/") == f"{parts.scheme}://{parts.netloc}"
    ):
        raise ConfigError(f'{key}: give a scheme and a host alone, such as "http://127.0.0.1:9879"')
    if parts.scheme != "https" and not (parts.scheme == "http" and _is_loopback(host)):
        raise ConfigError(f"{key}: use https; http would show the API key, so it is for loopback")
    return Address(host, port)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _credentials(config: RestConfig) -> dict[Credential, str]:
    needed, found = config.profile.ccxt.credentials, {}
    for name in _CREDENTIALS:
        value, key = getattr(config.settings, name), config.key(name)
        if value and name not in needed:
            raise ConfigError(f"{key}: this venue has none; remove it")
        if name in needed and not value:
            raise ConfigError(f'{key} is missing; give the venue\'s {needed[name]} as "env:NAME"')
        if value and (name != "username" or is_reference(value)):
            value = read_secret(value, key, config.folder, may_be_pem=name == "password")
        if value:
            found[name] = value.replace("\r", "")  # ccxt tells kinds of PEM by their length
    if isinstance(config, LookupConfig) and config.has_session_key:
        found["password"] = ed25519_pem(found["password"])
    return found
