"""Open a report in headless Chromium, and hold it to having no error and making no request."""

import shutil
from contextlib import contextmanager

from tests.support import require


@contextmanager
def opened(path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium is not installed")
    trouble, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        yield page
        browser.close()
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
