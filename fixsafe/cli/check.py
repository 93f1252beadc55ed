"""`fixsafe check`."""

from typing import TYPE_CHECKING

import click

from fixsafe.cli._options import common_options, config_argument, load
from fixsafe.cli._output import print_json, print_table, show, wants_json

if TYPE_CHECKING:
    from fixsafe.config.settings import Config, SessionConfig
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
    from fixsafe.gateway.routing import check_config

    config = load()
    plans = check_config(config)
    server_context(config)
    read_tokens(config)
    cluster = _describe_cluster(config)
    sessions = [_describe(plan) for plan in plans]
    if wants_json():
        for row, plan in zip(sessions, plans, strict=True):
            row["drop_copy_of"] = plan.config.drop_copy_of
            row["settled_by_itself"], row["doubts_for_a_person"] = _doubts(config, plan.config)
        places = {"data_dir": show(config.data_dir), "url": config.api.url}
        print_json({**places, "cluster": cluster, "sessions": sessions})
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
        (list((row | {"tls": "on" if row["tls"] else "off"}).values()) for row in sessions),
    )
    for plan in plans:
        _print_doubts(config, plan.config)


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
