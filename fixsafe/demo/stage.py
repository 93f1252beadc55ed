"""What a scene is played on: a venue on a free port, and a gateway's folder."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from fixsafe.sim import Server, Venue

PATIENCE = 15  # seconds; only a broken scene waits this long

# The simulator's reference price is 100.
FILLING = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "101"}
RESTING = FILLING | {"price": "99"}

# The defaults, but for the waits: this venue answers at once.
_CONFIG = """\
[sessions.venue]
profile = "fix44"
host = "127.0.0.1"
port = {port}
tls = false
sender_comp_id = "CLIENT"
target_comp_id = "VENUE"
reconnect = 0.1
recovery = {{ ack_timeout = 1, settle = 0.5 }}
"""


@dataclass
class Stage:
    venue: Venue
    port: int
    config: Path
    remarks: list[tuple[float, str]] = field(default_factory=list)

    def say(self, text: str) -> None:
        """Tell what happens off the wire."""
        self.remarks.append((time.time(), text))


@asynccontextmanager
async def set_stage() -> AsyncIterator[Stage]:
    with TemporaryDirectory(prefix="fixsafe-demo-") as folder:
        async with Server() as server:
            config = Path(folder, "fixsafe.toml")
            config.write_text(_CONFIG.format(port=server.port))
            yield Stage(server.venue, server.port, config)
