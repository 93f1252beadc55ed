import asyncio
import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.api.stack import FILLING, RESTING
from tests.installed import COMMAND, Installation, eventually

BUY = "--symbol AAPL --side buy --qty 100"
HOSTILE = "[red]no\x1b[2J\r\nfunds\x9b"


@pytest.fixture
def outside(stack, tmp_path):
    """Runs the installed command beside the gateway of `stack`."""
    (tmp_path / "elsewhere").mkdir()
    site = Installation(tmp_path / "elsewhere")
    site.env["FIXSAFE_CONFIG"] = str(stack.config.path)
    return lambda line: asyncio.to_thread(site.run, *line.split())


async def test_new_is_safe_to_repeat(stack, cli):
    first = await cli(f"order new k {BUY} --price 101 --wait done")
    again = await cli(f"order new k {BUY} --price 101 --json")
    other = await cli(f"order new k {BUY} --price 102")
    assert (first.exit_code, again.exit_code, other.exit_code) == (0, 0, 2)
    assert "k: buy 100 AAPL, limit 101" in first.stdout and "100 of 100" in first.stdout
    assert json.loads(again.stdout) == (await stack.http.get("/v1/orders/k")).json()
    assert "placed before" in again.stderr
    assert len(stack.venue.orders) == 1


async def test_a_profiles_own_names_and_a_replace_of_tags(stack, cli):
    own = "--symbol AAPL --side sell_short_exempt --qty 100 --type peg_mid --price 101 --tif gtx"
    placed = await cli(f"order new k {own} --wait ack")
    assert "k: sell_short_exempt 100 AAPL, peg_mid, limit 101, gtx" in placed.stdout
    changed = await cli("order replace k --key r --display-qty 5 --tag 211=0.01 --wait ack --json")
    order = json.loads(changed.stdout)
    assert (order["display_qty"], order["tags"]) == ("5", [[211, "0.01"]])
    typo = await cli(f"order new other {BUY} --price 101 --tif gtz")
    assert typo.exit_code == 2 and "cls, gtx" in typo.stderr
    assert [one.terms.exec_inst for one in stack.venue.orders] == ["M"]


async def test_new_takes_every_field(cli):
    result = await cli(
        f"order new k {BUY} --type stop_limit --price 99 --stop-price 98 --tif gtd --json "
        "--expire-time 2099-01-31T21:00:00Z --session broker --account A1 --post-only "
        "--display-qty 10 --max-age 5 --tag 100=XNAS --tag 58=a=b --security-id US0378331005 "
        "--security-id-source 4 --security-type OPT --exchange XCBO --currency USD "
        "--expiry 209901 --strike 187.5 --put-or-call put"
    )
    order = json.loads(result.stdout)
    assert order["tags"] == [[100, "XNAS"], [58, "a=b"]]
    assert len(order["instrument"]) == 8
    assert (order["post_only"], order["display_qty"], order["max_age"]) == (True, "10", 5)


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        (f"order new {BUY} --price 99", 2, "KEY"),
        (f"order new k {BUY}", 2, "price"),
        (f"order new k {BUY} --price 1,000", 2, "price"),
        (f"order new k {BUY} --price 99 --tag 100", 2, "TAG=VALUE"),
        (f"order new k {BUY} --price 99 --wait ack --timeout nan", 2, "seconds"),
        ("order cancel missing", 1, "missing"),
    ],
)
async def test_a_mistake_is_named(stack, cli, line, status, said):
    result = await cli(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert said in result.stderr
    assert await stack.gateway.orders() == []


async def test_negative_results_exit_with_1(stack, cli):
    stack.venue.refuse_next()
    assert (await cli(f"order new refused {BUY} --price 99 --wait ack")).exit_code == 1
    waited = await cli(f"order new k {BUY} --price 99 --wait done --timeout 0.1")
    assert (waited.exit_code, waited.stdout[:2]) == (1, "k:")
    assert (await cli("order replace k --key r2 --price 97 --wait ack")).exit_code == 0
    assert (await cli("order cancel k --wait ack")).exit_code == 0
    await cli(f"order new filled {BUY} --price 101 --wait done")
    assert (await cli("order cancel filled --wait ack")).exit_code == 1


async def test_a_replace_that_loses_to_a_fill_exits_with_1(stack, cli):
    await cli(f"order new k {BUY} --price 99 --wait ack")
    stack.venue.faults.arm("late", on="G", delay=60)
    await stack.gateway.replace("k", key="r", price=98)
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 100)
    result = await cli("order replace k --key r --price 98 --wait ack")
    assert result.exit_code == 1 and "not made" in result.stderr


