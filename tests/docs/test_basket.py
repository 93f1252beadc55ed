"""The manual's worked program, killed as it trades."""

import random
import subprocess
import sys
import time
from collections import Counter
from itertools import pairwise

import pytest

from tests.docs.pages import ROOT
from tests.end_to_end.venues import QUICK, LiveVenue
from tests.installed import PATIENCE, Installation, eventually

PROGRAM = [sys.executable, ROOT / "docs" / "samples" / "basket.py", "basket.csv", "--name", "b1"]
HEADER = "symbol,side,qty,limit\n"


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path, recovery=QUICK) as site:
        yield site


def start(site, *options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*PROGRAM, *options], cwd=site.folder, env=site.env, **pipes)


def test_it_trades_the_basket_once_through_its_own_crashes_and_the_gateways(site):
    rows = "\ufeffSymbol,Side,Qty,Limit\r\nAAPL,BUY,103,101\r\nMSFT, sell ,3,99\r\nIBM,buy,9,1\r\n"
    (site.folder / "basket.csv").write_text(rows + ",,,\r\n")
    chance, options = random.Random(1), ("--slices", "5", "--seconds", "0.3")
    with LiveVenue(site.venue_port, lookup="all") as venue:
        site.start(ready=True)
        for orders in (1, 4, 6):
            with start(site, *options) as program:
                eventually(lambda orders=orders: len(venue.orders) >= orders)
                time.sleep(chance.random() / 100)
                program.kill()
        with start(site, *options) as program:
            site.kill()
            site.start()
            printed = program.communicate(timeout=PATIENCE)[0]
        assert printed.endswith("AAPL: 103 of 103\nMSFT: 3 of 3\nIBM: 0 of 9\n"), printed
        filled = Counter()
        for order in venue.orders:
            filled[order.terms.symbol] += order.filled_qty
        # An IOC order that the kill held back is not resent: the next slice makes up for it.
        placed = [one for one in site.client().page().orders if one.status != "not_placed"]
        assert filled == {"AAPL": 103, "MSFT": 3, "IBM": 0}
        assert len(venue.orders) == len(placed) <= 5 + 3 + 5
        (site.folder / "basket.csv").write_text(f"{HEADER}AAPL,sell,103,99\n")
        with start(site, *options) as program:
            assert "a new --name" in program.communicate(timeout=PATIENCE)[0]
    times = [site.client().get(f"b1.AAPL.{number}").created_at for number in range(1, 6)]
    assert all((later - one).total_seconds() > 0.29 for one, later in pairwise(times))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol;side;qty;limit\nAAPL;buy;1;1,5\n", "with commas"),
        (f'{HEADER}AAPL,buy,1,1\nMSFT,buy,"1,000",1\n', "row 3"),
        (f"{HEADER}AAPL,buy,1,1\nAAPL,sell,1,1\n", "twice"),
    ],
)
def test_a_bad_file_stops_it_before_any_order(site, text, cause):
    (site.folder / "basket.csv").write_text(text)
    with start(site) as program:
        assert cause in program.communicate(timeout=PATIENCE)[0]
    assert program.returncode == 1
