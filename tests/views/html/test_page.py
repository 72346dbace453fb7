import os
import re
import shutil
import subprocess
from html import unescape

import pytest
import yaml

import comet_sim
from tests.report.runs import scenario_document

HOSTILE = "</pre><script>document.title='ran'</script><img src=x>{{ 7 * 191 }}"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
# Loads the page in a frame, and writes down what the browser made of it.
PROBE = """<iframe src="report.html" width="1400" onload="
  const page = this.contentDocument;
  document.querySelector('output').textContent = [
    page.title,
    page.scripts.length,
    [...page.images].map(image => image.naturalWidth),
    page.documentElement.scrollWidth <= 1400,
    page.querySelector('pre').textContent.includes('<script>'),
    [...page.querySelectorAll('td')].find(cell => cell.textContent.includes('script')).textContent,
  ].join('|')"></iframe><output></output>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    document = scenario_document((HOSTILE, 0, 2, 6400), ("b", 1, 3, 6400))
    (folder / "input.yaml").write_text(yaml.safe_dump(document))
    comet_sim.simulate(comet_sim.load(folder / "input.yaml")).save(folder)
    return folder


def test_the_page_is_self_contained_and_names_stay_text(folder):
    page = (folder / "report.html").read_text()
    assert "210 cycles" in page
    assert "<script" not in page
    assert HOSTILE in unescape(page)
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )


def test_the_page_in_a_browser(folder):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    (folder / "probe.html").write_text(PROBE)
    command = [browser, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--allow-file-access-from-files", "--dump-dom", (folder / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = unescape(re.search("<output>(.*)</output>", shown)[1]).split("|")
    assert seen == ["comet-sim: 4x1 mesh", "0", "1500,1500,1500", "true", "true", HOSTILE]
