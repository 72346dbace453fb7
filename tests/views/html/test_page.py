import re
from html import unescape

import pytest
import yaml

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.views.html import data, page
from tests.report.runs import hardware, pipeline, run_bodies, scenario, scenario_document, work
from tests.views.html.browser import Tab, launch

HOSTILE = "</script></pre><img src=x onerror=alert(1)>{{ 7 * 191 }}"
BLUE, CLEAR = (0x3B, 0x76, 0xB7, 255), (0, 0, 0, 0)
# Both cross the link 1->2, which moves 64 bytes a cycle: 100 cycles each alone, and 200 together.
# Their flight of two hops adds 14.
CROSSING = (HOSTILE, 0, 2, 6400), ("b", 1, 3, 6400)

browser = pytest.fixture(scope="module")(launch)


@pytest.fixture(scope="module")
def laptop(browser):
    return Tab(browser, viewport={"width": 1280, "height": 800})


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    """The page as `--out` writes it."""
    folder = tmp_path_factory.mktemp("page")
    (folder / "input.yaml").write_text(yaml.safe_dump(scenario_document(*CROSSING)))
    comet_sim.simulate(comet_sim.load(folder / "input.yaml"), network="shared").save(folder)
    return folder / "report.html"


@pytest.fixture
def tab(laptop):
    laptop.faults.clear()
    yield laptop
    assert laptop.faults == []


@pytest.fixture
def show(tab, tmp_path, monkeypatch):
    """Opens the page of a result, without the static pictures, which take longest to make."""
    for picture in ("heat_map", "load_chart", "rendered"):
        monkeypatch.setattr(page, picture, lambda *_: b"")

    def opened(result):
        html = page.page(result.report, result.to_dict(), b"")
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        tab.open(tmp_path / "report.html")

    return opened


def test_the_page_is_one_file_with_its_licence(crossing):
    html = crossing.read_text(encoding="utf-8")
    assert "214 cycles" in html
    assert HOSTILE not in html
    assert HOSTILE in unescape(html)
    assert "Mike Bostock" in html
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', html)
    )


def test_pointing_at_a_transfer_gives_its_figures_and_names_stay_text(tab, crossing):
    tab.open(crossing)
    assert tab.labels() == [HOSTILE, "b"]
    tab.page.mouse.move(*tab.point(HOSTILE, 0.5))
    facts = tab.facts("#tip")
    assert (facts[""], facts["Bytes"], facts["Alone"]) == (HOSTILE, "6,400", "100 cycles")
    assert facts["Took"] == "200 cycles, from 0 to 200"
    assert facts["Other traffic"] == "added 100 cycles at node network 1->2"
    assert tab.page.evaluate("[...document.images].map(i => i.naturalWidth)") == [1500, 1500]
    # The time that it needs is solid, and the time that it lost is pale.
    assert tab.column(HOSTILE, 0.25)[5] == BLUE
    assert 0 < tab.column(HOSTILE, 0.75)[5][3] < 128


@pytest.mark.parametrize("network", ["shared", "packets"])
def test_choosing_a_transfer_marks_its_route_and_what_slowed_it(tab, show, network):
    # "later" crosses the same link, but not at the same time.
    show(scenario(*CROSSING, ("later", 1, 2, 640, 300), network=network))
    tab.page.mouse.click(*tab.point("b", 0.3))
    assert tab.links("route") == ["node network 1->2", "node network 2->3"]
    assert tab.links("other") == ["node network 0->1", "node network 1->2"]
    assert tab.links("limit") == ["node network 1->2"]
    assert tab.facts("#culprits")["100%"] == HOSTILE
    assert (0xD6, 0x3A, 0x3A, 255) in tab.column(HOSTILE, 0.3)
    tab.page.keyboard.press("Escape")
    assert tab.page.is_hidden("#choice")


def test_the_timeline_zooms_about_the_pointer_and_pans(tab, crossing):
    tab.open(crossing)
    mouse, (x, y) = tab.page.mouse, tab.point("b", 0.8)
    assert tab.window() == (0, 214)
    mouse.move(x, y)
    mouse.wheel(0, -500)
    # Half as long, with cycle 171.2 still four fifths of the way along.
    assert tab.window() == pytest.approx((85.6, 192.6), abs=0.5)
    mouse.move(*tab.point("b", 0.2))
    mouse.down()
    mouse.move(*tab.point("b", 0.6))
    mouse.up()
    assert tab.window() == pytest.approx((42.8, 149.8), abs=0.5)
    assert tab.page.is_hidden("#choice")
    tab.page.click("#zoom-all")
    tab.page.click("#zoom-in")
    assert tab.window() == pytest.approx((53.5, 160.5))


