"""Keeps a session's secrets out of everything that is stored or shown."""

from collections.abc import Callable, Sequence

from fixsafe.wire import tags
from fixsafe.wire.masking import SECRET_TAGS, mask
from fixsafe.wire.message import STANDARD, TRAILER_BYTES, Field, Message, frame, split

_PROSE_TAGS = frozenset({tags.TEXT, tags.HEADLINE, tags.ENCODED_TEXT})
# What the journal cannot do without. A short secret can turn up in these by chance.
_KEPT_TAGS = frozenset({6, 11, 14, 17, 31, 32, 34, 35, 37, 38, 39, 41, 44, 49, 52, 56, 150, 151})


class Redactor:
    def __init__(
        self,
        secrets: Sequence[Field],
        encoding: str = "utf-8",
        alias: tuple[str, str] | None = None,
    ) -> None:
        """`alias` is a comp ID that is a secret, and what the journal has in its place."""
        self._tags = tuple(tag for tag, _ in secrets)
        self._suspect_tags = SECRET_TAGS.union(self._tags, STANDARD, [tags.INVALID])
        self._encoding = encoding
        self._lasting = {value for _, value in secrets}
        self._alias = alias and (f"={alias[0]}\x01".encode(), f"={alias[1]}\x01".encode())
        self.mind_signature(None)

    def mind_signature(self, signature: str | None) -> None:
        """The last Logon's, which its refusal may quote."""
        values = self._lasting | {signature} if signature else self._lasting
        self._values = sorted(values, key=len, reverse=True)
        self._encoded = [value.encode(self._encoding, "replace") for value in self._values]

    def __repr__(self) -> str:
        return "Redactor(...)"

    def inbound(self, message: Message) -> tuple[Message, bytes]:
        """The message to act on, and the bytes for the journal."""
        if self._values and not _PROSE_TAGS.isdisjoint(message.values):
            # Venues quote a bad password back in their reason for refusing it.
            message = self._without_secrets(message, _PROSE_TAGS.__contains__)
        may_have_secret = not self._suspect_tags.isdisjoint(message.values)
        return message, self._for_journal(message.raw, may_have_secret)

    def outbound(self, data: bytes, msg_type: str) -> bytes:
        """No order holds a secret tag: `Dialect` refuses them."""
        return self._for_journal(data, may_have_secret=msg_type != "D" or bool(self._tags))

    def for_caller(self, raw: bytes, msg_type: str) -> bytes:
        """In News and Email, RawData is an attachment and no credential."""
        spared = tags.RAW_DATA if msg_type in ("B", "C") else None
        return self._for_journal(mask(raw, self._tags, spared), may_have_secret=False)

    def _for_journal(self, raw: bytes, may_have_secret: bool) -> bytes:
        if may_have_secret:
            raw = mask(raw, self._tags)
        if self._alias:
            opening, _, body = raw[:-TRAILER_BYTES].split(b"\x01", 2)
            raw = frame(opening.removeprefix(b"8="), body.replace(*self._alias))
        for secret in self._encoded:
            if secret in raw:
                return self._without_secrets(
                    split(raw, encoding=self._encoding), lambda tag: tag not in _KEPT_TAGS
                ).raw
        return raw

    def _without_secrets(self, message: Message, scrubs: Callable[[int], bool]) -> Message:
        fields = [(tag, self.scrub(text) if scrubs(tag) else text) for tag, text in message.fields]
        if fields == message.fields:
            return message
        body = "".join(f"{tag}={text}\x01" for tag, text in fields[2:-1])
        begin_string = message.values[tags.BEGIN_STRING].encode()
        scrubbed = split(
            frame(begin_string, body.encode(self._encoding, "replace")), encoding=self._encoding
        )
        scrubbed.is_cut = message.is_cut
        return scrubbed

    def scrub(self, text: str) -> str:
        for value in self._values:
            text = text.replace(
                value, "*" * len(value.encode(self._encoding, "replace"))
            )  # a length field stays right
        return text
