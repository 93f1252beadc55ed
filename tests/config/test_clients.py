"""`[clients.NAME]`: each refusal names its key and the next step. Nothing listens or connects."""

import ssl
from contextlib import suppress
from ipaddress import ip_network

import pytest
import trustme

from fixsafe.config.loading import load_config
from fixsafe.config.tls import acceptor_context
from fixsafe.errors import ConfigError
from tests.rig import toml

BROKER = {"profile": "fix44", "host": "127.0.0.1", "port": 9878}
BROKER |= {"sender_comp_id": "FUND", "target_comp_id": "BROKER"}
OMS = {"listen": "127.0.0.1:9880", "version": "fix44", "allow": ["127.0.0.1"]}
OMS |= {"sender_comp_id": "VENUE", "target_comp_id": "CLIENT"}
OTHER = OMS | {"target_comp_id": "OTHER"}


@pytest.fixture
def load(tmp_path):
    def load(clients, **sessions):
        path, sessions = tmp_path / "fixsafe.toml", {"broker": BROKER} | sessions
        path.write_text(f"sessions = {toml(sessions)}\nclients = {toml(clients)}")
        return load_config(path).clients

    return load


def oms(**keys):
    return {"oms": {key: value for key, value in (OMS | keys).items() if value is not None}}


def refusal(call, *arguments, **keywords):
    with pytest.raises(ConfigError) as raised:
        call(*arguments, **keywords)
    return str(raised.value)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"listen": None}, ".listen is missing"),
        ({"listen": "9880"}, '.listen: write it as HOST:PORT, such as "127.0.0.1:9880"'),
        ({"listen": "127.0.0.1:0"}, ".listen: write it as HOST:PORT"),
        ({"listen": "127.0.0.1:8471"}, ".listen: the API has that port"),
        ({"listen": "LOCALHOST:8471"}, ".listen: the API has that port"),
        ({"listen": "0.0.0.0:8471"}, ".listen: the API has that port"),
        ({"listen": "127.0.0.1:9878"}, ".listen: sessions.broker connects to that port"),
        ({"listen": "0.0.0.0:9878"}, ".listen: sessions.broker connects to that port"),
        ({"version": "FIX.4.4"}, ".version: use one of 'fix42', 'fix44', 'fix50sp2'"),
        ({"alow": ["127.0.0.1"]}, ".alow is not a known key; did you mean allow?"),
        ({"sender_comp_id": " "}, ".sender_comp_id: give 1 to"),
        ({"target_comp_id": "A\x01B"}, ".target_comp_id: remove the unprintable character U+0001"),
        ({"sender_comp_id": "Zürich"}, ".sender_comp_id: use ASCII"),
        ({"target_comp_id": "Zürich"}, ".target_comp_id: use ASCII"),
        ({"encoding": "utf-16"}, ".encoding: give one that extends ASCII"),
        ({"session": "other"}, ".session: name one of broker"),
        ({"allow": None}, ": comp IDs alone are easy to guess; add a password"),
        ({"allow": [], "password": "env:PW"}, ".allow: name at least one address"),
        ({"allow": "127.0.0.1"}, ".allow: Expected `array"),
        ({"allow": ["localhost"]}, ".allow: give addresses or networks"),
        ({"allow": ["10.0.0.7/24"]}, ".allow: give addresses or networks"),
        ({"allow": ["0.0.0.0/0"]}, ".allow: to let in any address, leave this key out"),
        ({"allow": ["0.0.0.0"]}, ".allow: to let in any address"),
        ({"allow": ["127.0.0.1", "::/0"]}, ".allow: to let in any address"),
        ({"label": "a b"}, ".label: use 1 to 128 letters"),
        ({"ignore_tags": ["Account"]}, ".ignore_tags: give tags, or tags with a value"),
        ({"ignore_tags": [0]}, ".ignore_tags: give tags"),
        ({"ignore_tags": ["59="]}, ".ignore_tags: give tags"),
        ({"ignore_tags": [44]}, ".ignore_tags: without tag 44 it would be another order; remove"),
        ({"ignore_tags": ["54=5"]}, ".ignore_tags: without tag 54"),
        ({"ignore_tags": [59]}, ".ignore_tags: without tag 59 it would be another order; name one"),
        ({"report_tags": [0]}, ".report_tags[0]: Expected `int` >= 1"),
        ({"clock_margin": 0}, ".clock_margin: Expected `float` > 0"),
        ({"schedule": {"zone": "UTC", "hours": "08:00-17:00"}}, ".schedule: a client's takes only"),
        ({"schedule": {"announce_reset": True}}, ".schedule: a client's takes only"),
        ({"schedule": {"reset": "08:00"}}, ".schedule.zone is missing"),
    ],
    ids=str,
)
def test_a_wrong_key_is_named(load, keys, words):
    assert f"clients.oms{words}" in refusal(load, oms(**keys))


