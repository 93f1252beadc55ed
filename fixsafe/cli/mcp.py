"""`fixsafe mcp`."""

from importlib.util import find_spec
from pathlib import Path

import click

from fixsafe.cli._options import config_option, load
from fixsafe.errors import ConfigError

_RETRY_SECONDS = 5.0  # well within the time that a model's host waits for a tool


@click.command()
@click.option(
    "--allow-orders", is_flag=True, help="Let the model place, replace and cancel orders."
)
@config_option
def mcp(allow_orders: bool, config_path: Path) -> None:
    """Serve a running gateway to a model, over MCP on standard input and output.

    It is read-only unless you allow orders.

    \b
    Example:
      fixsafe mcp --config /etc/fixsafe/fixsafe.toml
    """
    if not find_spec("mcp"):
        raise ConfigError(
            "the extra fixsafe[mcp] is not installed; in a clone of fixsafe, run "
            "`pip install '.[mcp]'`"
        )
    import asyncio

    from fixsafe.client.clients import AsyncClient
    from fixsafe.client.mcp_server import serve

    client = AsyncClient.from_config(load(config_path), retry_for=_RETRY_SECONDS)
    asyncio.run(serve(client, allow_orders))
