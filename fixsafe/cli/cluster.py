"""`fixsafe cluster`: a leader and its standbys."""

import click

from fixsafe.cli._options import common_options, connect, load, read_store
from fixsafe.cli._output import note, print_json, print_result, print_table, wants_json
from fixsafe.errors import ClusterError, FixsafeError


@click.group()
def cluster() -> None:
    """See and change which gateway of a cluster leads.

    \b
    Example:
      fixsafe cluster status
    """


@cluster.command()
@common_options
def status() -> None:
    """Show the leader, and how far behind each standby is.

    It asks PostgreSQL, so it also works while this node is down. It exits with 1 if no node leads.

    \b
    Example:
      fixsafe cluster status
    """
    import asyncio

    from fixsafe.cluster import admin

    config = load()
    try:
        found = asyncio.run(admin.status(config))
    except ClusterError:
        try:
            with read_store(config) as reader:
                note(f"This node's journal ends at position {reader.position()}.")
        except FixsafeError:
            note("This node has no journal.")
        raise
    if wants_json():
        print_json(found)
    else:
        leader = "it is fenced" if found.is_fenced else f"{found.leader or 'no node'} leads"
        click.echo(f"Cluster {found.name}, term {found.term}, position {found.position}: {leader}.")
        rows = ((one.url, one.role, one.behind, one.silent_seconds) for one in found.nodes)
        print_table(("NODE", "ROLE", "BEHIND", "SILENT FOR"), rows)
    if found.leader is None:
        raise SystemExit(1)


@cluster.command()
@common_options
def handover() -> None:
    """Have the leader log out, and a standby take over.

    The leader first waits briefly for the venue's open answers, so no order falls in doubt. It
    then stands by. Run this on any node.

    \b
    Example:
      fixsafe cluster handover
    """
    with connect(load()) as client:
        info = client.handover()
    print_result(info, f"{info.leader or 'No node'} leads now, in term {info.term}.")


@cluster.command()
@click.option(
    "--others-end-at",
    type=click.IntRange(0),
    metavar="POSITION",
    help="The highest position that `cluster status` shows on the other nodes. If this node has "
    "as much, it need not start as a restored store.",
)
@click.confirmation_option(
    prompt="Are all other nodes of the cluster stopped, and will they stay so?",
    help="Confirm that all other nodes are stopped.",
)
@common_options
def leave(others_end_at: int | None) -> None:
    """Let this node run alone, as while PostgreSQL is down for long.

    Stop all nodes first. Keep [cluster] in the configuration: `fixsafe run` then trades alone,
    and fences the old journal as soon as it reaches PostgreSQL.

    \b
    Example:
      fixsafe cluster leave --yes
    """
    from fixsafe.gateway import offline

    left = offline.leave(load(), others_end_at)
    lines = ["This node has left the cluster. `fixsafe run` now trades alone."]
    if left.is_halted:
        lines.append(
            f"Another node may have later orders, so it is halted, with {left.in_doubt} in doubt. "
            "Check them with the venue, then run `fixsafe resume`."
        )
    print_result(left, *lines)
