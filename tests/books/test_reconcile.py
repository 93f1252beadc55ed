"""The installed command, on a store whose fills and times each test chooses."""

import json
import shlex
from decimal import Decimal
from functools import partial

import pytest

from fixsafe.books.comparing import Difference
from fixsafe.books.fee_check import FeeCheck
from fixsafe.books.statement import BookedFill
from fixsafe.wire.message import encode
from tests.installed import Installation, eventually
from tests.orders.test_drop_copy import CopyRig, as_8, on_session
from tests.rig import Rig

DAY = 86400
# The fills of 5 March, from 12:00 UTC. One more came the day before, and one the day after.
ROWS = [
    ("E1", "V-a", "AAPL", "Buy", "40", "10", "12:00:00"),
    ("E2", "V-a", "AAPL", "Buy", "60", "9.99", "12:00:00"),
    ("E3", "V-b", "MSFT", "Sell", "100", "20", "13:00:00"),
    ("E4", "V-c", "AAPL", "Buy", "100", "10", "14:00:00"),
]
COLUMNS = ("ExecID", "OrderID", "Symbol", "Side", "Qty", "Price", "Time")


class Desk:
    def __init__(self, folder, hours=0, rig=Rig):
        self.site = Installation(folder)
        self.rig = rig(folder, utc=1898856000 + hours * 3600)  # from noon on 4 March 2030
        self.rig.connect()

    def fill(self, key, *fills, more="", **order):
        cl_ord_id, done = self.rig.working(key, **order), 0
        for exec_id, qty, price in fills:
            done += qty
            status = f"39={2 if done == 100 else 1}|14={done}"
            self.rig.report(cl_ord_id, f"150=F|{status}|17={exec_id}|32={qty}|31={price}{more}")
        return cl_ord_id

    def reconcile(self, text, *options):
        (self.site.folder / "file").write_text(text)
        done = self.site.run("reconcile", "file", "--json", *options)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == bool(result["breaks"])
        return result

    def brief(self, text, *options):
        result = self.reconcile(text, *options)
        return result["matched"], [
            (one["kind"], (one["here"] or one["there"])["qty"], *one["fields"])
            for one in result["breaks"]
        ]


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    desk.rig.store.close()


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("day"))
    desk.fill("before", ("E4", 100, 10))  # this venue's ExecIDs repeat
    desk.rig.set_clock(DAY)
    desk.fill("a", ("E1", 40, 10), ("E2", 60, 9.99))
    desk.rig.set_clock(3600)
    desk.fill("b", ("E3", 100, 20), symbol="MSFT", side="sell", more="|12=1.5|13=3|15=USD")
    desk.rig.set_clock(3600)
    desk.fill("c", ("E4", 100, 10))
    desk.rig.set_clock(DAY)
    desk.fill("after", ("E9", 100, 10))
    yield desk
    desk.rig.store.close()


def table(rows, without=()):
    dated = [COLUMNS, *((*row[:6], f"2030-03-05 {row[6]}") for row in rows)]
    kept = [place for place, name in enumerate(COLUMNS) if name not in without]
    return "".join(",".join(row[place] for place in kept) + "\n" for row in dated)


def log(*bodies):
    header = "49=THEM|56=US|34=1|52=20300305-14:00:00"
    texts = (body.replace("|", f"|{header}|", 1) + "|" for body in bodies)
    return "".join(encode("FIX.4.4", text.replace("|", "\x01")).decode() + "\n" for text in texts)


def report(row):
    exec_id, order_id, symbol, side, qty, price, time = row
    terms = f"55={symbol}|54={1 if side == 'Buy' else 2}|32={qty}|31={price}|60=20300305-{time}"
    return f"35=8|150=F|39=1|17={exec_id}|37={order_id}|{terms}"


@pytest.mark.parametrize("without", [(), ("OrderID",), ("ExecID",), ("ExecID", "OrderID")])
def test_each_kind_of_break_with_each_kind_of_id(day, without):
    assert day.brief(table(ROWS, without)) == (4, [])
    other = ("E7", "V-x", "IBM", "Buy", "7", "5", "12:30:00")
    wrong = (*ROWS[2][:5], "20.01", ROWS[2][6])
    assert day.brief(table([*ROWS[:2], other, wrong], without)) == (
        2,
        [("missing_here", "7"), ("differs", "100", "price"), ("missing_there", "100")],
    )
    assert day.brief(table([*ROWS, ROWS[0]], without)) == (4, [("missing_here", "40")])


