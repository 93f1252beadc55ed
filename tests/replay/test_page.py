from playwright.async_api import expect

from fixsafe.replay import page as limits
from tests.browser import browser, page  # noqa: F401
from tests.replay.logs import SAMPLE, Log, fixsafe

# ruff: noqa: F811


async def show(page, folder, data):
    path = folder / "page.html"
    assert fixsafe("replay", "--html", path, stdin=data).exit_code == 0
    await page.goto(path.as_uri())
    return path.as_uri()


async def test_from_the_verdict_to_a_field(page, tmp_path):
    url = await show(page, tmp_path, SAMPLE.read_bytes())
    await expect(page.locator("h1")).to_have_text("1 order placed twice.")
    await expect(page.locator(".finding[open] .timeline-step")).to_have_count(4)
    await page.get_by_label("Search orders").fill("v-73")
    await expect(page.locator(".order")).to_have_count(1)
    await page.get_by_role("button", name="1002").press("Enter")
    steps = page.locator(".story .timeline-step")
    await expect(steps).to_have_count(5)
    await steps.first.locator("summary").click()
    await expect(steps.first.locator("tr", has_text="OrdType")).to_contain_text("LIMIT")
    assert page.requested == [url]


async def test_text_from_a_log_stays_text(page, tmp_path):
    evil = "</script></title><img src=x onerror=document.write(1)><!--{{7*7}}"
    log = Log()
    log.new(evil, f"55={evil}")
    log.report(evil, evil, f"150=8|39=8|58={evil}")
    log.they(f"3|49={evil}|58={evil}")
    url = await show(page, tmp_path, log.lines())
    await page.locator(".order button").click()
    for summary in await page.locator("summary").all():
        await summary.click()
    await expect(page.locator(".order button")).to_have_text(evil)
    await expect(page.locator(".story .timeline-fields").last).to_contain_text(evil)
    assert (await page.locator("img").count(), page.requested) == (0, [url])


async def test_a_field_cannot_reverse_the_text_around_it(page, tmp_path):
    log = Log()
    log.new("é\u202e")
    log.wait(30)
    await show(page, tmp_path, log.lines())
    await expect(page.locator(".finding .message")).to_contain_text("é[U+202E] has no report")
    await expect(page.locator(".order button")).to_have_text("é[U+202E]")


async def test_the_policy_refuses_any_other_script(page, tmp_path):
    url = await show(page, tmp_path, SAMPLE.read_bytes())
    path = tmp_path / "page.html"
    path.write_text(path.read_text().replace("</body>", "<script>window.ran = 1</script>"))
    await page.goto(url)
    assert await page.evaluate("window.ran") is None
    assert "Content Security Policy" in page.problems.pop()


async def test_a_big_log_shows_its_worst_orders_and_says_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ORDERS_MAX", 150)
    log = Log()
    for number in range(200):
        log.new(f"N{number}")
        log.ack(f"N{number}", f"V{number}")
    log.new("LOST")
    log.wait(30)
    await show(page, tmp_path, log.lines())
    await expect(page.locator("#orders > .limit")).to_contain_text("150 of 201 orders")
    await expect(page.locator(".order").first).to_contain_text("LOST")
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator(".order")).to_have_count(150)
