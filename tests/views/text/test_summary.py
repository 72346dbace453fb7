import pytest

import comet_sim
from comet_sim.views import readable
from tests.frontends.mlir.snippets import Function, saved
from tests.report.runs import pipeline, scenario


def test_the_summary_names_the_bottleneck():
    # Each core's 20 fills of 400 bytes take 20 x 400 / 8 cycles of DRAM's port.
    lines = str(pipeline([20], fill_bytes=400)).splitlines()
    assert lines[0].startswith("Latency        2,033 cycles, 2.03 us")
    assert lines[1].startswith("Bottleneck     DRAM read to Buf network, 98% busy")


def test_the_summary_fits_one_screen_and_holds_no_control_codes():
    names = [f"\x1b[2J{number} " + "long " * 40 for number in range(60)]
    summary = str(scenario(*((name.strip(), 0, 3, 640) for name in names)))
    assert len(summary.splitlines()) <= 48
    assert max(map(len, summary.splitlines())) <= 100
    assert "\x1b" not in summary
    assert "more: see --json" in summary


def test_the_summary_has_a_row_for_each_group_of_a_model(tmp_path):
    model = Function("1x8x8")
    x = "%arg0"
    for _ in range(10):
        x = model.op("matmul", "1x8x8", x, "%arg0")
    summary = str(comet_sim.simulate(comet_sim.load(saved(tmp_path, model), arch="edge")))
    assert all(f"matmul (line {line}) " in summary for line in range(2, 12))
    assert len(summary.splitlines()) <= 48


def test_a_notebook_shows_the_summary_and_the_chart_and_names_stay_text():
    html = scenario(("<script>x</script>", 0, 3, 640))._repr_html_()
    assert html.startswith("<pre>Latency")
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    # "iVBOR" is the signature of a PNG file.
    assert 'src="data:image/png;base64,iVBOR' in html


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (readable.percent(0), "0%"),
        (readable.percent(0.0004), "<0.1%"),
        (readable.percent(0.996), "99.6%"),
        (readable.percent(0.9999), ">99.9%"),
        (readable.percent(1), "100%"),
        (readable.size(1023), "0.999 KiB"),
        (readable.size(3 * 2**20), "3 MiB"),
        (readable.energy(999.7), "1 nJ"),
        (readable.wait(7200), "2 h"),
    ],
)
def test_rounding_does_not_mislead(shown, expected):
    assert shown == expected
