"""Takes the secrets out of a message before it is stored or shown."""

import re
from collections.abc import Iterable
from functools import lru_cache

from fixsafe.wire import tags
from fixsafe.wire.message import LENGTH_TAG_OF, OPENING, frame, scan

MASK = b"***"
SECRET_TAGS = frozenset(
    {
        tags.USERNAME,
        tags.PASSWORD,
        tags.NEW_PASSWORD,
        tags.RAW_DATA,
        tags.SIGNATURE,
        tags.SECURE_DATA,
        tags.ENCRYPTED_PASSWORD,
        tags.ENCRYPTED_NEW_PASSWORD,
    }
)


def mask(raw: bytes, extra_tags: Iterable[int] = (), spared: int | None = None) -> bytes:
    """`raw` with its secret values replaced, and its lengths and checksum made to fit."""
    secret_tags, secret_field = _secrets(tuple(extra_tags))
    if not secret_field.search(raw):
        return raw
    fields: list[tuple[int, bytes]] = []
    last_index: dict[int, int] = {}
    after_secret = False
    for tag, value in scan(raw):
        if after_secret and tag == tags.INVALID:
            continue  # the rest of a secret that holds a separator
        # Raw data can quote a whole message, with secrets of its own.
        after_secret = (tag in secret_tags and tag != spared) or bool(secret_field.search(value))
        if after_secret and (length_tag := LENGTH_TAG_OF.get(tag)) in last_index:
            fields[last_index[length_tag]] = (length_tag, b"%d" % len(MASK))
        last_index[tag] = len(fields)
        fields.append((tag, MASK if after_secret else value))
    opening = OPENING.match(raw)
    if opening and fields[-1][0] == tags.CHECK_SUM:
        return frame(opening[1], _join(fields[2:-1]))
    return _join(fields)


@lru_cache(maxsize=64)
def _secrets(extra_tags: tuple[int, ...]) -> tuple[frozenset[int], re.Pattern[bytes]]:
    secret_tags = SECRET_TAGS.union(extra_tags)
    choices = b"|".join(b"%d" % tag for tag in sorted(secret_tags))
    return secret_tags, re.compile(rb"\x010{0,8}(?:%b)=" % choices)


def _join(fields: list[tuple[int, bytes]]) -> bytes:
    return b"".join(
        value + b"\x01" if tag == tags.INVALID else b"%d=%b\x01" % (tag, value)
        for tag, value in fields
    )
