"""The tokens that a cluster has revoked, which a node with an old file must refuse too."""

from collections.abc import Mapping

from fixsafe.config.tokens import Fingerprint, Token
from fixsafe.store.store import Store

Fingerprints = Mapping[Token, Fingerprint]


class Revocations:
    def __init__(self, store: Store, own: Fingerprints) -> None:
        self._store, self._own = store, own
        self._dropped: set[str] = set()  # by this node's reloads, and not in the journal

    @property
    def _revoked(self) -> set[str]:
        return self._store.view.index.summary.revoked

    def of(self, token: Token) -> tuple[bool, bool]:
        """Whether its secret is revoked, and whether what it may do has changed."""
        if not (own := self._own.get(token)):
            return False, False
        return own.secret in self._revoked, own.rights in self._revoked

    def changes(self, new: Fingerprints) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What a reload revokes, and what it restores: only what is new to this node's file."""
        before, after = _all(self._own), _all(new)
        return tuple(sorted(before - after)), tuple(sorted((after - before) & self._revoked))

    def reloaded(self, new: Fingerprints) -> None:
        self._dropped = (self._dropped | _all(self._own)) - _all(new) - self._revoked
        self._own = new

    def hand_in(self) -> tuple[str, ...]:
        """For the journal, as this node takes over."""
        return tuple(sorted(self._dropped - self._revoked))


def _all(fingerprints: Fingerprints) -> set[str]:
    return {text for one in fingerprints.values() for text in one}