@pytest.mark.parametrize(
    ("clients", "words"),
    [
        ({"broker": OMS}, "clients.broker: give it a name that no session has"),
        ({"a:b": OMS}, "clients.a:b: give it a name"),
        (OMS, "clients.listen: put a client's keys in a table"),
        ({"a": OMS, "b": OMS | {"listen": "[::1]:1"}}, "b.target_comp_id: clients.a has the same"),
        ({"a": OMS, "b": OTHER | {"cert_file": "b.pem"}}, "b.listen: clients.a has this port too"),
        ({"a": OMS | {"ca_file": "a.pem"}, "b": OTHER}, "b.listen: clients.a has this port too"),
        (
            {"a": OMS, "b": OTHER | {"listen": "0.0.0.0:9880"}},
            "b.listen: clients.a has this port as",
        ),
    ],
)
def test_clients_must_be_told_apart(load, clients, words):
    assert words in refusal(load, clients)


def test_a_port_may_be_shared_and_its_number_used_on_other_hosts(load):
    elsewhere = OMS | {"target_comp_id": "THIRD", "listen": "[::1]:9880"}
    far = BROKER | {"host": "venue.example", "port": 9880}
    assert len(load({"a": OMS, "b": OTHER, "c": elsewhere}, broker=far)) == 3


def test_a_backup_host_cannot_be_the_gateway_either(load):
    looping = BROKER | {"backup_hosts": [{"host": "localhost", "port": 9880}]}
    assert "sessions.broker connects to that port" in refusal(load, oms(), broker=looping)


def test_its_session_is_the_only_one_that_trades_or_is_named(load):
    second, copy = BROKER | {"port": 1}, BROKER | {"port": 2, "drop_copy_of": "broker"}
    assert load(oms(), copy=copy)["oms"].session == "broker"
    assert load(oms(session="second"), second=second)["oms"].session == "second"
    assert refusal(load, oms(), second=second).endswith("session: name one of broker, second")
    assert refusal(load, oms(session="copy"), copy=copy).endswith("session: name one of broker")


def test_allow_takes_addresses_and_networks(load):
    allow = ["10.0.0.0/24", "::1"]
    assert load(oms(allow=allow))["oms"].networks == tuple(map(ip_network, allow))


@pytest.mark.parametrize(
    ("own", "hour"),
    [({"day_rolls": "01:00", "reset": "02:00"}, 1), ({"reset": "02:00"}, 2), ({}, 3)],
)
def test_its_day_rolls_at_its_own_time_or_its_reset_or_with_its_session(load, own, hour):
    broker = BROKER | {"schedule": {"zone": "UTC", "day_rolls": "03:00"}}
    client = load(oms(schedule={"zone": "UTC", **own}), broker=broker)["oms"]
    assert client.schedule.day_may_end(20_000 * 86_400) % 86_400 == hour * 3600


class TestTls:
    @pytest.fixture
    def context(self, load, tmp_path):
        self.authority = trustme.CA()
        own = self.authority.issue_cert("gateway.example")
        own.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
        own.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
        own.private_key_pem.write_to_path(tmp_path / "key.pem")
        self.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        return lambda **keys: acceptor_context(load(oms(**keys))["oms"])

    @pytest.mark.parametrize(
        ("keys", "words"),
        [
            ({"listen": "0.0.0.0:9880"}, "listen: 0.0.0.0:9880 is beyond loopback"),
            ({"ca_file": "ca.pem"}, "ca_file: it needs TLS; give cert_file too"),
            ({"key_file": "key.pem"}, "key_file: give cert_file too"),
            ({"cert_file": "none.pem"}, "cert_file: give a PEM certificate"),
            ({"cert_file": "cert.pem"}, "cert_file: give a PEM certificate, with its key"),
            ({"cert_file": "ca.pem", "key_file": "key.pem"}, "cert_file: give a PEM certificate"),
            ({"cert_file": "both.pem", "ca_file": "none.pem"}, "ca_file: give a PEM certificate"),
            ({"cert_file": "both.pem", "ca_file": "key.pem"}, "ca_file: give a PEM certificate"),
        ],
    )
    def test_what_is_wrong_is_named(self, context, keys, words):
        assert f"clients.oms.{words}" in refusal(context, **keys)

    def test_clear_text_is_for_loopback_unless_it_is_asked_for(self, context):
        assert context() is context(listen="0.0.0.0:9880", allow_clear_text=True) is None

    def gets_in(self, server, certificate=None):
        client = ssl.create_default_context()
        self.authority.configure_trust(client)
        if certificate:
            certificate.configure_cert(client)
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        theirs = client.wrap_bio(down, up, server_hostname="gateway.example")
        ours = server.wrap_bio(up, down, server_side=True)
        with suppress(ssl.SSLError):
            for side in (theirs, ours, theirs):
                with suppress(ssl.SSLWantReadError):
                    side.do_handshake()
            ours.do_handshake()
            return True
        return False

    def test_with_a_ca_file_only_its_certificates_get_in(self, context, tmp_path):
        one, two = (self.authority.issue_cert(f"{name}.example") for name in ("one", "two"))
        one.cert_chain_pems[0].write_to_path(tmp_path / "one.pem")
        shown = [one, two, trustme.CA().issue_cert("one.example"), None]
        for ca_file, count in ((None, 4), ("ca.pem", 2), ("one.pem", 1)):
            server = context(cert_file="cert.pem", key_file="key.pem", ca_file=ca_file)
            assert [self.gets_in(server, each) for each in shown] == [n < count for n in range(4)]
