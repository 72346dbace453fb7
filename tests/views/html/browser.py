"""A report's page in headless Chromium, driven as a user would."""

import shutil

import pytest


def launch():
    """Yields a browser, or skips the test."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])


class Tab:
    """One tab, which notes every error, dialog, and request for anything but the page."""

    def __init__(self, browser, **device):
        self.page, self.faults = browser.new_page(**device), []
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", lambda said: said.type == "error" and self.faults.append(said))
        self.page.on("dialog", self.faults.append)
        self.page.on("request", self._requested)

    def _requested(self, request):
        if request.url != self.address and not request.url.startswith(("data:", "blob:")):
            self.faults.append(request.url)

    def open(self, file):
        self.address = file.as_uri()
        self.page.goto(self.address)
        self.page.wait_for_selector("#window:has-text('cycles')")

    def settle(self):
        """Waits until the lines that have come into view are drawn."""
        self.page.evaluate(
            "async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }"
        )

    def labels(self):
        return self.page.locator("#lanes .node .label span:visible").all_text_contents()

    def label(self, name):
        return self.page.locator("#lanes").get_by_title(name, exact=True).last

    def canvas(self, name):
        return self.label(name).locator("+ canvas")

    def point(self, name, share):
        """The place on the screen that lies `share` of the way along a line."""
        self.canvas(name).scroll_into_view_if_needed()
        box = self.canvas(name).bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def window(self):
        self.settle()
        _, start, _, end = self.page.text_content("#window").replace(",", "").split()
        return float(start), float(end)

    def facts(self, panel):
        terms, texts = (self.page.locator(f"{panel} {t}").all_text_contents() for t in ("dt", "dd"))
        heading = self.page.text_content(f"{panel} strong")
        return {"": heading, **dict(zip(terms, texts, strict=True))}

    def links(self, mark):
        return sorted(self.page.locator(f"#networks polygon.{mark} title").all_text_contents())

    def column(self, name, share):
        """The colours of a line's pixels at one place, from top to bottom."""
        self.point(name, share)
        self.settle()
        read = """(canvas, share) => [...canvas.getContext("2d")
            .getImageData(share * canvas.width, 0, 1, canvas.height).data]"""
        values = self.canvas(name).evaluate(read, share)
        return [tuple(values[at : at + 4]) for at in range(0, len(values), 4)]