def test_a_break_has_both_sides(day):
    text = table([*ROWS[:3], (*ROWS[3][:4], "90", *ROWS[3][5:])])
    [one] = day.reconcile(text)["breaks"]
    assert (one["here"]["key"], one["here"]["qty"], one["fields"]) == ("c", "100", ["qty"])
    assert (one["there"]["row"], one["there"]["qty"]) == (5, "90")
    shown = day.site.run("reconcile", "file").stdout
    assert "differs: qty" in shown and "row 5" in shown and "3 matched, 1 differs" in shown


def test_a_trade_with_other_ids_is_another_trade(day):
    other = ("E7", "V-x", *ROWS[3][2:])
    breaks = [("missing_here", "100"), ("missing_there", "100")]
    assert day.brief(table([*ROWS[:3], other])) == (3, breaks)
    assert day.brief(table([(f"T{row[0]}", f"T{row[1]}", *row[2:]) for row in ROWS])) == (4, [])


def test_an_orders_fill_may_have_a_drop_copys_exec_id(day):
    assert day.brief(table([*ROWS[:3], ("COPY-1", *ROWS[3][1:])])) == (4, [])


def test_offsetting_errors_are_no_average(day):
    rows = [(*ROWS[0][:4], "60", "10", "12:00:00"), (*ROWS[1][:4], "40", "9.985", "12:00:00")]
    assert day.brief(table(rows + ROWS[2:]))[0] == 2


def test_the_export_reconciles(day):
    assert day.brief(day.site.run("store", "export", "fills").stdout) == (6, [])


@pytest.mark.parametrize("ids", [("V-a", "V-b", "V-c"), ("", "", "")])
def test_a_row_for_each_order_with_signed_quantities(day, ids):
    text = "Order ID,Symbol,Qty,Avg Price,Date\n{},AAPL,100,{price},2030-03-05\n"
    text += "{},MSFT,-100,20,2030-03-05\n{},AAPL,100,10,2030-03-05\n"
    assert day.brief(text.format(*ids, price="9.99")) == (3, [])
    assert day.brief(text.format(*ids, price="9.9940")) == (3, [])
    assert day.brief(text.format(*ids, price="9.98"))[0] == 2


def test_a_row_for_each_symbol(day):
    text = "Symbol,Side,Qty,Price,Date\nAAPL,B,200,9.997,2030-03-05\nMSFT,S,100,20,2030-03-05\n"
    assert day.brief(text) == (2, [])


def test_the_period(day):
    assert day.brief(table(ROWS[:3]), "--until", "2030-03-05T13:30") == (3, [])
    assert day.brief(table(ROWS), "--since", "2030-03-05T12:30") == (2, [])
    assert day.brief(table(ROWS), "--since", "2030-03-04") == (4, [("missing_there", "100")])
    assert day.brief(table(ROWS[:3], ["Time"])) == (3, [("missing_there", "100")])
    assert "--until 2030-03-05T13:00:02Z" in str(day.reconcile(table(ROWS[:3]))["notes"])


@pytest.mark.parametrize("without", [(), ("ExecID", "OrderID")])
def test_times_in_another_zone(day, without):
    text = table([(*row[:6], f"{int(row[6][:2]) - 5}:00:00") for row in ROWS], without)
    for options in ([], ["--zone", "America/New_York"]):
        result = day.reconcile(text, *options)
        assert (result["matched"], result["since"]) == (4, "2030-03-05T05:00:00Z")


def dated(*days):
    rows = (
        f"{row[0]},{','.join(row[2:6])},2030-03-{day:02}\n"
        for row, day in zip(ROWS, days, strict=False)
    )
    return "ExecID,Symbol,Side,Qty,Price,Date\n" + "".join(rows)


def test_an_order_under_another_date(day):
    text = "Order ID,Qty,Price,Date\nV-a,100,9.994,2030-03-04\nV-b,-100,20,2030-03-05\n"
    period = "--since", "2030-03-04T13:00", "--until", "2030-03-05T13:30"
    assert day.brief(text, *period) == (1, [("differs", "100", "time")])


