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
from fixsafe.gateway.node import Node
from fixsafe.monitoring import systemd

_CATCH_UP_SHOWN_FROM = 20_000  # journal entries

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
    signalled, hung_up, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        loop.add_signal_handler(number, signalled.set)
    loop.add_signal_handler(signal.SIGHUP, hung_up.set)
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        if not callable(signal.getsignal(number)):  # a debugger or profiler may have taken it
            loop.add_signal_handler(number, log.info, f"{number.name} is ignored")
    async with serve(config) as served:
        gc.freeze()  # all that was imported stays, so no collection need visit it
        systemd.notify("READY=1")
        watchdog = asyncio.create_task(systemd.feed_watchdog(served.node.show_life))
        failed = asyncio.create_task(served.node.stopped())
        progress = asyncio.create_task(_show_catching_up(served.node))
        reloading = asyncio.create_task(_reload_on_signal(served.node, hung_up))
        asked = asyncio.create_task(signalled.wait())
        await asyncio.wait((failed, asked), return_when=asyncio.FIRST_COMPLETED)
        for task in (asked, watchdog, progress, reloading):
            task.cancel()
        systemd.notify("STOPPING=1")
        if not failed.done():
            log.info("logging out")
    if failed.done():
        return failed.exception()
    failed.cancel()
    return None


async def _reload_on_signal(node: Node, hung_up: asyncio.Event) -> None:
    """A signal that comes during the start, or during a reload, leads to one more."""
    while await hung_up.wait():
        hung_up.clear()
        try:
            await node.reload("SIGHUP", may_stand_by=True)
        except FixsafeError as error:
            node.alert_failed_reload(str(error))
        except Exception:  # or no later signal would be heard
            log.exception("SIGHUP: a bug")
            node.alert_failed_reload("fixsafe hit a bug, and its log has the details")


async def _show_catching_up(node: Node) -> None:
    """A new node copies the cluster's journal: a bar on a terminal, and otherwise log lines."""
    if (total := node.info.behind) < _CATCH_UP_SHOWN_FROM:
        return
    from rich.console import Console
    from rich.progress import Progress

    console, logged_tenths = Console(stderr=True), -1
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Copying the cluster's journal", total=total)
        while (left := node.info.behind) >= _CATCH_UP_SHOWN_FROM / 10:
            bar.update(task, completed=(done := max(total - left, 0)))
            if not console.is_terminal and 10 * done // total > logged_tenths:
                logged_tenths = 10 * done // total
                drawn = "#" * logged_tenths
                log.info("copying the cluster's journal [%-10s] %d%%", drawn, 100 * done // total)
            await asyncio.sleep(0.2)
    log.info("this node has caught up")
