"""TLS, and where secrets may not go."""

import ssl

import pytest
import trustme

from tests.end_to_end.venues import FILLING, LiveVenue, Script, listen, on_both_engines
from tests.installed import PATIENCE, eventually


@pytest.fixture
def authority(site):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(site.folder / "ca.pem")
    site.configure(tls=True, host="localhost", ca_file="ca.pem")
    return authority


def front_end(certificate, clients_of=None):
    """Has a certificate only for a handshake that names localhost."""
    front, chosen = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(chosen)
    for context in (front, chosen) if clients_of else ():
        context.verify_mode = ssl.CERT_REQUIRED
        clients_of.configure_trust(context)

    def choose(connection, name, _context):
        if name != "localhost":
            return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
        connection.context = chosen
        return None

    front.sni_callback = choose
    return front


def trades(site):
    site.client().place("k", **FILLING)
    return site.client().wait("k", timeout=PATIENCE).status == "filled"


def test_case_22_the_server_name_is_sent(site, authority):
    with LiveVenue(site.venue_port, ssl=front_end(authority.issue_cert("localhost"))):
        site.start()
        assert trades(site)


@pytest.mark.parametrize(
    ("name", "known_issuer", "reason"),
    [("other.test", True, "Hostname mismatch"), ("localhost", False, "issuer")],
)
def test_case_22_a_wrong_certificate_gets_no_logon(site, authority, name, known_issuer, reason):
    issuer = authority if known_issuer else trustme.CA()
    with LiveVenue(site.venue_port, ssl=front_end(issuer.issue_cert(name))) as venue:
        site.start()
        eventually(lambda: reason in site.log())
        assert site.client().sessions()[0].next_out == 1  # no Logon was even numbered
        assert venue.received == []


def test_case_22_a_client_certificate(site, authority):
    own = authority.issue_cert("client.test")
    own.cert_chain_pems[0].write_to_path(site.folder / "client.pem")
    own.private_key_pem.write_to_path(site.folder / "client.key")
    context = front_end(authority.issue_cert("localhost"), clients_of=authority)
    with LiveVenue(site.venue_port, ssl=context) as venue:
        site.start()
        eventually(lambda: "disconnected" in site.log())
        site.stop()
        assert venue.received == []
        files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
        site.configure(tls=True, host="localhost", **files)
        site.start()
        assert trades(site)


@on_both_engines
def test_secrets_are_kept_nowhere_though_the_venue_quotes_them(site):
    username, password = "user-4f1c9a", "pw-b7e2d05c"
    site.env["BROKER_USER"] = username
    (site.folder / "password").write_text(f"{password}\n")
    site.configure(username="env:BROKER_USER", password="file:password")
    with listen(site.venue_port) as listener:
        site.start()
        with Script(listener) as peer:
            logon = peer.expect("A")
            assert (logon.get(553), logon.get(554)) == (username, password)
            quoted = (58, f"Bad password {password} for {username}")
            peer.send("5", quoted, (553, username), (554, password))
            eventually(lambda: "Bad password" in site.log())
    answers = site.http().get("/v1/sessions").text
    site.kill()
    shown = (site.log(), site.run("log").stdout, answers)
    stored = [path.read_bytes() for path in (site.folder / "data").rglob("*") if path.is_file()]
    assert any(b"Bad password" in content for content in stored)
    for content in (*stored, *(text.encode() for text in shown)):
        assert username.encode() not in content and password.encode() not in content


def test_a_certificate_for_another_name_than_the_host(site, authority):
    with LiveVenue(site.venue_port, ssl=front_end(authority.issue_cert("localhost"))):
        site.configure(tls=True, host="127.0.0.1", ca_file="ca.pem", tls_server_name="localhost")
        site.start()
        assert trades(site)


def test_the_certificate_must_be_for_the_server_name(site, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    with LiveVenue(site.venue_port, ssl=context) as venue:
        site.configure(tls=True, host="localhost", ca_file="ca.pem", tls_server_name="other.test")
        site.start()
        eventually(lambda: "Hostname mismatch" in site.log())
        assert "tls_server_name" in site.log() and venue.received == []


@pytest.mark.parametrize(
    ("tls", "name", "advice"),
    [
        (False, "a.test", "needs tls = true"),
        (True, "a.test:443", "a host name"),
        (True, "", "1 to"),
    ],
)
def test_a_server_name_that_cannot_work_is_refused(site, tls, name, advice):
    site.configure(tls=tls, tls_server_name=name)
    done = site.run("check")
    assert done.returncode == 2 and "sessions.broker.tls_server_name" in done.stderr
    assert advice in done.stderr