@pytest.mark.parametrize("options", [(), ("--zone", "America/New_York")])
@pytest.mark.parametrize("wrong", [4, 6])
def test_a_trade_under_another_date(day, wrong, options):
    period = "--since", "2030-03-04T13:00", "--until", "2030-03-06T11:00"
    assert day.brief(dated(5, 5, wrong, 5), *period, *options) == (3, [("differs", "100", "time")])


@pytest.mark.parametrize(
    ("hours", "more", "date", "zone", "is_right"),
    [
        (-1, "", 3, None, False),  # 11:00 UTC on Monday the 4th
        (-10, "", 3, None, True),  # Sunday evening in America
        (-10, "", 3, "Europe/London", False),
        (11, "", 5, "America/Chicago", True),
        (5, "", 5, "America/Chicago", False),
        (11, "", 6, "America/Chicago", False),
        (4 * 24 + 10, "", 11, None, True),  # Friday evening
        (4 * 24, "", 11, None, False),
        (4 * 24 + 10, "|75=20300312", 12, None, True),
    ],
)
def test_the_dates_that_a_zone_or_an_evening_explains(tmp_path, hours, more, date, zone, is_right):
    desk = Desk(tmp_path, hours)
    desk.fill("a", ("E1", 40, 10), more=more)
    desk.rig.store.close()
    expected = (1, []) if is_right else (0, [("differs", "40", "time")])
    assert desk.brief(dated(date), *(["--zone", zone] if zone else [])) == expected


def test_a_corrected_fill_goes_by_any_of_its_exec_ids(desk):
    cl_ord_id = desk.fill("a", ("E1", 40, 10), ("E2", 30, 10))
    desk.rig.report(cl_ord_id, "150=G|39=1|14=70|17=C1|19=E2|32=30|31=9.6")
    desk.rig.report(cl_ord_id, "150=G|39=1|14=70|17=C2|19=C1|32=30|31=9.5")
    text = "ExecID,Symbol,Qty,Price\nE1,AAPL,40,10\n{},AAPL,30,{}\n"
    for exec_id in ("E2", "C1", "C2"):
        assert desk.brief(text.format(exec_id, 9.5)) == (2, [])
    assert desk.brief(text.format("C1", 9.6)) == (1, [("differs", "30", "price")])
    twice = text.format("E2", 9.5) + "C2,AAPL,30,9.5\n"
    assert desk.brief(twice) == (2, [("missing_here", "30")])


def test_a_fill_goes_by_its_drop_copys_exec_id(tmp_path):
    desk = Desk(tmp_path, rig=CopyRig)
    desk.rig.connect_copy()
    name = desk.rig.working()
    for own, copied, total, qty in (("1", "2", 30, 30), ("2", "3", 50, 20)):
        on_session(desk.rig, name, own, total, qty)
        as_8(desk.rig, name, copied, total, qty)
    desk.rig.store.close()
    assert desk.brief("ExecID,Qty,Price\n2,30,10\n3,20,10\n") == (2, [])
    assert desk.brief("ExecID,Qty,Price\n2,20,10\n") == (1, [("missing_there", "30")])


def test_sessions(desk):
    desk.fill("a", ("E1", 100, 10))
    desk.rig.configure(name="other", target_comp_id="OTHER")
    desk.rig.restart()
    desk.rig.their_next = 1
    desk.rig.connect()
    desk.fill("b", ("E2", 40, 10))
    text = "ExecID,Qty,Price\nE1,100,10\n"
    assert desk.brief(text) == (1, [("missing_there", "40")])
    assert desk.brief(text, "--session", "broker") == (1, [])
    both = "ExecID,Qty,Price,Session\nE1,100,10,broker\nE2,40,10,other\n"
    assert desk.brief(both, "--session", "other") == (1, [])
    assert desk.brief(f"{text}E2,40,10\n", "--session", "other") == (1, [("missing_here", "100")])
    done = desk.site.run("reconcile", "file", "--session", "nobody")
    assert done.returncode == 2 and "use one of broker, other" in done.stderr


