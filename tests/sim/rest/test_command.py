"""`fixsafe sim --rest`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from fixsafe.cli.sim import sim
from fixsafe.sim.rest import NAMES, RestVenue
from tests.sim.rest.harness import Trader, ccxt


def test_it_serves_a_mock_with_a_fault_and_keeps_the_book(tmp_path):
    book = tmp_path / "book.jsonl"
    command = [Path(sys.executable).with_name("fixsafe"), "sim", "--port", "0", "--book", book]
    command += ["--fault", "dressed", "--rest", "kraken-spot"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            t = Trader(RestVenue("kraken-spot"), process.stdout.readline().split()[-1])
            with pytest.raises(ccxt.ExchangeError, match="Deadline elapsed"):
                t.buy("101")
            t.buy("101")
            lines = [json.loads(line) for line in book.read_text().splitlines()]
        finally:
            process.terminate()
        output = process.stdout.read()
    assert [(line["chain"], line["state"]) for line in lines] == [([t.id()], "filled")] * 2
    assert f"export SIM_PASSWORD={t.venue.credentials['secret']}" in output
    assert "fault dressed" in output
    assert "Orders in the book: 2" in output
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--rest kraken", ", ".join(NAMES)),
        ("--rest okx --fault silent", "rate-limited"),
        ("--rest okx --lookup all", "--lookup is for the FIX venue"),
        ("--rest okx --fills parts", "cross, all or none"),
        ("--fault junk", "no-reply"),
    ],
)
def test_a_wrong_call_names_the_next_step(options, advice):
    result = CliRunner().invoke(sim, options.split())
    assert (result.exit_code, advice in result.output) == (2, True)
