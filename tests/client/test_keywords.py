"""What a user's type checker makes of the keywords."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fixsafe

RIGHT = [
    'place("k", symbol="A", side="buy", qty=1, price="1.5", tif="gtc", max_age=0.5)',
    'place("k", symbol="A", side="sell", qty=Decimal(1), type="market", account=None)',
    'place("k", **order)',
    'place("k", symbol="A", side="buy", qty=1, tags={100: "X"}, instrument={"strike": 5})',
    'place("k", symbol="A", side="buy", qty=1, tags={"100": "X"}, instrument=Instrument())',
    'place("k", symbol="A", side="buy", qty=1, tags=[(453, 1), [448, "DESK"]])',
    'place_many([{**order, "key": "k"}])',
    'place("k", symbol="A", side="sell_short_exempt", qty=1, type="peg_mid", tif="gtx")',
    'replace("k", key="r", price="2", display_qty=5, tags={100: "X"})',
    'resolve("k", status="filled", note="the desk", avg_price=1.5)',
]
WRONG = {
    'place("k", symbl="A", side="buy", qty=1)': 'keyword argument "symbl"',
    'place("k", symbol="A", side=1, qty=1)': 'Argument "side"',
    'place("k", symbol="A", side="buy")': 'Missing named argument "qty"',
    'place("k", symbol="A", side="buy", qty=1, instrument={"strik": 5})': '"instrument"',
    'replace("k", key="r", pricee="2")': 'keyword argument "pricee"',
    'replace("k", price="2")': 'Missing named argument "key"',
    'resolve("k", status="fileld", note="x")': "Literal['fileld']",
    'cancel_all(symbl="A")': 'keyword argument "symbl"',
    'set_seq("broker", nextin=1)': 'keyword argument "nextin"',
}


def test_mypy_takes_the_right_keywords_and_refuses_the_wrong(tmp_path):
    lines, expected = ["from decimal import Decimal", "from fixsafe import *"], {}
    for kind, wait in (("Client", ""), ("AsyncClient", "await "), ("Gateway", "await ")):
        lines.append(f"async def use_{kind}(gateway: {kind}, order: OrderFields) -> None:")
        lines += (f"    {wait}gateway.{call}" for call in RIGHT)
        for call, complaint in WRONG.items():
            lines.append(f"    {wait}gateway.{call}")
            expected[len(lines)] = complaint
    (tmp_path / "program.py").write_text("\n".join(lines))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"],
        cwd=Path(fixsafe.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"program\.py:(\d+): error: (.*)", done.stdout)
    assert {int(line) for line, _ in errors} == expected.keys(), done.stdout + done.stderr
    for number, complaint in expected.items():
        assert any(int(line) == number and complaint in text for line, text in errors), number


@pytest.mark.parametrize(
    ("keywords", "body"),
    [
        ("OrderFields", "NewOrder"),
        ("InstrumentFields", "Instrument"),
        ("ReplaceFields", "Amendment"),
        ("ResolveFields", "Resolution"),
    ],
)
async def test_the_keywords_are_the_fields_of_the_api(stack, keywords, body):
    schema = (await stack.http.get("/openapi.json")).json()["components"]["schemas"][body]
    typed = getattr(fixsafe, keywords)
    assert typed.__annotations__.keys() == schema["properties"].keys()
    assert typed.__required_keys__ == set(schema["required"])
