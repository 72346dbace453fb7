"""Times report.html with 50,000 tasks in headless Chromium, and Plotly with the same bars.

    python -m benchmarks.page

It needs `chromium` and Playwright. Plotly is timed if it is installed.
"""

import itertools
import json
import shutil
import tempfile
import time
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from playwright.sync_api import sync_playwright

import comet_sim
from benchmarks.speed import spread_gemm
from comet_sim.views.html.page import page

TASKS = 50_000
_FRAMES = "await new Promise(requestAnimationFrame); await new Promise(requestAnimationFrame)"
_PLOTLY = """<div id="chart"></div><script>{library}</script><script>
Plotly.newPlot("chart", [{bars}]).then(() => document.body.id = "drawn")</script>"""


def large_run():
    rows = 1
    while True:
        result = comet_sim.simulate(spread_gemm(rows), exact=True)
        if (tasks := len(result.report.trace.rows.task)) >= TASKS:
            return result
        rows = -(-rows * TASKS // tasks)


def plotly_page(result):
    columns = result.columns()
    bars = {"type": "bar", "orientation": "h", "y": columns["where"].tolist()}
    bars |= {"base": columns["start"].tolist(), "x": columns["cycles"].tolist()}
    library = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    return _PLOTLY.format(library=library, bars=json.dumps(bars))


def measure(browser, name, file, drawn, zoom):
    """Prints the time on the clock, and the CPU time of all the browser's processes together."""
    tab = browser.new_page(viewport={"width": 1400, "height": 900})
    tools = browser.new_browser_cdp_session()

    def clocks():
        processes = tools.send("SystemInfo.getProcessInfo")["processInfo"]
        return time.perf_counter(), sum(process["cpuTime"] for process in processes)

    marks = [clocks()]
    tab.goto(file.as_uri(), timeout=300_000)
    tab.wait_for_selector(drawn, state="attached", timeout=300_000)
    for step in ("", zoom):
        tab.evaluate(f"async () => {{ {step}; {_FRAMES} }}")
        marks.append(clocks())
    opens, zooms = (
        f"{after[0] - before[0]:.2f} s ({after[1] - before[1]:.2f} s of CPU)"
        for before, after in itertools.pairwise(marks)
    )
    print(f"{name}: {file.stat().st_size / 1e6:.2f} MB, opens in {opens}, zooms in {zooms}")
    tab.close()


def main():
    result = large_run()
    found, began = result.to_dict(), time.process_time()
    html = page(result.report, found, b"")
    print(f"{found['tasks']:,} tasks; the page is made in {time.process_time() - began:.2f} s")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        file = Path(folder, "report.html")
        # What any page costs; the first also starts the browser's processes.
        file.write_text("<p>", encoding="utf-8")
        for _ in range(2):
            measure(browser, "an empty page", file, "p", "")
        file.write_text(html, encoding="utf-8")
        zoom = "document.getElementById('zoom-in').click()"
        measure(browser, "report.html", file, "#window:has-text('cycles')", zoom)
        if find_spec("plotly"):
            file.write_text(plotly_page(result), encoding="utf-8")
            zoom = f"await Plotly.relayout('chart', {{'xaxis.range': [0, {result.cycles / 2}]}})"
            measure(browser, "Plotly", file, "#drawn", zoom)


if __name__ == "__main__":
    main()
