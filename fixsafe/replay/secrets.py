"""Takes the secrets out of a logged message, even a damaged one. All output passes here."""

import re
from collections.abc import Iterable

from fixsafe.wire import tags
from fixsafe.wire.masking import MASK, SECRET_TAGS, mask
from fixsafe.wire.message import Message, checksum, scan

# The fields that are secret, or that may quote a secret.
SENSITIVE_TAGS = SECRET_TAGS | {58, 148, 213, 355, 927, 1328}

_PASSWORD_TAGS = (tags.PASSWORD, tags.NEW_PASSWORD, tags.RAW_DATA)
_PASSWORDS_MAX = 100
_PASSWORD_BYTES_MIN = 4
_PROSE = re.compile(rb"(?<=\x01)(58|148|355|927|1328)=([^\x01]*)")
# What follows a secret in a Logon or a UserRequest, and what the replay reads of an order.
_NEIGHBOURS = (
    rb"10|34|49|5[0267]|9[0358]|108|141|38[34]|464|789|92[34]|113[07]|140[0139]"
    rb"|1[1479]|20|3[12789]|4[0134]|5[459]|60|97|10[23]|115|12[28]|15[01]|378|434|442|790"
)


class Secrets:
    def __init__(self, extra_tags: Iterable[int] = ()) -> None:
        self._tags = tuple(extra_tags)
        self._passwords: list[bytes] = []
        secret = b"|".join(b"%d" % tag for tag in sorted(SECRET_TAGS.union(self._tags)))
        self._quoted = re.compile(rb"((?:[^\d\x01]|\\(?:x|u00|0)01)(?:%b)=)[^\x01]+" % secret)
        self._with_rest = re.compile(
            rb"(\x01(?:%b)=)[^\x01]*(?:\x01(?!(?:%b|%b)=)[^\x01]+)*" % (secret, secret, _NEIGHBOURS)
        )

    def learn(self, logon: bytes) -> None:
        """Venues quote a bad password back in their reason for refusing it."""
        for tag, value in scan(logon):
            is_new = tag in _PASSWORD_TAGS and value not in self._passwords
            if is_new and len(value) >= _PASSWORD_BYTES_MIN:
                self._passwords = [*self._passwords[1 - _PASSWORDS_MAX :], value]

    def masked(self, raw: bytes) -> bytes:
        if not raw.endswith(b"\x0110=%03d\x01" % checksum(raw[:-7])):
            # Here a secret that holds the log's separator looks like several fields.
            raw = self._with_rest.sub(rb"\1" + MASK, raw)
        raw = self._quoted.sub(rb"\1" + MASK, mask(raw, self._tags))
        return _PROSE.sub(self._scrub, raw) if self._passwords else raw

    def text(self, message: Message) -> str | None:
        """Its Text (58), fit to be quoted."""
        if tags.TEXT not in message.values:
            return None
        text = dict(scan(self.masked(message.raw))).get(tags.TEXT, b"")
        return text.decode(errors="replace")[:200] or None

    def _scrub(self, field: re.Match[bytes]) -> bytes:
        text = field[2]
        for password in sorted(self._passwords, key=len, reverse=True):
            text = text.replace(password, MASK)
        return field[1] + b"=" + text
