"""Messages other than orders, through sockets and on both engines."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace

import jsonschema
import pytest
import simplefix

import fixsafe
from fixsafe.config.dictionaries import load_dictionary
from fixsafe.config.loading import load_config
from fixsafe.routes.fix.route import UNREAD_MAX
from fixsafe.store.admin.archive import archive
from fixsafe.store.admin.verify import reindex
from tests.api.stack import RESTING, Stack, until
from tests.client.conftest import Threaded
from tests.end_to_end.venues import on_both_engines
from tests.installed import free_port
from tests.promises.venue import Venue, timestamp

PASSWORD = "correct-horse"
STATUS = [[35, "g"], [335, "s-1"], [263, "0"]]
pytestmark = on_both_engines


def fix(*pairs):
    message = simplefix.FixMessage()
    for tag, value in pairs:
        message.append_pair(tag, value)
    return message


def body(message):
    return [(tag, value) for tag, value in message if tag not in (8, 9, 10, 34, 49, 52, 56)]


class Desk(Stack):
    """A gateway in the test's event loop, and the scripted venue."""

    def __init__(self, folder, venue, engine):
        self._engine = engine
        super().__init__(folder, SimpleNamespace(venue=venue, port=venue.port))

    def configure(self, **settings):
        own = {"username": "ann", "password": "env:DESK_PASSWORD", "messages": ["B", "d", "h"]}
        super().configure(engine=self._engine, **own | settings)

    def says(self, *pairs):
        """Unlike the venue's `send`, it takes groups and bytes."""
        with self.venue._lock:
            header = (8, "FIX.4.4"), (49, "VENUE"), (56, "CLIENT"), (34, self.venue.next_out)
            self.venue._link.sendall(fix(*header, (52, timestamp()), *pairs).encode())
            self.venue.next_out += 1

    @contextmanager
    def in_one_write(self):
        written = []
        with self.venue._lock:
            link, self.venue._link = self.venue._link, SimpleNamespace(sendall=written.append)
            yield
            self.venue._link = link
            link.sendall(b"".join(written))

    @asynccontextmanager
    async def outage(self):
        self.venue.go_down()
        await until(lambda: self.session.state != "ready")
        yield
        self.venue.come_up()
        await self.catch_up()

    @property
    def session(self):
        return self.gateway._driver.sessions()[0]

    async def catch_up(self):
        """Until each side has dealt with all that the other has sent."""
        await until(lambda: self.session.state == "ready")
        await self.gateway.test_request("broker")

    async def events(self, *types):
        await self.catch_up()
        found, last = [], self.gateway.queries.last_event
        async for event in self.gateway.events():
            found += [event] if event.type in (types or ["message"]) else []
            if event.id == last:
                break
        return found

    def put(self, key, message=STATUS, **fields):
        return self.http.put(f"/v1/messages/{key}", json={"message": message, **fields})

    def stored(self):
        rows = self.gateway.queries.reader.entries(0, self.gateway.queries.reader.position())
        return repr([entry for _, entry in rows])


@pytest.fixture
async def desk(tmp_path, engine, monkeypatch):
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    monkeypatch.setenv("DESK_PASSWORD", PASSWORD)
    with Venue(free_port()) as venue:
        desk = Desk(tmp_path, venue, engine)
        await desk.start()
        yield desk
        await desk.stop()


# From the venue


async def test_a_listed_type_is_an_event_for_every_kind_of_caller(desk):
    news = [(35, b"B"), (148, "Zürich".encode()), (33, b"2"), (58, b"a=b"), (58, b"two")]
    news += [(354, b"4"), (355, b"\x82\xa0\x01\x00"), (95, b"6"), (96, b"x\x0158=y")]
    after = desk.gateway.queries.last_event
    desk.says(*news)
    desk.says((35, "d"), (55, "AAPL"))
    desk.says((35, "W"), (55, "AAPL"))
    assert [event.message.message_type for event in await desk.events()] == [b"B", b"d"]
    await desk.catch_up()  # the reject may have left behind the first TestRequest
    assert [reject[372] for reject in desk.venue.received("j")] == ["W"]

    clients = [Threaded(fixsafe.Client.from_config(desk.config))]
    clients.append(fixsafe.AsyncClient.from_config(desk.config))
    for caller in (desk.gateway, desk.gateway, *clients):
        event = await anext(caller.events(after))
        assert type(event.message) is simplefix.FixMessage and body(event.message) == news
        assert (event.session, event.key, event.alert) == ("broker", None, False)
        event.message.remove(148)  # which the next reader must not notice
    for client in clients:
        await client.aclose()

    async with desk.http.stream("GET", f"/v1/events?after={after}") as stream:
        line = await anext(line async for line in stream.aiter_lines() if line.startswith("data"))
    event = json.loads(line.removeprefix("data:"))
    assert [148, "Zürich"] in event["message"] and [355, {"base64": "gqABAA=="}] in event["message"]
    components = (await desk.http.get("/openapi.json")).json()["components"]
    jsonschema.validate(event, components["schemas"]["Event"] | {"components": components})


