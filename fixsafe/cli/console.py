"""`fixsafe console`."""

from pathlib import Path

import click

from fixsafe.cli._options import config_option, load
from fixsafe.cli._output import fail, note


@click.command()
@config_option
def console(config_path: Path) -> None:
    """Print a link that opens the console, signed in.

    The token is in the link's fragment, which a browser sends to no server.

    \b
    Example:
      fixsafe console
    """
    from urllib.parse import quote

    from fixsafe.config.secrets import read_token

    config = load(config_path)
    if (token := read_token(config)) is None:
        fail("there is no token yet; start the gateway with `fixsafe run`", 1)
    note("Whoever has this link can trade. Keep it to yourself.")
    click.echo(f"{config.api.url}/#token={quote(token, safe='')}")
