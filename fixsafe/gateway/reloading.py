"""Reading the configuration again: what can change in place, and what needs a restart."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from fixsafe.acceptor.plan import ClientPlan
from fixsafe.config import changes
from fixsafe.config.loading import load_config
from fixsafe.config.schedules import make_schedule
from fixsafe.config.settings import Config, SessionConfig
from fixsafe.config.tls import server_context
from fixsafe.config.tokens import Fingerprint, Token, fingerprint, read_tokens
from fixsafe.errors import ConfigError
from fixsafe.gateway.routing import check_clients, check_config
from fixsafe.monitoring.sinks import Sink, make_sinks
from fixsafe.orders.views import Reload
from fixsafe.routes.route import Plan


@dataclass(frozen=True)
class InForce:
    """The configuration that a node runs with, and all that was read for it."""

    config: Config
    plans: list[Plan]
    clients: list[ClientPlan]
    sinks: list[Sink]
    tokens: Sequence[Token]  # none, if it serves no API
    values: changes.Values = field(repr=False)
    fingerprints: dict[Token, Fingerprint] = field(init=False)  # only in a cluster

    def __post_init__(self) -> None:
        cluster = self.config.cluster
        made = {one: fingerprint(one, cluster.name) for one in self.tokens} if cluster else {}
        object.__setattr__(self, "fingerprints", made)


def read_first(config: Config, tokens: Sequence[Token]) -> InForce:
    plans = check_config(config)
    clients, sinks = check_clients(config, plans), make_sinks(config)
    return InForce(config, plans, clients, sinks, tokens, changes.values_of(config))


def read_again(old: InForce) -> tuple[InForce, Reload]:
    """It changes nothing, and raises `ConfigError` unless a restart would take the file too."""
    new = read_first(load_config(old.config.path), ())
    theirs = new.config.sessions
    kept = {
        name: _with_new_tables(one, theirs[name])
        for name, one in old.config.sessions.items()
        if type(theirs.get(name)) is type(one) and theirs[name].drop_copy_of == one.drop_copy_of
    }
    sessions = old.config.sessions | kept
    config = replace(
        old.config, sessions=sessions, alerts=new.config.alerts, tokens=new.config.tokens
    )
    tokens = _read_tokens(config, new.config) if old.tokens else ()

    values, needs_restart = dict(old.values), []
    for key in changes.differing(old.values, new.values):
        is_of_session = key[0] == "sessions"
        is_new_client = (
            key[0] == "clients" and key[1] in config.clients.keys() ^ new.config.clients.keys()
        )
        if is_new_client or (is_of_session and key[1] not in kept):  # added, removed, or changed
            needs_restart.append(changes.spell(key[:2]))
        elif key[0] == "alerts" or (is_of_session and key[2] in ("limits", "schedule")):
            values.pop(key, None)
            values |= {key: new.values[key]} if key in new.values else {}
        else:
            needs_restart.append(changes.spell(key))
    before = old.values | changes.values_of_tokens(old.tokens)
    after = values | changes.values_of_tokens(tokens)
    changed = {
        changes.spell(key): (changes.shown(key, before), changes.shown(key, after))
        for key in changes.differing(before, after)
    }
    plans = [replace(plan, config=sessions[plan.config.name]) for plan in old.plans]
    done = Reload(changed, list(dict.fromkeys(needs_restart)))
    return InForce(config, plans, old.clients, new.sinks, tokens, values), done


def _with_new_tables(old: SessionConfig, new: SessionConfig) -> SessionConfig:
    """The profile stays, and with it its part of the schedule."""
    limits, table = new.settings.limits, new.settings.schedule
    schedule = make_schedule(old.profile.schedule, table, f"sessions.{old.name}")
    settings = structs.replace(old.settings, limits=limits, schedule=table)
    return replace(old, settings=settings, schedule=schedule)


def _read_tokens(config: Config, as_written: Config) -> list[Token]:
    server_context(as_written)
    tokens = read_tokens(config)
    if len(tokens) == len(config.tokens):
        raise ConfigError(
            f"the default token: {config.data_dir / 'token'} is missing; put a new secret in it, "
            "or restart to have one made"
        )
    return tokens
