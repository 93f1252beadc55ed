"""`fixsafe probe`."""

import click

from fixsafe.cli._options import config_option, load
from fixsafe.cli._output import note
from fixsafe.errors import ConfigError
from fixsafe.escaping import printable


@click.command()
@click.argument("session", required=False)
@click.option("--symbol", required=True, help="What to buy, as the venue writes it.")
@click.option(
    "--qty", required=True, metavar="NUMBER", help="Each order's quantity. Keep it small."
)
@click.option(
    "--price", metavar="NUMBER", help="A price that rests. Default: 10% below the first fill."
)
@click.option("--fill-price", metavar="NUMBER", help="A price that fills. Default: market orders.")
@click.option(
    "--reject-symbol", default="REJECT", show_default=True, help="One that the venue rejects."
)
@click.option(
    "--test-host",
    "test_hosts",
    metavar="HOST",
    multiple=True,
    help="A host of the session that is a test environment, if fixsafe does not know it as one.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@config_option
def probe(session: str | None, test_hosts: tuple[str, ...], yes: bool, **given: str) -> None:
    """Find out how a venue's test environment treats repeated IDs and lookups.

    It places real orders, so it shows its plan and asks first. Stop the gateway beforehand. It
    exits with 1 if an order may still be open.

    \b
    Example:
      fixsafe probe broker --symbol AAPL --qty 1 --test-host uat.broker.example
    """
    import asyncio
    import signal

    from fixsafe.probe import run
    from fixsafe.probe.cases import FILLS_MAX, PLAN, ProbeOptions
    from fixsafe.probe.production import hosts_of, refuse_unknown_hosts

    config, options = load(), ProbeOptions(**given)
    if config.cluster:
        raise ConfigError(
            "cluster: a probe takes no lease, so it could log on beside the leader; give it a "
            "configuration without [cluster], with a data_dir and a session of its own"
        )
    plan = run.prepare(config, session, options)
    refuse_unknown_hosts(plan.config, test_hosts)
    where = ", ".join(hosts_of(plan.config)) or "its sandbox"
    note(f"On session {plan.config.name} ({where}), each under one ID:")
    for number, case in enumerate(PLAN, start=1):
        note(f"  {number}. {case}")
    note(
        f"These are real orders to buy {options.qty} {options.symbol}. Up to {FILLS_MAX} are meant "
        "to fill, and are not sold again; the others are canceled."
    )
    if not yes:
        click.confirm("Is this a test environment, and shall it go ahead?", abort=True, err=True)
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    probing = run.probe(config, plan, options, lambda text: click.echo(printable(text)), signals)
    if not asyncio.run(probing):
        raise SystemExit(1)