def test_fees_are_compared_where_both_have_them(day):
    head, *rows = table(ROWS).splitlines()
    text = f"{head},Commission\n" + "".join(f"{row},FEE\n" for row in rows)
    assert day.brief(text.replace("FEE", "-1.50")) == (4, [])
    assert day.brief(text.replace("FEE", "1.51")) == (3, [("differs", "100", "fees")])


@pytest.mark.parametrize("by", ["ExecID", "Symbol"])
@pytest.mark.parametrize(
    ("ours", "theirs", "differing"),
    [
        ("1 2 -0.2", "1 2 -0.2", ""),
        ("1 2 -0.2", "-1 -2 0.2", ""),
        ("1 2 -0.2", "1 2 0.2", "2"),
        ("1 2 -0.2", "-1 -2 -0.2", "2"),
        ("1 2 0.2", "1 2 -0.2", "2"),
        ("-1 -2 0.2", "-1 -2 0.2", ""),
        ("-1 -2 0.2", "1 2 -0.2", ""),
        ("-1 -2 0.2", "1 2 0.2", "01"),
        ("-0.2", "0.2", "0"),
    ],
)
def test_a_rebate_is_no_charge_whichever_sign_the_file_gives_those(
    desk, by, ours, theirs, differing
):
    for key, fee in enumerate(ours.split()):
        desk.fill(f"{key}", (f"E{key}", 100, 10), symbol=f"E{key}", more=f"|12={fee}")
    rows = "".join(f"E{key},B,100,10,{fee}\n" for key, fee in enumerate(theirs.split()))
    breaks = desk.reconcile(f"{by},Side,Qty,Price,Commission\n{rows}")["breaks"]
    assert [(one["here"]["key"], one["fields"]) for one in breaks] == [
        (key, ["fees"]) for key in differing
    ]


def test_a_proposed_verdict_says_that_it_books_no_fees(desk):
    name = desk.rig.place()
    desk.rig.drop()
    (doubt,) = desk.reconcile(f"ClOrdID,Side,Qty,Price,Fee\n{name},B,100,10,1.5\n")["in_doubt"]
    assert doubt["caution"].endswith("books no fees; the file has 1.5.")


def test_the_files_sign_shows_even_in_fees_that_differ(desk):
    for key, fee in enumerate(("1", "2", "-0.5")):
        desk.fill(f"{key}", (f"E{key}", 100, 10), more=f"|12={fee}")
    rows = "E0,B,100,10,(1.10)\nE1,B,100,10,(2.20)\nE2,B,100,10,(0.50)\n"
    assert desk.brief(f"ExecID,Side,Qty,Price,Commission\n{rows}")[0] == 0


@pytest.mark.parametrize(
    ("headings", "cells", "is_noted"),
    [
        ("Commission,Fees", "1,0", False),
        ("Commission,Fees", "1,400", True),
        ("Commission,Total Fees", "1,1", False),
        ("Courtage,Remark", "500,", True),
    ],
)
def test_a_fee_that_only_one_side_has_is_noted(desk, headings, cells, is_noted):
    desk.fill("a", ("E1", 100, 10), more="|12=1")
    result = desk.reconcile(f"ExecID,Side,Qty,Price,{headings}\nE1,B,100,10,{cells}\n")
    noted = [note for note in result["notes"] if "only one side has" in note]
    assert (result["breaks"], ["1, from row 2" in one for one in noted]) == ([], [True] * is_noted)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_wrong_sign_shows_before_and_after_the_files_own_is_sure(sign):
    signs, fill = FeeCheck(), partial(BookedFill, "AAPL", "buy", Decimal(1), None)
    for row in range(3000):
        ours = fill(commission=Decimal(1))
        theirs = fill(commission=Decimal(-sign if row in (0, 2999) else sign), row=row)
        signs.witness(Difference([ours], [theirs], []), ours, theirs)
    assert [pair.theirs[0].row for pair in signs.differing] == [0, 2999]


