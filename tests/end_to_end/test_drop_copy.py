"""A session and its drop copy against the simulator, over sockets."""

import asyncio
import shlex
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest

import fixsafe
from fixsafe.sim import VENUES, Rules, Server, Venue, venue_rules
from fixsafe.sim.banner import fix_banner
from tests.end_to_end.venues import FILLING, RESTING
from tests.installed import PATIENCE, eventually, free_port

RATE = Decimal("0.002")
FORMS = [
    {},
    {"own_exec_ids": True},
    {"trade_capture": True},
    {"trade_capture": True, "own_exec_ids": True},
]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not await condition():
            await asyncio.sleep(0.02)


class Desk:
    def __init__(self, server, copy_server, gateway):
        self.server, self.copy_server, self.gateway = server, copy_server, gateway
        self.venue, self.copy = server.venue, copy_server.venue

    async def reach(self, **wanted):
        async def reached():
            states = {one.name: one.state == "ready" for one in await self.gateway.sessions()}
            return wanted.items() <= states.items()

        await until(reached)

    async def hear_all(self, copies):
        """A Heartbeat comes after all that was sent before it."""

        async def copied():
            return sum(one.message.type in ("8", "AE") for one in self.copy.sent) >= copies

        await until(copied)
        for name in ("sim", "copy"):
            await self.gateway.test_request(name)


@pytest.fixture
def open_desk(tmp_path, monkeypatch):
    @asynccontextmanager
    async def open_desk(rules, reconnect=0.05, **form):
        venue = Venue(rules)
        async with Server(venue) as server, Server(venue.drop_copy(**form)) as copy_server:
            banner = "\n".join(fix_banner(rules, "127.0.0.1", server.port, None, copy_server.port))
            tables, exports = banner.split("fixsafe.toml:")[1].split("Then run:")
            for assignment in shlex.split(exports)[1:-2:2]:
                monkeypatch.setenv(*assignment.split("=", 1))
            tables = tables.replace("[sessions.sim]", f"[sessions.sim]\nreconnect = {reconnect}")
            (tmp_path / "fixsafe.toml").write_text(tables)
            async with fixsafe.Gateway.open(tmp_path / "fixsafe.toml") as gateway:
                desk = Desk(server, copy_server, gateway)
                await desk.reach(sim=True, copy=True)
                yield desk
        assert venue.violations == desk.copy.violations == []

    return open_desk


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("lags", [False, True])
async def test_equal_fills_a_correction_and_a_bust_each_count_once(open_desk, form, lags):
    async with open_desk(Rules(fee_rate=RATE), delay=0.2 * lags, **form) as desk:
        await desk.gateway.place("k", **RESTING)
        await desk.gateway.wait("k", until="ack")
        (theirs,) = desk.venue.orders
        for _ in range(3):
            desk.server.do(desk.venue.fill, theirs, 20)
        if not lags:
            await desk.hear_all(copies=4)
        desk.server.do(desk.venue.correct, theirs, 10, 98, 0)
        desk.server.do(desk.venue.bust, theirs, 1)
        await desk.hear_all(copies=6)
        order, (position,) = await desk.gateway.get("k"), await desk.gateway.positions()
        assert (order.status, order.filled_qty, position.net_qty) == ("partially_filled", 30, 30)
        assert [(fee.amount, fee.currency) for fee in position.fees] == [(Decimal("2.96"), "USD")]
        alerts = [step.text for step in await desk.gateway.story("k") if step.level == "alert"]
        assert [text.partition(" revised")[0] for text in alerts] == ["a correction", "a bust"]
        copied = desk.copy.sent[-2].message
        assert copied.type == ("AE" if "trade_capture" in form else "8")
        exec_ids = {one.message.get(17) for one in desk.venue.sent}
        assert ((copied.get(17) or copied.get(571)) in exec_ids) != ("own_exec_ids" in form)


@pytest.mark.parametrize("form", FORMS, ids=str)
async def test_the_drop_copy_settles_an_order_whose_link_was_cut(open_desk, form):
    async with open_desk(Rules(lookup="none"), reconnect=600, delay=0.3, **form) as desk:
        desk.venue.faults.arm("reply-lost")
        await desk.gateway.place("k", **FILLING)

        async def is_filled():
            return (await desk.gateway.get("k")).status == "filled"

        await until(is_filled)
        await desk.reach(sim=False)
        await desk.gateway.logon("sim")  # the session's own reports are now resent
        await desk.reach(sim=True)
        await desk.hear_all(copies=2)
        order, (position,) = await desk.gateway.get("k"), await desk.gateway.positions()
        (theirs,) = desk.venue.orders
        assert [(fill.exec_id, fill.qty) for fill in order.fills] == [
            (theirs.fills[0].exec_id, 100)
        ]
        assert (position.net_qty, position.in_doubt_qty) == (100, 0)


async def test_the_drop_copys_link_going_down_puts_nothing_in_doubt(open_desk):
    async with open_desk(Rules(lookup="none")) as desk:
        await desk.gateway.place("k", **RESTING)
        await desk.gateway.wait("k", until="ack")
        await desk.hear_all(copies=1)
        steps = await desk.gateway.story("k")
        desk.copy_server.do(desk.copy.drop)
        await desk.reach(copy=False)
        assert await desk.gateway.story("k") == steps
        await desk.gateway.place("next", **FILLING)
        assert (await desk.gateway.wait("next")).status == "filled"
        await desk.reach(copy=True)
        await desk.hear_all(copies=3)
        assert await desk.gateway.story("k") == steps
        assert [one.net_qty for one in await desk.gateway.positions()] == [100]


@pytest.mark.parametrize("name", VENUES)
async def test_each_venue_takes_the_drop_copys_logon(open_desk, name):
    rules = venue_rules(name, fee_rate=RATE)
    async with open_desk(rules, trade_capture=name == "gemini") as desk:
        await desk.gateway.place("k", symbol=rules.symbol, side="buy", qty="2", price="101")
        await desk.gateway.wait("k")
        await desk.hear_all(copies=2 + rules.pending_reports)
        order, (position,) = await desk.gateway.get("k"), await desk.gateway.positions()
        assert [(fill.qty, fill.liquidity) for fill in order.fills] == [(2, "taker")]
        assert position.net_qty == Decimal("1.996" if name == "binance-spot" else 2)
        assert position.fees == order.fills[0].fees and not await desk.gateway.foreign()
        logon = desk.copy.received[0].message
        assert (logon.get(9406) == "Y") == (name in ("binance-spot", "coinbase-exchange"))
        assert (logon.get(8013), logon.get(9001), logon.get(8674, "1")) == (None, None, "1")
        assert desk.venue.received[0].message.get(9406) is None


def test_the_command_prints_a_drop_copy_that_works(site):
    options = "--drop-copy-ae", "--drop-copy-own-ids", "--drop-copy-delay", "0.2"
    site.start_sim("--drop-copy-port", free_port(), *options, "--fault", "no-reply")
    tables = site.read("sim.log").split("fixsafe.toml:")[1].split("Then run:")[0]
    site.config.write_text(f'[api]\nlisten = "127.0.0.1:{site.api_port}"\n{tables}')
    site.start()
    client = site.client()
    eventually(lambda: [one.state for one in client.sessions()] == ["ready", "ready"])
    client.place("k", **FILLING)
    order = client.wait("k")
    assert [(fill.qty, fill.inferred) for fill in order.fills] == [(100, False)]
    assert order.fills[0].exec_id.endswith(site.book()[0]["fills"][0]["exec_id"])
    assert len(site.book()) == 1 and order.fills[0].fees is None
