"""Binance's vector is its own. The other two follow the venues' published recipes."""

import hmac
from base64 import b64decode, b64encode

import pytest

from fixsafe.config.loading import load_config
from fixsafe.routes.fix.credentials import introduce
from fixsafe.venues.signers import SIGNERS, BadSecret, Credentials
from fixsafe.wire.timestamps import format_utc
from tests.rig import write_config

SECRET = "ZXhhbXBsZS1zZWNyZXQ="
DER = "MC4CAQAwBQYDK2VwBCIEIIJEYWtGBrhACmb9Dvy+qa8WEf0lQOl1s4CLIAB9m89u"
SEED = "8244616b4606b8400a66fd0efcbea9af1611fd2540e975b3808b20007d9bcf6e"
PEM = f"-----BEGIN PRIVATE KEY-----\n{DER}\n-----END PRIVATE KEY-----\n"
PUBLIC = "MCowBQYDK2VwAyEAgmDRTtj2FA+wzJUIlAL9ly1eovjLBu7uXUFR+jFULmg="


def kraken():
    return SIGNERS["kraken"](Credentials("CLIENT", "KRAKEN-TRD", "example-key", SECRET))


def test_krakens_vector():
    assert dict(kraken().sign(1, format_utc(1798618354.567))) == {
        553: "example-key",
        5025: "1798618354567",
        554: "MFuPnJlLG/opJB6jkmdPffNpnM35JQSjhGpxJ77COKsld+L/hD7Xb3/msO/IP1FPtncwn0SKMpW8+/"
        "uyDL2oyQ==",
    }


def test_krakens_nonce_rises_but_follows_a_clock_that_was_put_right():
    signer, times = kraken(), (2000, 2000, 1999.9, 1900)
    nonces = [dict(signer.sign(1, format_utc(time)))[5025] for time in times]
    assert nonces == ["2000000", "2000001", "2000002", "1900000"]


def test_coinbases_vector():
    own = Credentials("example-key", "Coinbase", "example-key", SECRET, "example-pass")
    assert SIGNERS["coinbase"](own).sign(1, "20261230-08:12:34.567") == [
        (553, "example-key"),
        (554, "example-pass"),
        (95, "44"),
        (96, "hkQaMueciTkQVWmSB0XdaC8OofERr3gRJI6A3JCNfH4="),
    ]


@pytest.mark.parametrize(
    "secret",
    [
        *(PEM.replace("\n", end) for end in ("\n", "\r\n", "\\n", " ")),
        DER,
        SEED,
        b64encode(bytes.fromhex(SEED)).decode(),
    ],
)
def test_binances_vector_from_each_form_of_the_key(secret):
    signer = SIGNERS["binance"](Credentials("EXAMPLE", "SPOT", "key", secret))
    assert signer.sign(1, "20240627-11:17:25.223")[1:] == [
        (95, "88"),
        (
            96,
            "4MHXelVVcpkdwuLbl6n73HQUXUf1dse2PCgT1DYqW9w8AVZ1RACFGM+5UdlGPrQHrgtS3CvsRURC1oj73j8gCA==",
        ),
    ]


@pytest.mark.parametrize(
    ("name", "secret"),
    [("binance", PUBLIC), ("binance", SECRET), ("binance", "é!"), ("kraken", "no-base64!")],
)
def test_a_secret_of_the_wrong_form_is_named_and_not_quoted(name, secret):
    with pytest.raises(BadSecret, match="give the") as caught:
        SIGNERS[name](Credentials("A", "B", "key", secret))
    assert secret not in str(caught.value)


def test_a_signature_covers_the_passphrase_as_it_is_on_the_wire(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setenv("PASSPHRASE", "caf\xe9-au-lait")
    table = {"username": "key", "password": "env:SECRET", "passphrase": "env:PASSPHRASE"}
    table |= {"profile": "coinbase-exchange", "cancel_on_disconnect": False, "encoding": "latin-1"}
    session = load_config(write_config(tmp_path, **table)).sessions["broker"]
    fields = dict(introduce(session).logon_fields(1, "time"))
    signed = b"time\x01A\x011\x01US\x01THEM\x01caf\xe9-au-lait"
    assert b64decode(fields[96]) == hmac.digest(b64decode(SECRET), signed, "sha256")
