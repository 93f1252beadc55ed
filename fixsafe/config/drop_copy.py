"""What `drop_copy_of` changes in a session's profile, and which settings it rules out."""

from typing import Any

from msgspec.structs import replace

from fixsafe.config.profiles import environment_of
from fixsafe.config.settings import FixConfig, SessionConfig
from fixsafe.errors import ConfigError
from fixsafe.venues.profile import Profile
from fixsafe.venues.rest.profile import RestProfile

_FOR_TRADING = (
    *("limits", "lookup", "cancel_on_disconnect"),
    *("order_tags", "replace_tags", "cancel_tags", "status_tags"),
)


def drop_copy_profile(
    prefix: str, table: dict[str, Any], profile: Profile | RestProfile, copied: SessionConfig
) -> Profile:
    if isinstance(profile, RestProfile):
        raise ConfigError(f"{prefix}.profile: a drop copy is a FIX session; name a FIX profile")
    if not isinstance(copied, FixConfig):
        raise ConfigError(
            f"{prefix}.drop_copy_of: {copied.name} trades by REST, and only a FIX session can have "
            "a drop copy; remove this session, and check fills with `fixsafe reconcile`"
        )
    for key in filter(table.get, _FOR_TRADING):
        raise ConfigError(
            f"{prefix}.{key}: a drop copy only listens; remove it, or set {copied.key(key)}"
        )
    rules, theirs = profile.drop_copy, copied.settings
    # Never the profile's own address: that takes orders, and may be in another environment.
    own = {
        "host": rules.hosts.get(theirs.host.lower().rstrip(".")),
        "port": rules.port,
        "sender_comp_id": rules.sender_comp_id,
        "lookup": False,
        "cancel_on_disconnect": False,
    }
    defaults = {key: value for key, value in profile.defaults.items() if key not in _FOR_TRADING}
    defaults = {key: value for key, value in (defaults | own).items() if value is not None}
    given = defaults | table
    if rules.sender_comp_id and given["sender_comp_id"] == theirs.sender_comp_id:
        raise ConfigError(
            f"{prefix}.sender_comp_id: this venue would reject the Logon of {copied.name} while "
            "its drop copy has the same; give it another"
        )
    environments = environment_of(str(given.get("host"))), environment_of(theirs.host)
    if set(environments) == {"production", "test"}:
        raise ConfigError(
            f"{prefix}.host: {theirs.host} is a {environments[1]} host, so its drop copy's must "
            "be one too"
        )
    logon = replace(profile.logon, constants=profile.logon.constants | rules.logon)
    return replace(profile, defaults=defaults, logon=logon)
