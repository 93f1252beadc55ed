"""Plays the scenes, and prints each with its count from the venue's book."""

import asyncio
import re

import click

from fixsafe.demo.scenes import SCENES, OffScript, Scene
from fixsafe.demo.stage import PATIENCE, set_stage
from fixsafe.demo.transcript import Line, transcript
from fixsafe.errors import FixsafeError

_FIELDS_WIDTH = 24
_TELLING_FIELDS = re.compile(r"35=H|97=Y")

_OPENING = """\
Did it never arrive, was it refused, is it resting, or did it fill?
Below is real FIX traffic to (->) and from (<-) a simulated venue, abridged.
Like most venues, it refuses a repeated ID only while the first order is open."""


async def play() -> bool:
    """True if every scene ended as promised."""
    click.secho("You send an order, and no answer comes.", bold=True)
    click.echo(_OPENING)
    kept = [await _play_scene(number, scene) for number, scene in enumerate(SCENES, start=1)]
    if not all(kept):
        click.secho("\nThe demo failed: see NOT AS PROMISED above.", fg="red", bold=True)
        return False
    click.secho("\nA blind retry doubled its order. fixsafe doubled none and lost none.", bold=True)
    click.echo("To trade against this simulator yourself, start with: fixsafe init")
    return True


async def _play_scene(number: int, scene: Scene) -> bool:
    click.secho(f"\n{number}. {scene.title}", bold=True)
    problem = None
    async with set_stage() as stage:
        try:
            await asyncio.wait_for(scene.play(stage), PATIENCE)
        except TimeoutError:
            problem = f"the scene did not end within {PATIENCE} s"
        except (OffScript, FixsafeError) as error:
            problem = str(error)
    for line in transcript(stage):
        click.echo(f"   {_format(line)}")
    book = stage.venue.orders
    if len(book) != scene.promised:
        problem = problem or f"the venue should hold {_count(scene.promised, 'order')}"
    states = ", ".join(order.state for order in book) or "empty"
    click.secho(
        f"   Venue's book: {_count(len(book), 'order')} for {_count(scene.intended, 'intent')}"
        f" ({states})",
        fg="green" if len(book) == scene.intended else "red",
        bold=True,
    )
    if problem:
        click.secho(f"   NOT AS PROMISED: {problem}", fg="red", bold=True)
    return problem is None


def _format(line: Line) -> str:
    if not line.arrow:
        return click.style(line.meaning, italic=True)
    fields = _TELLING_FIELDS.sub(
        lambda found: click.style(found[0], fg="cyan", bold=True), line.fields.ljust(_FIELDS_WIDTH)
    )
    return f"{click.style(line.arrow, dim=True)} {fields} {line.meaning}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
