"""Real Chromium, for tests of pages. Import both: `from tests.browser import browser, page`.

Playwright drives the Chromium on PATH, so it downloads no browser of its own. The fixtures are
asynchronous, as Playwright's blocking API would hold the event loop that other tests need.
"""

import shutil

import pytest
from playwright.async_api import async_playwright


@pytest.fixture
async def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH; on Debian, `apt-get install chromium`")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=path)
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser):
    """Fails its test on a script error or a console error, such as a refusal by the CSP.

    `page.requested` lists every URL asked for. A test that expects errors clears `page.problems`.
    """
    opened = await browser.new_page(viewport={"width": 1200, "height": 900})
    opened.problems, opened.requested = [], []

    def on_console(message):
        if message.type == "error":
            opened.problems.append(message.text)

    opened.on("console", on_console)
    opened.on("pageerror", lambda error: opened.problems.append(str(error)))
    opened.on("request", lambda request: opened.requested.append(request.url))
    yield opened
    assert opened.problems == []
