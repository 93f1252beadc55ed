"""A Unix socket in data_dir, by which the command line reaches an embedded gateway.

A request is a route of the HTTP API on one line, and its body. The answer is a status on one line,
and the body that the API would give. The HTTP server itself would be slow to load.
"""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixsafe.errors import FixsafeError, WrongState
from fixsafe.orders.views import to_json
from fixsafe.store.files import scratch

if TYPE_CHECKING:
    from fixsafe.gateway.gateway import Gateway

SOCKET_FILE = "control.sock"
COMMAND_LINE = "the command line"  # as who asked, where no token is needed
_ADDRESS_BYTES_MAX = 103  # on macOS; Linux takes 107

log = logging.getLogger("fixsafe")


@contextmanager
def socket_address(data_dir: Path) -> Iterator[str]:
    """A path that is too long for an address is reached through a link."""
    if len(bytes(data_dir / SOCKET_FILE)) <= _ADDRESS_BYTES_MAX:
        yield str(data_dir / SOCKET_FILE)
        return
    with scratch(Path("/tmp")) as folder:  # TMPDIR may be long too
        (folder / "data").symlink_to(data_dir.absolute())
        yield str(folder / "data" / SOCKET_FILE)


@asynccontextmanager
async def taking_commands(gateway: "Gateway") -> AsyncIterator[None]:
    """Only for the process that holds the store, so a socket that is there is a dead one's."""
    path = gateway.config.data_dir / SOCKET_FILE
    with ExitStack() as held:
        try:
            sock = held.enter_context(socket.socket(socket.AF_UNIX))
            path.unlink(missing_ok=True)
            with socket_address(path.parent) as address:
                sock.bind(address)
            held.callback(path.unlink, missing_ok=True)
            path.chmod(0o600)  # nobody can connect before it listens
            serve = partial(_serve, gateway.asked_by(COMMAND_LINE))
            held.enter_context(closing(await asyncio.start_unix_server(serve, sock=sock)))
        except OSError as error:  # as on a file system that has no sockets
            log.warning("`fixsafe halt` cannot reach this gateway: %s: %s", path, error.strerror)
        yield


async def _serve(
    gateway: "Gateway", reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(ConnectionError):
        route, _, body = (await reader.read()).partition(b"\n")
        try:
            status, answer = 200, await _run(gateway, route.decode(), json.loads(body or "{}"))
        except FixsafeError as error:
            status, answer = error.status, {"error": error.code, "message": str(error)}
        writer.write(b"%d\n%b" % (status, to_json(answer)))


async def _run(gateway: "Gateway", route: str, options: dict[str, Any]) -> object:
    match route:
        case "POST /v1/halt":
            return await gateway.halt(**options)
        case "POST /v1/resume":
            return await gateway.resume(**options)
        case "POST /v1/cancel-all":
            return {"canceling": await gateway.cancel_all(**options)}
        case "POST /v1/reload":
            return await gateway.reload()
        case "GET /v1/halt":
            return await gateway.halt_state()
        case "GET /v1/sessions":
            return {"sessions": await gateway.sessions()}
        case "GET /v1/clients":
            return {"clients": await gateway.clients()}
    raise WrongState(
        "a program runs this gateway with Gateway.open, where only halt, resume, cancel-all, "
        "reload and session list reach it. Do this in that program, or stop it first"
    )
