"""Keeps a session's secrets out of everything that is stored or shown."""

from collections.abc import Sequence

from fixsafe.wire import tags
from fixsafe.wire.masking import MASK, mask
from fixsafe.wire.message import Field, Message, encode, split

_PROSE_TAGS = frozenset({tags.TEXT, tags.HEADLINE, tags.ENCODED_TEXT})


class Secrecy:
    def __init__(self, secrets: Sequence[Field]) -> None:
        self._tags = tuple(tag for tag, _ in secrets)
        self._values = sorted({value for _, value in secrets}, key=len, reverse=True)

    def __repr__(self) -> str:
        return "Secrecy(...)"

    def masked(self, raw: bytes) -> bytes:
        return mask(raw, self._tags)

    def scrubbed(self, message: Message) -> Message:
        """Venues quote a bad password back in their reason for refusing it."""
        if not self._values or _PROSE_TAGS.isdisjoint(message.values):
            return message
        fields = [
            (tag, self._scrub(text) if tag in _PROSE_TAGS else text) for tag, text in message.fields
        ]
        if fields == message.fields:
            return message
        body = "".join(f"{tag}={text}\x01" for tag, text in fields[2:-1])
        return split(encode(fields[0][1], body))

    def _scrub(self, text: str) -> str:
        for value in self._values:
            # As long as the secret, so that a length field stays right.
            text = text.replace(value, MASK[:1].decode() * len(value.encode()))
        return text
