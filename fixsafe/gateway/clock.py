"""The gateway's clock. Its monotonic side carries on across restarts, so that ages do."""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import Self
from zlib import crc32

from fixsafe.instant import Instant
from fixsafe.store.records import TurnEntry


class Clock:
    def __init__(
        self,
        last: TurnEntry | None,
        utc: float,
        uptime: float,
        boot: int,
        idle_for: float | None = None,
    ) -> None:
        """`idle_for` is the time since the last turn, by a clock that outlasts this machine's.

        Without it, no time is counted across a reboot: a wrong wall clock must hasten no verdict.
        """
        self.boot = boot
        if idle_for is None and last and boot != 0 and last.boot == boot and uptime >= last.uptime:
            idle_for = uptime - last.uptime
        self.offset = (last.monotonic if last else 0.0) + max(idle_for or 0.0, 0.0) - uptime
        self.has_counted = last is None or idle_for is not None  # the time since the last turn
        self.is_age_known = self.has_counted or (last is not None and utc >= last.at)

    @classmethod
    def of_machine(cls, last: TurnEntry | None, idle_for: float | None = None) -> Self:
        return cls(last, time.time(), time.monotonic(), _boot_id(), idle_for)

    def now(self) -> Instant:
        return Instant(time.monotonic() + self.offset, time.time())


@cache
def _boot_id() -> int:
    """0 if the machine does not tell."""
    try:
        if sys.platform == "darwin":
            return crc32(
                subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"])
            )
        return crc32(Path("/proc/sys/kernel/random/boot_id").read_bytes())
    except (OSError, subprocess.CalledProcessError):
        return 0
