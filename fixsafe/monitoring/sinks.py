"""Where alerts go: a webhook or a command. No message here quotes the webhook's URL."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from fixsafe.config.secrets import is_reference, read_secret
from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.errors import ConfigError


class Undelivered(Exception):
    """Says why, in words that are fit for the log."""


class Sink(Protocol):
    name: str

    async def deliver(self, body: bytes) -> None: ...


def make_sinks(config: Config) -> list[Sink]:
    settings, folder = config.alerts, config.path.parent
    sinks: list[Sink] = []
    if settings.webhook is not None:
        sinks.append(Webhook(settings.webhook, folder))
    if settings.command is not None:
        sinks.append(Command(settings.command, folder))
    return sinks


class Webhook:
    name = "webhook"

    def __init__(self, url: str, folder: Path) -> None:
        import aiohttp  # slow, so neither for gateways without a webhook nor during an alert

        self._aiohttp = aiohttp
        self._url = read_secret(url, "alerts.webhook", folder) if is_reference(url) else url
        if not _is_url(self._url):
            raise ConfigError(
                'alerts.webhook: give an https:// or http:// URL, or "env:NAME" or "file:PATH" '
                "that holds one"
            )

    async def deliver(self, body: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        try:
            async with (
                self._aiohttp.ClientSession(headers=headers) as http,
                http.post(self._url, data=body, allow_redirects=False) as response,
            ):
                status = response.status
        except (self._aiohttp.ClientError, OSError, ValueError) as error:
            raise Undelivered(type(error).__name__) from None
        if not 200 <= status < 300:
            raise Undelivered(f"HTTP {status}")


class Command:
    name = "command"

    def __init__(self, words: list[str], folder: Path) -> None:
        if not words or any("\0" in word for word in words):
            raise ConfigError('alerts.command: give a program and its arguments, as ["./page.sh"]')
        name, *self._arguments = words
        program = shutil.which(user_path(folder, name) if "/" in name else name)
        if program is None:
            raise ConfigError(
                f"alerts.command: {name!r} is not an executable program. No shell is used, so "
                "give each argument as an item of its own"
            )
        self._program, self._folder = program, folder

    async def deliver(self, body: bytes) -> None:
        try:
            process = await asyncio.create_subprocess_exec(
                self._program,
                *self._arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,  # it may quote the command's own secrets
                cwd=self._folder,
                start_new_session=True,
            )
        except OSError as error:
            raise Undelivered(error.strerror) from None
        try:
            await process.communicate(body)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            raise Undelivered(f"exit status {process.returncode}")


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
