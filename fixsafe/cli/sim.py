"""`fixsafe sim`."""

import re
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestVenue

Command = Callable[..., None]

_FAULT = re.compile(
    r"(?P<kind>never-arrived|reply-lost|silent|no-reply)"
    r"|late(?P<drop>-drop)?(?::(?P<delay>[0-9]+(?:\.[0-9]+)?))?"
)
_REST_FAULT = re.compile(
    r"never-arrived|reply-lost|dressed|http-500|rate-limited|junk|cut-off|redirect|lookup-blind"
    r"|(?:late|late-drop|slow|lookup-lag)(?::[0-9]{1,9}(?:\.[0-9]+)?)?"
)
_REST_RULES = ("fills", "reference_price")


def _fault(text: str) -> dict[str, Any]:
    """The arguments for `Faults.arm`."""
    match = _FAULT.fullmatch(text)
    if match is None:
        raise ValueError(
            "use never-arrived, reply-lost, silent, no-reply, late:SECONDS or late-drop:SECONDS"
        )
    delay = {"delay": float(match["delay"])} if match["delay"] else {}
    return {"kind": match["kind"] or "late", "drop": bool(match["drop"]), **delay}


def _rest_fault(text: str) -> dict[str, Any]:
    """The arguments for `RestVenue.arm`."""
    if not _REST_FAULT.fullmatch(text):
        raise ValueError(
            "with --rest, use never-arrived, reply-lost, late:SECONDS, late-drop:SECONDS, "
            "slow:SECONDS, dressed, http-500, rate-limited, junk, cut-off, redirect, "
            "lookup-lag:SECONDS or lookup-blind"
        )
    kind, _, seconds = text.partition(":")
    delay = {"delay": float(seconds)} if seconds else {}
    return {"fault": kind.removesuffix("-drop"), "drop": kind == "late-drop", **delay}


def _faults(context: click.Context, _: object, texts: tuple[str, ...]) -> list[dict[str, Any]]:
    read = _fault if context.params["rest"] is None else _rest_fault
    try:
        return [read(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _rest_venue(name: str, rules: dict[str, Any]) -> "RestVenue":
    from fixsafe.sim.rest import RestVenue

    source = click.get_current_context().get_parameter_source
    for rule in rules:
        if rule not in _REST_RULES and source(rule) is not ParameterSource.DEFAULT:
            option = f"--{rule.replace('_', '-')}"
            raise click.UsageError(f"{option} is for the FIX venue. Leave it out with --rest.")
    if rules["fills"] == "parts":
        raise click.UsageError("With --rest, --fills is cross, all or none.")
    # IDs start at the time, so that a later run repeats none to a client that has kept its records.
    first_id = time.time_ns() // 1000
    try:
        return RestVenue(
            name, first_id=first_id, record=False, **{rule: rules[rule] for rule in _REST_RULES}
        )
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--rest") from None


def _positive(text: str) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", text) or not Decimal(text):
        raise ValueError("use a plain number above 0, such as 99.5")
    return Decimal(text)


def _comp_id(text: str) -> str:
    if not (text and text.isprintable()):
        raise ValueError("use printable text, such as VENUE")
    return text


def _choice(name: str, choices: str, help: str) -> Callable[[Command], Command]:
    """An option whose first choice is its default."""
    names = choices.split()
    return click.option(name, type=click.Choice(names), default=names[0], help=help)


@click.command(context_settings={"show_default": True})
@click.option(
    "--rest",
    metavar="NAME",
    is_eager=True,  # it decides which faults there are
    help="Mock this venue's HTTP API instead: alpaca, binance-spot, binance-usdm, bybit, "
    "coinbase-advanced, hyperliquid, kraken-spot or okx.",
)
@click.option("--host", default="127.0.0.1", help="Address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=9878, help="0 takes a free port.")
@click.option("--comp-id", type=_comp_id, metavar="ID", default="VENUE", help="The venue's name.")
@_choice("--unique", "open day", "How long a repeated ClOrdID is refused.")
@_choice("--lookup", "open none all", "Which orders a status request (35=H) sees.")
@_choice("--numbers", "kept reset never", "Whether a Logon resets the sequence numbers.")
@_choice("--poss-resend", "ignore status", "What 97=Y does on a ClOrdID that the venue knows.")
@click.option("--pending-reports", is_flag=True, help="Send 150=A, 6 and E first.")
@click.option("--strict", is_flag=True, help="Validate messages against the FIX dictionary.")
@_choice("--fills", "cross all none parts", "Which orders fill.")
@click.option(
    "--reference-price",
    type=_positive,
    metavar="PRICE",
    default="100",
    help="The market that a limit order must cross.",
)
@click.option(
    "--fault",
    "faults",
    callback=_faults,
    metavar="FAULT",
    multiple=True,
    help="never-arrived, reply-lost, silent, no-reply, late:SECONDS or late-drop:SECONDS. "
    "With --rest, in place of silent and no-reply: slow:SECONDS, dressed, http-500, rate-limited, "
    "junk, cut-off, redirect, lookup-lag:SECONDS or lookup-blind. "
    "It strikes the first order; several strike one order after another.",
)
@click.option("--nth", type=click.IntRange(1), metavar="N", help="Strike the Nth order instead.")
@click.option("--every", type=click.IntRange(1), metavar="N", help="Strike every Nth order.")
@click.option(
    "--book",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the book in this file, one order to a line of JSON. Overwrites it.",
)
@click.option("--quiet", is_flag=True, help="Print no line for each thing that happens.")
def sim(
    rest: str | None,
    host: str,
    port: int,
    faults: list[dict[str, Any]],
    nth: int | None,
    every: int | None,
    book: Path | None,
    quiet: bool,
    **rules: Any,
) -> None:
    """Run a simulated FIX or REST venue, with the rules and faults that you choose.

    \b
    Example:
      fixsafe sim --fault reply-lost --book book.jsonl
      fixsafe sim --rest kraken-spot --fault dressed
    """
    import asyncio

    from fixsafe.errors import ConfigError
    from fixsafe.sim import Rules, Venue
    from fixsafe.sim.terminal import serve

    if (nth or every) and not faults:
        raise click.UsageError("--nth and --every need a --fault, such as --fault reply-lost.")
    if book and book.exists() and not book.is_file():
        raise click.BadParameter("it must be an ordinary file", param_hint="--book")
    if rest is None:
        venue = Venue(Rules(**rules), record=False)
        for fault in faults:
            venue.faults.arm(nth=nth, every=every, **fault)
        serving = serve(venue, host, port, book, quiet)
    else:
        from fixsafe.sim.rest.terminal import serve as serve_rest

        mock = _rest_venue(rest, rules)
        for fault in faults:
            mock.arm(nth=nth, every=every, **fault)
        serving = serve_rest(mock, host, port, book, quiet)
    try:
        asyncio.run(serving)
    except ConfigError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
