"""Trades a basket in slices over time. After a crash, run the same command again.

    python basket.py basket.csv --name 2030-03-05-open --slices 10 --seconds 60

The file's columns are symbol, side, qty and limit. The program keeps no state: each order's key
comes from the basket's name, the symbol and the slice, and the gateway knows the rest.
"""

import argparse
import csv
import math
import re
import sys
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import fixsafe

ROW = re.compile(r"[\w.-]+\t(buy|sell)\t\d+\t\d+(\.\d+)?", re.ASCII | re.IGNORECASE)


@dataclass
class Line:
    symbol: str
    side: str
    qty: int
    limit: Decimal
    filled: Decimal = Decimal(0)


def read_basket(path):
    """All of it, before any order leaves."""
    lines = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = [[cell.strip() for cell in row] for row in csv.reader(file)]
    if not rows or [cell.lower() for cell in rows[0]] != ["symbol", "side", "qty", "limit"]:
        sys.exit(f"{path}: save it as UTF-8 with commas, headed symbol,side,qty,limit")
    for number, row in enumerate(rows[1:], 2):
        if not any(row):
            continue
        if not ROW.fullmatch("\t".join(row)):
            sys.exit(f"{path}, row {number}: write it like AAPL,buy,100,187.25")
        symbol, side, qty, limit = row
        if symbol in lines:
            sys.exit(f"{path}, row {number}: {symbol} is there twice")
        lines[symbol] = Line(symbol, side.lower(), int(qty), Decimal(limit))
    return list(lines.values())


def place_once(gateway, key, line, qty, not_before):
    """The order that an earlier run placed under this key, or else a new one."""
    try:
        qty = gateway.get(key).qty  # so that `place` refuses another side or limit
    except fixsafe.NotFound:
        if qty <= 0:
            return None
        time.sleep(max(0, not_before - time.time()))
    terms = {"symbol": line.symbol, "side": line.side, "price": line.limit}
    return gateway.place(key, **terms, qty=qty, tif="ioc")


def trade(gateway, basket, name, slices, seconds):
    due = 0
    for number in range(1, slices + 1):
        placed = []
        for line in basket:
            behind = line.qty * number // slices - line.filled  # what earlier slices missed, too
            if order := place_once(gateway, f"{name}.{line.symbol}.{number}", line, behind, due):
                placed.append((line, order))
        for line, order in placed:
            # An order in doubt may have filled, so the next slice waits until it is settled.
            done = gateway.wait(order.key)
            print(done.key, done.status, done.filled_qty, done.reason or "", flush=True)
            line.filled += done.filled_qty
        # From the gateway's record, so that a restart does not send the late slices at once.
        due = max((order.created_at.timestamp() for _, order in placed), default=due) + seconds


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--name", required=True, help="use a new one for each basket")
    parser.add_argument("--slices", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=60, help="between slices")
    options = parser.parse_args()
    basket = read_basket(options.file)
    with fixsafe.Client.from_config("fixsafe.toml", retry_for=math.inf) as gateway:
        try:
            trade(gateway, basket, options.name, options.slices, options.seconds)
        except fixsafe.KeyConflict:
            sys.exit(f"{options.name} was used for another basket; give a new --name")
        except fixsafe.FixsafeError as refusal:  # such as a limit, or a halt
            sys.exit(f"{refusal}. Once that is mended, run the same command again")
    for line in basket:
        print(f"{line.symbol}: {line.filled} of {line.qty}")


if __name__ == "__main__":
    main()
