import asyncio
import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.stack import FILLING, RESTING
from tests.installed import PATIENCE

QUICK = {"ack_timeout": 1, "settle": 0.1}


async def scrape(stack):
    families = text_string_to_metric_families((await stack.http.get("/metrics")).text)
    return {
        " ".join(
            [one.name, *(text for name, text in one.labels.items() if name != "session")]
        ): one.value
        for family in families
        for one in family.samples
    }


async def recoveries(stack):
    prefix, samples = "fixsafe_recoveries_total ", (await scrape(stack)).items()
    return {name.removeprefix(prefix): n for name, n in samples if n and name.startswith(prefix)}


async def restart(stack, **settings):
    await stack.stop()
    stack.configure(**settings)
    await stack.start()


async def test_routine_orders(stack):
    await stack.gateway.place("a", **FILLING)
    await stack.gateway.place("b", **RESTING)
    await stack.gateway.wait("b", "ack")
    await stack.gateway.wait("a")
    await stack.gateway.halt()
    seen = await scrape(stack)
    assert (seen["fixsafe_session_state ready"], seen["fixsafe_session_state stopped"]) == (1, 0)
    assert seen["fixsafe_ack_seconds_count"] == 2 and seen["fixsafe_ack_seconds_sum"] > 0
    assert seen["fixsafe_commit_seconds_count"] >= 4
    assert seen["fixsafe_orders_unfinished"] == seen["fixsafe_halted"] == 1
    assert await recoveries(stack) == {}


@pytest.mark.parametrize(
    ("fault", "resend", "outcome"),
    [
        ("reply-lost", True, "found"),
        ("never-arrived", True, "resent"),
        ("never-arrived", False, "not_placed"),
    ],
)
@pytest.mark.parametrize("on", ["D", "G"])
async def test_a_recovery_counts_once(stack, fault, resend, outcome, on):
    await restart(stack, recovery=QUICK | {"resend": resend}, venue={"sequence_proof": True})
    stack.venue.faults.arm(fault, on=on)
    await stack.gateway.place("k", **RESTING)
    await stack.gateway.wait("k", "ack")
    if on == "G":
        await stack.gateway.replace("k", key="r", price="98")
        await stack.gateway.wait("k", "ack")
    assert await recoveries(stack) == {outcome: 1}
    assert (await scrape(stack))["fixsafe_orders_in_doubt"] == 0


async def test_a_doubt_keeps_its_age_across_a_restart_until_it_is_resolved(stack):
    await restart(stack, recovery={"ack_timeout": 0.2, "settle": 0.1}, venue={"lookup": "none"})
    stack.venue.faults.arm("no-reply")
    await stack.gateway.place("k", **RESTING)
    async with asyncio.timeout(PATIENCE):
        while await recoveries(stack) != {"left_in_doubt": 1}:
            await asyncio.sleep(0.05)
    age = (await scrape(stack))["fixsafe_oldest_in_doubt_seconds"]
    since = (await stack.http.get("/v1/doubts")).json()["doubts"][0]["since"]
    await stack.stop()
    await stack.start()
    seen = await scrape(stack)
    assert seen["fixsafe_orders_in_doubt"] == 1
    assert seen["fixsafe_oldest_in_doubt_seconds"] > age > 0
    assert (await stack.http.get("/v1/doubts")).json()["doubts"][0]["since"] == since
    await stack.gateway.resolve("k", status="canceled", note="asked")
    assert await recoveries(stack) == {"resolved": 1}
    assert (await scrape(stack))["fixsafe_oldest_in_doubt_seconds"] == 0


async def test_the_rules_and_the_manual_name_real_metrics(stack):
    root, text = Path(__file__).parents[2], (await stack.http.get("/metrics")).text
    served = set(re.findall(r"# TYPE (fixsafe_\w+)", text))

    def named(path):
        names = re.findall(r"fixsafe_\w+", (root / path).read_text())
        return {name.removesuffix("_bucket") for name in names}

    documented = named("docs/operations.md")
    assert named("config/prometheus-rules.yml") <= documented
    assert served == {name for name in documented if "_cluster_" not in name}
