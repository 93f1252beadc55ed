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

    from fixsafe.demo.show import play

    if not asyncio.run(play()):
        raise SystemExit(1)
