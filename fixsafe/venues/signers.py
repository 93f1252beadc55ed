"""The ways in which venues want a Logon signed. A profile names one in `logon.signer`."""

import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import ClassVar, Literal

from fixsafe.wire import tags
from fixsafe.wire.message import SOH, Field, render
from fixsafe.wire.timestamps import parse_utc

SignerName = Literal["kraken", "binance", "coinbase"]

_NONCE = 5025
_SEED_BYTES = 32


class BadSecret(Exception):
    """Says what the secret should look like, and never quotes it."""


@dataclass(frozen=True, repr=False)
class Credentials:
    sender: str
    target: str
    key: str
    secret: str
    passphrase: str = ""


class Signer(ABC):
    """Making one raises `BadSecret`."""

    needs_passphrase: ClassVar[bool] = False

    def __init__(self, credentials: Credentials) -> None:
        self._own = credentials

    @abstractmethod
    def sign(self, seq: int, sending_time: str) -> list[Field]:
        """The Logon's credentials, from its 34 and 52. The signature comes last."""


class KrakenSigner(Signer):
    """HMAC-SHA512 of a digest of five fields and a rising nonce, in 554."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._secret = _from_base64(credentials.secret)
        self._nonce = 0

    def sign(self, seq: int, sending_time: str) -> list[Field]:
        own, now = self._own, round((parse_utc(sending_time) or 0) * 1000)
        # After the clock is put right, a nonce that went on rising would stay out of range.
        self._nonce = self._nonce + 1 if 0 <= self._nonce - now < 1000 else now
        signed = [
            (tags.MSG_TYPE, "A"),
            (tags.MSG_SEQ_NUM, str(seq)),
            (tags.SENDER_COMP_ID, own.sender),
            (tags.TARGET_COMP_ID, own.target),
            (tags.USERNAME, own.key),
        ]
        digest = hashlib.sha256(f"{render(signed)}{self._nonce}".encode()).digest()
        signature = b64encode(hmac.digest(self._secret, digest, "sha512")).decode()
        return [(tags.USERNAME, own.key), (_NONCE, str(self._nonce)), (tags.PASSWORD, signature)]


class CoinbaseSigner(Signer):
    """HMAC-SHA256 of five header values and the passphrase, in 96."""

    needs_passphrase = True

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._secret = _from_base64(credentials.secret)

    def sign(self, seq: int, sending_time: str) -> list[Field]:
        own = self._own
        text = SOH.join((sending_time, "A", str(seq), own.sender, own.target, own.passphrase))
        signature = hmac.digest(self._secret, text.encode(), "sha256")
        return [(tags.USERNAME, own.key), (tags.PASSWORD, own.passphrase), *_raw_data(signature)]


class BinanceSigner(Signer):
    """An Ed25519 signature of five header values, in 96."""

    def __init__(self, credentials: Credentials) -> None:
        from cryptography.exceptions import UnsupportedAlgorithm  # slow to import
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_der_private_key

        super().__init__(credentials)
        # A PEM in a variable often has its line ends spelled out, or turned into blanks.
        text = re.sub(r"-----[A-Z0-9 ]+-----|\\[rn]|\s", "", credentials.secret)
        try:
            is_hex = re.fullmatch(r"[0-9A-Fa-f]{64}", text)
            data = bytes.fromhex(text) if is_hex else b64decode(text, validate=True)
            key = (
                Ed25519PrivateKey.from_private_bytes(data)
                if len(data) == _SEED_BYTES
                else load_der_private_key(data, password=None)
            )
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise BadSecret(
                "give the private half of an Ed25519 key, unencrypted: as PEM, as DER in base64, "
                "or as its 32-byte seed in base64 or hex"
            )
        self._key = key

    def sign(self, seq: int, sending_time: str) -> list[Field]:
        own = self._own
        text = SOH.join(("A", own.sender, own.target, str(seq), sending_time))
        return [(tags.USERNAME, own.key), *_raw_data(self._key.sign(text.encode()))]


SIGNERS: dict[SignerName, type[Signer]] = {
    "kraken": KrakenSigner,
    "binance": BinanceSigner,
    "coinbase": CoinbaseSigner,
}


def _from_base64(secret: str) -> bytes:
    try:
        return b64decode("".join(secret.split()), validate=True)
    except ValueError:
        raise BadSecret("give the API secret whole, in base64, as the venue showed it") from None


def _raw_data(signature: bytes) -> list[Field]:
    text = b64encode(signature).decode()
    return [(tags.RAW_DATA_LENGTH, str(len(text))), (tags.RAW_DATA, text)]
