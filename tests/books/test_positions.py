import json

import pytest

from tests.installed import Installation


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


def test_a_configuration_named_too_early_is_not_ignored(tmp_path):
    done = Installation(tmp_path).run("positions", "--config", "other.toml", "import", "x.csv")
    assert done.returncode == 2 and "after `import`" in done.stderr
