"""What a webhook hears from the installed gateway."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.installed import eventually


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        (self.server.taken if status == 200 else self.server.refused).append(json.loads(body))
        self.send_response_only(status)
        self.end_headers()


class Receiver(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Hook)
        self.status, self.taken, self.refused = 200, [], []
        self.table = f'[alerts]\nwebhook = "http://127.0.0.1:{self.server_port}/"\n'

    def events(self):
        return [event for body in self.taken for event in body["alerts"]]

    def pages(self):
        return [(event["topic"], event["over"]) for event in self.events()]

    def hears(self, topic, over=False):
        eventually(lambda: (topic, over) in self.pages(), f"{topic}, over: {over}")
        return self.events()[self.pages().index((topic, over))]


@pytest.fixture
def hook():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_an_outage_with_a_cancel_waiting_and_a_restart_in_its_midst(site, venue, hook):
    site.launch(tables=hook.table + "down_after = 2")
    site.rest("k")
    with venue.outage():
        eventually(lambda: site.session().state != "ready")
        site.api.cancel("k")
        hook.hears("session")
        eventually(lambda: site.alerts("k"))
        site.stop()
        site.start()
    assert hook.hears("cancel", over=True)["order"]["status"] == "canceled"
    assert hook.hears("session", over=True)["alert"] is False
    assert sorted(hook.pages()) == [(t, over) for t in ("cancel", "session") for over in (0, 1)]
    assert "broker has not been ready for 2 s (waiting: 1 cancel)" in hook.taken[0]["text"]
    assert site.web.get("/v1/alerts").json()["total"] == 2


def test_a_refused_logon(site, venue, hook):
    def refuse(_):
        venue.send("5", {58: "Password expired"})
        venue.hang_up()

    venue.once("A", refuse)
    venue.once("A", refuse)
    site.launch(tables=hook.table)
    assert "Password expired" in hook.hears("logon")["text"]
    site.stop()
    assert hook.pages() == [("logon", False), ("logon", True)]
    assert [body["text"] for body in hook.taken] == [
        "fixsafe: session broker has had its Logon refused (no request waits)",
        "fixsafe: session broker is ready again",
    ]


def test_a_bust_that_was_undelivered_at_a_crash_comes_after_it(site, venue, hook):
    site.launch(tables=hook.table)
    site.rest("k")
    hook.status = 503
    venue.fill(order := venue.orders[0], 100, {17: "E1"})
    order.filled = 0
    venue.report(order, "H", {19: "E1", 32: 100, 31: 100})
    eventually(lambda: hook.refused)
    site.kill()
    hook.status = 200
    assert site.run("halt").returncode == 0
    site.start()
    assert hook.hears("fills") == hook.refused[0]["alerts"][0]
    assert hook.taken[0]["text"] == (
        "fixsafe: trading is halted; order k (open) has a busted or corrected fill"
    )
    site.api.resume()
    site.stop()
    assert hook.pages() == [("halt", False), ("fills", False), ("halt", True)]
    assert site.run("store", "verify").returncode == 0
