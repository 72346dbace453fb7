import io

import numpy as np
import pytest
from matplotlib.image import imread

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.machine.build import build_machine
from comet_sim.program.instructions import Delay, Loop
from comet_sim.program.program import Draft, Thread
from comet_sim.run.described import _drawings
from comet_sim.views.plots.canvas import LEFT, PLOT_WIDTH, rendered
from comet_sim.views.plots.lanes import arrange, select
from comet_sim.views.plots.timeline import timeline
from comet_sim.views.plots.topology import shape
from tests.report.runs import (
    DRAM,
    FAR,
    NEAR,
    hardware,
    move,
    pipeline,
    run_bodies,
    run_draft,
    scenario,
    work,
)

FIRST_COLOUR = np.array([0x3B, 0x76, 0xB7]) / 255


def words(figure):
    return [text.get_text() for text in figure.texts]


def lane_colours(figure, name):
    """The pixels along a lane, off the path's line."""
    image = imread(io.BytesIO(rendered(figure, "png")))
    [label] = [text for text in figure.texts if text.get_text() == name]
    row = round((1 - label.get_position()[1]) * len(image)) - 5
    return image[row, LEFT : LEFT + PLOT_WIDTH]


def lane_pixels(figure, name):
    """How strongly the first colour shows along a lane, from 0 to 1."""
    red = lane_colours(figure, name)[:, 0]
    return (0xF5 / 255 - red) / (0xF5 / 255 - FIRST_COLOUR[0])


def test_a_bar_lies_where_its_task_ran():
    figure = run_bodies([Delay(25), work(50)], [work(100, 1)]).gantt()
    drawn = np.flatnonzero(lane_pixels(figure, "PE[0]") > 0.9) / PLOT_WIDTH
    assert (drawn[0], drawn[-1]) == pytest.approx((0.25, 0.75), abs=0.003)


def test_tasks_finer_than_a_pixel_are_as_dark_as_they_are_dense():
    draft = Draft()
    draft.threads.append(Thread("core", (Loop(draft.loop("k"), 6000, (work(3), Delay(2))),)))
    figure = run_draft(draft, exact=True).gantt()
    assert lane_pixels(figure, "PE[0]").mean() == pytest.approx(0.6, abs=0.03)


def test_a_skipped_span_is_folded_and_labelled():
    result = pipeline([100_000])
    shown = timeline(result.report.trace)
    span = max(shown.spans, key=lambda span: span.times)
    assert span.end - span.start > 0.99 * result.report.trace.end_ticks
    assert np.diff(shown.x([span.start, span.end])) < 0.1
    assert f"repeated {span.times:,} times" in words(result.gantt())


def test_a_window_inside_a_skipped_span_shows_its_tasks():
    # The near core starts a task of 30 cycles at 20, and then one after another.
    figure = pipeline([100_000]).gantt(1_500_020, 1_500_320, "pe[0]")
    assert "1,500,200" in words(figure)
    assert "PE[1]" not in words(figure)
    # The fills have the first colour. The work is orange, which has little blue.
    assert (lane_colours(figure, "PE[0]")[:, 2] < 0.5).mean() > 0.97


@pytest.mark.parametrize(
    ("patterns", "lanes"),
    [
        (["PE"], {"PE": ("PE[0]", "PE[1]")}),
        (["pe[1], buf[0]"], {"A DRAM->Buf": ("Buf[0]",), "PE": ("PE[1]",)}),
        (["PE[0,1]", "PE[0..1]"], {"PE": ("PE[0]", "PE[1]")}),
        (["DRAM"], {"A DRAM->Buf": ("Buf[0]", "Buf[1]")}),
    ],
)
def test_units_choose_lanes(patterns, lanes):
    report = pipeline([2]).report
    bands = arrange(report, report.trace.rows.task, select(report.setting, patterns)).bands
    assert {band.title: band.lanes for band in bands} == lanes


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"units": "GPU"}, "It has PE, DRAM, Buf"),
        ({"units": "PE[2]"}, r"within PE\[0-1\]"),
        ({"units": "PE[1-0]"}, "names no instance"),
        ({"start": 50, "end": 40}, "within 0 to 83"),
        ({"start": 83}, "holds nothing"),
        ({"start": float("nan")}, "holds nothing"),
    ],
)
def test_a_bad_window_or_unit_is_refused(asked, message):
    with pytest.raises(comet_sim.InputError, match=message):
        pipeline([2]).gantt(**asked)


