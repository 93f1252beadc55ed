"""The console offers only what its token may do."""

from playwright.async_api import expect

from tests.api.test_confinement import MINE, THEIRS, desk, trade_and_doubt  # noqa: F401
from tests.api.test_console import CUT_TEXT, PHONE, ROWS, press
from tests.browser import browser, page  # noqa: F401

# ruff: noqa: F811

ACTIONS = "button:not(.key, .badge, .quiet):visible"


async def offered(page, desk, secret, name):
    await page.goto(f"{desk.config.api.url}/#token={secret}")
    await expect(page.locator("footer")).to_contain_text(f"Signed in as {name},")
    for part in ("#alerts article", "#doubts article", ROWS, "#halted summary"):
        await expect(page.locator(part).first).to_be_visible()
    return set(await page.locator(ACTIONS).all_inner_texts())


async def test_each_token_gets_its_own_orders_and_buttons(page, desk):
    await trade_and_doubt(desk, "THEIRS", THEIRS["by_label"])
    await trade_and_doubt(desk, "own", MINE)
    await desk.gateway.halt("Bad prices", session="broker")
    trading = {"Cancel", "Cancel all", "Halt"}
    administering = {"Resolve", "Dismiss", "Dismiss all", "Resume broker"}
    assert await offered(page, desk, desk.token, "the default token") == trading | administering
    await expect(page.locator("#sessions .badges")).to_have_text(["readyhalted", "ready"])
    await page.get_by_label("Label", exact=True).fill("mine")
    await expect(page.locator(f"{ROWS} .label")).to_have_text(["mine", "mine"])
    await page.get_by_label("Label", exact=True).fill("")
    await expect(page.locator(ROWS)).to_have_count(4)

    assert await offered(page, desk, "secret-of-watcher", "watcher") == set()
    assert await offered(page, desk, "secret-of-by_label", "by_label") == trading - {"Halt"}
    assert await offered(page, desk, "secret-of-by_both", "by_both") == trading
    await expect(page.locator("footer")).to_contain_text("session broker and the label mine alone")
    await press(page.locator("#blotter"), "own-lost")
    await expect(page.locator("#details")).to_contain_text("NewOrderSingle")
    assert "THEIRS" not in await page.content()
    await press(page, "Close")
    await page.get_by_label("Label", exact=True).fill("mi")
    await expect(page.locator("#blotter-note")).to_have_text("No order matches.")
    await page.get_by_label("Label", exact=True).fill("")
    await page.set_viewport_size(PHONE)

    await offered(page, desk, desk.token, "the default token")
    assert await page.evaluate(CUT_TEXT) == []
    await press(page, "Halt")
    await page.get_by_label("Only this session").select_option("far")
    await press(page, "Halt trading")
    await expect(page.locator("#halted summary")).to_have_count(2)
    await press(page, "Resume broker")
    await press(page, "Resume trading")
    await expect(page.locator("#halted summary")).to_contain_text(["Session far is halted"])
    assert [one.halted for one in await desk.gateway.sessions()] == [False, True]