async def test_secrets_are_masked(desk):
    desk.says((35, "B"), (148, f"{PASSWORD} expires"), (554, "other"), (95, 13), (96, PASSWORD))
    desk.says((35, "h"), (925, "newer"), (95, 5), (96, "token"), (354, 10), (355, "\x01554=inner"))
    news, status = (event.message for event in await desk.events())
    assert (news.get(148), news.get(554)) == (b"************* expires", b"***")
    assert body(status)[1:] == [(925, b"***"), (95, b"3"), (96, b"***"), (354, b"3"), (355, b"***")]
    assert not [s for s in (PASSWORD, "other", "newer", "token", "inner") if s in desk.stored()]


async def test_events_keep_the_venues_order_up_to_a_hang_up(desk):
    await desk.gateway.place("k", **RESTING)
    await desk.gateway.wait("k", "ack")
    order, venue = desk.venue.orders[0], desk.venue
    with desk.in_one_write():
        for number in range(1, 11):
            venue.fill(order, 1)
            venue.report(order, "0", {11: "theirs", 37: "theirs"})
            venue.send("B", {148: number})
        venue.fill(order, 1)
    venue._replayable.clear()  # so what is dropped with the connection is gone
    venue._link.shutdown(socket.SHUT_WR)
    await until(lambda: venue.logons == 2)
    events = await desk.events("order", "foreign", "message")
    events = [one for one in events if one.type != "order" or one.trades]
    assert [one.type for one in events] == ["order", "foreign", "message"] * 10 + ["order"]
    assert [int(one.message.get(148)) for one in events[2::3]] == list(range(1, 11))
    assert not any(one.trades[0].kind == "inferred" for one in events[::3])


async def test_a_flood_holds_a_report_back_for_a_bounded_number_of_commits(desk):
    await desk.gateway.place("k", **RESTING | {"qty": 1000})
    await desk.gateway.wait("k", "ack")
    with desk.in_one_write():
        for number in range(1000):
            desk.venue.send("B", {148: number})
            desk.venue.fill(desk.venue.orders[0], 1)
    await desk.gateway.wait("k")
    filled, headlines, commits = 0, [], 0
    for event in await desk.events("order", "message"):
        if event.order:
            filled, commits = event.order.filled_qty, commits + 1
        else:
            headlines.append(int(event.message.get(148)))
            assert filled >= headlines[-1]  # never ahead of an earlier report
    assert headlines == list(range(1000)) and commits < UNREAD_MAX


async def test_each_comes_once_whatever_the_venue_resends(desk):
    desk.venue.send("B", {148: "heard"})
    await desk.catch_up()
    async with desk.outage():
        desk.venue.send("B", {148: "missed"})
    await desk.gateway.resend_request("broker", begin=1)
    await desk.catch_up()
    await desk.gateway.set_seq("broker", next_in=1)
    await until(lambda: desk.venue.logons == 3)
    assert [event.message.get(148) for event in await desk.events()] == [b"heard", b"missed"]
    assert desk.stored().count("148=heard") >= 3


async def test_events_and_keys_outlast_an_archive_and_a_reindex(desk, tmp_path):
    desk.says((35, "B"), (148, "kept"))
    first, before = await desk.put("m"), await desk.events()
    await desk.stop()
    assert archive(desk.config.data_dir, time.time() + 1, tmp_path / "archive").messages
    reindex(desk.config.data_dir)
    await desk.start()
    assert await desk.events() == before and len(before) == 1
    again = await desk.put("m")
    assert (again.status_code, again.json()) == (200, first.json())
    assert len(desk.venue.received("g")) == 1


# To the venue