async def test_reports_on_other_peoples_orders_are_listed(stack, outside):
    await stack.gateway.place("k", **RESTING)
    order = await stack.gateway.wait("k", "ack")
    await stack.stop()
    shutil.rmtree(stack.config.data_dir)
    stack.configure(reset_on_logon=True)
    await stack.start()
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 100)
    foreign = await anext(
        event async for event in stack.gateway.events() if event.type == "foreign"
    )
    assert (await stack.http.get("/v1/foreign")).json()["events"][0]["id"] == foreign.id
    assert order.cl_ord_id in (await outside("order list --foreign --session broker")).stdout


async def test_show_finds_an_order_by_any_name_with_the_gateway_up_or_down(stack, outside):
    key = "k" * 128
    await stack.gateway.place(key, **FILLING)
    order, steps = await stack.gateway.wait(key), await stack.gateway.story(key)
    story = (await outside(f"order show {key}")).stdout
    for part in (order.cl_ord_id, order.fills[0].exec_id, *(step.text for step in steps)):
        assert part in story
    await stack.stop()
    assert (await outside(f"order show {order.cl_ord_id}")).stdout == story
    shown = json.loads((await outside(f"order show {order.order_id} --json")).stdout)
    assert (shown["key"], len(shown["story"])) == (key, len(steps))
    assert f"\n{key}  broker" in (await outside("order list --status filled")).stdout
    assert json.loads((await outside("order list --status open --json")).stdout) == {"orders": []}
    assert json.loads((await outside("order list --foreign --json")).stdout) == {"events": []}
    assert (await outside("positions")).stdout.splitlines()[1].split()[2:4] == ["AAPL", "100"]
    assert (await outside("order show missing")).returncode == 1
    assert (await outside("order list --status lost")).returncode == 2


async def test_show_gives_the_next_step_for_an_order_in_doubt(stack, outside, cli):
    await stack.doubt("k")
    story = (await outside("order show k")).stdout
    assert "in_doubt" in story and "reason" in story
    command = story.splitlines()[-1].replace("STATUS", "not_placed").replace("fixsafe", "")
    assert (await cli(command)).exit_code == 0
    assert (await stack.gateway.get("k")).status == "not_placed"


async def test_a_venues_text_stays_text(stack, outside):
    stack.venue.refuse_next(HOSTILE)
    await stack.gateway.place("k", **RESTING)
    await stack.gateway.wait("k")
    for line in ("order show k", "log", "log --raw", "log --json", "order show k --json"):
        printed = (await outside(line)).stdout
        assert "[red]no\\" in printed
        assert printed.replace("\n", "").replace("\x01", "").isprintable()
        assert "\nfunds" not in printed


async def test_log_filters(stack, outside):
    for key in "ab":
        await stack.gateway.place(key, **FILLING)
    order = await stack.gateway.wait("b")
    lines = (await outside(f"log --order {order.order_id} --since 10m")).stdout.splitlines()
    assert "broker out 8=FIX.4.4|" in lines[0] and "|35=D|" in lines[0]
    assert all(f"|11={order.cl_ord_id}|" in line for line in lines)
    assert "\x0135=A\x01" in (await outside("log --raw --since 2020-01-31")).stdout
    assert (await outside("log --since 2099-01-31T14:30:00+02:00")).stdout == ""
    assert "it has broker" in (await outside("log --session brokr")).stderr
    for since in ("recently", "9" * 30 + "d"):
        assert (await outside(f"log --since {since}")).returncode == 2


def test_log_follows_without_repeats_and_minds_no_closed_pipe(site):
    site.start_sim()
    site.start(ready=True)
    follower = site.spawn("log", "--follow", output="followed")
    eventually(lambda: "|35=A|" in site.read("followed"))
    site.client().place("k", **FILLING)
    assert site.stop() == 0
    everything = site.run("log").stdout
    eventually(lambda: site.read("followed") == everything)
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 0

    reading, writing = os.pipe()
    os.close(reading)
    for command in (["log"], ["order", "list"], ["order", "show", "k"]):
        done = subprocess.run(
            [COMMAND, *command], cwd=site.folder, stdout=writing, stderr=subprocess.PIPE
        )
        assert done.stderr == b""
    os.close(writing)
