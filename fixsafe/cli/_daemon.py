"""The process around a gateway: its signals, its exit status, and what it tells systemd."""

import asyncio
import gc
import logging
import resource
import signal

from fixsafe.api.listener import CONNECTIONS_MAX
from fixsafe.api.server import serve
from fixsafe.cli._log import logging_to_stderr
from fixsafe.config.settings import Config
from fixsafe.errors import FixsafeError
from fixsafe.monitoring import systemd

log = logging.getLogger("fixsafe")


def run_daemon(config: Config, as_json: bool) -> None:
    _allow_open_files(2 * CONNECTIONS_MAX)
    with logging_to_stderr(as_json):
        if failure := asyncio.run(_serve_until_stopped(config)):
            bug = None if isinstance(failure, FixsafeError) else failure
            log.error("the gateway stopped: %s", failure, exc_info=bug)
            raise SystemExit(1)
        log.info("stopped")


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < wanted else wanted, hard))


async def _serve_until_stopped(config: Config) -> BaseException | None:
    """What fails at the start is raised. What fails later is returned."""
    signalled, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        loop.add_signal_handler(number, signalled.set)
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        if not callable(signal.getsignal(number)):  # a debugger or profiler may have taken it
            text = f"{number.name} is ignored; a new configuration needs a restart"
            loop.add_signal_handler(number, log.info, text)
    async with serve(config) as gateway:
        gc.freeze()  # all that was imported stays, so no collection need visit it
        systemd.notify("READY=1")
        watchdog = asyncio.create_task(systemd.feed_watchdog(gateway.queries.take_turn))
        failed = asyncio.create_task(gateway.stopped())
        asked = asyncio.create_task(signalled.wait())
        await asyncio.wait((failed, asked), return_when=asyncio.FIRST_COMPLETED)
        asked.cancel()
        watchdog.cancel()
        systemd.notify("STOPPING=1")
        if not failed.done():
            log.info("logging out")
    if failed.done():
        return failed.exception()
    failed.cancel()
    return None
