"""The ways in which venues want a Logon signed. A profile names one in `logon.signer`."""

import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import simplefix

from fixsafe.wire import tags
from fixsafe.wire.message import SOH, Field
from fixsafe.wire.timestamps import parse_utc

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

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
    encoding: str = "utf-8"  # the session's: a signature covers the bytes on the wire


class Signer(ABC):
    """Making one raises `BadSecret`."""

    needs_passphrase: ClassVar[bool] = False

    def __init__(self, credentials: Credentials) -> None:
        self._own = credentials

    @abstractmethod
    def sign(self, seq: int, sending_time: str) -> list[Field]:
        """The Logon's credentials, from its 34 and 52. The signature comes last."""

    def _encode(self, text: str) -> bytes:
        return text.encode(self._own.encoding, "replace")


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
        signed = simplefix.FixMessage()
        signed.append_pair(tags.MSG_TYPE, simplefix.MSGTYPE_LOGON)
        signed.append_pair(tags.MSG_SEQ_NUM, seq)
        signed.append_pair(tags.SENDER_COMP_ID, self._encode(own.sender))
        signed.append_pair(tags.TARGET_COMP_ID, self._encode(own.target))
        signed.append_pair(tags.USERNAME, self._encode(own.key))
        digest = hashlib.sha256(signed.encode(raw=True) + b"%d" % self._nonce).digest()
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
        signature = hmac.digest(self._secret, self._encode(text), "sha256")
        return [(tags.USERNAME, own.key), (tags.PASSWORD, own.passphrase), *_raw_data(signature)]


class BinanceSigner(Signer):
    """An Ed25519 signature of five header values, in 96."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._key = _ed25519_key(credentials.secret)

    def sign(self, seq: int, sending_time: str) -> list[Field]:
        own = self._own
        text = SOH.join(("A", own.sender, own.target, str(seq), sending_time))
        return [(tags.USERNAME, own.key), *_raw_data(self._key.sign(self._encode(text)))]


SIGNERS: dict[SignerName, type[Signer]] = {
    "kraken": KrakenSigner,
    "binance": BinanceSigner,
    "coinbase": CoinbaseSigner,
}


def ed25519_pem(secret: str) -> str:
    """A key that signs Binance's Logon, in the one form that ccxt reads."""
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = _ed25519_key(secret)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode().strip()


def _ed25519_key(secret: str) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm  # slow to import
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    # A PEM in a variable often has its line ends spelled out, or turned into blanks.
    text = re.sub(r"-----[A-Z0-9 ]+-----|\\[rn]|\s", "", secret)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        is_hex = re.fullmatch(r"[0-9A-Fa-f]{64}", text)
        data = bytes.fromhex(text) if is_hex else b64decode(text, validate=True)
        if len(data) == _SEED_BYTES:
            return Ed25519PrivateKey.from_private_bytes(data)
        if isinstance(key := load_der_private_key(data, password=None), Ed25519PrivateKey):
            return key
    raise BadSecret(
        "give the private half of an Ed25519 key, unencrypted: as PEM, as DER in base64, "
        "or as its 32-byte seed in base64 or hex"
    )


def _from_base64(secret: str) -> bytes:
    try:
        return b64decode("".join(secret.split()), validate=True)
    except ValueError:
        raise BadSecret("give the API secret whole, in base64, as the venue showed it") from None


def _raw_data(signature: bytes) -> list[Field]:
    text = b64encode(signature).decode()
    return [(tags.RAW_DATA_LENGTH, str(len(text))), (tags.RAW_DATA, text)]
