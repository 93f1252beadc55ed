"""What `fixsafe sim` says once it listens: where, and a configuration that works against it."""

import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fixsafe.sim.rules import Rules

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestServer

Tables = dict[str, tuple[Mapping[str, object], Mapping[str, str]]]  # settings and secrets, by name

# A session's setting for each of ccxt's credentials.
_SETTINGS = {
    "apiKey": "username",
    "walletAddress": "username",
    "secret": "password",
    "privateKey": "password",
    "password": "passphrase",
}


def fix_banner(
    rules: Rules, host: str, port: int, lookup: "RestServer | None", drop_copy_port: int | None
) -> list[str]:
    first = f"Simulated venue {rules.venue or rules.comp_id} listening on {host}:{port}"
    if drop_copy_port:
        first += f", with a drop copy on port {drop_copy_port}"
    elif rules.venue is None:
        return [first]
    secrets = dict(rules.credentials)
    settings = {
        "profile": rules.venue or "fix44",
        "host": host,
        "port": port,
        "tls": False,
        "sender_comp_id": secrets.pop("sender_comp_id", "CLIENT"),
        "target_comp_id": rules.comp_id,
    }
    choice = {"cancel_on_disconnect": False} if rules.venue else {}
    tables: Tables = {"sim": (settings | choice, secrets)}
    if lookup:
        tables["sim.lookup"] = {"url": lookup.url}, _secrets(lookup)
    if drop_copy_port:
        own: dict[str, object] = {"port": drop_copy_port, "drop_copy_of": "sim"}
        if rules.venue in (None, "binance-spot"):  # the others know one comp ID
            own["sender_comp_id"] = "DROPCOPY"
        tables["copy"] = settings | own, secrets
    return [first, *_instructions(rules.symbol, tables)]


def rest_banner(server: "RestServer") -> list[str]:
    venue = server.venue
    settings = {"profile": f"{venue.name}-rest", "url": server.url}
    first = f"Simulated venue {venue.name} listening on {server.url}"
    return [first, *_instructions(venue.symbol, {"sim": (settings, _secrets(server))})]


def _secrets(server: "RestServer") -> dict[str, str]:
    return {_SETTINGS[key]: value for key, value in server.venue.credentials.items()}


def _instructions(symbol: str, tables: Tables) -> list[str]:
    """The TOML, and the commands that put its secrets in the environment."""
    toml, exports = [f"To trade {symbol} on it, put this in fixsafe.toml:", ""], []
    for table, (settings, secrets) in tables.items():
        names = {key: f"{table}_{key}".replace(".", "_").upper() for key in secrets}
        settings = {**settings, **{key: f"env:{names[key]}" for key in secrets}}
        lines = [f"  {key} = {json.dumps(value)}" for key, value in settings.items()]
        toml += [f"  [sessions.{table}]", *lines, ""]
        exports += [f"  export {names[key]}={shlex.quote(secrets[key])}" for key in secrets]
    return [*toml, "Then run:", "", *exports, "  fixsafe run fixsafe.toml", ""]
