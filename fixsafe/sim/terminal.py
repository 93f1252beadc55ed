"""Running the venue in the foreground, for `fixsafe sim`."""

import asyncio
import errno
import signal
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from fixsafe.errors import ConfigError
from fixsafe.sim.book_file import BookFile
from fixsafe.sim.narration import describe_terms
from fixsafe.sim.outputs import Booked, Note, Output
from fixsafe.sim.server import Server
from fixsafe.sim.venue import Venue


async def serve(venue: Venue, host: str, port: int, book_path: Path | None, quiet: bool) -> None:
    """Serve until SIGINT or SIGTERM, then print the book. Raises ConfigError."""
    stop = asyncio.Event()
    failures: list[OSError] = []

    def fail(error: OSError) -> None:
        failures.append(error)
        stop.set()

    book = BookFile(book_path, fail) if book_path else None

    def observe(outputs: list[Output]) -> None:
        if book and (orders := [item.order for item in outputs if isinstance(item, Booked)]):
            book.update(orders)
        if not quiet:
            clock = datetime.now(UTC).strftime("%H:%M:%S.%f")[:-3]
            notes = (item for item in outputs if isinstance(item, Note))
            _say([f"{clock} {note.client or '-'}: {note.text}" for note in notes])

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(Server(venue, host, port, observe=observe))
        except (OSError, UnicodeError) as error:
            raise ConfigError(_cannot_listen(host, port, error)) from None
        if book:
            book.write()  # only now: a simulator that has the port may be using the same file
        if not failures:
            _say([f"Simulated venue {venue.rules.comp_id} listening on {host}:{server.port}"])
        await stop.wait()
    if book:
        book.write()
    if failures:
        raise ConfigError(
            f"Cannot write the book to {book_path}: {failures[0].strerror}. Choose another --book."
        )
    _say(_book_lines(venue))


def _cannot_listen(host: str, port: int, error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        return (
            f"Port {port} on {host} is in use. Stop what listens there, or choose another --port."
        )
    return f"Cannot listen on {host}:{port}: {error}. Check --host and --port."


def _book_lines(venue: Venue) -> list[str]:
    orders = venue.orders
    return [
        f"Orders in the book: {len(orders)} (refused: {len(venue.refusals)})",
        *(
            f"  {order.client} {' > '.join(order.chain)}: {describe_terms(order.terms)}, "
            f"{order.state}, {order.filled_qty:f} filled"
            for order in orders
        ),
    ]


def _say(lines: list[str]) -> None:
    # A reader that has left, as in `fixsafe sim | head`, must not stop the venue from answering.
    with suppress(BrokenPipeError):
        print("".join(f"{_printable(line)}\n" for line in lines), end="", flush=True)


def _printable(text: str) -> str:
    """Clients' text must not move the cursor or start a line of its own."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
