"""Checks STEM.svg in Chromium and STEM.pdf with Poppler, and leaves STEM.png. Usage: figure_files.py STEM..."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright
from svg_faults import check_figures


def poppler(*command: str) -> str:
    ended = subprocess.run(command, check=True, capture_output=True, text=True)
    assert not ended.stderr, ended.stderr
    return ended.stdout


def check_pdf(stem: str, texts: list[str]) -> None:
    fonts = poppler("pdffonts", f"{stem}.pdf").splitlines()[2:]
    assert fonts and all("TrueType" in font and "yes yes yes" in font for font in fonts), fonts
    assert "240.67 x" in poppler("pdfinfo", f"{stem}.pdf")
    found = "".join(poppler("pdftotext", "-raw", f"{stem}.pdf", "-").split())
    missing = [text for text in texts if "".join(text.split()) not in found]
    assert texts and not missing, (stem, missing)
    poppler("pdftoppm", "-png", "-singlefile", f"{stem}.pdf", stem)


with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    for stem in sys.argv[1:]:
        page.goto(Path(f"{stem}.svg").as_uri())
        check_figures(page)
        check_pdf(stem, page.locator("text").all_text_contents())