def test_a_computation_says_what_it_waited_for(tab, show):
    # Two fills of 80 bytes share DRAM's 8 bytes a cycle, so the near core has its tile at cycle 20.
    show(pipeline([1]))
    tab.page.mouse.click(*tab.point("PE[0]", 0.6))
    assert tab.facts("#facts")["Waited for"] == "data, 20 cycles: A DRAM->Buf (DRAM -> Buf[0])"
    tab.page.get_by_role("button", name="What it waited for").click()
    facts = tab.facts("#facts")
    assert (facts["Tensor"], facts["Bytes"], facts["Alone"]) == ("A", "80", "10 cycles")


def test_a_skipped_span_is_hatched_and_holds_no_task(tab, show):
    result = pipeline([100_000])
    show(result)
    trace = result.report.trace
    longest = trace.repeats.times.argmax()
    axis = data.timeline(trace)
    middle = axis.x([trace.repeats.start[longest], trace.repeats.end[longest]]).mean()
    tab.page.mouse.move(*tab.point("PE[0]", middle))
    assert tab.facts("#tip")[""] == f"Skipped: repeated {trace.repeats.times[longest]:,} times"
    assert min(min(colour[:3]) for colour in tab.column("PE[0]", middle)) > 150
    assert tab.window() == (0, pytest.approx(result.cycles, abs=1))


def test_a_closed_line_is_as_full_as_its_lanes(tab, show):
    bodies = [[work(100 if core < 32 else 50, core)] for core in range(64)]
    show(run_bodies(*bodies, arch=hardware({"meshX": 64})))
    assert tab.column("PE", 0.25) == [BLUE] * 34
    assert tab.column("PE", 0.75) == [CLEAR] * 17 + [BLUE] * 17
    tab.label("PE").click()
    assert tab.labels() == ["PE", "PE[0-15]", "PE[16-31]", "PE[32-47]", "PE[48-63]"]


def test_lanes_open_from_level_to_cluster_to_core_also_in_a_class(tab, show):
    spread = {"clusters": {"N": 16}, "cores": {"M": 4, "N": 4}}
    show(comet_sim.simulate(gemm(arch="cloud", dram={"M": 30}, gb={"K": 2}, **spread)))
    assert not any("[" in name for name in tab.labels())
    tab.label("GEMMEngine").click()
    assert [n for n in tab.labels() if "[" in n] == [f"under GB[{n}]" for n in range(16)]
    tab.label("under GB[2]").click()
    cores = [name for name in tab.labels() if name.startswith("GEMMEngine[")]
    assert cores == [f"GEMMEngine[{core}]" for core in range(32, 48)]
    first = tab.page.evaluate("""async () => {
        const run = new Run(await unpack(data.textContent));
        const row = run.rows.task.findIndex((task) => run.tasks.kind[task] === "compute");
        return (run.rows.left[row] + run.rows.right[row]) / 2;
    }""")
    tab.page.mouse.move(*tab.point("GEMMEngine[40]", first))
    facts = tab.facts("#tip")
    assert facts["Where"] == "GEMMEngine[40]"
    # The 16 clusters are merged, and the cores on their meshes are not: 40 = 2 * 16 + 8.
    assert facts["Class"] == "one of 16 simulated as one; the first is GEMMEngine[8]"


def test_the_roofline_and_the_note_on_tasks_left_out(tab, show, monkeypatch):
    monkeypatch.setattr(data, "MOST_ROWS", 10)
    show(pipeline([20], exact=True))
    assert "are left out" in tab.page.inner_text("#left-out")
    # Each task of 30 MACs takes 80 bytes from DRAM, which gives 8 a cycle.
    assert "8 bytes a cycle: 0.375 MACs a byte" in tab.page.inner_text("#roofline .key")
    assert tab.page.locator("#roofline circle").count() == 2


def test_on_a_phone_it_fits_and_answers_to_taps_and_pinches(browser, crossing):
    tab = Tab(browser, viewport={"width": 360, "height": 740}, has_touch=True)
    tab.open(crossing)
    tab.page.touchscreen.tap(*tab.point("b", 0.3))
    assert tab.facts("#facts")["Bytes"] == "6,400"
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    screen, (x, y) = tab.page.context.new_cdp_session(tab.page), tab.point("b", 0.5)
    for kind, apart in (("touchStart", 20), ("touchMove", 40), ("touchMove", 80)):
        fingers = [{"x": x - apart, "y": y}, {"x": x + apart, "y": y}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    # Fingers four times as far apart leave a quarter of the 214 cycles.
    assert tab.window() == pytest.approx((80.25, 133.75), abs=1)
    assert tab.faults == []
