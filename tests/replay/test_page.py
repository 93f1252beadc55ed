import pytest
from playwright.async_api import expect

from fixsafe.replay import page as limits
from tests.browser import browser, page  # noqa: F401
from tests.replay.logs import SAMPLE, Log, fixsafe
from tests.replay.test_findings import doubled_amid_fills, with_many_ids

# ruff: noqa: F811


async def show(page, folder, data):
    path = folder / "page.html"
    assert fixsafe("replay", "--html", path, stdin=data).exit_code == 0
    await page.goto(path.as_uri())
    return path.as_uri()


async def test_from_the_verdict_to_a_field(page, tmp_path):
    url = await show(page, tmp_path, SAMPLE.read_bytes())
    await expect(page.locator("h1")).to_have_text("1 order placed twice.")
    await expect(page.locator(".finding[open] .timeline-step")).to_have_count(5)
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
    for summary in await page.locator(".finding > summary, .story summary").all():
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


async def test_any_id_finds_its_order_and_exact_matches_come_first(page, tmp_path):
    await show(page, tmp_path, with_many_ids())
    for wanted, names in (("v-rej", ["BAD"]), ("SECOND", ["X"]), ("Z", ["Z", "X"])):
        await page.get_by_label("Search orders").fill(wanted)
        await expect(page.locator(".order button")).to_have_text(names)


async def test_a_long_timeline_keeps_its_proof_and_marks_each_cut(page, tmp_path):
    await show(page, tmp_path, doubled_amid_fills())
    await expect(page.locator(".finding[open] .limit")).to_contain_text("280 messages left out")
    await page.get_by_role("link", name="Order X").first.click()
    await expect(page.locator(".story strong", has_text="NewOrderSingle")).to_have_count(2)
    cuts = [int(text.split()[0]) for text in await page.locator(".story .limit").all_inner_texts()]
    assert len(cuts) == 2 and sum(cuts) + await page.locator(".story details").count() == 304


def many_doubles(count, fills=1, name="N"):
    log = Log()
    for number in range(count):
        log.new(f"{name}{number}", f"38={fills}")
        for order_id in (f"A{number}", f"B{number}"):
            for total in range(1, fills + 1):
                log.fill(f"{name}{number}", order_id, 1, total, f"39={1 + (total == fills)}")
    return log.lines()


async def test_by_keyboard_from_the_search_to_a_findings_order(page, tmp_path):
    await show(page, tmp_path, many_doubles(400))
    await page.get_by_role("button", name="Show all 400 findings").press("Enter")
    await page.locator(".finding").last.scroll_into_view_if_needed()
    await expect(page.get_by_label("Search orders")).to_be_in_viewport()
    await page.reload()
    await page.keyboard.press("Tab")
    await page.keyboard.type("B399")
    await expect(page.get_by_role("status")).to_contain_text("1 finding and 1 order")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("link", name="Order N399")).to_be_visible()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="N399")).to_be_focused()
    await expect(page.locator(".story")).to_be_in_viewport()


async def test_the_page_keeps_to_its_size_and_says_what_it_lacks(page, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES_MAX", 180_000)
    await show(page, tmp_path, many_doubles(40, fills=20))
    assert (tmp_path / "page.html").stat().st_size < 220_000
    await expect(page.locator(".finding")).to_have_count(40)
    await page.locator(".order button").last.click()
    await expect(page.locator(".story .limit")).to_contain_text("41 messages left out")


# The narrowest is a phone, and 703 and 725 px are A4 and Letter within the page's margins.
@pytest.mark.parametrize(
    ("media", "width"),
    [("screen", 390), ("screen", 900), ("screen", 1280), ("print", 703), ("print", 725)],
)
async def test_nothing_is_wider_than_the_screen_or_the_paper(page, tmp_path, media, width):
    await page.set_viewport_size({"width": width, "height": 800})
    await show(page, tmp_path, SAMPLE.read_bytes() + many_doubles(1, name="0f8fad5b" * 8))
    for button in await page.locator(".order button").all():
        await button.click()
    await page.locator(".story summary").first.click()
    await expect(page.locator(".timeline-fields")).to_be_visible()
    await page.emulate_media(media=media)
    too_wide = """[...document.querySelectorAll("body *")].filter((one) =>
        one.getBoundingClientRect().right > innerWidth ||
        (one.clientWidth && one.scrollWidth > one.clientWidth + 1)).map((one) => one.outerHTML)"""
    assert await page.evaluate(too_wide) == []


async def test_printing_opens_every_finding_and_closes_it_again(page, tmp_path):
    await show(page, tmp_path, many_doubles(120))
    await page.evaluate("""addEventListener("beforeprint", () => {
        const visible = (selector) =>
            [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility()).length;
        window.printed = [visible(".finding .timeline-step"), visible(".order")];
    })""")
    await page.pdf(format="A4")
    assert await page.evaluate("printed") == [120 * 3, 120]
    await expect(page.locator(".finding[open]")).to_have_count(1)


def test_one_logon_is_not_called_logons(tmp_path):
    fixsafe("replay", "--html", tmp_path / "a.html", stdin=Log().lines())
    page = (tmp_path / "a.html").read_text()
    assert 'data-label="logon">1<' in page and 'data-label="resets">0<' in page
