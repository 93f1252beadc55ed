"""Have a QuickFIX application trade while it, the gateway and the venue fail, then audit all three.

The application and the gateway are processes, and get `kill -9`. So is the venue, if it is the
QuickFIX acceptor. The simulator runs in this process, and also loses requests, fills in parts, and
corrects and busts fills. A proxy on each connection cuts it at a random byte.
"""

import asyncio
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tools.fix_clients.application import VERSIONS
from tools.fix_clients.audit import audit, summarize
from tools.fix_clients.killed_venue import KilledVenueRun
from tools.fix_clients.run import ClientRun

VENUES = {"simulator": ClientRun, "quickfix": KilledVenueRun}


@click.command(help=__doc__)
@click.option("--version", type=click.Choice(list(VERSIONS)), default="fix44", show_default=True)
@click.option("--venue", type=click.Choice(list(VENUES)), default="simulator", show_default=True)
@click.option("--orders", type=click.IntRange(min=1), default=2000, show_default=True)
@click.option("--seed", default=1, show_default=True, help="For the choices; timing still varies.")
@click.option("--direct", is_flag=True, help="Leave the gateway out. The audit must fail.")
def main(version: str, venue: str, orders: int, seed: int, direct: bool) -> None:
    if direct and venue == "quickfix" and version != "fix44":
        raise click.UsageError("the QuickFIX acceptor speaks only fix44")
    began = time.monotonic()
    with TemporaryDirectory(prefix="fixsafe-clients-") as scratch:
        folder = Path(scratch)
        seen = asyncio.run(VENUES[venue](folder, seed, version, direct).run(orders))
        if (faults := list(audit(seen))) and not direct:
            click.echo(f"The stores and the log are in {folder.rename(f'{folder}-failed')}")
    click.echo("\n".join([summarize(seen), *faults[:50]]))
    click.echo(f"{len(faults)} faults in {orders} orders, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
