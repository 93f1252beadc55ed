"""`fixsafe sim --venue`."""

import asyncio
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import fixsafe
from fixsafe.cli.sim import sim


@pytest.mark.parametrize(
    "options",
    [
        "--venue kraken-spot --lookup-port 0 --password AAAA --username me --reading tier=pro",
        "--venue binance-spot --lookup-port 0 --lookup-username mine --no-rate-limits",
        "--venue coinbase-exchange --username my-key --passphrase 'my phrase'",
        "--venue kraken-derivatives",
        "--venue gemini",
    ],
)
async def test_the_printed_configuration_trades(options, tmp_path, monkeypatch):
    if "--lookup-port" in options:
        pytest.importorskip("ccxt")
    command = [Path(sys.executable).with_name("fixsafe"), "sim", "--port", "0"]
    process = await asyncio.create_subprocess_exec(*command, *shlex.split(options), stdout=-1)
    try:
        welcome = (await process.stdout.readuntil(b"fixsafe run")).decode()
        head, rest = welcome.split("fixsafe.toml:")
        table, exports = rest.split("Then run:")
        for assignment in shlex.split(exports)[1:-2:2]:
            monkeypatch.setenv(*assignment.split("=", 1))
        (tmp_path / "fixsafe.toml").write_text(table)
        symbol = head.split("To trade ")[1].split()[0]
        async with fixsafe.Gateway.open(tmp_path / "fixsafe.toml") as gateway:
            await gateway.place("first", symbol=symbol, side="buy", qty="1", price="101")
            order = await gateway.wait("first")
    finally:
        process.terminate()
        output = (await process.communicate())[0].decode()
    assert order.status == "filled", output
    assert "Orders in the book: 1" in output and "Malformed" not in output, output


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--venue kraken", "kraken-spot, kraken-derivatives"),
        ("--venue gemini --lookup all", "--reading"),
        ("--venue gemini --reading colour=red", "has these: unique"),
        ("--venue gemini --reading unique=day", "never, open"),
        ("--venue gemini --lookup-port 0", "only kraken-spot and binance-spot"),
        ("--venue kraken-spot --password %", "base64"),
        ("--venue kraken-spot --lookup-username me", "needs a --lookup-port"),
        ("--venue kraken-spot --rest okx", "Leave it out with --rest"),
        ("--username me", "needs a --venue"),
        ("--drop-copy-ae", "needs a --drop-copy-port"),
        ("--drop-copy-port 0 --rest okx", "Leave it out with --rest"),
        ("--drop-copy-port 0 --drop-copy-delay nan", "a plain number"),
        ("--fee-rate 0.1%", "such as 0.001"),
    ],
)
def test_a_wrong_call_names_the_next_step(options, advice):
    result = CliRunner().invoke(sim, options.split())
    assert (result.exit_code, advice in result.output) == (2, True), result.output