def test_names_are_not_read_as_mathematics():
    result = scenario((r"$\frac{$ 重み", 0, 1, 640))
    assert rendered(result.gantt(), "svg").startswith(b"<?xml")
    assert r"$\frac{$ 重み" in words(result.load_chart())


def test_the_heat_map_puts_each_figure_beside_its_link():
    # On a ring of four, 3 -> 0 wraps round, and is drawn as two stubs beyond the ends.
    result = scenario(("a", 1, 2, 6400), ("b", 3, 0, 3200), topology="torus", shape=(4, 1))
    texts = result.heat_map().axes[0].texts
    order = [text.get_text() for text in sorted(texts, key=lambda text: text.get_position()[0])]
    assert order == ["45", "0", "1", "91", "2", "3", "45"]


def test_a_crowded_band_shows_how_many_lanes_are_at_work_and_a_few_in_full():
    arch = hardware({"meshX": 32, "meshY": 32})
    # A quarter of the 1,024 cores work for the whole run, and the others for its first half.
    bodies = [[work(100 if core % 4 == 1 else 50, core)] for core in range(1024)]
    figure = run_bodies(*bodies, arch=arch).gantt()
    assert "PE[0]" in words(figure)
    assert sum(word.startswith("PE[") for word in words(figure)) == 2
    assert "all 1,024 lanes" in words(figure)
    filled = figure.axes[0].images[-1].get_array()[..., 3].mean(axis=0)
    assert filled[[PLOT_WIDTH // 4, 3 * PLOT_WIDTH // 4]].tolist() == [1, 0.25]


@pytest.mark.parametrize("topology", ["switch", "mesh", "torus"])
def test_a_network_of_132_in_a_row_is_no_sliver(topology):
    result = scenario(("a", 0, 131, 640), topology=topology, shape=(132, 1))
    [drawing] = result.report.setting.drawings
    found = shape(drawing)
    assert found.size.max() < 3 * found.size.min()
    assert sorted(found.link) == list(range(len(drawing.links)))
    apart = np.linalg.norm(found.routers[:, None] - found.routers, axis=2)
    assert np.sort(apart, axis=1)[:, 1].min() > 0.99
    assert (found.arrows > 0).all()
    assert (found.arrows < found.size).all()


def test_the_heat_map_draws_clusters_that_are_alike_once():
    job = gemm(arch="edge", clusters={"N": 4}, cores={"M": 4})
    assert "IB network (mesh, 4 alike)" in words(comet_sim.simulate(job).heat_map())


def test_no_two_links_of_a_torus_of_three_dimensions_lie_on_one_another():
    job = comet_sim.load(hardware(), chips="3x3x3", topology="torus")
    drawing = _drawings(build_machine(job.hardware))[-1]
    middles = shape(drawing).arrows.mean(axis=1)
    assert len(drawing.links) == 27 * 6
    assert np.sort(np.linalg.norm(middles[:, None] - middles, axis=2))[:, 1].min() > 0.1


def test_only_what_other_traffic_adds_is_pale():
    def solid(*names):
        bodies = [
            [move(DRAM, [to], 800, name)] for to, name in zip((NEAR, FAR), names, strict=True)
        ]
        return (lane_pixels(run_bodies(*bodies).gantt(0, 200), "Buf[0]") > 0.9).mean()

    # Each takes 100 cycles alone and 200 beside the other.
    assert solid("A", "A") == pytest.approx(1, abs=0.01)
    assert solid("A", "B") == pytest.approx(0.5, abs=0.01)
