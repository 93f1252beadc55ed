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
    def __init__(self, last: TurnEntry | None, utc: float, uptime: float, boot: int) -> None:
        """Across a reboot no time is counted: a wall clock that is wrong must hasten no verdict."""
        self.boot = boot
        is_same_boot = (
            last is not None and boot != 0 and last.boot == boot and uptime >= last.uptime
        )
        self.offset = (last.monotonic if last else 0.0) - (
            last.uptime if last and is_same_boot else uptime
        )
        self.is_age_known = last is None or is_same_boot or utc >= last.at

    @classmethod
    def of_machine(cls, last: TurnEntry | None) -> Self:
        return cls(last, time.time(), time.monotonic(), _boot_id())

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
