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
    from fixsafe.sim import DropCopy, Venue
    from fixsafe.sim.rest import RestVenue

Command = Callable[..., None]

_FAULTS = ("never-arrived", "reply-lost", "late:SECONDS", "late-drop:SECONDS")
_FIX_FAULTS = ("silent", "no-reply", "unknown-outcome", "unknown-outcome-dropped")
_REST_FAULTS = (
    *("slow:SECONDS", "dressed", "http-500", "rate-limited", "junk", "cut-off", "redirect"),
    *("lookup-lag:SECONDS", "lookup-blind"),
)
_MARKET = ("fills", "reference_price", "fee_rate")
_OF_DROP_COPY = ("trade_capture", "own_exec_ids", "delay")
_GENERIC = ("comp_id", "unique", "lookup", "numbers", "poss_resend", "pending_reports", "strict")
_CREDENTIALS = ("sender_comp_id", "username", "password", "passphrase")
_LOOKUP_CREDENTIALS = {"lookup_username": "apiKey", "lookup_password": "secret"}
_OF_VENUE = ("readings", "no_rate_limits", "lookup_port", *_CREDENTIALS, *_LOOKUP_CREDENTIALS)


def _fault(text: str, is_rest: bool) -> tuple[str, dict[str, Any]]:
    """The arguments for the venue's `arm`."""
    known = _FAULTS + (_REST_FAULTS if is_rest else _FIX_FAULTS)
    patterns = (name.replace(":SECONDS", r"(:[0-9]{1,9}(\.[0-9]+)?)?") for name in known)
    if not re.fullmatch("|".join(patterns), text):
        raise click.BadParameter(f"use one of {', '.join(known)}", param_hint="--fault")
    kind, _, seconds = text.partition(":")
    if kind == "unknown-outcome-dropped":
        return "unknown-outcome", {"acted": False}
    delay = {"delay": float(seconds)} if seconds else {}
    return kind.removesuffix("-drop"), {"drop": kind == "late-drop", **delay}


def _refuse(names: tuple[str, ...], advice: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in names and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} {advice}")


def _rest_venue(name: str, options: dict[str, Any]) -> "RestVenue":
    from fixsafe.sim.rest import RestVenue

    of_fix = ("venue", "drop_copy_port", *_GENERIC, *_OF_VENUE, *_OF_DROP_COPY)
    _refuse(of_fix, "is for the FIX venue. Leave it out with --rest.")
    if options["fills"] == "parts":
        raise click.UsageError("With --rest, --fills is cross, all or none.")
    # IDs start at the time, so that a later run repeats none to a client that has kept its records.
    first_id = time.time_ns() // 1000
    try:
        return RestVenue(name, first_id=first_id, record=False, **_pick(options, _MARKET))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--rest") from None


def _fix_venue(name: str | None, options: dict[str, Any]) -> "Venue":
    from fixsafe.sim import READINGS, Rules, Venue, venue_rules

    if name is None:
        _refuse(_OF_VENUE, "needs a --venue, such as --venue kraken-spot.")
        return Venue(Rules(**_pick(options, _MARKET + _GENERIC)), record=False)
    _refuse(_GENERIC[1:], "is set by the --venue. Leave it out, or use --reading.")
    choices = _pick(options, _MARKET)
    if options["comp_id"] != Rules.comp_id:
        choices["comp_id"] = options["comp_id"]
    for text in options["readings"] if name in READINGS else ():
        key, _, value = text.partition("=")
        if key not in READINGS[name]:
            advice = f"{name} has these: {', '.join(READINGS[name])}"
            raise click.BadParameter(advice, param_hint="--reading")
        spelled = {str(each).lower(): each for each in READINGS[name][key]}
        choices[key] = spelled.get(value.lower(), value)
    credentials, limits = _pick(options, _CREDENTIALS), not options["no_rate_limits"]
    try:
        rules = venue_rules(name, credentials=credentials, rate_limits=limits, **choices)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return Venue(rules, record=False)


def _lookup(venue: "Venue", options: dict[str, Any]) -> "RestVenue | None":
    if options["lookup_port"] is None:
        _refuse(tuple(_LOOKUP_CREDENTIALS), "needs a --lookup-port.")
        return None
    given = {theirs: options[ours] for ours, theirs in _LOOKUP_CREDENTIALS.items() if options[ours]}
    try:
        return venue.rest(credentials=given)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--lookup-port") from None


def _drop_copy(venue: "Venue", options: dict[str, Any]) -> "tuple[DropCopy, int] | None":
    if options["drop_copy_port"] is None:
        _refuse(_OF_DROP_COPY, "needs a --drop-copy-port.")
        return None
    return venue.drop_copy(**_pick(options, _OF_DROP_COPY)), options["drop_copy_port"]


def _pick(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names if options[name] is not None}


def _positive(text: str) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", text) or not Decimal(text):
        raise ValueError("use a plain number above 0, such as 99.5")
    return Decimal(text)


