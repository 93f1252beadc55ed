"""From a configuration to a node's place in its cluster."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from hashlib import scrypt
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fixsafe.cluster.journal import Agreement, Unreachable
from fixsafe.config.changes import Values, digest
from fixsafe.config.secrets import read_secret
from fixsafe.config.settings import ClientConfig, ClusterSettings, Config
from fixsafe.config.tokens import Token
from fixsafe.errors import ClusterError, ConfigError
from fixsafe.routes.route import Plan

if TYPE_CHECKING:
    from fixsafe.cluster.postgres import Postgres


def settings_of(config: Config) -> ClusterSettings:
    if config.cluster is None:
        raise ConfigError(f"{config.path} has no [cluster] table, so this gateway runs alone")
    return config.cluster


def make_journal(config: Config) -> "Postgres":
    """It connects when it is first used."""
    settings = settings_of(config)
    if not find_spec("psycopg"):
        raise ConfigError(
            "cluster: the extra fixsafe[postgres] is not installed; in a clone of fixsafe, run "
            "`pip install '.[postgres]'`"
        )
    from fixsafe.cluster.postgres import Postgres

    secret = read_secret(settings.postgres, "cluster.postgres", config.path.parent)
    return Postgres(secret, settings.name, settings.lease)


def own_url(config: Config) -> str:
    """Where other machines find this node's API."""
    api = config.api
    if url := settings_of(config).url:
        return url.rstrip("/")
    if api.host in ("0.0.0.0", "::"):
        return f"{api.url.partition(':')[0]}://{socket.gethostname()}:{api.port}"
    return api.url


def agreement_of(
    config: Config, plans: list[Plan], tokens: Sequence[Token], values: Values
) -> Agreement:
    sessions = ", ".join(
        sorted([*map(_describe, plans), *map(_describe_client, config.clients.values())])
    )
    salt = f"fixsafe {settings_of(config).name}".encode()
    digests = digest(values, "limits"), digest(values, "schedule")
    if not tokens:
        return Agreement(sessions, "", digests)
    default, *named = tokens
    text = "\n".join([default.secret, *(repr(astuple(one)) for one in named)])
    of_tokens = scrypt(text.encode(), salt=salt, n=1 << 12, r=8, p=1).hex()
    return Agreement(sessions, of_tokens, (*digests, of_tokens[:8]))  # these are journaled


def _describe(plan: Plan) -> str:
    role = f", drop copy of {copied}" if (copied := plan.config.drop_copy_of) else ""
    return f"{plan.config.name} ({plan.identity}{role})"


def _describe_client(client: ClientConfig) -> str:
    identity = f"{client.settings.version}:{client.identity}"
    return f"{client.name} ({identity}, client of {client.session})"


async def try_thrice(statement: Callable[[], Awaitable[object]]) -> None:
    """One slow answer is no reason not to start."""
    for _ in range(2):
        with suppress(Unreachable):
            await statement()
            return
    await statement()


def out_of_reach(error: Unreachable) -> ClusterError:
    return ClusterError(
        f"cluster.postgres: cannot use PostgreSQL ({error}). Check the connection string, and "
        "that the server is up"
    )
