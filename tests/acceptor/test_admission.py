"""Who gets in at a client's port, and that nobody else leaves a trace."""

import ssl
import subprocess
from contextlib import suppress

import pytest
import trustme

from fixsafe.store.reader import open_reader
from fixsafe.transport.acceptor import LOGON_BYTES_MAX
from tests.acceptor.sockets import RESTING, ClientSite, SocketClient
from tests.end_to_end.venues import LiveVenue
from tests.installed import COMMAND, eventually
from tools.launch import free_port

PASSWORD, WRONG_PASSWORD = "open-sesame-7", "a-near-miss-8"
ELSEWHERE = "127.0.0.2"
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("admission"), free_port()
    AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
    AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        folder / "us.pem"
    )
    (folder / "password").write_text(PASSWORD)
    with LiveVenue(port) as venue, ClientSite(folder, port, settings="heartbeat = 3600") as site:
        shared = site.add("one")
        site.add("two", shared, version="fix42", allow=[ELSEWHERE])
        site.add("p44", shared, allow=None, password="file:password")
        site.add("p42", shared, allow=None, password="file:password", version="fix42")
        site.add("tls", cert_file="us.pem")
        site.add("certified", allow=None, cert_file="us.pem", ca_file="ca.pem")
        site.start()
        site.venue = venue
        yield site


def tls(issuer=None):
    """With a client certificate, if it has an issuer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    AUTHORITY.configure_trust(context)
    if issuer:
        issuer.issue_cert("oms.test").configure_cert(context)
    return context


def state_of(site):
    """Once no client is left from an earlier test."""
    eventually(lambda: all(one.state == "disconnected" for one in site.api.clients()))
    with open_reader(site.folder / "data") as reader:
        return reader.position(), site.api.clients()


STRANGERS = {
    "other comp IDs": ("nobody", "one", {}, "no client on this port has target_comp_id = 'NOBODY'"),
    "another port's": ("tls", "one", {}, ""),
    "another client's address": ("one", "one", {"source": ELSEWHERE}, "not in clients.one.allow"),
    "nobody's address": ("tls", "tls", {"source": ELSEWHERE, "tls": tls()}, ""),
    "no password": ("p44", "p44", {}, "is not clients.p44.password"),
    "a wrong 554": ("p44", "p44", {"extra": f"|554={WRONG_PASSWORD}"}, ""),
    "a wrong 96": ("p44", "p44", {"extra": f"|95=13|96={WRONG_PASSWORD}"}, ""),
    "half a password": ("p44", "p44", {"extra": f"|554={PASSWORD[:6]}"}, ""),
    "clear text for TLS": ("tls", "tls", {}, "WRONG_VERSION_NUMBER"),
    "other comp IDs in TLS": ("nobody", "tls", {"tls": tls()}, ""),
    "TLS for clear text": ("one", "one", {"tls": tls()}, "does it expect TLS?"),
    "no certificate": ("certified", "certified", {"tls": tls()}, "DID_NOT_RETURN_A_CERTIFICATE"),
    "a wrong one": ("certified", "certified", {"tls": tls(trustme.CA())}, "VERIFY_FAILED"),
    "a long Logon": ("one", "one", {"extra": "|58=" + "x" * LOGON_BYTES_MAX}, "is over 4,096"),
}


@pytest.mark.parametrize(("name", "port_of", "how", "why"), STRANGERS.values(), ids=STRANGERS)
def test_a_stranger_is_told_nothing_and_changes_nothing(site, name, port_of, how, why):
    before = state_of(site)
    with SocketClient(name, site.ports[port_of]) as stranger, suppress(ssl.SSLError):
        assert stranger.log_on(**how) is None
    assert state_of(site) == before and site.logs(why)


def test_an_order_in_place_of_a_logon_is_a_strangers(site):
    before = state_of(site)
    with site.client("one") as stranger:
        stranger.connect()
        stranger.send(f"35=D|11=early|{RESTING}", "35=A|98=0|108=0|141=Y")
        assert stranger.read() is None
    assert state_of(site) == before


def test_a_logon_may_come_byte_by_byte_with_orders_behind_it(site):
    with site.client("one") as client:
        client.connect()
        *first, last = client.encode("35=A|98=0|108=0|141=Y")
        for byte in first:
            client.socket.send(bytes([byte]))
        orders = [client.encode(f"35=D|11=eager{number}|{RESTING}") for number in range(100)]
        client.socket.sendall(bytes([last]) + b"".join(orders))
        client.expect("11=eager99|150=0")


@pytest.mark.parametrize(("name", "issuer"), [("tls", None), ("certified", AUTHORITY)])
def test_it_trades_over_tls_and_logs_out(site, name, issuer):
    with site.logged_on(name, tls=tls(issuer)) as client:
        client.place("A"), client.cancel("A")
        client.send("35=5")
        assert client.expect("35=5") and client.read() is None


def test_a_password_reaches_no_log_journal_or_report(site):
    with site.client("p44") as new, site.client("p42", "fix42") as old:
        assert new.log_on(f"|554={WRONG_PASSWORD}") is None
        assert new.log_on(f"|553=desk|554={PASSWORD}") and old.log_on(f"|95=13|96={PASSWORD}")
        for client in (new, old):  # some engines put it on every message
            client.send(f"35=0|554={PASSWORD}", f"35=3|45=1|58=we sent {PASSWORD}")
            client.place("with", f"{RESTING}|554={PASSWORD}", until="150=8")
            client.place("without")
    command = [COMMAND, "log", "--config", site.config, "--json"]
    journal = subprocess.run(command, capture_output=True, check=True).stdout
    assert b"554=***" in journal and b"96=***" in journal
    files = [site.log, *(site.folder / "data").glob("*.mdb")]
    sent = [one.raw for one in (*new.heard, *old.heard, *site.venue.got("D"))]
    for secret in (PASSWORD, WRONG_PASSWORD):
        assert secret.encode() not in b"".join(
            [journal, *sent, *map(type(site.log).read_bytes, files)]
        )


def test_clients_share_a_port_and_no_cl_ord_id(site):
    with site.logged_on("one") as one, site.logged_on("two", "fix42", source=ELSEWHERE) as two:
        assert one.place("same").get(198) != two.place("same").get(198)
        two.cancel("same")
        one.send("35=H|11=same")
        assert one.expect("150=I").get(39) == "0"


def test_a_second_connection_is_closed_and_the_first_goes_on(site):
    with site.logged_on("one") as first, site.client("one") as second:
        first.place("before")
        assert second.log_on() is None  # though it asks for a reset
        assert int(first.cancel("before").get(34)) == len(first.heard)
    assert site.logs("client one is connected already")


def test_a_second_connection_takes_over_from_one_that_ends(site):
    with site.logged_on("one") as first, site.client("one") as second:
        first.place("held")
        first.expect("35=1")
        first.send(f"35=0|112={first.heard[-1].get(112)}")
        second.next_out = first.next_out
        second.connect()
        second.send("35=A|98=0|108=0")
        first.expect("35=1")  # which would show a dead connection
        first.close()
        assert second.read().type == "A" and second.cancel("held")