def test_a_log_with_repeats_busts_and_corrections(day):
    reports = list(map(report, ROWS))
    assert day.brief(log(*reports, reports[0] + "|43=Y", reports[0] + "1|442=2")) == (4, [])
    bust = "35=8|150=H|39=1|17=B1|19=E1|37=V-a|55=AAPL|54=1"
    correction = "35=8|150=G|39=2|17=C1|19=E3|37=V-b|55=MSFT|54=2|32=100|31=21"
    breaks = [("differs", "40", "qty"), ("differs", "100", "price")]
    assert day.brief(log(*reports, bust, correction, reports[0])) == (2, breaks)


def test_a_log_of_trade_capture_reports(day):
    form = "35=AE|571=R{0}|17={0}|55={2}|32={4}|31={5}|60=20300305-{6}|552=1|54={side}|37={1}"
    reports = [form.format(*row, side=1 if row[3] == "Buy" else 2) for row in ROWS]
    assert day.brief(log(*reports)) == (4, [])
    bust = "35=AE|571=X|572=RE1|487=1|55=AAPL|32=40|31=10|552=1|54=1|37=V-a"
    assert day.brief(log(*reports, bust)) == (3, [("differs", "40", "qty")])


def test_a_log_that_has_each_fill_in_both_forms(day):
    form = "35=AE|571=R{0}|17={0}|55={2}|32={4}|31={5}|60=20300305-{6}|552=1|54={side}|37={1}"

    def capture(row, prefix=""):
        return form.format(prefix + row[0], *row[1:], side=1 if row[3] == "Buy" else 2)

    reports, copies = list(map(report, ROWS)), [capture(row, "own-") for row in ROWS]
    assert day.brief(log(*reports, *copies)) == (4, [])
    assert day.brief(log(*reports[1:], *copies)) == (4, [])
    assert day.brief(log(*reports[1:], *map(capture, ROWS))) == (4, [])
    assert day.brief(log(f"{reports[0]}|14=900", *reports[1:], *copies)) == (4, [])
    bust = "35=AE|571=X|572=Rown-E1|487=1|55=AAPL|32=40|31=10|552=1|54=1|37=V-a"
    result = day.reconcile(log(*reports, *copies, bust))
    assert result["breaks"] and "copies differ" in result["notes"][1]
    extra = capture(("E5", *ROWS[3][1:]), "own-")
    assert day.brief(log(*reports, *copies, extra))[1] != []


@pytest.mark.parametrize(("total", "fee", "breaks"), [(100, 3, 0), (100, 99, 2), (150, 99, 0)])
def test_a_logs_fee_for_the_whole_order(desk, total, fee, breaks):
    name = desk.fill("a", ("E1", 40, 10), ("E2", 60, 10), more="|12=1")
    desk.rig.report(name, "150=B|39=B|14=100|12=3")
    order = f"35=8|11={name}|55=AAPL|54=1"
    fills = (
        f"{order}|150=F|39=1|17=E{n}|32={20 + 20 * n}|31=10|12=1|60=20300304-12:00:00"
        for n in (1, 2)
    )
    text = log(*fills, f"{order}|150=B|39=B|17=C|14={total}|12={fee}")
    assert [one[2:] for one in desk.brief(text, "--since", "2030-03-04")[1]] == [("fees",)] * breaks


def test_a_total_of_fees_may_have_the_commission_in_it(desk):
    desk.fill("a", ("E1", 100, 10), more="|12=1|136=1|137=0.5|139=4")
    text = "ExecID,Side,Qty,Price,Commission,{}\nE1,B,100,10,1,{}\n"
    for heading, amount, breaks in [("Total Fees", 1.5, 0), ("Total Fees", 2, 1), ("Fees", 1.5, 1)]:
        assert len(desk.brief(text.format(heading, amount))[1]) == breaks


def test_a_log_with_heartbeats_covers_only_its_own_time(day):
    assert day.brief(log("35=0|112=x", report(ROWS[3]))) == (1, [])


def test_inferred_fills(desk):
    cl_ord_id = desk.fill("a", ("E1", 40, 10))
    desk.rig.report(cl_ord_id, "150=I|39=2|14=100|6=9.9937")
    text = "ExecID,ClOrdID,Side,Qty,Price\nE1,{0},B,40,10\nE2,{0},B,57,9.99\nE3,{0},B,{1},9.98\n"
    assert desk.brief(text.format(cl_ord_id, 3)) == (3, [])
    assert desk.brief(text.format(cl_ord_id, 2)) == (1, [("differs", "60", "qty", "price")])
    assert desk.brief(desk.site.run("store", "export", "fills").stdout) == (2, [])
    assert desk.brief(desk.site.run("log").stdout) == (1, [])


