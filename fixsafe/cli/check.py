"""`fixsafe check`."""

from pathlib import Path

import click

from fixsafe.cli._options import config_argument, config_option, json_option, load
from fixsafe.cli._output import print_json, print_table, show


@click.command()
@config_argument
@config_option
@json_option
def check(given_path: Path | None, config_path: Path, as_json: bool) -> None:
    """Check a configuration, without connecting.

    \b
    Example:
      fixsafe check fixsafe.toml
    """
    from fixsafe.config.api_tls import server_context
    from fixsafe.config.token import read_token
    from fixsafe.gateway.gateway import check_config

    config = load(config_path, given_path)
    check_config(config)
    server_context(config)
    read_token(config)
    keys = ("profile", "host", "port", "tls", "sender_comp_id", "target_comp_id")
    sessions = [
        {"name": name} | {key: getattr(session.settings, key) for key in keys}
        for name, session in config.sessions.items()
    ]
    if as_json:
        print_json({"data_dir": show(config.data_dir), "url": config.api.url, "sessions": sessions})
        return
    click.echo(f"{show(config.path)} is valid.")
    click.echo(f"The API will be at {config.api.url}, and the data in {show(config.data_dir)}.\n")
    print_table(
        ("SESSION", "PROFILE", "HOST", "PORT", "TLS", "SENDER", "TARGET"),
        (list((row | {"tls": "on" if row["tls"] else "off"}).values()) for row in sessions),
    )
