"""Running the venue in the foreground, for `fixsafe sim`: its output, and its `--book` file."""

import asyncio
import errno
import signal
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fixsafe.errors import ConfigError
from fixsafe.escaping import printable
from fixsafe.sim.banner import fix_banner, rest_banner
from fixsafe.sim.drop_copy import DropCopy
from fixsafe.sim.records import Note, OrderChanged, Output, SimOrder
from fixsafe.sim.server import Server
from fixsafe.sim.text import describe_terms
from fixsafe.sim.venue import Venue

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestServer, RestVenue

# A book up to this size is rewritten before its replies leave, so a client that has an answer
# finds its order in the file. A larger one waits, so that the cost per order stays flat.
PROMPT_ORDERS_MAX = 1000
WAIT_PER_ORDER = 0.0001


class BookFile:
    """One line for each order, as it now stands. A reader never sees half a file."""

    def __init__(self, path: Path, on_error: Callable[[OSError], None]) -> None:
        self._path = path.resolve()
        self._on_error = on_error
        self._lines: dict[str, bytes] = {}
        self._waiting = False

    def update(self, orders: Sequence[SimOrder]) -> None:
        for order in orders:
            self._lines[order.order_id] = msgspec.json.encode(order) + b"\n"
        if len(self._lines) <= PROMPT_ORDERS_MAX:
            self.write()
        elif not self._waiting:
            self._waiting = True
            asyncio.get_running_loop().call_later(len(self._lines) * WAIT_PER_ORDER, self.write)

    def write(self) -> None:
        self._waiting = False
        draft = self._path.with_name(f".{self._path.name}.draft")
        try:
            draft.write_bytes(b"".join(self._lines.values()))
            draft.replace(self._path)
        except OSError as error:
            self._on_error(error)


async def serve(
    fix: Venue | None,
    rest: "RestVenue | None",
    host: str,
    ports: tuple[int, int],
    book_path: Path | None,
    quiet: bool,
    drop_copy: tuple[DropCopy, int] | None = None,
) -> None:
    """Serve FIX, HTTP or both until SIGINT or SIGTERM, then print the book. Raises ConfigError."""
    stop = asyncio.Event()
    failures: list[OSError] = []

    def fail(error: OSError) -> None:
        failures.append(error)
        stop.set()

    book = BookFile(book_path, fail) if book_path else None

    def observe(outputs: list[Output]) -> None:
        orders = [item.order for item in outputs if isinstance(item, OrderChanged)]
        if book and orders:
            book.update(orders)
        if not quiet:
            clock = datetime.now(UTC).strftime("%H:%M:%S.%f")[:-3]
            notes = (item for item in outputs if isinstance(item, Note))
            lines = [f"{note.client or '-'}: {note.text}" for note in notes]
            lines += [] if fix else map(_describe, orders)  # the FIX venue's notes tell of them
            _say([f"{clock} {line}" for line in lines])

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        http: RestServer | None = None
        if rest:
            from fixsafe.sim import rest as mocks  # it is slow to import

            http = mocks.RestServer(rest, host, ports[1], observe=observe)
            await _listen(stack, http, "--lookup-port" if fix else "--port")
            banner = rest_banner(http)
        if fix:
            server = Server(fix, host, ports[0], observe=observe)
            await _listen(stack, server, "--port")
            copy_port = None
            if drop_copy:
                copy_server = Server(drop_copy[0], host, drop_copy[1], observe=observe)
                await _listen(stack, copy_server, "--drop-copy-port")
                copy_port = copy_server.port
            banner = fix_banner(fix.rules, host, server.port, http, copy_port)
        if book:
            book.write()  # only now: a simulator that has the port may be using the same file
        if not failures:
            _say(banner)
        await stop.wait()
    if book:
        book.write()
    if failures:
        raise ConfigError(
            f"Cannot write the book to {book_path}: {failures[0].strerror}. Choose another --book."
        )
    if venue := fix or rest:
        total = f"Orders in the book: {len(venue.orders)} (rejected: {len(venue.refusals)})"
        _say([total, *(f"  {_describe(order)}" for order in venue.orders)])
    violations = (fix.violations if fix else []) + (drop_copy[0].violations if drop_copy else [])
    if violations:
        _say([f"Malformed messages: {len(violations)}", *(f"  {v}" for v in violations)])


async def _listen(stack: AsyncExitStack, server: "Server[Any] | RestServer", option: str) -> None:
    host, port = server.host, server.port
    try:
        await stack.enter_async_context(server)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            advice = f"Stop what listens there, or choose another {option}."
            raise ConfigError(f"Port {port} on {host} is in use. {advice}") from None
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error}. Check --host and {option}."
        ) from None


def _describe(order: SimOrder) -> str:
    return (
        f"{order.client} {order.order_id} {' > '.join(order.chain)}: "
        f"{describe_terms(order.terms)}, {order.state}, {order.filled_qty:f} filled"
    )


def _say(lines: list[str]) -> None:
    # A reader that has left, as in `fixsafe sim | head`, must not stop the venue from answering.
    with suppress(BrokenPipeError):
        print("".join(f"{printable(line)}\n" for line in lines), end="", flush=True)
