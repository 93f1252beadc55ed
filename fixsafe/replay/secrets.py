"""Takes the secrets out of a logged message, even a damaged one. All output passes here."""

import re
from collections.abc import Iterable
from functools import cache

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.wire import tags
from fixsafe.wire.masking import MASK, SECRET_TAGS, mask
from fixsafe.wire.message import OPENING, TRAILER_BYTES, Message, checksum, frame, scan

_PROSE_TAGS = frozenset({58, 148, 213, 355, 927, 1328})
# The fields that are secret, or that may quote a secret.
SENSITIVE_TAGS = SECRET_TAGS | _PROSE_TAGS

TEXT_LENGTH_MAX = 200
_LOGON = re.compile(rb"\x0135=(?:A|BE)\x01")
# Accounts, ClientID, ExecBroker, ClearingFirm, and the IDs and SubIDs in groups of parties.
_NAME_TAGS = (1, 76, 79, 109, 439, 440, 448, 523, 524, 545, 757, 760, 949, 953)
# Where a secret may be repeated: in free text, in those names, and in a venue's own tags.
_REPEATING = re.compile(
    rb"(\x01(?:%b|[5-9]\d{3}|\d{5,9})=)([^\x01]+)"
    % b"|".join(b"%d" % tag for tag in (*_PROSE_TAGS, *_NAME_TAGS))
)
# CompIDs, SubIDs and LocationIDs.
_PARTY = re.compile(rb"(\x01(?:49|5[067]|11[56]|12[89]|14[2-5])=)([^\x01]+)")
_HOME = re.compile(rb"(?i)([/\\](?:home|Users)[/\\]+)[^/\\\s]+")
_KEY_BYTES = 3  # the shortest secret that is looked for in text
_WORD_BYTES_MAX = 12  # a longer name is no part of an ordinary word
# What follows a secret in a Logon or a UserRequest, and what the replay reads of an order.
_NEIGHBOURS = (
    rb"10|34|49|5[0267]|9[0358]|108|141|38[34]|464|789|92[34]|113[07]|140[0139]"
    rb"|1[1479]|20|3[12789]|4[0134]|5[459]|60|97|10[23]|115|12[28]|15[01]|378|434|442|790"
)


class Secrets:
    def __init__(self, extra_tags: Iterable[int] = (), public_tags: Iterable[int] = ()) -> None:
        """`public_tags` are a venue's own Logon tags that are known to hold no secret."""
        self._tags, self._public_tags = tuple(extra_tags), frozenset(public_tags)
        # In lower case, and whether only a whole word counts: "fund" is in "Insufficient funds".
        self._values: dict[bytes, bool] = {}
        self._lengths: dict[bytes, set[int]] = {}  # by the first bytes, as there may be thousands
        self._exact: set[bytes] = set()
        self._aliases: dict[bytes, bytes] = {}
        secret = b"|".join(b"%d" % tag for tag in sorted(SECRET_TAGS.union(self._tags)))
        self._quoted = re.compile(rb"((?:[^\d\x01]|\\(?:x|u00|0)01)(?:%b)=)[^\x01]+" % secret)
        self._with_rest = re.compile(
            rb"(\x01(?:%b)=)[^\x01]*(?:\x01(?!(?:%b|%b)=)[^\x01]+)*" % (secret, secret, _NEIGHBOURS)
        )

    def learn(self, raw: bytes) -> None:
        """Venues quote a bad password or user name back in their reason for refusing it."""
        private = self._private_tags(raw)
        for tag, value in scan(raw) if private or self._with_rest.search(raw) else ():
            if (tag in SECRET_TAGS or tag in private) and len(value) >= _KEY_BYTES:
                may_be_word = tag == tags.USERNAME or tag not in SECRET_TAGS
                is_word = len(value) <= (_WORD_BYTES_MAX if may_be_word else _KEY_BYTES)
                self._exact.add(value)
                value = value.lower()
                self._values[value] = is_word and self._values.get(value, True)
                self._lengths.setdefault(value[:_KEY_BYTES], set()).add(len(value))

    def masked(self, raw: bytes) -> bytes:
        is_whole = raw.endswith(b"\x0110=%03d\x01" % checksum(raw[:-TRAILER_BYTES]))
        if not is_whole:
            # Here a secret that holds the log's separator looks like several fields.
            raw = self._with_rest.sub(rb"\1" + MASK, raw)
        raw = mask(raw, self._private_tags(raw))
        scrubbed = self._quoted.sub(rb"\1" + MASK, raw)
        scrubbed = _REPEATING.sub(lambda field: field[1] + self._scrub(field[2]), scrubbed)
        scrubbed = _PARTY.sub(lambda field: field[1] + self._alias(field[2]), scrubbed)
        if scrubbed != raw and is_whole and (opening := OPENING.match(scrubbed)):
            return frame(opening[1], scrubbed[opening.end() : -TRAILER_BYTES])
        return scrubbed

    def text(self, message: Message) -> str | None:
        """Its Text (58), fit to be quoted."""
        if tags.TEXT not in message.values:
            return None
        text = dict(scan(self.masked(message.raw))).get(tags.TEXT, b"")
        return shortened(text.decode(errors="replace")) or None

    def party(self, name: str) -> str:
        """A CompID or SubID, fit to be shown. At Coinbase, the SenderCompID is the API key."""
        return self._alias(name.encode()).decode()

    def scrubbed(self, text: str) -> str:
        return self._scrub(text.encode(errors="replace")).decode(errors="replace")

    def _alias(self, name: bytes) -> bytes:
        """Numbered, so that two sessions can still be told apart."""
        if name not in self._exact or name.startswith(MASK):
            return name
        return self._aliases.setdefault(name, b"%b%d" % (MASK, len(self._aliases) + 1))

    def _private_tags(self, raw: bytes) -> tuple[int, ...]:
        """Beyond the standard's secrets. A venue's own tag in a Logon is often a key or a token."""
        if not _LOGON.search(raw):
            return self._tags
        unknown = {tag for tag, _ in scan(raw)} - _logon_tags() - self._public_tags
        return (*self._tags, *sorted(unknown))

    def _scrub(self, text: bytes) -> bytes:
        lowered, pieces, done = text.lower(), list[bytes](), 0
        for start in range(len(text) if self._values else 0):
            for length in self._lengths.get(lowered[start : start + _KEY_BYTES], ()):
                end = start + length
                is_word = self._values.get(lowered[start:end])
                is_inside = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if is_word is not None and not (is_word and is_inside):
                    pieces += (text[done:start], MASK) if start >= done else ()
                    done = max(done, end)
        return _HOME.sub(rb"\1" + MASK, b"".join(pieces) + text[done:])


def shortened(text: str, length_max: int = TEXT_LENGTH_MAX) -> str:
    cut = len(text) - length_max
    return f"{text[:length_max]}... ({cut:,} more characters)" if cut > 0 else text


@cache
def _logon_tags() -> frozenset[int]:
    """Those of the standard's Logon and UserRequest, and of their groups."""
    found = {tags.INVALID, 384, 372, 385, 923, 924}
    for dictionary in map(load_dictionary, ("fix44", "fix50sp2")):
        logon = dictionary.layout("A")
        found.update(dictionary.header_tags, logon.tags if logon else ())
    return frozenset(found)
