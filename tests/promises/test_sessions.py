"""A session with an unusual venue works, or says why it cannot."""

import re

import pytest

from tests.installed import eventually
from tests.promises.harness import LIMIT, MARKET


@pytest.mark.parametrize("test_req_id", [None, "TEST"], ids=["no 112", "its own 112"])
def test_orders_flow_or_the_reason_says_that_heartbeats_do_not_echo(site, venue, test_req_id):
    venue.always("1", lambda _: venue.send("0", {112: test_req_id}))
    site.start()

    site.api.place("k", **MARKET)

    eventually(
        lambda: venue.orders or re.search(r"\b112\b|TestReqID", site.session().reason or ""),
        "the order, or a reason",
    )


@pytest.mark.parametrize("form", ["3", "j", "5"], ids=["reject", "business reject", "logout"])
def test_a_refused_resend_request_is_explained_in_the_venues_words(site, venue, form):
    text = "Oldest message kept is 7001"

    def refuse(request):
        references = {} if form == "5" else {45: request[34], 372: 2}
        venue.send(form, references | {380: 0 if form == "j" else None, 58: text})

    def explains():
        session = site.session()
        reason = session.reason or ""
        return session.state != "ready" and text in reason and "set-seq" in reason

    venue.next_out = 7100
    venue.always("2", refuse)
    site.start()

    eventually(explains, "the venue's words and the next step")
    with venue.outage():
        site.api.set_seq("broker", next_in=venue.next_out)
    site.trade("k")


@pytest.mark.parametrize("encoding", ["latin-1", None])
def test_text_is_written_and_read_in_the_sessions_encoding(site, venue, encoding):
    def on_the_wire(text):
        return text.encode(encoding or "utf-8").decode("latin-1")

    def reject(message):
        venue.deny(message, {150: 8, 103: 0, 58: on_the_wire("Währung ungültig")})

    site.launch(**{"encoding": encoding} if encoding else {})

    sent = site.place_with(venue, reject, order=LIMIT | {"account": "Zoë"})

    assert sent[1] == on_the_wire("Zoë")
    assert "Währung ungültig" in site.expect("k", status="rejected").reason
    assert "Währung ungültig" in site.run("log").stdout


def test_text_that_the_encoding_lacks_is_refused(site, venue):
    site.launch(encoding="latin-1")
    site.rest("first")

    assert site.put("k", **LIMIT, account="株").status_code == 422

    site.rest("next")
    assert len(venue.orders) == 2


@pytest.mark.parametrize("encoding", ["klingon", "utf-16"])
def test_an_encoding_that_cannot_carry_fix_is_refused(site, encoding):
    site.configure(encoding="latin-1")
    assert site.run("check").returncode == 0

    site.configure(encoding=encoding)
    done = site.run("check")

    assert done.returncode == 2 and "encoding" in done.stderr