def test_an_earlier_fill_of_a_working_order_hides_no_lost_one(desk):
    cl_ord_id = desk.fill("a", ("E1", 40, 10))
    text = f"ClOrdID,Side,Qty,Price,Date\n{cl_ord_id},B,40,10,2030-03-05\n"
    assert desk.brief(text) == (0, [("missing_here", "40")])


def test_a_row_without_its_price_is_a_break(desk):
    desk.fill("a", ("E1", 40, 10))
    assert desk.brief("ExecID,Qty,Price\nE1,40,\n") == (0, [("differs", "40", "price")])


def test_a_log_says_how_orders_in_doubt_ended(desk):
    ids = [desk.rig.place(key) for key in "abc"]
    desk.rig.drop()
    desk.rig.wait(60)
    text = log(
        f"35=8|11={ids[0]}|37=V1|150=4|39=4|14=30|6=9.5",
        f"35=8|11={ids[1]}|150=8|39=8|103=3",
        f"35=8|11={ids[2]}|150=8|39=8|103=6",  # a duplicate, so the first may be working
    )
    assert [one["command"].split(" --note")[0] for one in desk.reconcile(text)["in_doubt"]] == [
        "fixsafe order resolve a --status canceled --filled-qty 30 --avg-price 9.5 --order-id V1",
        "fixsafe order resolve b --status rejected",
    ]


def test_accounts(desk):
    desk.fill("a", ("E1", 100, 10), account="A1")
    desk.fill("b", ("E2", 100, 10), account="A2")
    text = "ExecID,Account,Qty,Price\nE1,A1,100,10\n"
    assert desk.brief(text) == (1, [("missing_there", "100")])
    assert desk.brief(text, "--account", "A1") == (1, [])
    assert desk.brief(f"{text}E2,A1,100,10\n") == (1, [("differs", "100", "account")])


def test_the_commands_for_orders_in_doubt_settle_them(tmp_path):
    with Installation(tmp_path, recovery={"settle": 0.1, "ack_timeout": 0.3}) as site:
        site.start_sim("--fault", "silent")
        site.start(ready=True)
        client = site.client()
        terms = {"side": "buy", "qty": 100, "price": 10}
        keys = ("-whole", "part", "alike", "unnamed")  # at once, as a doubt holds back later orders
        client.place_many([{"key": key, "symbol": key[-1].upper() + "X", **terms} for key in keys])
        site.sim.kill()  # it never had these orders, and would deny one that is resolved as open
        eventually(lambda: len(client.page(status="in_doubt").orders) == 4)
        whole, part = (client.get(key).cl_ord_id for key in ("-whole", "part"))
        (tmp_path / "a file.csv").write_text(
            f"ClOrdID,OrderID,Symbol,Side,Qty,Price\n{whole},V1,EX,B,40,10\n{whole},V1,EX,B,60,9\n"
            f"{part},V2,TX,B,30,10\n,,EX,B,100,9.5\n"
        )
        result = json.loads(site.run("reconcile", "a file.csv", "--json").stdout)
        assert [one["caution"] is None for one in result["in_doubt"]] == [True, False, False]
        assert len(client.page(status="in_doubt").orders) == 4
        for one in result["in_doubt"]:
            assert site.run(*shlex.split(one["command"])[1:]).returncode == 0
        orders = map(client.get, ("-whole", "part", "alike"))
        assert [(one.status, one.filled_qty, float(one.avg_price)) for one in orders] == [
            ("filled", 100, 9.4),
            ("partially_filled", 30, 10),
            ("filled", 100, 9.5),
        ]
        assert site.run("reconcile", "a file.csv").returncode == 0


def test_a_renamed_session_has_its_earlier_fills(desk):
    desk.fill("a", ("E1", 100, 10))
    desk.rig.configure(name="new")
    desk.rig.restart()
    assert desk.brief("ExecID,Qty,Price\nE1,100,10\n", "--session", "new") == (1, [])
