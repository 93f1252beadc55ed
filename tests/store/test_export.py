import csv
import json
from decimal import Decimal

import pytest

from fixsafe.store.admin.export import as_csv
from tests.store.conftest import run


def table(line):
    return list(csv.DictReader(run(line).stdout.splitlines()))


def test_every_order_once_across_pages(traded, monkeypatch):
    monkeypatch.setattr("fixsafe.store.admin.export.PAGE_MAX", 4)
    listed = json.loads(run("order list --json").stdout)["orders"]
    lines = list(map(json.loads, run("store export --format jsonl").stdout.splitlines()))
    assert len(lines) == 11
    by_key = {order["key"]: order for order in listed}
    assert all(line.items() <= by_key[line["key"]].items() for line in lines)
    rows = table("store export orders")
    assert [row["key"] for row in rows] == [line["key"] for line in lines]
    assert rows[0]["cl_ord_id"] == "'" + lines[0]["cl_ord_id"]
    assert (rows[0]["avg_price"], rows[0]["created_at"]) == ("9.7", "2030-03-05T12:00:00.000000Z")


def test_fills_stand_as_after_busts_and_corrections(traded):
    rows = table("store export fills --session broker")
    assert [(row["key"], row["exec_id"], row["qty"], row["inferred"]) for row in rows] == [
        ("filled", "E1", "40", "false"),
        ("filled", "E2", "60", "false"),
        ("partially_filled", "E4", "25", "false"),
        ("resolved", "", "100", "true"),
    ]
    assert not run("store export --session other", 2).stdout


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-A1", "@SUM(A1)", " =1", "\uff1d1")),
        *((text, f"'{text}") for text in ("203003050432000001", "007", "1E5", "MAR1", "'x")),
        ("\t=1", "'\\t=1"),
        ("a\r\n=1\x1b[2J", "a\\r\\n=1\\x1b[2J"),
        ('a;=1;"@b', "a;'=1;'\"@b"),
        ('a,"b"', 'a,"b"'),
        ("MARA", "MARA"),
        ("Zürich", "Zürich"),
        (Decimal("-37.63"), "-37.63"),
        (Decimal("1E-8"), "0.00000001"),
    ],
)
def test_a_spreadsheet_takes_text_as_text_and_numbers_as_numbers(value, cell):
    assert list(csv.reader(as_csv([[value, None]]).splitlines())) == [[cell, ""]]
