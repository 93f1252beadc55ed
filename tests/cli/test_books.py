"""What the commands, the API and the metrics show of fees, legs, adjustments and a drop copy."""

import csv
import json
from decimal import Decimal

import pytest
from mcp import Client, StdioServerParameters

from fixsafe.cluster.setup import agreement_of
from fixsafe.config.loading import load_config
from fixsafe.gateway.routing import check_config
from tests.installed import COMMAND, eventually, free_port
from tests.promises.harness import LIMIT, Site
from tests.promises.venue import Venue

DROP_COPY = """
[sessions.copy]
profile = "fix44"
host = "127.0.0.1"
port = {port}
tls = false
sender_comp_id = "CLIENT"
target_comp_id = "VENUE"
reconnect = 0.05
drop_copy_of = "broker"
"""
DETAILS = {12: "1.5", 13: 3, 479: "USD", 136: 1, 137: "-0.25", 138: "USD", 139: 4}
DETAILS |= {30: "=XNAS", 851: 1, 75: "20300131", 64: "20300201", 9999: "a\x1b[2Jb"}
IDS = ["-123", "+A1", "00123", "1E5", "1234567890123456789", "'q", "4711", "E-1"]


@pytest.fixture
def desk(tmp_path):
    """A running gateway with a session and its drop copy, which has the same comp IDs and host."""
    with Site(tmp_path) as site, Venue(site.venue_port) as venue, Venue(free_port()) as copy:
        site.venue, site.copy = venue, copy
        site.launch(tables=DROP_COPY.format(port=copy.port))
        eventually(lambda: {one.state for one in site.api.sessions()} == {"ready"}, "both logons")
        yield site
        print(site.log())


def out(site, line, status=0):
    done = site.run(*line.split())
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def table(site, options):
    return list(csv.DictReader(out(site, f"store export {options}").splitlines()))


