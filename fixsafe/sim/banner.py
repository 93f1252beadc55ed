"""What `fixsafe sim` says once it listens: where, and a configuration that works against it."""

import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fixsafe.sim.rules import Rules

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestServer

# A session's setting for each of ccxt's credentials.
_SETTINGS = {
    "apiKey": "username",
    "walletAddress": "username",
    "secret": "password",
    "privateKey": "password",
    "password": "passphrase",
}


def fix_banner(rules: Rules, host: str, port: int, lookup: "RestServer | None") -> list[str]:
    first = f"Simulated venue {rules.venue or rules.comp_id} listening on {host}:{port}"
    if rules.venue is None:
        return [first]
    secrets = dict(rules.credentials)
    settings = {
        "profile": rules.venue,
        "host": host,
        "port": port,
        "tls": False,
        "sender_comp_id": secrets.pop("sender_comp_id"),
        "target_comp_id": rules.comp_id,
        "cancel_on_disconnect": False,
    }
    table, exports = _table("sessions.sim", settings, secrets, "SIM")
    if lookup:
        more = _table("sessions.sim.lookup", {"url": lookup.url}, _secrets(lookup), "SIM_LOOKUP")
        table, exports = table + more[0], exports + more[1]
    return [first, *_instructions(rules.symbol, table, exports)]


def rest_banner(server: "RestServer") -> list[str]:
    venue = server.venue
    settings = {"profile": f"{venue.name}-rest", "url": server.url}
    return [
        f"Simulated venue {venue.name} listening on {server.url}",
        *_instructions(venue.symbol, *_table("sessions.sim", settings, _secrets(server), "SIM")),
    ]


def _secrets(server: "RestServer") -> dict[str, str]:
    return {_SETTINGS[key]: value for key, value in server.venue.credentials.items()}


def _table(
    name: str, settings: Mapping[str, object], secrets: Mapping[str, str], prefix: str
) -> tuple[list[str], list[str]]:
    """A TOML table, and the commands that put its secrets in the environment."""
    names = {key: f"{prefix}_{key.upper()}" for key in secrets}
    settings = {**settings, **{key: f"env:{names[key]}" for key in secrets}}
    lines = [f"  {key} = {json.dumps(value)}" for key, value in settings.items()]
    exports = [f"  export {names[key]}={shlex.quote(value)}" for key, value in secrets.items()]
    return [f"  [{name}]", *lines, ""], exports


def _instructions(symbol: str, table: list[str], exports: list[str]) -> list[str]:
    return [
        f"To trade {symbol} on it, put this in fixsafe.toml:",
        "",
        *table,
        "Then run:",
        "",
        *exports,
        "  fixsafe run fixsafe.toml",
        "",
    ]
