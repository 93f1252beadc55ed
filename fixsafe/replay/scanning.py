"""Finds FIX messages in a log, whatever surrounds them and whatever separates their fields."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from fixsafe.replay.separators import EQUALS, SEPARATOR, SOH, TRAILERS, WRONG_LENGTH, spelling
from fixsafe.replay.sources import UnreadableFile
from fixsafe.wire.framing import MESSAGE_BYTES_MAX
from fixsafe.wire.message import checksum

JUNK_BYTES_MAX = 256 << 20  # in a row, with no whole message
BROKEN_MAX = 10_000  # beyond the number of whole messages
_BROKEN_BYTES = 1024  # searching this far for the end of one counts as one more
CUT_OFF = "it is cut off before its CheckSum (10)"

# The line, the message with SOH between its fields, and what is wrong with it, if anything.
# The message is empty where its fields cannot be told apart, as its secrets could not be masked.
Found = tuple[int, bytes, str | None]

# Whatever stands between the first two fields is the separator.
_OPENING = re.compile(
    rb"8(%b)FIXT?\.\d\.\d(?:SP\d)?(%b)(?:9=(\d{1,9})\2|(?=(?:9|35)\1))" % (EQUALS, SEPARATOR)
)
_OPENING_BYTES_MAX = 80
_CUT_OPENING = re.compile(rb"(?<!\d)8=FIX[^\s=]{0,16}(?=\s*\Z)")
# Signs of a message between those that were found. Each group has its entry in `_TRACE_FLAWS`.
_TRACE = re.compile(
    rb"=(?=[\w\0])(?:(FIXT?\.\d\.\d(?:SP\d)?9=\d{1,9}35=)|(\0{1,3}F\0{1,3}I\0{1,3}X)"
    rb"|((?<=\D35=)\w{1,2}(?:%b)(?:34|49|5[26]|11|37)=|(?<=[\x01|;]10=)\d{3}(?!\d)))" % SEPARATOR
)
_TRACE_FLAWS = {
    1: "the separators between its fields are gone; copy it again with | in place of SOH",
    2: "it is in another encoding than the start of its file; save all as UTF-8",
    3: "its BeginString (8) or BodyLength (9) is missing or garbled",
}
_QUOTING = re.compile(rb"\D(?:213|96|355|58)=\Z")
_RAW_DATA = re.compile(rb"\x01(?:90|93|95|212|354)=")
# Another line, or a packet's header, in the middle of a value that cannot be free text.
_SPLICED = re.compile(rb"\x01(?!(?:58|89|91|96|213|355)=)\d{1,9}=[^\x01\n\0]*+[\n\0]")
_LINE_END = re.compile(rb"[\r\n\0]")
_CUT_BYTES_MAX = 1024  # that are kept of a message that is cut off
_MARKS_MAX = 16  # openings and checksums that one message may quote
_TRAILER_BYTES = len(TRAILERS[0])


def scan(chunks: Iterable[bytes]) -> Iterator[Found]:
    """Each message as soon as it is whole, however the input is split. Raises `UnreadableFile`."""
    scanner = _Scanner()
    for chunk in chunks:
        yield from scanner.feed(chunk, is_last=False)
    yield from scanner.feed(b"", is_last=True)


class _Scanner:
    def __init__(self) -> None:
        self._kept = b""
        self._line, self._line_end = 1, b"\n"
        self._trace_line = 0
        self._whole = self._broken = self._junk_bytes = 0

    def feed(self, chunk: bytes, is_last: bool) -> Iterator[Found]:
        data, line, whole = self._kept + chunk, self._line, self._whole
        if line == 1:
            self._line_end = b"\r" if b"\n" not in data and b"\r" in data[:-1] else b"\n"
        position, counted, line_end = 0, 0, self._line_end
        while opening := _OPENING.search(data, position):
            start, end = opening.span()
            if start - position > 2 and _TRACE.search(data, position, start):
                yield from self._traces(data, position, start, line, counted)
            line += data.count(line_end, counted, start)
            counted = start
            _, separator, length = opening.groups()
            if length and len(separator) == 1:
                position = end + int(length) + _TRAILER_BYTES - 1
                if data.startswith(b"10=", position - 6):
                    raw = data[start:position]
                    raw = raw if separator == SOH else raw.replace(separator, SOH)
                    if raw.endswith(TRAILERS[checksum(raw[:-6])]):
                        self._whole += 1
                        yield line, raw + SOH, None
                        continue
            framed = _frame(data, opening, is_last or len(data) - start > MESSAGE_BYTES_MAX)
            if framed is None:
                keep = start
                break
            position, searched, raw, flaw = framed
            if flaw is CUT_OFF or (flaw and b"\x0152=" not in raw):
                self._count_broken(flaw, 1 + (searched - start) // _BROKEN_BYTES)
            else:
                self._whole += 1
            yield line, raw, flaw
        else:
            yield from self._traces(data, position, len(data), line, counted)
            keep = max(position, len(data) - _OPENING_BYTES_MAX)
            if is_last and (cut := _CUT_OPENING.search(data, keep)):
                yield line + data.count(line_end, counted, cut.start()), cut[0], CUT_OFF
        self._kept, self._line = data[keep:], line + data.count(line_end, counted, keep)
        self._junk_bytes = self._junk_bytes + len(chunk) if self._whole == whole else 0
        if self._junk_bytes > JUNK_BYTES_MAX:
            raise UnreadableFile(
                f"it has {JUNK_BYTES_MAX >> 20} MiB in a row with no whole FIX message; "
                "pick the messages out with `grep -a 8=FIX`"
            )

    def _traces(
        self, data: bytes, start: int, end: int, line: int, counted: int
    ) -> Iterator[Found]:
        """One for each line. `line` is the number of the line at `counted`."""
        while trace := _TRACE.search(data, start, end):
            line += data.count(self._line_end, counted, trace.start())
            counted = trace.start()
            start = data.find(self._line_end, counted, end) + 1 or end
            if line != self._trace_line:
                self._trace_line, flaw = line, _TRACE_FLAWS[trace.lastindex or 0]
                self._count_broken(flaw)
                yield line, b"", flaw

    def _count_broken(self, flaw: str, count: int = 1) -> None:
        self._broken += count
        if self._broken > BROKEN_MAX + self._whole:
            raise UnreadableFile(
                f"it has over {BROKEN_MAX:,} more broken messages than whole ones. "
                f"The last is broken because {flaw}"
            )


def _frame(
    data: bytes, opening: re.Match[bytes], must_decide: bool
) -> tuple[int, int, bytes, str | None] | None:
    """Where the message and the search for it end, its bytes and its flaw. None: read on."""
    start, spelled = opening.start(), spelling(opening[1], opening[2])
    marks = spelled.mark.finditer(data, opening.end(2), start + MESSAGE_BYTES_MAX)
    flawed: tuple[int, int, bytes, str | None] | None = None
    next_start = None
    depth = count = 0
    for mark in islice(marks, _MARKS_MAX):
        count += 1
        if not mark[1]:
            if _QUOTING.search(data, max(mark.start() - 5, 0), mark.start()):
                depth += 1
            elif flawed or data.find(b"\n", start, mark.start()) >= 0:
                next_start, must_decide = next_start or mark.start(), True
                break
            else:  # either the next message, or one that a Text quotes
                next_start = next_start or mark.start()
            continue
        raw, flaw = spelled.restore(data[start : mark.end()])
        if flaw is None:
            return mark.end(), mark.end(), raw + SOH, None
        if depth:
            depth -= 1
        elif not (flawed or next_start):
            if flaw is WRONG_LENGTH and _SPLICED.search(raw):
                next_start, must_decide = mark.end(), True
                break
            flawed = mark.end(), mark.end(), raw + SOH, flaw
            if not _RAW_DATA.search(raw):
                return flawed
    if not (must_decide or count == _MARKS_MAX):
        return None
    if flawed:
        return flawed
    searched = next_start or min(len(data), start + MESSAGE_BYTES_MAX)
    piece = _LINE_END.split(data[start : min(searched, start + _CUT_BYTES_MAX)], maxsplit=1)[0]
    return start + len(piece), searched, spelled.loosely(piece), CUT_OFF
