"""Which lines of a gateway's own log are a FIX client's.

The messages do not say: a client often has the same CompIDs as the session behind it.
"""

import re
from collections.abc import Iterable, Iterator

# As `fixsafe log` and `store archive` begin such a line, and as `fixsafe log --json` does.
_HEAD = re.compile(
    rb"^(?:[-\d]{10}T[\d:.]+Z client:([\w-]+) "
    rb'|\{"at": "[^"]+", "session": "([\w-]+)", "direction": "\w+", "client": true)',
    re.MULTILINE,
)
_HEAD_BYTES_MAX = 200


class ClientLines:
    def __init__(self) -> None:
        self.names: dict[int, bytes] = {}  # by line; the reader pops them

    def note(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Passes on one file's chunks."""
        line, begun = 1, b""
        for chunk in chunks:
            data, counted = begun + chunk, 0
            for head in _HEAD.finditer(data) if b"client" in data else ():
                line += data.count(b"\n", counted, head.start())
                self.names[line], counted = head[1] or head[2], head.start()
            line += data.count(b"\n", counted)
            begun = data[data.rfind(b"\n") + 1 :][:_HEAD_BYTES_MAX]
            yield chunk