def pick(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def test_fees_and_legs_reach_the_export_and_the_story(desk):
    desk.rest("k")
    [order] = desk.venue.orders
    desk.venue.fill(order, 10, DETAILS)
    desk.venue.fill(order, 20)
    desk.venue.fill(order, 30, DETAILS | {138: "EUR"})
    desk.venue.report(order, "F", {442: 2, 55: "LEG1", 54: 2, 32: 60, 31: 7, 12: 2, 13: 3})
    eventually(lambda: desk.api.get("k").legs, "the leg's fill")

    fills = table(desk, "fills")
    assert list(fills[0])[8:13] == ["exec_id", "qty", "price", "at", "inferred"]
    assert pick(fills, "qty fee_total fee_currency market liquidity trade_date settle_date") == [
        ("10", "1.25", "USD", "'=XNAS", "maker", "2030-01-31", "2030-02-01"),
        ("20", "", "", "", "", "", ""),
        ("30", "", "mixed", "'=XNAS", "maker", "2030-01-31", "2030-02-01"),
    ]
    assert pick(table(desk, "fees"), "amount currency kind") == [
        *(("1.5", "USD", "commission"), ("-0.25", "USD", "exchange")),
        *(("1.5", "USD", "commission"), ("-0.25", "EUR", "exchange")),
    ]
    legs = pick(table(desk, "legs"), "symbol leg_symbol leg_side qty price fee_total")
    assert legs == [("AAPL", "LEG1", "sell", "60", "7", "2")]
    full, bare, _ = map(json.loads, out(desk, "store export fills --format jsonl").splitlines())
    assert full["fees"][0] == {"amount": "1.5", "currency": "USD", "kind": "commission"}
    assert (full["market"], full["tags"]) == ("=XNAS", [[9999, "a\x1b[2Jb"]])
    assert [bare[name] for name in ("fees", "fee_total", "market", "trade_date")] == [None] * 4

    story = " ".join(out(desk, "order show k").split())
    assert "fees 3.0 USD commission, -0.25 USD exchange, -0.25 EUR exchange" in story
    assert r"=XNAS maker 2030-01-31 2030-02-01 9999=a\x1b[2Jb" in story
    assert "LEG1 sell 60 7" in story


def test_ids_can_be_joined_with_a_brokers(desk):
    desk.rest("k")
    for exec_id in IDS:
        desk.venue.fill(desk.venue.orders[0], 1, {17: exec_id})
    order = desk.expect("k", filled_qty=len(IDS))
    raw = table(desk, "fills --format raw-csv")
    assert pick(raw, "exec_id cl_ord_id") == [(one, order.cl_ord_id) for one in IDS]
    cells = [row["exec_id"] for row in table(desk, "fills")]
    assert cells == [*(f"'{one}" for one in IDS[:-2]), *IDS[-2:]]


def test_adjustments_are_exported_and_listed(desk):
    many = [{"key": f"a{n}", "symbol": "MSFT", "qty": 1, "note": "x"} for n in range(6000)]
    desk.api.adjust_many(many)  # enough that the store indexes them
    done = desk.api.adjust("0", symbol="AAPL", qty="-5", price="9.5", note="=By phone")
    rows = table(desk, "adjustments")
    assert [row["key"] for row in rows] == [*(one["key"] for one in many), "0"]
    last = pick(rows[-1:], "session symbol qty net_qty price note")
    assert last == [("broker", "AAPL", "-5", "-5", "9.5", "'=By phone")]
    assert table(desk, f"adjustments --since {done.at.isoformat()}") == rows[-1:]
    assert "use one of" in out(desk, "store export adjustments --session nobody", 2)
    for _ in range(2):
        events = desk.web.get("/v1/adjustments?limit=3").json()["events"]
        assert [event["adjustment"]["key"] for event in events] == ["0", "a5999", "a5998"]
        desk.stop()
        desk.start()


def test_a_foreign_order_is_listed_adopted_and_canceled(desk):
    order = desk.venue.book({11: "QF-1", 55: "MSFT", 54: "2", 38: "50", 44: "410"})
    desk.venue.report(order, "0")
    desk.venue.fill(order, 20, DETAILS | {17: "X1"})
    eventually(lambda: len(desk.api.foreign()) == 2, "both reports")
    [line] = out(desk, "order list --foreign --last 1").splitlines()[1:]
    assert " ".join(line.split()[2:]).startswith(
        f"broker QF-1 {order.order_id} - MSFT sell 50 410 working 20 fill 20 at 100 (X1) 1.5 USD"
    )
    events = json.loads(out(desk, "order list --foreign --json"))["events"]
    assert events[1]["report"]["trade"]["liquidity"] == "maker"
    assert desk.web.get("/v1/foreign/latest").json()["events"] == events[::-1]

    assert "--cl-ord-id or --order-id" in out(desk, "order adopt left", 2)
    assert "no foreign report" in out(desk, "order adopt left --cl-ord-id QF-2", 1)
    assert "20 of 50" in out(desk, f"order adopt left --order-id {order.order_id}")
    assert "nothing has changed" in desk.run("order", "adopt", "left", "--cl-ord-id", "QF-1").stderr
    out(desk, "order cancel left --wait done")
    assert order.canceled and desk.positions() == [-20] and not desk.venue.received("D")
    terms = "--symbol IBM --side buy --qty 5 --price 9 --security-type FUT --expiry 203003 --json"
    mute = json.loads(out(desk, f"order adopt mute --cl-ord-id QF-2 {terms}"))
    assert (mute["symbol"], mute["instrument"]["expiry"]) == ("IBM", "203003")


def test_a_drop_copy_is_shown_as_one_and_takes_no_orders(desk):
    assert "(drop copy of broker)" in out(desk, "session list")
    assert [one.drop_copy_of for one in desk.api.sessions()] == [None, "broker"]
    checked = out(desk, "check")
    assert "copy is a drop copy of broker" in checked and "On copy" not in checked
    assert "its drop copy, copy, reports it" in checked
    assert desk.rest("k").session == "broker"
    assert desk.put("other", **LIMIT, session="copy").status_code == 422
    for line in ("order list", "order list --foreign", "store export fills", "cancel-all"):
        assert "broker" in out(desk, f"{line} --session copy", 2)
    assert desk.api.cancel_all() == ["k"]
    desk.expect("k", status="canceled")

    desk.api.test_request("copy")
    desk.api.resend_request("copy", begin=1)
    assert desk.api.logout("copy").drop_copy_of == "broker"
    assert desk.web.get("/readyz").status_code == 200
    metrics = desk.web.get("/metrics").text
    assert 'fixsafe_session_state{session="copy",state="ready"} 0.0' in metrics
    assert desk.api.logon("copy").state == "ready"
    assert not desk.copy.received("D", "F", "G", "H")


def test_what_only_the_drop_copy_reports_is_in_the_log_and_the_replay(desk):
    desk.rest("k")
    [order] = desk.venue.orders
    desk.copy.report(order, "0")
    desk.copy.fill(order, 40, {17: "COPY-1"})
    desk.expect("k", filled_qty=Decimal(40))
    assert "17=COPY-1" in out(desk, "log --order k")
    assert "17=COPY-1" not in out(desk, "log --order k --session broker")
    assert "17=COPY-1" in desk.web.get("/v1/orders/k/timeline").text
    out(desk, "store backup copy.mdb")
    assert "is sound" in out(desk, "store verify copy.mdb")

    def replayed():
        report = json.loads(out(desk, "replay data --json --check"))
        assert len(report["sessions"]) == 2 and not report["findings"] + report["other_orders"]
        return pick(report["orders"], "key status filled_qty")

    assert replayed() == [("k", "partially_filled", "40")]
    desk.venue.report(order, "F", {17: "OWN-1", 32: 40, 31: 100})
    desk.venue.fill(order, 60)
    desk.copy.report(order, "F", {17: "COPY-2", 32: 60, 31: 100})
    desk.expect("k", status="filled")
    eventually(lambda: desk.api.sessions()[1].next_in == desk.copy.next_out, "the last copy")
    assert replayed() == [("k", "filled", "100")]
    assert pick(table(desk, "fills"), "qty") == [("40",), ("60",)]


def test_a_drop_copy_is_never_probed_and_lends_no_sequence_numbers(desk):
    desk.api.reset("copy")
    eventually(lambda: desk.copy.logons == 2, "the drop copy's logon")
    desk.trade("k")
    desk.stop()
    assert "(drop copy of broker)" in out(desk, "session list")
    heard = len(desk.copy.messages)
    assert "takes no orders" in out(desk, "probe copy --symbol AAPL --qty 1 --yes", 1)
    assert "On session broker" in out(desk, "probe --symbol AAPL --qty 1 --test-host 127.0.0.1", 1)
    assert len(desk.copy.messages) == heard
    expected = desk.venue.next_in
    desk.configure()
    desk.start()
    assert int(desk.venue.await_message("A", 2)[34]) == expected


def test_a_standby_must_agree_on_which_session_only_listens(tmp_path, monkeypatch):
    def agreement(tables):
        site.configure(tables=f'{tables}[cluster]\nname = "desk"\npostgres = "env:PG"\n')
        config = load_config(site.config)
        return agreement_of(config, check_config(config), None, {})

    monkeypatch.setenv("PG", "host=127.0.0.1")
    site, copy = Site(tmp_path), DROP_COPY.format(port=free_port())
    assert agreement(copy) == agreement(copy) != agreement(copy.replace("drop_copy_of", "# "))


async def test_a_model_sees_fees_and_cannot_order_on_a_drop_copy(desk):
    async def call(tool, **arguments):
        return (await model.call_tool(tool, arguments)).structured_content

    options = ["mcp", "--config", str(desk.config), "--allow-orders"]
    async with Client(StdioServerParameters(command=str(COMMAND), args=options)) as model:
        assert (await call("list_sessions"))["sessions"][1]["drop_copy_of"] == "broker"
        assert (await call("place_order", key="k", session="copy", **LIMIT))["error"] == "invalid"
        assert (await call("place_order", key="k", **LIMIT))["session"] == "broker"
        desk.venue.fill(desk.venue.orders[0], 10, DETAILS)
        desk.expect("k", filled_qty=10)
        [fill] = (await call("get_order", key="k"))["fills"]
        [position] = (await call("list_positions"))["positions"]
    assert (fill["liquidity"], fill["fees"][0]["amount"]) == ("maker", "1.5")
    assert (position["avg_cost"], position["fees"]) == ("100", fill["fees"])
