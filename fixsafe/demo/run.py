"""Runs the scenarios, and prints each with its count from the venue's book."""

import asyncio
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fixsafe.demo.crash import TIMEOUT
from fixsafe.demo.scenarios import SCENARIOS, DemoSetup, Scenario, WrongOutcome
from fixsafe.demo.transcript import TranscriptLine, transcript
from fixsafe.errors import FixsafeError
from fixsafe.sim import Rules, Server, Venue

_FIELDS_WIDTH = 24
_TELLING_FIELDS = re.compile(r"35=H|97=Y")

_OPENING = """\
Did it never arrive, was it rejected, is it resting, or did it fill?
Below is real FIX traffic to (->) and from (<-) a simulated venue, abridged.
Like most venues, it rejects a repeated ID only while the first order is open.
The gateway has the configuration that `fixsafe init` writes, but waits less."""
_SHORT_WAITS = "port = {port}\nreconnect = 0.1\nrecovery = {{ ack_timeout = 1, settle = 0.5 }}"


async def run_demo(starter: str) -> bool:
    """True if every scenario ended as promised. `starter` is the text that `init` writes."""
    click.secho("You send an order, and no answer comes.", bold=True)
    click.echo(_OPENING)
    kept = [await _run(number, one, starter) for number, one in enumerate(SCENARIOS, start=1)]
    if not all(kept):
        click.secho("\nThe demo failed: see NOT AS PROMISED above.", fg="red", bold=True)
        return False
    click.secho("\nA naive retry doubled its order. fixsafe doubled none and lost none.", bold=True)
    click.echo("To trade against this simulator yourself, start with: fixsafe init")
    return True


async def _run(number: int, scenario: Scenario, starter: str) -> bool:
    click.secho(f"\n{number}. {scenario.title}", bold=True)
    problem = None
    with TemporaryDirectory(prefix="fixsafe-demo-") as folder:
        async with Server(Venue(Rules(lookup="all"))) as server:  # as `fixsafe sim` starts
            setup = DemoSetup(server.venue, server.port, Path(folder, "fixsafe.toml"))
            own = _SHORT_WAITS.format(port=server.port)
            setup.config.write_text(starter.replace("port = 9878", own), encoding="utf-8")
            try:
                await asyncio.wait_for(scenario.run(setup), TIMEOUT)
            except TimeoutError:
                problem = f"it did not end within {TIMEOUT} s"
            except (WrongOutcome, FixsafeError) as error:
                problem = str(error)
    for line in transcript(setup):
        click.echo(f"   {_format(line)}")
    book = setup.venue.orders
    if len(book) != scenario.promised:
        problem = problem or f"the venue should hold {_count(scenario.promised, 'order')}"
    states = ", ".join(order.state for order in book) or "empty"
    click.secho(
        f"   Venue's book: {_count(len(book), 'order')} for {_count(scenario.intended, 'intent')}"
        f" ({states})",
        fg="green" if len(book) == scenario.intended else "red",
        bold=True,
    )
    if problem:
        click.secho(f"   NOT AS PROMISED: {problem}", fg="red", bold=True)
    return problem is None


def _format(line: TranscriptLine) -> str:
    if not line.arrow:
        return click.style(line.meaning, italic=True)
    fields = _TELLING_FIELDS.sub(
        lambda found: click.style(found[0], fg="cyan", bold=True), line.fields.ljust(_FIELDS_WIDTH)
    )
    return f"{click.style(line.arrow, dim=True)} {fields} {line.meaning}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
