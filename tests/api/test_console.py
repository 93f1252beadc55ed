import asyncio

from click.testing import CliRunner
from playwright.async_api import expect

from fixsafe.cli import main
from tests.api.stack import FILLING, RESTING
from tests.browser import browser, page  # noqa: F401
from tests.installed import PATIENCE

# ruff: noqa: F811

expect.set_options(timeout=PATIENCE * 1000)
ROWS = "#blotter tbody tr"


async def sign_in(page, stack):
    link = CliRunner().invoke(main, ["console", "--config", str(stack.config.path)]).stdout
    await page.goto(link.strip())
    await expect(page.locator("#link")).to_have_text("live")


async def press(place, name):
    await place.get_by_role("button", name=name, exact=True).click()


async def test_a_night_on_the_desk(page, stack):
    await stack.doubt("lost")
    await sign_in(page, stack)
    gateway, ask = stack.gateway, page.locator("#ask")
    await expect(page.locator("#doubts")).to_contain_text("no answer came within 0.2 s")
    await expect(page.locator("#positions")).to_contain_text("+100")
    await press(page.locator("#doubts"), "Resolve")
    await ask.get_by_label("The order is").select_option("filled")
    await ask.get_by_label("How you know").fill("Desk confirmed")
    await ask.get_by_label("Filled quantity").fill("101")
    await press(ask, "Record the verdict")
    await expect(ask.get_by_role("alert")).to_contain_text("filled_qty")
    await ask.get_by_label("Filled quantity").fill("")
    await press(ask, "Record the verdict")
    await expect(page.locator("#doubts")).to_be_hidden()
    assert (await gateway.get("lost")).status == "filled"

    await gateway.place("resting", **RESTING)
    await press(page.locator(ROWS, has_text="resting"), "Cancel")
    await press(ask, "Go back")
    assert (await gateway.wait("resting", "ack")).status == "open"
    await press(page.locator(ROWS, has_text="resting"), "Cancel")
    await press(ask, "Cancel the order")
    await expect(page.locator(ROWS).first).to_contain_text("canceled")

    await press(page, "Halt")
    assert not (await gateway.halt_state()).halted
    await ask.get_by_label("Reason").fill("bad feed")
    await press(ask, "Halt trading")
    await expect(page.locator("#halted")).to_contain_text("bad feed")
    await press(page, "Resume")
    await press(ask, "Resume trading")
    await expect(page.locator("#halted")).to_be_hidden()

    await stack.stop()
    await expect(page.locator("#lost")).to_contain_text("Lost the gateway")
    await stack.start()
    await expect(page.locator("#lost")).to_be_hidden()
    assert all(url.startswith(stack.config.api.url) for url in page.requested)
    assert not any(stack.token in url for url in [page.url, *page.requested])
    assert await page.context.cookies() == []
    page.problems[:] = [text for text in page.problems if "Failed to load resource" not in text]


async def test_signing_in_searching_paging_and_text_that_stays_text(page, stack):
    evil = "<img src=x onerror=alert(1)>"
    await stack.gateway.place("odd", **FILLING | {"symbol": evil})
    await stack.gateway.wait("odd")
    await page.goto(stack.config.api.url)
    await page.get_by_label("Token").fill("wrong")
    await press(page, "Sign in")
    await expect(page.locator("#sign-in-problem")).to_contain_text("refused")
    assert "401" in page.problems.pop()
    await page.get_by_label("Token").fill(f" {stack.token} ")
    await press(page, "Sign in")
    await expect(page.locator(ROWS)).to_have_count(1)

    before = len(page.requested)
    await asyncio.gather(*(stack.gateway.place(f"k{number}", **RESTING) for number in range(200)))
    await expect(page.locator(ROWS).first).to_contain_text("k199")
    assert len(page.requested) - before < 100  # for 400 events and more
    await press(page, "Older")
    await expect(page.locator(ROWS).first).to_contain_text("k149")
    await page.get_by_label("Search orders").fill("<IMG")
    await expect(page.locator(ROWS)).to_have_count(1)
    await press(page, "odd")
    await page.locator("#order summary").first.click()
    await expect(page.locator("#order .timeline-fields")).to_contain_text(evil)
    assert await page.locator("main img, dialog img").count() == 0


async def test_the_page_holds_no_data_and_cannot_be_framed(stack):
    answer = await stack.http.get("/", headers={"Authorization": ""})
    policy = answer.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert stack.token not in answer.text and "broker" not in answer.text