async def test_a_key_sends_once(desk):
    answers = await asyncio.gather(*(desk.put("m") for _ in range(5)))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 200, 201]
    assert all(answer.json() == answers[0].json() for answer in answers)
    other = await desk.put("m", [*STATUS, [336, "1"]])
    assert (other.status_code, other.json()["error"]) == (409, "key_conflict")
    assert (await desk.gateway.place("m", **RESTING)).created  # an order's keys are apart
    await desk.catch_up()
    (sent,) = desk.venue.received("g")
    assert (int(sent[34]), sent[335]) == (answers[0].json()["seq"], "s-1")
    assert answers[0].json()["message"] == STATUS

    desk.venue.send("2", {7: sent[34], 16: 0})
    await until(lambda: desk.venue.received("4"))
    await desk.catch_up()
    assert len(desk.venue.received("g")) == 1


@pytest.mark.parametrize("kind", ["Gateway", "Client", "AsyncClient"])
async def test_the_header_and_trailer_are_ours(desk, kind):
    fields = [(148, "Zürich".encode()), (33, b"2"), (58, b"a=b"), (58, b"two")]
    fields += [(95, b"4"), (96, b"a\x01\x00b")]
    theirs = (8, "FIX.4.2"), (9, 1), (35, "B"), (49, "X"), (56, "Y"), (34, 99), (52, "now")
    message = fix(*theirs, *fields, (57, "DESK"), (10, "000"))
    caller = desk.gateway if kind == "Gateway" else getattr(fixsafe, kind).from_config(desk.config)
    caller = Threaded(caller) if kind == "Client" else caller
    first = await caller.send_message("m", message)
    message.remove(52)
    again = await caller.send_message("m", message, session="broker")
    if kind != "Gateway":
        await caller.aclose()
    assert (first.created, again.created, again.seq) == (True, False, first.seq)
    assert list(first.message) == [(35, b"B"), (57, b"DESK"), *fields]
    await desk.catch_up()
    (sent,) = desk.venue.received("B")
    assert (sent[8], sent[49], sent[56], int(sent[34])) == ("FIX.4.4", "CLIENT", "VENUE", first.seq)
    on_wire = [(tag, text.encode("latin-1")) for tag, text in sent.pairs]
    assert body(on_wire) == list(first.message)
    assert b"".join(b"%d=%b\x01" % pair for pair in on_wire) == fix(*on_wire).encode()


async def test_what_could_touch_an_order_or_the_session_is_refused(desk):
    harmless = "B C V c e g v x z AD AN BB BC BI BT CF CH CL CN CU"
    types = {*load_dictionary("fix50sp2").messages, "U1", "XAK", "XLQ", "b ", "BB B"}
    for msg_type in types - set(harmless.split()):
        with pytest.raises(fixsafe.InvalidRequest, match="use one of B, C, "):
            await desk.gateway.send_message("m", {35: msg_type})
    order = "\x0110=000\x018=FIX.4.4\x019=5\x0135=D"
    for fields, complaint in [
        ([[58, order]], "unprintable"),
        ([[58, "a\nb"]], "unprintable"),
        ([[58, order.replace("\x01", "|")]], "FIX of its own"),
        ([[354, len(order)], [355, order]], "FIX of its own"),
        ([[354, 6], [355, "x\x0111=1"]], "FIX of its own"),
        ([[354, 9], [355, "short"]], "length in bytes"),
        ([[354, 1], [355, {"base64": "/w=="}]], "valid utf-8"),
        ([[354, 1], [355, {"base64": "?"}]], "valid utf-8"),
        ([[148, {"base64": "/w=="}]], "UTF-8"),
        ([[35, "D"]], "once"),
        ([["035", "D"]], "tag number"),
        ([["58=a\x0135", "D"]], "tag number"),
        ([[43, "Y"]], "sets this tag itself"),
        ([[97, "Y"]], "sets this tag itself"),
        ([[11, "1"]], "an order"),
        ([[212, 8], [213, "<Order/>"]], "an order"),
        ([[554, "other"]], "credential"),
        ([[58, f"it is {PASSWORD}"]], "secrets"),
        ([[44, PASSWORD]], "secrets"),
        ([[95, len(PASSWORD)], [96, PASSWORD]], "secrets"),
        ([[58, ""]], "1 to 1024 characters"),
        ([[58, "x" * 1000]] * 70, "64 KiB"),
        ([[58, "x"]] * 1024, "up to 1,024"),
    ]:
        answer = await desk.put("m", [[35, "B"], *fields])
        assert answer.status_code == 422 and complaint in answer.json()["message"], fields
        assert PASSWORD not in answer.text
    for wrong in ({"message": None}, {"message": []}, {"session": "nobody"}, {"tags": {}}):
        assert (await desk.put("m", **wrong)).status_code == 422
    await desk.catch_up()
    assert {message[35] for message in desk.venue.messages} == {"A", "1"}
    assert "SentEntry" not in desk.stored()


