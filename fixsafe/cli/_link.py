"""The commands' way to a gateway: the socket of an embedded one, or else the HTTP API."""

import socket
from pathlib import Path

import httpx

from fixsafe.client.clients import Client
from fixsafe.client.link import Age, BlockingLink, Outcome
from fixsafe.errors import Unavailable
from fixsafe.gateway.control import SOCKET_FILE, socket_address


class CommandLink(BlockingLink):
    data_dir: Path

    async def send(self, request: httpx.Request, age: Age | None = None) -> Outcome:
        """Each try looks for the socket anew, as the program may just be starting."""
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(self.timeout)
            if self._connects(sock):
                return self._ask(sock, request)
        return await super().send(request, age)

    def _connects(self, sock: socket.socket) -> bool:
        try:
            (self.data_dir / SOCKET_FILE).stat()
            with socket_address(self.data_dir) as address:
                sock.connect(address)
        except OSError:
            return False
        return True

    def _ask(self, sock: socket.socket, request: httpx.Request) -> httpx.Response:
        route = f"{request.method} /v1/{request.url.path.partition('/v1/')[2]}\n"
        try:
            sock.sendall(route.encode() + request.content)
            sock.shutdown(socket.SHUT_WR)
            with sock.makefile("rb") as answer:
                status = int(answer.readline())
                return httpx.Response(status, content=answer.read(), request=request)
        except (OSError, ValueError):
            raise Unavailable(
                f"the program that holds {self.data_dir} has not answered, so the outcome "
                "is unknown. If its event loop is blocked, this takes effect once that runs "
                "again. To be sure of a halt, stop the program and repeat the command"
            ) from None


class CommandClient(Client):
    _link: CommandLink
    _link_type = CommandLink
