"""The process around a gateway: its log, its signals and its exit status."""

import asyncio
import logging
import signal
from datetime import UTC, datetime

from fixsafe.api.server import serve
from fixsafe.cli._output import fail, printable, show
from fixsafe.config.settings import Config
from fixsafe.errors import FixsafeError

log = logging.getLogger("fixsafe")


class LogFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = show(datetime.fromtimestamp(record.created, UTC))
        lines = [f"{at} {record.levelname:<7} {record.getMessage()}"]
        if record.exc_info:
            # Indented, so that no text in it can pass for a line of the log.
            lines += (f"  {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(map(printable, lines))


def run_daemon(config: Config) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormat())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    if failure := asyncio.run(_serve_until_stopped(config)):
        if not isinstance(failure, FixsafeError):
            log.error("the gateway hit a bug", exc_info=failure)
        fail(f"the gateway stopped: {failure}", 1)
    log.info("stopped")


async def _serve_until_stopped(config: Config) -> BaseException | None:
    """What fails at the start is raised. What fails later is returned."""
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with serve(config) as gateway:
        failed = asyncio.create_task(gateway.stopped())
        asked = asyncio.create_task(signalled.wait())
        await asyncio.wait((failed, asked), return_when=asyncio.FIRST_COMPLETED)
        asked.cancel()
        if not failed.done():
            log.info("logging out")
    if failed.done():
        return failed.exception()
    failed.cancel()
    return None
