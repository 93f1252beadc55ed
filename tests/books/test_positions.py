import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from fixsafe.books import importing
from fixsafe.books.holdings import read_holdings
from fixsafe.books.tables import Conventions
from fixsafe.config.loading import load_config
from fixsafe.errors import InvalidRequest
from fixsafe.gateway import adjustments, offline
from tests.installed import Installation
from tests.rig import Rig


@pytest.fixture(params=["up", "down"])
def site(tmp_path, request):
    with Installation(tmp_path) as site:
        if request.param == "up":
            site.start()
        yield site


def held(site):
    positions = json.loads(site.run("positions", "--json").stdout)["positions"]
    return {one["symbol"]: (one["net_qty"], one["avg_cost"]) for one in positions}


def test_a_day_of_changes(site):
    file = site.folder / "holdings.csv"
    file.write_text("Symbol,Quantity,Avg Cost\nAAPL,100,10.5\nMSFT,-50,\n")
    assert site.run("positions", "import", file).returncode == 0
    sale = ["positions", "adjust", "phone", "--symbol", "AAPL", "--qty", "-30", "--note", "phoned"]
    assert site.run(*sale).returncode == 0
    repeat = site.run(*sale)
    assert "nothing has changed" in repeat.stderr and not repeat.stdout
    assert site.run(*sale, "--price", "1").returncode == 2
    site.run(
        *[
            "positions",
            "set",
            "split",
            "--symbol",
            "MSFT",
            "--qty",
            "-100",
            "--price",
            "7",
            "--note",
            "split",
        ]
    )
    expected = {"AAPL": ("70", "10.5"), "MSFT": ("-100", "7")}
    assert held(site) == expected

    (again := site.folder / "again.csv").write_text(
        "TICKER;QTY;AVG PX\nMSFT;-50,0;\nAAPL;100;10,50"
    )
    assert "nothing has changed" in site.run("positions", "import", again).stderr
    for wrong in ("MSFT,many,", "MSFT,1,elsewhere"):
        file.write_text(f"Symbol,Quantity,Session\nAAPL,1,\n{wrong}\n")
        assert site.run("positions", "import", file).returncode == 2
    assert held(site) == expected
    assert "10.5" in site.run("positions").stdout


def trade(site, *orders):
    rig = Rig(site.folder)
    rig.connect()
    for number, order in enumerate(orders):
        cl_ord_id = rig.working(f"k{number}", symbol="AMD", qty="900", **order)
        rig.report(cl_ord_id, "150=F|39=2|14=900|32=900|31=10")
    rig.store.close()


def nets(site):
    positions = json.loads(site.run("positions", "--json").stdout)["positions"]
    return {(one["instrument"] or {}).get("currency"): one["net_qty"] for one in positions}


@pytest.mark.parametrize(
    ("row", "order"),
    [
        ("amd,900,,", {"instrument": {"security_type": "CS", "currency": "USD"}}),
        ("AMD,900,U123,usd", {}),
        ("AMD,900,,$", {"account": "U123", "instrument": {"currency": "USD"}}),
    ],
)
def test_an_import_and_a_later_order_make_one_position(tmp_path, row, order):
    site = Installation(tmp_path)
    (file := tmp_path / "holdings.csv").write_text(f"Symbol,Quantity,Account,Currency\n{row}\n")
    site.run("positions", "import", file)
    trade(site, order)
    assert "nothing has changed" in site.run("positions", "import", file).stderr
    assert site.run("store", "reindex").returncode == 0
    assert list(nets(site).values()) == ["1800"]


def test_a_file_is_imported_once_until_it_is_saved_on_a_later_day(tmp_path):
    site, yesterday = Installation(tmp_path), datetime.now(UTC) - timedelta(1)
    (file := tmp_path / "holdings.csv").write_text("Symbol,Quantity\nAMD,100\n")
    os.utime(file, (yesterday.timestamp(),) * 2)
    config = load_config(site.config)
    (item,) = importing.as_adjustments(file, [{"symbol": "AMD", "set": "100"}], config, None, None)
    del item["key"]
    offline.adjust(config, importing.with_keys([item], yesterday.date()))
    site.run("positions", "adjust", "a", "--symbol", "AMD", "--qty", "50", "--note", "phoned")
    assert "nothing has changed" in site.run("positions", "import", file).stderr
    assert nets(site) == {None: "150"}
    file.touch()
    site.run("positions", "import", file)
    assert nets(site) == {None: "100"}


def test_a_file_of_several_accounts_must_show_which_has_the_orders(tmp_path):
    site = Installation(tmp_path)
    trade(site, {})
    (both := tmp_path / "both.csv").write_text("Symbol,Qty,Account\nAMD,900,A\nAMD,7,B\n")
    assert "sessions.broker.account" in site.run("positions", "import", both).stderr
    (one := tmp_path / "one.csv").write_text("Symbol,Qty,Account\nAMD,900,A\n")
    for file in (one, both):
        assert site.run("positions", "import", file).returncode == 0
    positions = json.loads(site.run("positions", "--json").stdout)["positions"]
    assert [(one["account"], one["net_qty"]) for one in positions] == [("A", "900"), ("B", "7")]


