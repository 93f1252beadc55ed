"""The daemon's log. A thread writes it, so that a stderr that blocks holds up no order."""

import json
import logging
import os
import queue
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from fixsafe.cli._output import show
from fixsafe.escaping import printable

LINES_WAITING_MAX = 10_000
_PARTING_SECONDS = 2.0


class LogFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{_time(record)} {record.levelname:<7} {record.getMessage()}"]
        if record.exc_info:
            # Indented, so that no text in it can pass for a line of the log.
            lines += (f"  {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(map(printable, lines))


class JsonFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": _time(record),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "session": getattr(record, "session", None),
            "key": getattr(record, "key", None),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in line.items() if value})


class BackgroundLog(logging.Handler):
    """Past `LINES_WAITING_MAX` it drops lines, and later says how many."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._records: queue.SimpleQueue[logging.LogRecord | None] = queue.SimpleQueue()
        self._dropped = 0
        self._writer = threading.Thread(target=self._write_all, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._records.qsize() < LINES_WAITING_MAX:
            self._records.put(record)
        else:
            self._dropped += 1

    def finish(self) -> None:
        self._records.put(None)
        self._writer.join(_PARTING_SECONDS)

    def _write_all(self) -> None:
        told = 0
        while record := self._records.get():
            self._write(record)
            if self._records.qsize() <= 1 and (count := self._dropped - told):
                told += count
                text = f"{count} lines were dropped, as stderr was not read; the store has it all"
                self._write(logging.LogRecord("fixsafe", logging.WARNING, "", 0, text, (), None))

    def _write(self, record: logging.LogRecord) -> None:
        # Not through sys.stderr: a blocked write would hold its lock when the program ends.
        data = f"{self.format(record)}\n".encode(errors="backslashreplace")
        with suppress(OSError):
            while data:
                select.select([], [self._descriptor], [])
                data = data[os.write(self._descriptor, data) :]


@contextmanager
def logging_to_stderr(as_json: bool) -> Iterator[None]:
    handler = BackgroundLog(sys.stderr.fileno())
    handler.setFormatter(JsonFormat() if as_json else LogFormat())
    logging.getLogger().addHandler(handler)
    logging.getLogger("fixsafe").setLevel(logging.INFO)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        handler.finish()


def _time(record: logging.LogRecord) -> str:
    return show(datetime.fromtimestamp(record.created, UTC))
