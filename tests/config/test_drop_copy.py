"""Hosts are read from the loaded configuration; nothing connects."""

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError
from tests.routes.rest.rig import write_sessions

KEYS = {"username": "key", "password": "env:SECRET"}
BINANCE = {"profile": "binance-spot", **KEYS}
COINBASE = {"profile": "coinbase-exchange", **KEYS, "passphrase": "env:PASSPHRASE"}
KRAKEN = {"profile": "kraken-spot", **KEYS, "sender_comp_id": "US"}
REST = {"profile": "binance-spot-rest", **KEYS}


def load(folder, session, copy):
    path = write_sessions(folder, copy={"drop_copy_of": "main"} | copy, main=session)
    return load_config(path).sessions


@pytest.mark.parametrize(
    ("table", "host", "address"),
    [
        (BINANCE, None, ("fix-dc.binance.com", 9000)),
        (BINANCE, "fix-oe.testnet.binance.vision", ("fix-dc.testnet.binance.vision", 9000)),
        (COINBASE, None, ("fix-dc.exchange.coinbase.com", 6122)),
        (
            COINBASE,
            "fix-ord.sandbox.exchange.coinbase.com",
            ("fix-dc.sandbox.exchange.coinbase.com", 6122),
        ),
    ],
)
def test_its_address_follows_the_sessions_and_it_may_have_the_same_key(
    tmp_path, table, host, address
):
    sessions = load(tmp_path, table | ({"host": host} if host else {}), table)
    copy = sessions["copy"]
    assert list(sessions) == ["copy", "main"]
    assert (copy.settings.host, copy.settings.port) == address
    assert (copy.profile.logon.constants[9406], copy.lookup) == ("Y", None)
    assert 9406 not in sessions["main"].profile.logon.constants


@pytest.mark.parametrize(
    ("session", "copy", "words"),
    [
        (BINANCE | {"host": "127.0.0.1"}, BINANCE, r"copy\.host is missing"),
        (KRAKEN, KRAKEN, r"copy\.host is missing"),
        (BINANCE, BINANCE | {"host": "fix-dc.testnet.binance.vision"}, r"copy\.host.*production"),
        (BINANCE, BINANCE | {"sender_comp_id": "FIXSAFE"}, r"copy\.sender_comp_id.*another"),
        (BINANCE, BINANCE | {"limits": {"max_qty": 1}}, r"copy\.limits.*sessions\.main\.limits"),
        (BINANCE, BINANCE | {"lookup": True}, r"copy\.lookup: a drop copy only listens"),
        (BINANCE, BINANCE | {"order_tags": {"25001": "1"}}, r"copy\.order_tags"),
        (COINBASE, COINBASE | {"cancel_on_disconnect": True}, r"copy\.cancel_on_disconnect"),
        (KRAKEN, KRAKEN | {"host": "fix.kraken.com", "port": 4001}, "the same comp IDs"),
        (REST, BINANCE, r"copy\.drop_copy_of: main trades by REST"),
        (BINANCE, REST, r"copy\.profile: a drop copy is a FIX session"),
        (BINANCE, BINANCE | {"drop_copy_of": "copy"}, "name one of main"),
        (BINANCE, BINANCE | {"drop_copy_of": ["main"]}, "name one of main"),
    ],
)
def test_what_makes_no_sense_is_named(tmp_path, session, copy, words):
    with pytest.raises(ConfigError, match=words):
        load(tmp_path, session, copy)
