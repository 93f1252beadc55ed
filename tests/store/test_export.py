import csv
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from fixsafe.cli._options import moment
from fixsafe.store.admin.export import as_csv
from tests.store.conftest import run

UUID = "3f2c1a9e-7b1d-4c55-9e0a-12d4c6a8b7f0"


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
        *(
            (text, f"'{text}")
            for text in ("-123", "123456789012", "1-2", "1.10", "1-MAR-30", "TRUE")
        ),
        *((text, f"'{text}") for text in ("1.5e-3", "2030-01-31T10:00:00Z", "1 Mar 30 9 AM")),
        *((text, text) for text in ("0", "7203", "12345678901", "0000e0d5.6578.01.01", UUID)),
        ("1a2b;=1", "'1a2b;'=1"),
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
    assert list(csv.reader(as_csv([{"id": value, "next": None}]).splitlines())) == [[cell, ""]]


def test_a_period_has_its_start_and_not_its_end(traded):
    for kind, column in (("orders", "created_at"), ("fills", "at")):
        rows = table(f"store export {kind}")
        for at in {row[column] for row in rows}:
            assert table(f"store export {kind} --since {at}") == [
                r for r in rows if r[column] >= at
            ]
            assert table(f"store export {kind} --until {at}") == [r for r in rows if r[column] < at]
    day = "store export orders --since 2030-03-05 --until 2030-03-06"
    assert len(table(day)) == 11
    far_east = run(f"{day} --zone Pacific/Kiritimati")  # where that day ends at 10:00 UTC
    assert far_east.stdout.startswith("key,") and len(far_east.stdout.splitlines()) == 1
    assert "up to but not including 2030-03-05T10:00:00.000Z" in far_east.stderr


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--since 2030-03-05 --until 2030-03-05", "for one day give the next"),
        ("--until 01/02/2030", "--until: use 90s"),
        ("--zone Mars", "America/New_York"),
    ],
)
def test_a_wrong_period_is_refused(traded, options, advice):
    result = run(f"store export fills {options}", 2)
    assert advice in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("utc", "texts"),
    [
        ("2030-01-05 05:00", ["2030-01-05", "20300105", "2030/1/5", "2030-1-5", "5.1.2030"]),
        ("2030-01-05 05:00", ["5 Jan 2030", "January 5, 2030", "05-JAN-2030", " 2030-01-05 12am"]),
        ("2030-01-05 14:30", ["2030-01-05 9:30", "20300105-09:30:00", "Jan 5, 2030, 9:30 AM"]),
        ("2030-01-05 14:30", ["2030-01-05t14:30z", "2030-01-05 2:30pm UTC", "20300105T143000Z"]),
        ("2030-01-05 14:30", ["2030-01-05T15:30:00.000+01:00", "2030-01-05 09:30 -0500"]),
        ("2030-07-05 13:30", ["2030-07-05 09:30"]),
    ],
)
def test_times_as_people_type_them(utc, texts):
    for text in texts:
        assert moment(text, ZoneInfo("America/New_York")) == datetime.fromisoformat(f"{utc}Z"), text
    assert moment("Yesterday") + timedelta(1) <= moment("today") <= datetime.now(UTC)


@pytest.mark.parametrize(
    "text",
    ["", "2030", "2030-01", "2030-02-30", "5/1/30", "2030-01-05 13:00 pm", "2030-01-05 9:30 EST"],
)
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ValueError, match="a date like"):
        moment(text)
