import json
import shlex

import pytest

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
    assert "nothing has changed" in site.run(*sale).stderr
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


def test_a_split_holding_is_merged_and_stays_one(tmp_path):
    site = Installation(tmp_path)
    (file := tmp_path / "holdings.csv").write_text("Symbol,Quantity,Avg Cost\nAMD,900,8\n")
    site.run("positions", "import", file)
    trade(site, {"side": "sell", "instrument": {"security_type": "CS", "currency": "USD"}})
    assert "nothing has changed" in site.run("positions", "import", file).stderr
    said, *commands = site.run("positions").stderr.splitlines()
    assert "AMD is held both with and without" in said
    for command in commands:
        assert site.run(*shlex.split(command)[1:]).returncode == 0
    assert nets(site) == {None: "0", "USD": "0"}
    file.write_text("Symbol,Quantity\nAMD,50\n")
    site.run("positions", "import", file)
    assert nets(site) == {None: "0", "USD": "50"}
    assert not site.run("positions").stderr


def test_an_adjustment_goes_to_the_one_holding_that_fits(site):
    def adjust(key, *options):
        terms = "--symbol", "AMD", "--qty", "5", "--note", "phoned"
        return site.run("positions", "adjust", key, *terms, *options)

    adjust("a", "--currency", "USD", "--security-type", "CS")
    adjust("b")
    adjust("c", "--currency", "CAD")
    assert "nothing has changed" in adjust("b").stderr
    assert "security_type=CS currency=USD; currency=CAD" in adjust("d").stderr
    assert nets(site) == {"USD": "10", "CAD": "5"}


@pytest.mark.parametrize(
    ("columns", "row", "expected"),
    [
        ("Expiry", "203006", {"USD": "7"}),
        ("Expiry", "203009", {"USD": "900", None: "7"}),
        ("Expiry", "", {"USD": "900", None: "7"}),
        ("Expiry,Account", "203006,other", {"USD": "900", None: "7"}),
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


def test_a_configuration_named_too_early_is_not_ignored(tmp_path):
    done = Installation(tmp_path).run("positions", "--config", "other.toml", "import", "x.csv")
    assert done.returncode == 2 and "after `import`" in done.stderr