def test_an_adjustment_goes_to_the_one_holding_that_fits(site):
    def adjust(key, *options):
        terms = "--symbol", "AMD", "--qty", "5", "--note", "phoned"
        return site.run("positions", "adjust", key, *terms, *options)

    adjust("a", "--currency", "USD", "--security-type", "CS")
    adjust("b")
    adjust("c", "--currency", "CAD")
    assert "nothing has changed" in adjust("b").stderr
    assert "security_type=CS currency=USD; symbol=AMD currency=CAD" in adjust("d").stderr
    assert nets(site) == {"USD": "10", "CAD": "5"}


@pytest.mark.parametrize(
    ("columns", "row", "expected"),
    [
        ("Expiry", "203006", {"USD": "7"}),
        ("Expiry", "203009", {"USD": "900", None: "7"}),
        ("Expiry", "", {"USD": "900", None: "7"}),
        ("Expiry,Account", "2030-06-21,U123", {"USD": "7"}),
        ("Expiry,Currency", "203006,EUR", {"USD": "900", "EUR": "7"}),
        ("Expiry,Sec Type", "203006,\nAMD,8,203006,FUT", {"USD": "900"}),  # twice, so an error
    ],
)
def test_an_import_goes_to_the_contract_that_fits(tmp_path, columns, row, expected):
    site = Installation(tmp_path)
    future = {"security_type": "FUT", "exchange": "XCME", "currency": "USD", "expiry": "203006"}
    trade(site, {"instrument": future})
    (file := tmp_path / "holdings.csv").write_text(f"Symbol,Qty,{columns}\nAMD,7,{row}\n")
    site.run("positions", "import", file)
    assert nets(site) == expected


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, utc=datetime.now(UTC).timestamp())
    rig.connect()
    yield rig
    rig.store.close()


def load(rig, text, name="holdings.csv", account=None):
    """Whether it changed anything. With no text, the file stays as it was saved."""
    file = rig.folder / name
    rig.wait(1)
    if text:
        file.write_text(text.replace(" ", "\n"))
        os.utime(file, (rig.now.utc,) * 2)
    rig.store.close()
    try:
        holdings = read_holdings(file, Conventions())
        rows = importing.as_adjustments(file, holdings, rig.config, None, account)
    finally:
        rig.restart(after=1)
        rig.connect()
    items = adjustments.check_items(rig.config, rows)
    done = adjustments.adjust(items, rig.manager, rig.store.view, rig.engine.notes, rig.now)
    rig.turn()
    return all(one.created for one in done)


def buy(rig, key, qty, **fields):
    name = rig.working(key, qty=str(qty), **{"symbol": "A"} | fields)
    rig.report(name, f"150=F|39=2|14={qty}|32={qty}|31=10")


def rows(rig):
    return [(one.account, one.symbol, one.net_qty) for one in rig.store.reader.positions()]


@pytest.mark.parametrize(
    ("settings", "account"), [({"name": "new"}, None), ({"account": "U1"}, "U1"), ({}, None)]
)
def test_a_file_stays_imported_under_new_names(rig, settings, account):
    assert load(rig, "Symbol,Qty A,900")
    buy(rig, "k", 50)
    rig.configure(**settings)
    rig.restart()
    assert not load(rig, None, account=account)
    assert rows(rig) == [(account, "A", 950)]


def test_the_same_holdings_may_be_of_two_accounts(rig):
    done = [load(rig, "Symbol,Qty A,900", account=one) for one in ("U1", "U2", "U1", "U2")]
    assert (done, rows(rig)) == ([True, True, False, False], [("U1", "A", 900), ("U2", "A", 900)])


def test_an_import_is_undone_only_by_a_file_that_is_saved_anew(rig):
    assert load(rig, "Symbol,Qty A,100") and load(rig, "Symbol,Qty A,200", "wrong.csv")
    with pytest.raises(InvalidRequest, match="save it anew"):
        load(rig, None)
    assert load(rig, "Symbol,Qty A,100")
    buy(rig, "k", 5)
    assert not load(rig, "Symbol,Qty A,100") and rows(rig) == [(None, "A", 105)]


def test_a_files_only_account_becomes_the_default_once(rig):
    buy(rig, "before", 600, symbol="B")
    load(rig, "Account,Symbol,Qty U1,A,900")
    load(rig, "Account,Symbol,Qty U2,A,100 U2,B,300")
    buy(rig, "after", 10)
    assert rows(rig) == [("U1", "A", 910), ("U1", "B", 600), ("U2", "A", 100), ("U2", "B", 300)]


def test_an_account_that_orders_name_is_not_taken_for_the_default(rig):
    buy(rig, "main", 600, symbol="B")
    buy(rig, "sub", 5, account="U2")
    load(rig, "Account,Symbol,Qty U2,A,100")
    assert rows(rig) == [(None, "B", 600), ("U2", "A", 100)]


@pytest.mark.parametrize(
    ("word", "is_future"),
    [
        *((word, False) for word in ("CS", "STK", "Equity", "Common_Stock", "ETF", "ADR")),
        *((word, True) for word in ("", "Futures", "Equity_Index_Future")),
    ],
)
def test_what_a_file_calls_a_share_is_no_future(rig, word, is_future):
    load(rig, f"Symbol,Qty,SecType A,900,{word}")
    buy(rig, "future", 5, instrument={"security_type": "FUT"})
    buy(rig, "share", 20, instrument={"security_type": "CS"})
    assert [net for _, _, net in rows(rig)] == ([905, 20] if is_future else [920, 5])


def test_a_configuration_named_too_early_is_not_ignored(tmp_path):
    done = Installation(tmp_path).run("positions", "--config", "other.toml", "import", "x.csv")
    assert done.returncode == 2 and "after `import`" in done.stderr
