"""`fixsafe run` and `reload`, and two ways in to the running gateway: `console` and `mcp`."""

import signal
from importlib.util import find_spec
from urllib.parse import quote

import click

from fixsafe.cli._options import (
    RETRY_SECONDS,
    common_options,
    config_argument,
    config_option,
    connect,
    load,
)
from fixsafe.cli._output import fail, note, print_result
from fixsafe.errors import (
    AddressUnavailable,
    ConfigError,
    StoreBusy,
    StoreUnwritable,
    Unauthorized,
    Unavailable,
)

_token_option = click.option(
    "--token", "token_name", metavar="NAME", help="Use this one of api.tokens, not the default."
)


@click.command()
@config_argument
@config_option
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="With json, each line of the log is one object.",
)
def run(log_format: str) -> None:
    """Run the gateway with its HTTP API and console.

    It logs to stderr. SIGTERM or Ctrl-C logs out and exits with 0; orders stay at the venue.
    SIGHUP reloads the configuration.

    \b
    Example:
      fixsafe run fixsafe.toml
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the start takes a while
    from fixsafe.cli._daemon import run_daemon

    try:
        run_daemon(load(), as_json=log_format == "json")
    except (AddressUnavailable, StoreBusy, StoreUnwritable) as error:
        fail(error, 1)  # it may pass, and after status 2 systemd would not try again


@click.command()
@config_argument
@common_options
def reload() -> None:
    """Apply changed limits, tokens, alerts and schedules, with no logout.

    Other changes are named, and wait for a restart. If the file is wrong, nothing changes, and it
    exits with 1. In a cluster, run it on each node.

    \b
    Example:
      fixsafe reload
    """
    try:
        with connect(load()) as client:
            client._link.find_leader = None  # the leader has a file of its own
            done = client.reload(standby=True)
    except ConfigError as error:
        fail(f"nothing was reloaded: {error}", 1)
    except (Unauthorized, Unavailable) as error:
        fail(
            f"{str(error).rstrip('.')}. If you have changed the default token, send the gateway "
            "SIGHUP instead. A new api.listen or data_dir needs a restart",
            1,
        )
    lines = [f"  {key}: {a or 'unset'} -> {b or 'unset'}" for key, (a, b) in done.changed.items()]
    lines.insert(0, "Reloaded. These have changed:" if lines else "Reloaded. Nothing has changed.")
    if done.needs_restart:
        lines += ["These were NOT applied, and need a restart:"]
        lines += [f"  {key}" for key in done.needs_restart]
    print_result(done, *lines)


@click.command()
@_token_option
@config_option
def console(token_name: str | None) -> None:
    """Print a link that opens the console, signed in.

    The token is in the link's fragment, which a browser sends to no server.

    \b
    Example:
      fixsafe console
    """
    from fixsafe.config.secrets import read_token
    from fixsafe.config.tokens import secret_of

    config = load()
    token = read_token(config) if token_name is None else secret_of(config, token_name)
    if token is None:
        fail("there is no token yet; start the gateway with `fixsafe run`", 1)
    note("Whoever has this link can do all that its token may. Keep it to yourself.")
    click.echo(f"{config.api.url}/#token={quote(token, safe='')}")


@click.command()
@click.option(
    "--allow-orders", is_flag=True, help="Let the model place, replace and cancel orders."
)
@_token_option
@config_option
def mcp(allow_orders: bool, token_name: str | None) -> None:
    """Serve a running gateway to a model, over MCP on standard input and output.

    It is read-only unless you allow orders, and the token may trade.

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

    client = AsyncClient.from_config(load(), token_name=token_name, retry_for=RETRY_SECONDS)
    asyncio.run(serve(client, allow_orders))
