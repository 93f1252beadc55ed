"""A gateway together with its HTTP server."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from aiohttp import web
from aiohttp.http import HttpProcessingError

from fixsafe.api.app import make_app
from fixsafe.api.listener import CONNECTIONS_MAX, Listener
from fixsafe.api.reading import Served
from fixsafe.config.secrets import create_token
from fixsafe.config.settings import Config
from fixsafe.config.tls import server_context
from fixsafe.config.tokens import default_token, read_tokens
from fixsafe.gateway.node import open_node
from fixsafe.transport.acceptor import STRANGERS_MAX
from fixsafe.transport.listening import listen

_SPARE_FILES, _FILES_PER_SESSION = 64, 8
_SHUTDOWN_SECONDS = 0.5

log = logging.getLogger("fixsafe.api")


@asynccontextmanager
async def serve(config: Config) -> AsyncIterator[Served]:
    """The port comes first, so that no logon or order leaves a gateway that nobody can reach."""
    tokens = read_tokens(config)
    tls = server_context(config)
    async with AsyncExitStack() as http:
        spare_files = _SPARE_FILES + _FILES_PER_SESSION * len(config.sessions)
        spare_files += (STRANGERS_MAX + _FILES_PER_SESSION) * len(config.clients)
        listener = Listener(http.enter_context(_listen(config)), spare_files)
        # The gateway closes before the server, which ends every waiter and event stream.
        async with open_node(config, tokens) as node:
            if len(tokens) == len(config.tokens):  # the first start
                tokens = [default_token(create_token(config)), *tokens]
                node.in_force = replace(node.in_force, tokens=tokens)
            served = Served(node)
            runner = web.AppRunner(
                make_app(served),
                access_log=None,
                logger=_protocol_log(),
                auto_decompress=False,
                handler_cancellation=True,
                shutdown_timeout=_SHUTDOWN_SECONDS,
            )
            await runner.setup()
            http.push_async_callback(runner.cleanup)
            assert runner.server
            accepting = asyncio.create_task(listener.run(runner.server, tls))
            http.push_async_callback(asyncio.wait, [accepting])
            http.callback(accepting.cancel)
            log.info("the API is up at %s", config.api.url)
            if not (tls or config.api.is_loopback):
                log.warning("other machines can reach the API in clear text; set api.cert_file")
            yield served


def _listen(config: Config) -> socket.socket:
    advice = f". If a gateway is already running on {config.data_dir}, stop it first; otherwise"
    return listen(config.api, "api.listen", CONNECTIONS_MAX, advice)


def _protocol_log() -> logging.Logger:
    protocol_log = log.getChild("http")
    protocol_log.addFilter(_is_our_fault)
    return protocol_log


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp's complaint about malformed HTTP quotes the line, which may hold the token."""
    cause = record.exc_info[1] if record.exc_info else None
    return not isinstance(cause, HttpProcessingError | web.RequestPayloadError | ConnectionError)
