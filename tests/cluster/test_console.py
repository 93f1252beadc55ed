"""The console of real nodes, in Chromium."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.api.test_console import (
    ALERTS,
    CUT_TEXT,
    DESKTOP,
    PHONE,
    ROWS,
    forgive_failed_requests,
    press,
)
from tests.browser import browser, page  # noqa: F401
from tests.cluster.conftest import RESTING, TOKEN

# ruff: noqa: F811


async def stands_by(page, words):
    await expect(page.locator("#standby")).to_be_visible()
    await expect(page.locator("#standby")).to_contain_text(words)
    await expect(page).to_have_title("standby · fixsafe")
    await expect(page.locator("button:visible, .banner:visible, #link:visible")).to_have_count(0)
    assert await page.evaluate(CUT_TEXT) == []


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
async def test_it_follows_its_nodes_role(page, desk, screen):
    client = desk.start()
    client.place("before", **RESTING)
    await page.set_viewport_size(screen)
    await page.goto(f"{desk.b.url}/#token={TOKEN}")
    await stands_by(page, "journal is up to date")
    await expect(page.locator("#role")).to_have_text("standby, term 1")
    await expect(page.get_by_role("link")).to_have_attribute("href", f"{desk.a.url}/")

    client.halt("for lunch")
    desk.a.kill()
    await expect(page.locator("#role")).to_have_text("leader, term 2")
    await expect(page.locator(ROWS)).to_contain_text(["before"])
    await expect(page.locator("#standby")).to_be_hidden()
    for text, subject in (("it has taken over", "Cluster"), ("for lunch", "Trading")):
        await expect(page.locator(ALERTS, has_text=text).locator("strong")).to_have_text(subject)
    assert await page.evaluate(CUT_TEXT) == []

    desk.a.start()
    desk.a.follows(desk.b)
    await press(page, "before")
    await press(page.locator("#order"), "Cancel")
    client.handover()
    await stands_by(page, desk.a.url)
    await expect(page.locator(f"{ROWS}, {ALERTS}")).to_have_count(0)

    client.resume()
    client.place("meanwhile", **RESTING)
    desk.a.stop()
    await expect(page.locator(ROWS)).to_contain_text(["meanwhile", "before"])
    await expect(page.locator("#role")).to_have_text("leader, term 4")
    await expect(page.locator("#halt")).to_be_visible()

    desk.b.kill()
    await expect(page.locator("#link")).to_have_text("not live")
    await expect(page.locator("#role")).to_be_hidden()
    forgive_failed_requests(page)


async def test_an_action_that_fails_with_the_lease_stays_on_screen(page, make_desk, server):
    desk = make_desk(server.dsn())
    desk.a.start()
    await page.goto(f"{desk.a.url}/#token={TOKEN}")
    await press(page, "Halt")
    with server.paused():
        await press(page, "Halt trading")
        await expect(page.locator("#role")).to_have_text("standby, term 1")
        await asyncio.sleep(1)  # two more polls
        await expect(page.locator("#ask .problem")).to_be_visible()
        await expect(page.locator("#ask button:visible")).to_have_text(["Go back"])
        await press(page, "Go back")
        await stands_by(page, "nothing is sent, not even a cancel")
    await expect(page.locator("#link")).to_have_text("live")
    forgive_failed_requests(page)
