"""Running a mock in the foreground, for `fixsafe sim --rest`."""

import asyncio
import signal
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

from fixsafe.errors import ConfigError
from fixsafe.sim.book_file import BookFile
from fixsafe.sim.narration import describe_terms
from fixsafe.sim.outputs import Booked, Note, Output
from fixsafe.sim.records import Order
from fixsafe.sim.rest.server import RestServer
from fixsafe.sim.rest.venue import RestVenue
from fixsafe.sim.terminal import _cannot_listen, _say

# A session's setting for each of ccxt's credentials.
_SETTINGS = {
    "apiKey": "username",
    "walletAddress": "username",
    "secret": "password",
    "privateKey": "password",
    "password": "passphrase",
}


async def serve(
    venue: RestVenue, host: str, port: int, book_path: Path | None, quiet: bool
) -> None:
    """Serve until SIGINT or SIGTERM, then print the book. Raises ConfigError."""
    stop = asyncio.Event()
    failures: list[OSError] = []

    def fail(error: OSError) -> None:
        failures.append(error)
        stop.set()

    book = BookFile(book_path, fail) if book_path else None

    def observe(outputs: list[Output]) -> None:
        orders = [item.order for item in outputs if isinstance(item, Booked)]
        if book and orders:
            book.update(orders)
        if not quiet:
            clock = datetime.now(UTC).strftime("%H:%M:%S.%f")[:-3]
            notes = [item.text for item in outputs if isinstance(item, Note)]
            _say([f"{clock} {line}" for line in (*notes, *map(_describe, orders))])

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(RestServer(venue, host, port, observe=observe))
        except (OSError, UnicodeError) as error:
            raise ConfigError(_cannot_listen(host, port, error)) from None
        if book:
            book.write()  # only now: a simulator that has the port may be using the same file
        if not failures:
            _say(_welcome(venue, server.url))
        await stop.wait()
    if book:
        book.write()
    if failures:
        raise ConfigError(
            f"Cannot write the book to {book_path}: {failures[0].strerror}. Choose another --book."
        )
    total = f"Orders in the book: {len(venue.orders)} (refused: {len(venue.refusals)})"
    _say([total, *(f"  {_describe(order)}" for order in venue.orders)])


def _welcome(venue: RestVenue, url: str) -> list[str]:
    values = {_SETTINGS[key]: value for key, value in venue.credentials.items()}
    return [
        f"Simulated venue {venue.name} listening on {url}",
        f"To trade {venue.symbol} on it, put this in fixsafe.toml:",
        "",
        "  [sessions.sim]",
        f'  profile = "{venue.name}-rest"',
        f'  url = "{url}"',
        *(f'  {key} = "env:SIM_{key.upper()}"' for key in values),
        "",
        "Then run:",
        "",
        *(f"  export SIM_{key.upper()}={value}" for key, value in values.items()),
        "  fixsafe run fixsafe.toml",
        "",
    ]


def _describe(order: Order) -> str:
    return (
        f"{order.order_id} {' > '.join(order.chain)}: {describe_terms(order.terms)}, "
        f"{order.state}, {order.filled_qty:f} filled"
    )
