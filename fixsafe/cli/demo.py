"""`fixsafe demo`."""

import click


@click.command()
def demo() -> None:
    """Show how a retry doubles an order, and how fixsafe avoids it.

    It runs the real gateway against a simulated venue, needs no configuration and leaves nothing
    behind. It exits with 1 if the venue's book is not as promised.

    \b
    Example:
      fixsafe demo
    """
    import asyncio
    from importlib.resources import files

    from fixsafe.demo.run import run_demo

    starter = (files("fixsafe.cli") / "starter.toml").read_text(encoding="utf-8")
    if not asyncio.run(run_demo(starter)):
        raise SystemExit(1)
