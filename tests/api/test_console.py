import asyncio
import re
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from playwright.async_api import expect

from fixsafe.cli import main
from tests.api.stack import FILLING, RESTING, Stack, until
from tests.browser import browser, page  # noqa: F401
from tests.installed import PATIENCE, free_port
from tests.promises.venue import Venue

# ruff: noqa: F811

expect.set_options(timeout=PATIENCE * 1000)
ROWS = "#blotter tr[data-id]"
ALERTS = "#alerts article"
PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
A4_WIDTH = {"width": 703, "height": 1000}  # within its margins; Letter is wider
LONG_KEY = "strategy-momentum-" * 7
HUGE = "123456789012345678.123456789012345678"
# The text that reaches past the screen's sides, or past those of anything that would cut it.
CUT_TEXT = """() => {
  const cut = [], range = new Range();
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    range.selectNode(texts.currentNode);
    const { left, right, width } = range.getBoundingClientRect();
    for (let box = texts.currentNode.parentElement; box && width; box = box.parentElement) {
      const edges = box.getBoundingClientRect();
      const cuts = !box.parentElement || getComputedStyle(box).overflowX !== "visible";
      if (cuts && (left < edges.left - 1 || right > edges.right + 1)) cut.push(range.toString());
    }
  }
  return cut;
}"""
IS_UNCOVERED = """(node) => {
  const { x, y, width, height } = node.getBoundingClientRect();
  return width > 0 && node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    """A stack whose venue is scripted, and cannot be asked about an order."""
    monkeypatch.delenv("FIXSAFE_TOKEN", raising=False)
    with Venue(free_port()) as venue:
        stack = Stack(tmp_path, SimpleNamespace(port=venue.port, venue=venue))
        stack.configure(recovery={"ack_timeout": 1, "settle": 0.1}, venue={"lookup": "none"})
        try:
            await stack.start()
            yield stack
        finally:
            await stack.stop()


async def sign_in(page, stack):
    link = CliRunner().invoke(main, ["console", "--config", str(stack.config.path)]).stdout
    await page.goto(link.strip())
    await expect(page.locator("#link")).to_have_text("live")


async def press(part, name):
    await part.get_by_role("button", name=name, exact=True).click()


async def lose(desk, key):
    desk.venue.once("D", desk.venue.book)
    await desk.gateway.place(key, **RESTING)


async def give_verdict(page, status):
    await page.get_by_label("The order is").select_option(status)
    await page.get_by_label("How you know").fill("my guess")
    await press(page, "Record the verdict")


async def place(stack, *keys, **fields):
    await stack.gateway.place_many([{"key": key, **RESTING, **fields} for key in keys])
    await stack.gateway.wait(keys[-1], "ack")


def reject_cancels(venue, *orders):
    def answer(message):
        order = venue.find(message[41])
        if not any(order is one for one in orders):
            return venue.act(message)
        fields = {11: message[11], 41: message[41], 37: order.order_id, 39: 0, 102: 2, 434: 1}
        return venue.send("9", fields | {58: "Auction in progress"})

    venue.always("F", answer)


def forgive_failed_requests(page):
    page.problems[:] = [text for text in page.problems if "Failed to load resource" not in text]


async def top_of(locator):
    return (await locator.bounding_box())["y"]


async def test_a_night_on_the_desk(page, stack):
    await stack.doubt("lost")
    await sign_in(page, stack)
    gateway, ask = stack.gateway, page.locator("#ask")
    await expect(page.locator("#doubts")).to_contain_text("no answer came within 0.2 s")
    await expect(page.locator("#role")).to_be_hidden()
    await expect(page.locator("#positions")).to_contain_text("+100")
    await press(page.locator("#doubts"), "Resolve")
    await ask.get_by_label("The order is").select_option("filled")
    await ask.get_by_label("How you know").fill("Desk confirmed")
    await ask.get_by_label("Filled quantity").fill("101")
    await press(ask, "Record the verdict")
    await expect(ask.get_by_role("alert")).to_contain_text("Filled quantity: give a number")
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
    forgive_failed_requests(page)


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


# Alerts


async def test_cancel_all_reports_what_is_left_and_its_alert_stays_until_dismissed(page, desk):
    await place(desk, *(f"k{number}" for number in range(56)))
    reject_cancels(desk.venue, desk.venue.orders[0])
    await page.set_viewport_size(PHONE)
    await sign_in(page, desk)
    await press(page, "Cancel all")
    await press(page, "Cancel every order")
    report = page.locator("#canceling")
    await expect(report.get_by_role("heading")).to_have_text("Cancel all: 1 order is still working")
    await expect(report.get_by_role("heading")).to_be_in_viewport()
    await expect(report).to_contain_text(re.compile("cancel 56 orders.*k0.*Auction in progress"))

    await desk.stop()
    await desk.start()
    await page.reload()
    other = await page.context.browser.new_page()
    await sign_in(other, desk)
    for one in (page, other):
        await expect(one.locator(ALERTS)).to_contain_text(re.compile("k0.*Auction in progress"))
        await expect(one).to_have_title("1 alert · fixsafe")
    assert await page.locator(ALERTS).evaluate(IS_UNCOVERED)

    reject_cancels(desk.venue)
    await press(report, "Cancel")
    await press(page, "Cancel the order")
    await expect(report).to_contain_text("no order is working")
    await expect(page.locator(f"{ALERTS} .badge")).to_have_text("canceled")
    await press(other, "Dismiss")
    await expect(page.locator("#alerts")).to_be_hidden()
    await press(report, "Close")
    await expect(report).to_be_hidden()
    forgive_failed_requests(page)


async def test_a_storm_of_alerts_hides_none_and_a_later_one_outlives_dismiss_all(page, desk):
    await place(desk, *(f"k{number}" for number in range(60)))
    reject_cancels(desk.venue, *desk.venue.orders)
    await sign_in(page, desk)
    await desk.gateway.cancel("k0")
    first = page.locator(ALERTS, has_text="k0").get_by_role("button", name="Dismiss")
    await first.focus()
    for number in range(1, 60):
        await desk.gateway.cancel(f"k{number}")
    await expect(page.locator(ALERTS).first).to_contain_text("k59")
    assert await page.locator(ALERTS).count() < 15
    await expect(first).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.locator("#alerts")).to_be_focused()  # so a second Enter dismisses nothing
    await expect(page.locator("#to-alerts")).to_have_text("59 alerts")

    for count, last in ((50, "k5"), (4, "k1")):
        await press(page, "Older alerts")
        await expect(page.locator(ALERTS)).to_have_count(count)
        await expect(page.locator(f"{ALERTS} .key").last).to_have_text(last)
    await press(page, "59 alerts")
    await press(page, "Dismiss all")
    await expect(page.locator("#ask")).to_contain_text(re.compile("newest .*k59.*54 older ones"))
    await desk.gateway.halt("while the dialog is open")
    await press(page, "Dismiss them")
    await expect(page.locator(ALERTS)).to_have_count(1)
    await expect(page.locator(ALERTS)).to_contain_text("while the dialog is open")


async def test_a_tap_dismisses_no_alert_that_has_slid_under_it(page, desk):
    await place(desk, "read", "unread")
    reject_cancels(desk.venue, *desk.venue.orders)
    await desk.gateway.cancel("read")
    await page.set_viewport_size(PHONE)
    await sign_in(page, desk)
    box = await page.get_by_role("button", name="Dismiss", exact=True).bounding_box()
    # The tap is made in the page, as the alert appears, so no pause of the test can let it through.
    tapped = page.evaluate(
        """([x, y]) => new Promise((done) => new MutationObserver(() => {
            if (document.querySelectorAll("#alerts .unasked").length === 2)
                done(document.elementFromPoint(x, y).tagName);
        }).observe(document.body, { childList: true, subtree: true }))""",
        [box["x"] + box["width"] / 2, box["y"] + box["height"] - 2],
    )
    under_the_finger, _ = await asyncio.gather(tapped, desk.gateway.cancel("unread"))
    assert under_the_finger != "BUTTON"
    await page.get_by_role("button", name="Dismiss", exact=True).first.click()
    await expect(page.locator(f"{ALERTS} .key")).to_have_text(["read"])


async def test_a_double_tap_does_not_both_ask_and_answer(page, stack):
    await sign_in(page, stack)
    await press(page, "Cancel all")
    confirm = await page.locator("#ask button.danger").bounding_box()
    await page.mouse.move(confirm["x"] + 9, confirm["y"] + 9)
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await press(page, "Go back")
    assert not any("cancel-all" in url for url in page.requested)


async def test_a_long_halt_can_be_read_and_resume_ends_no_other(page, stack):
    await stack.gateway.halt("the feed is bad, " * 20 + "so run `fixsafe <b>check</b>` or `")
    await page.set_viewport_size(PHONE)
    await sign_in(page, stack)
    code = page.locator("#halted code")
    await expect(page.locator(f"{ALERTS} code").first).to_have_text("fixsafe <b>check</b>")
    await expect(code).not_to_be_in_viewport()
    await page.locator("#halted summary").click()
    await expect(code).to_be_in_viewport(ratio=1)
    await expect(page.locator("#halted")).to_contain_text("run fixsafe <b>check</b> or `")

    await press(page, "Resume")
    await stack.gateway.resume()
    await stack.gateway.halt("a runaway")
    await press(page, "Resume trading")
    await expect(page.locator("#ask .problem")).to_contain_text("another halt: a runaway")
    assert (await stack.gateway.halt_state()).halted
    forgive_failed_requests(page)


# Verdicts


@pytest.mark.parametrize("button", ["Resolve", "Correct"])
@pytest.mark.parametrize("by", ["colleague", "report"])
async def test_a_dialog_left_open_overwrites_nothing(page, desk, button, by):
    await lose(desk, "k")
    await sign_in(page, desk)
    await expect(page.locator("#doubts")).to_be_visible()
    if button == "Correct":
        await desk.gateway.resolve("k", status="filled", note="Bob")
    await press(page.locator(ROWS), button)
    if by == "colleague":
        await desk.gateway.resolve("k", status="filled", note="Ann")
        stands = 'now filled, with 100 of 100 filled, by the verdict "Ann"'
    else:
        desk.venue.fill(desk.venue.orders[0], 40)
        await expect(page.locator(f"{ROWS} .done")).to_have_text("40")
        stands = "now partially_filled, with 40 of 100 filled."
    before = await desk.gateway.get("k")
    await give_verdict(page, "canceled")
    await expect(page.locator("#ask .problem")).to_contain_text(stands)
    assert await desk.gateway.get("k") == before
    forgive_failed_requests(page)


async def test_a_verdict_is_checked_corrected_and_overturned(page, desk):
    desk.venue.once("D", desk.venue.book)
    await desk.gateway.place("..", **RESTING)
    await sign_in(page, desk)
    ask, row = page.locator("#ask"), page.locator(ROWS)

    async def say(status, note, qty=""):
        await ask.get_by_label("The order is").select_option(status)
        await ask.get_by_label("How you know").fill(note)
        await ask.get_by_label("Filled quantity").fill(qty)
        await press(ask, "Record the verdict")

    await press(row, "Resolve")
    for verdict, words, field in (
        (("", "Ann"), "Choose what the order is.", "The order is"),
        (("open", "  "), "Say how you know", "How you know"),
        (("filled", "Ann", "0"), "Filled quantity: a filled order has all 100", "Filled quantity"),
        (("filled", "Ann", "30"), "for 30, give the status", "Filled quantity"),
    ):
        await say(*verdict)
        await expect(ask.locator(".problem")).to_contain_text(words)
        await expect(ask.get_by_label(field)).to_be_focused()
    for number, status in enumerate(("filled", "open", "not_placed")):
        if number:
            await press(row, "Correct")
            await expect(ask).to_contain_text(f"call {number - 1}")
        await say(status, f"call {number}")
        await expect(row.locator(".badge")).to_have_text(status)
    await press(page.locator("#alerts"), "Dismiss")
    await expect(page.locator("#alerts")).to_be_hidden()

    desk.venue.fill(desk.venue.orders[0], 40)
    await expect(page.locator(ALERTS)).to_contain_text("overturns the verdict not_placed")
    await expect(row.get_by_role("button")).to_have_text(["..", "Cancel"])
    await press(row, "..")
    await expect(page.locator("#order .top")).to_contain_text("1 alert")
    await expect(page.locator("#order .story")).to_contain_text(re.compile("call 0.*1.*call 2"))
    await press(page.locator("#order"), "Cancel")
    await press(ask, "Cancel the order")
    await expect(page.locator("#details .badge")).to_have_text(["canceled"])
    forgive_failed_requests(page)


async def test_a_replace_in_doubt_shows_both_terms_and_asks_which_hold(page, desk):
    await place(desk, "other", "quote", type="stop_limit", stop_price="98")
    desk.venue.once("G", desk.venue.ignore)
    await desk.gateway.replace("quote", key="r", qty="2000", price="99.5")
    await sign_in(page, desk)
    await expect(page.locator("#doubts")).to_contain_text("asks for 2,000 at 99.5, stop 98")
    await page.get_by_label("Status").select_option("in_doubt")
    await expect(page.locator(f"{ROWS} .badge")).to_have_text(["open", "replace in doubt"])
    await press(page.locator(ROWS), "Resolve")
    ask = page.locator("#ask")
    await ask.get_by_label("The order is").select_option("open")
    await ask.get_by_label("How you know").fill("Ann")
    await press(ask, "Record the verdict")
    await expect(ask.locator(".problem")).to_have_text("Choose the terms that the venue shows.")
    await expect(ask).to_contain_text("the old terms: 100 at 99, stop 98")
    await ask.get_by_label("The venue shows").select_option("the new terms: 2,000 at 99.5, stop 98")
    await press(ask, "Record the verdict")
    await expect(page.locator("#doubts")).to_be_hidden()
    assert (await desk.gateway.get("quote")).qty == 2000


# A stale page


async def test_no_dialog_hides_that_the_gateway_is_gone_and_back_closes_each(page, stack):
    await place(stack, "k")
    await page.set_viewport_size(PHONE)
    await page.goto("about:blank#before")
    await sign_in(page, stack)
    order, ask = page.locator("#order"), page.locator("#ask")
    await press(page, "k")
    for message in (0, 1):
        await order.locator("summary").nth(message).click()
    await order.locator(".story").scroll_into_view_if_needed()
    await stack.stop()

    for is_loaded in (True, False):
        await expect(order.get_by_role("alert")).to_contain_text("Lost the gateway")
        await expect(order).to_contain_text("Story" if is_loaded else "buy 100 AAPL at 99")
        for needed in (order.get_by_role("alert"), page.locator("#close")):
            assert await needed.evaluate(IS_UNCOVERED)
        await press(order, "Cancel")
        assert await ask.locator(".staleness").evaluate(IS_UNCOVERED)
        await press(ask, "Cancel the order")
        await expect(ask).to_contain_text("the outcome is unknown")
        await page.go_back()
        await expect(ask).to_be_hidden()
        await expect(order).to_be_visible()
        await (page.go_back() if is_loaded else press(order, "Close"))
        await expect(order).to_be_hidden()
        await expect(page.get_by_role("button", name="k", exact=True)).to_be_focused()
        if is_loaded:
            await press(page, "k")
    await expect(page).to_have_title("not live · fixsafe")
    await page.wait_for_function("() => navigation.currentEntry.index === 0")
    await page.go_back()
    assert page.url == "about:blank#before"
    forgive_failed_requests(page)


async def test_a_page_is_not_live_after_a_sleep_or_while_a_part_fails(page, stack):
    await page.clock.install()
    await sign_in(page, stack)
    await page.route("**/v1/positions?", lambda route: route.abort())
    await place(stack, "k", price="101")
    await expect(page.locator("#lost")).to_contain_text(re.compile("Out of date .*: positions"))
    await expect(page.locator("#link")).to_have_text("not live")
    await page.unroute_all()
    await expect(page.locator("#link")).to_have_text("live")
    await expect(page.locator("#positions")).to_contain_text("100")

    hanging = []
    await page.route("**/v1/sessions?", lambda route: hanging.append(route))
    await until(lambda: hanging)
    await page.clock.set_system_time(time.time() + 3600)
    on_waking = """() => {
      document.dispatchEvent(new Event("visibilitychange"));
      return document.getElementById("lost").textContent;
    }"""
    assert "No answer from the gateway. What you see is from" in await page.evaluate(on_waking)
    forgive_failed_requests(page)


# Screens and paper


async def test_nothing_is_cut_on_a_phone_a_desktop_or_paper(page, desk):
    await place(desk, f"{LONG_KEY}1", f"{LONG_KEY}2", type="stop_limit", stop_price="98.5")
    await place(desk, "option", instrument={"expiry": "20400120", "strike": "450"})
    await page.set_viewport_size(DESKTOP)
    await sign_in(page, desk)
    await expect(page.locator(f"{ROWS} .key")).to_have_text(
        ["option", *(LONG_KEY + n for n in "21")]
    )
    await expect(page.locator(ROWS).first).to_contain_text("AAPL 20400120 450")
    await expect(page.locator(ROWS).last).to_contain_text("99, stop 98.5")
    await expect(page.locator("#blotter thead")).to_be_visible()
    assert await page.evaluate(CUT_TEXT) == []

    await place(desk, "huge", symbol="S" * 60, qty=HUGE, type="market", price=None)
    desk.venue.once("D", desk.venue.ignore)
    await desk.gateway.place(LONG_KEY, **RESTING | {"symbol": "S" * 60, "qty": HUGE})
    await desk.gateway.halt("x" * 1024)
    await expect(page.locator("#positions")).to_contain_text("+123,456,789,012,345,678.1234")
    await expect(page.locator(ALERTS)).to_have_count(2)
    for opens_order in (False, True):
        if opens_order:
            await press(page, f"{LONG_KEY}1")
            await page.locator("#order summary").first.click()
        for size in (PHONE, {"width": 320, "height": 600}, {"width": 800, "height": 600}, DESKTOP):
            await page.set_viewport_size(size)
            await page.evaluate("new Promise(requestAnimationFrame)")
            assert await page.evaluate(CUT_TEXT) == [], size
            assert (await page.locator("header").bounding_box())["height"] < 180
        await page.emulate_media(media="print")
        await page.set_viewport_size(A4_WIDTH)
        await page.evaluate("new Promise(requestAnimationFrame)")
        await page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert await page.evaluate(CUT_TEXT) == []
        await expect(page.locator(".as-of:visible")).to_contain_text("UTC")
        await page.emulate_media(media="screen")


async def test_filters_by_symbol_and_session(page, stack):
    await place(stack, "first", symbol="F")
    await place(stack, "fifth", symbol="FDX")
    await sign_in(page, stack)
    await page.get_by_label("Symbol").fill("F")
    await page.get_by_label("Session").select_option("broker")
    await expect(page.locator(f"{ROWS} .key")).to_have_text(["first"])
    await place(stack, "next", symbol="F")
    await expect(page.locator(f"{ROWS} .key")).to_have_text(["next", "first"])
    await expect(page.get_by_label("Session")).to_have_value("broker")


# Redraws


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
async def test_the_keyboard_keeps_its_place_while_orders_arrive(page, desk, size):
    await place(desk, "older", "mine")
    await page.set_viewport_size(size)
    await sign_in(page, desk)
    row = page.locator(ROWS, has_text="mine")
    cancel = row.get_by_role("button", name="Cancel")
    await expect(cancel).to_be_visible()
    await page.get_by_label("Status").focus()
    for _ in range(2):
        await page.keyboard.press("Tab")
    top = await top_of(cancel)

    async def flood(name):
        await place(desk, *(f"{name}{number}" for number in range(60)))
        await expect(page.locator(ROWS).first).to_contain_text(f"{name}59")

    await flood("a")
    await desk.gateway.halt("a banner and an alert appear")
    await expect(page.locator(ALERTS)).to_have_count(1)
    await desk.gateway.resume()
    await expect(page.locator("#halted")).to_be_hidden()
    await expect(cancel).to_be_focused()
    assert await top_of(cancel) == pytest.approx(top, abs=3)

    await page.keyboard.press("Enter")
    await flood("b")
    await page.keyboard.press("Escape")
    await expect(cancel).to_be_focused()
    desk.venue.fill(desk.venue.orders[1], 100)
    await expect(row).to_contain_text("filled")
    await expect(row.get_by_role("button")).to_be_focused()  # its key, as Cancel has gone


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
async def test_open_evidence_stays_in_place_while_other_orders_fall_in_doubt(page, desk, size):
    await lose(desk, "mine")
    await page.set_viewport_size(size)
    await sign_in(page, desk)
    await expect(page.locator(ALERTS)).to_have_count(1)
    await page.locator("#doubts summary").click()
    evidence = page.locator("#doubts details[open] .story")
    top = await top_of(evidence)
    for number in range(10):
        await lose(desk, f"k{number}")
    await expect(page.locator("#to-alerts")).to_have_text("11 alerts")
    await expect(page.locator("#alerts h2")).to_contain_text("11 alerts")
    await expect(page.locator("#doubts article")).to_have_count(11)
    assert await top_of(evidence) == pytest.approx(top, abs=3)


async def test_what_is_being_read_stays_open_selected_and_in_place(page, desk):
    await place(desk, *(f"k{number}" for number in range(40)))
    await page.set_viewport_size(PHONE)
    await sign_in(page, desk)
    row = page.locator(ROWS, has_text="k10")
    await row.scroll_into_view_if_needed()
    top = await top_of(row)
    await place(desk, *(f"new{number}" for number in range(60)))
    await expect(page.locator(ROWS).first).to_contain_text("new59")
    assert await top_of(row) == pytest.approx(top, abs=2)

    await press(row, "k10")
    await page.locator("#order summary").nth(1).click()
    fields = page.locator("#order .timeline-fields")
    await fields.locator("code").click()
    selected, top = await page.evaluate("String(getSelection())"), await top_of(fields)
    assert "|35=8|" in selected
    desk.venue.fill(desk.venue.orders[10], 40)
    await expect(page.locator("#order summary")).to_have_count(3)
    assert await page.evaluate("String(getSelection())") == selected
    assert await top_of(fields) == pytest.approx(top, abs=2)


async def test_the_books_are_shown_and_a_venues_text_stays_text(page, desk):
    markup = "<img src=x onerror=alert(1)>"
    details = {12: "1.5", 13: 3, 479: "USD", 30: markup, 851: 2, 75: "20300131", 9999: markup}
    await place(desk, "k")
    await sign_in(page, desk)
    await expect(page.get_by_role("heading", name="Latest adjustments")).to_be_hidden()
    [order] = desk.venue.orders
    desk.venue.fill(order, 20, details)
    desk.venue.report(order, "F", {442: 2, 55: "LEG1", 54: 2, 32: 20, 31: 7})
    other = desk.venue.book({11: markup, 55: "MSFT", 54: "2", 38: "50", 44: "410"})
    desk.venue.fill(other, 5, details)
    await expect(page.locator("#positions")).to_contain_text("1.5 USD commission")
    await desk.gateway.adjust("phone-1", symbol="AAPL", qty="10", price="101", note=markup)

    await expect(page.locator("#positions td.cost")).to_have_text("100.33333333…")
    await expect(page.locator("#adjustments tr[data-id]")).to_contain_text(f"1010130{markup}")
    foreign = page.locator("#foreign tr[data-id]")
    await expect(foreign).to_contain_text(f"sell 50 MSFT at 4105working{markup}")
    await expect(foreign).to_contain_text("fill 5 at 100")
    for size in (PHONE, DESKTOP):
        await page.set_viewport_size(size)
        await expect(page.locator("#foreign.cramped")).to_have_count(int(size is PHONE))
        assert await page.evaluate(CUT_TEXT) == []
    await press(page.locator("#blotter"), "k")
    fill, leg = page.locator(".fills dd").first, page.locator(".fills dd").last
    await expect(fill).to_contain_text("20 at 100, fees 1.5 USD commission")
    await expect(fill).to_contain_text(f"{markup}, taker, traded 2030-01-31, 9999={markup}")
    await expect(leg).to_contain_text("sell 20 LEG1 at 7")
    await expect(page.locator(":is(main, dialog) img")).to_have_count(0)