async def test_nothing_is_stored_while_the_session_is_down_or_halted(desk):
    await desk.put("old")
    await desk.catch_up()
    async with desk.outage():
        assert (await desk.put("m")).json()["error"] == "wrong_state"
        assert (await desk.put("old")).status_code == 200
    await desk.gateway.halt()
    assert (await desk.put("m")).status_code == 423
    assert (await desk.put("old")).status_code == 200
    await desk.gateway.resume()
    assert (await desk.put("m", [[35, "e"], [55, "AAPL"]])).status_code == 201
    await desk.catch_up()
    assert [message[35] for message in desk.venue.received("g", "e")] == ["g", "e"]


async def test_a_cancel_in_the_same_turn_goes_first(desk):
    await desk.gateway.place("k", **RESTING)
    await desk.gateway.wait("k", "ack")
    await asyncio.gather(desk.gateway.send_message("m", STATUS), desk.gateway.cancel("k"))
    await desk.catch_up()
    assert [message[35] for message in desk.venue.received("g", "F")] == ["F", "g"]


async def test_a_flood_keeps_to_the_rate_and_lets_orders_pass(desk, monkeypatch):
    monkeypatch.setattr("fixsafe.gateway.sending.WAIT_SECONDS_MAX", 1)
    await desk.stop()
    desk.config.path.write_text(
        desk.config.path.read_text() + "[sessions.broker.limits]\nrate = 10\n"
    )
    desk.config = load_config(desk.config.path)
    await desk.start()
    calls = (desk.gateway.send_message(f"m{n}", {35: "g", 335: n}) for n in range(100))
    flood = asyncio.gather(*calls, return_exceptions=True)
    await until(lambda: desk.venue.received("g"))
    await desk.gateway.place_many([RESTING | {"key": f"k{n}"} for n in range(3)])
    results = await flood
    await desk.gateway.wait("k2", "ack")
    sent = [one for one in results if isinstance(one, fixsafe.OutboundMessage)]
    assert {type(one) for one in results} == {fixsafe.OutboundMessage, fixsafe.Overloaded}
    await desk.catch_up()
    assert [message[335] for message in desk.venue.received("g")] == [o.key[1:] for o in sent]
    assert "gDDD" in "".join(message[35] for message in desk.venue.received("g", "D"))
    assert len(sent) <= 11 and desk.stored().count("SentEntry") == len(sent)
    first_order = next(o for o in await desk.gateway.story("k0") if o.code == "sent")
    assert (first_order.at - sent[0].at).total_seconds() >= 0.1  # the message used up its share


@pytest.mark.parametrize(
    ("msg_type", "tags"),
    [("j", (45, 372, 379)), ("j", (372, 379)), ("j", (379,)), ("3", (45,)), ("3", (45, 372))],
)
async def test_a_reject_reaches_the_caller_and_no_order(desk, msg_type, tags):
    desk.venue.always("D", desk.venue.ignore)
    cl_ord_id = (await desk.gateway.place("k", **RESTING)).cl_ord_id
    sent = await desk.gateway.send_message("m", {35: "g", 335: cl_ord_id})
    naming = {45: sent.seq, 372: "g", 379: cl_ord_id}
    desk.venue.send(msg_type, {tag: naming[tag] for tag in tags} | {380: 3, 58: "Unknown order"})
    (event,) = await desk.events()
    assert (event.key, event.order, event.message.get(58)) == ("m", None, b"Unknown order")
    assert (await desk.gateway.get("k")).status == "sent"

    desk.venue.refuse_type(desk.venue.received("D")[0])
    assert (await desk.gateway.wait("k")).status == "rejected"
    assert await desk.events() == [event]


def test_a_crash_sends_nothing_again_and_loses_no_reject(site):
    command = "session", "send-message", "m", "35=g", "335=s-1", "263=0"
    with Venue(site.venue_port) as venue:
        venue.once("g", lambda message: setattr(venue, "next_in", int(message[34])))  # uncounted
        site.start(ready=True)
        assert site.run(*command).stdout.startswith("Sent as message 3.")
        venue.await_message("g")
        site.kill()
        venue.send("3", {45: 3, 58: "No"})
        site.start(ready=True)
        assert site.run(*command).stdout.startswith("It was sent before, as message 3.")
        event = next(one for one in site.client().events() if one.type == "message")
        assert (event.key, event.message.get(58)) == ("m", b"No")
        assert len(venue.received("g")) == 1 and venue.received("4")
        site.logs("the venue sent 35=3, which rejects the message m")
