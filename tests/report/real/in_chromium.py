"""Opens a report in Chromium, checks it, and leaves a screenshot beside it. Usage: in_chromium.py PAGE."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from playwright.sync_api import Page, sync_playwright
from svg_faults import check_figures


def check_saving(page: Page) -> None:
    with page.expect_download() as download:
        page.get_by_role("button", name="Save SVG").first.click()
    assert download.value.suggested_filename == "results-1.svg"
    assert ElementTree.parse(download.value.path()).getroot().tag == "{http://www.w3.org/2000/svg}svg"


def check(page: Page, file: Path) -> None:
    troubles: list[str] = []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error.message))
    page.on("request", lambda request: troubles.extend({request.url} - {file.as_uri()}))
    page.goto(file.as_uri())
    page.screenshot(path=file.with_suffix(".png"), full_page=True)
    assert page.title().endswith("llem report")
    answer = page.locator("#answer").bounding_box()
    assert answer is not None and answer["y"] < 300
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    check_figures(page)
    assert not troubles, troubles
    check_saving(page)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    check(browser.new_page(viewport={"width": 1040, "height": 800}, offline=True), Path(sys.argv[1]))