def _rate(text: str) -> Decimal:
    if not re.fullmatch(r"0(\.[0-9]{1,8})?", text):
        raise ValueError("use a fraction below 1, such as 0.001 for 0.1%")
    return Decimal(text)


def _printable(text: str) -> str:
    if not (text and text.isprintable()):
        raise ValueError("use printable text, such as VENUE")
    return text


def _choice(name: str, choices: str, help: str) -> Callable[[Command], Command]:
    """An option whose first choice is its default."""
    names = choices.split()
    return click.option(name, type=click.Choice(names), default=names[0], help=help)


def _credential(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, type=_printable, metavar="TEXT", help=help)


@click.command(context_settings={"show_default": True})
@click.option(
    "--rest",
    metavar="NAME",
    help="Mock this venue's HTTP API instead: alpaca, binance-spot, binance-usdm, bybit, "
    "coinbase-advanced, hyperliquid, kraken-spot or okx.",
)
@click.option(
    "--venue",
    metavar="NAME",
    help="Follow this venue's FIX rules: kraken-spot, kraken-derivatives, binance-spot, "
    "coinbase-exchange or gemini.",
)
@click.option("--host", default="127.0.0.1", help="Address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=9878, help="0 takes a free port.")
@click.option("--comp-id", type=_printable, metavar="ID", default="VENUE", help="The venue's name.")
@_choice("--unique", "open day", "How long a repeated ClOrdID is rejected.")
@_choice("--lookup", "all open none", "Which orders a status request (35=H) sees.")
@_choice("--numbers", "kept reset never", "Whether a Logon resets the sequence numbers.")
@_choice("--poss-resend", "ignore status", "What 97=Y does on a ClOrdID that the venue knows.")
@click.option("--pending-reports", is_flag=True, help="Send 150=A, 6 and E first.")
@click.option("--strict", is_flag=True, help="Validate messages against the FIX dictionary.")
@click.option(
    "--reading",
    "readings",
    metavar="KEY=VALUE",
    multiple=True,
    help="With --venue, another reading of what its documents leave open.",
)
@click.option("--no-rate-limits", is_flag=True, help="With --venue, enforce none of its limits.")
@_credential("--sender-comp-id", "With --venue, the client's comp ID.")
@_credential("--username", "With --venue, the API key to accept.")
@_credential("--password", "With --venue, that key's secret. It is printed: use no real one.")
@_credential("--passphrase", "With --venue, that key's passphrase.")
@click.option(
    "--lookup-port",
    type=click.IntRange(0, 65535),
    help="With --venue kraken-spot or binance-spot, serve the same book by REST on this port.",
)
@_credential("--lookup-username", "The API key to accept there.")
@_credential("--lookup-password", "That key's secret.")
@click.option(
    "--drop-copy-port", type=click.IntRange(0, 65535), help="Serve a drop copy on this port."
)
@click.option("--drop-copy-ae", "trade_capture", is_flag=True, help="Its fills are 35=AE.")
@click.option("--drop-copy-own-ids", "own_exec_ids", is_flag=True, help="It has other ExecIDs.")
@click.option(
    "--drop-copy-delay",
    "delay",
    type=lambda text: float(_positive(text)),
    metavar="SECONDS",
    help="It is this late.",
)
@click.option(
    "--fee-rate",
    type=_rate,
    metavar="RATE",
    default="0",
    help="What a taker pays, such as 0.001. A maker pays half.",
)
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
    metavar="FAULT",
    multiple=True,
    help=f"{', '.join(_FAULTS)}. For FIX also {', '.join(_FIX_FAULTS)}. "
    f"With --rest also {', '.join(_REST_FAULTS)}. "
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
    venue: str | None,
    host: str,
    port: int,
    faults: tuple[str, ...],
    nth: int | None,
    every: int | None,
    book: Path | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Run a simulated FIX or REST venue, with the rules and faults that you choose.

    \b
    Example:
      fixsafe sim --fault reply-lost --book book.jsonl
      fixsafe sim --venue kraken-spot --lookup-port 9879
      fixsafe sim --drop-copy-port 9880 --fee-rate 0.001
      fixsafe sim --rest kraken-spot --fault dressed
    """
    import asyncio

    from fixsafe.sim.terminal import serve

    if (nth or every) and not faults:
        raise click.UsageError("--nth and --every need a --fault, such as --fault reply-lost.")
    if book and book.exists() and not book.is_file():
        raise click.BadParameter("it must be an ordinary file", param_hint="--book")
    parsed = [_fault(text, is_rest=rest is not None) for text in faults]
    if rest is None:
        fix = _fix_venue(venue, options)
        for kind, how in parsed:
            fix.faults.arm(kind, nth=nth, every=every, **how)
        ports = port, options["lookup_port"]
        lookup, drop_copy = _lookup(fix, options), _drop_copy(fix, options)
        asyncio.run(serve(fix, lookup, host, ports, book, quiet, drop_copy))
    else:
        mock = _rest_venue(rest, options)
        for kind, how in parsed:
            mock.arm(kind, nth=nth, every=every, **how)
        asyncio.run(serve(None, mock, host, (port, port), book, quiet))
