"""`fixsafe check`."""

from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import common_options, config_argument, load
from fixsafe.cli._output import print_json, print_table, show, wants_json

if TYPE_CHECKING:
    from fixsafe.config.settings import ClientConfig, Config, SessionConfig
    from fixsafe.routes.route import Plan


@click.command()
@config_argument
@common_options
def check() -> None:
    """Check a configuration, without connecting.

    \b
    Example:
      fixsafe check fixsafe.toml
    """
    from fixsafe.config.tls import server_context
    from fixsafe.config.tokens import read_tokens
    from fixsafe.gateway.routing import check_clients, check_config

    config = load()
    plans = check_config(config)
    check_clients(config, plans)
    server_context(config)
    read_tokens(config)
    cluster = _describe_cluster(config)
    sessions = [_describe(plan) for plan in plans]
    clients = list(map(_describe_client, config.clients.values()))
    if wants_json():
        for row, plan in zip(sessions, plans, strict=True):
            row["drop_copy_of"] = plan.config.drop_copy_of
            row["settled_by_itself"], row["doubts_for_a_person"] = _doubts(config, plan.config)
        for row, client in zip(clients, config.clients.values(), strict=True):
            row["warnings"] = _warnings(client)
        places = {"data_dir": show(config.data_dir), "url": config.api.url}
        print_json({**places, "cluster": cluster, "sessions": sessions, "clients": clients})
        return
    click.echo(f"{show(config.path)} is valid.")
    click.echo(f"The API will be at {config.api.url}, and the data in {show(config.data_dir)}.\n")
    if cluster:
        click.echo(
            f"It is set up for cluster {cluster['name']}, with a lease of {cluster['lease']:g} s.\n"
            f"Other machines look for it at {cluster['url']} (cluster.url).\n"
            "PostgreSQL was not asked; `fixsafe cluster status` does that.\n"
        )
    print_table(
        ("SESSION", "PROFILE", "HOST", "PORT", "TLS", "SENDER", "TARGET"),
        map(_cells, sessions),
    )
    for plan in plans:
        _print_doubts(config, plan.config)
    if clients:
        click.echo()
        headings = "CLIENT", "VERSION", "LISTEN", "TLS", "SENDER", "TARGET", "SESSION", "LET IN BY"
        print_table(headings, map(_cells, clients))
    for client in config.clients.values():
        for warning in _warnings(client):
            click.echo(f"\nClient {client.name}: {warning}.")


def _cells(row: dict[str, object]) -> list[object]:
    return list((row | {"tls": "on" if row["tls"] else "off"}).values())


def _describe_client(client: "ClientConfig") -> dict[str, object]:
    own = client.settings
    checks = (
        own.ca_file and "certificate",
        own.password and "password",
        f"address ({', '.join(own.allow)})" if own.allow else None,
    )
    return {
        "name": client.name,
        "version": own.version,
        "listen": own.listen,
        "tls": bool(own.cert_file),
        "sender_comp_id": own.sender_comp_id,
        "target_comp_id": own.target_comp_id,
        "session": client.session,
        "let_in_by": " and ".join(filter(None, checks)),
    }


def _warnings(client: "ClientConfig") -> list[str]:
    own, warnings = client.settings, []
    if not (own.cert_file or own.is_loopback):
        what = "orders and its password" if own.password else "orders"
        warnings.append(
            f"its {what} cross the network in clear text; set {client.key('cert_file')}"
        )
    if not (own.password or own.ca_file):
        warnings.append(
            "any program at an allowed address can trade as it; if others have access there, set "
            + client.key("password")
        )
    return warnings


def _describe_cluster(config: "Config") -> dict[str, object] | None:
    from fixsafe.cluster import setup

    if config.cluster is None:
        return None
    name, lease = config.cluster.name, config.cluster.lease
    return {"name": name, "lease": lease, "url": setup.own_url(config)}


def _doubts(config: "Config", session: "SessionConfig") -> tuple[list[str], list[str]]:
    """What settles one by itself, and which are left to a person."""
    from fixsafe.config.doubts import doubts_for_a_person, settled_by_itself

    if session.drop_copy_of:
        return [], []
    copies = (one.name for one in config.sessions.values() if one.drop_copy_of == session.name)
    ways = [*settled_by_itself(session), *(f"its drop copy, {one}, reports it" for one in copies)]
    return ways, list(doubts_for_a_person(session))


def _print_doubts(config: "Config", session: "SessionConfig") -> None:
    from fixsafe.config.settings import FixConfig

    if session.drop_copy_of:
        click.echo(f"\n{session.name} is a drop copy of {session.drop_copy_of}: it only listens.")
        return
    ways, doubts = _doubts(config, session)
    click.echo(f"\nOn {session.name}, an order that gets no answer settles by itself if:")
    for way in ways:
        click.echo(f"  - {way}")
    click.echo("These stay in_doubt until a person runs `fixsafe order resolve`:")
    for doubt in doubts:
        click.echo(f"  - {doubt}")
    if isinstance(session, FixConfig) and session.profile.rest_lookup and not session.lookup:
        click.echo(f"A lookup by REST can settle them: add [{session.key('lookup')}].")
    elif session.profile.venue.lookup != "none":
        click.echo("`fixsafe probe` tries the lookup and the control on a test environment.")


def _describe(plan: "Plan") -> dict[str, object]:
    from fixsafe.config.settings import RestSettings
    from fixsafe.routes.fix.plan import FixPlan

    own, address = plan.config.settings, plan.addresses[0]
    row = {"name": plan.config.name, "profile": own.profile}
    if isinstance(own, RestSettings):
        tls, sender, target = not (own.url or "").startswith("http:"), None, None
    else:
        assert isinstance(plan, FixPlan)
        tls, sender, target = bool(plan.tls), plan.shown_sender, plan.settings.target_comp_id
    link = {"host": address.host, "port": address.port, "tls": tls}
    return {**row, **link, "sender_comp_id": sender, "target_comp_id": target}
