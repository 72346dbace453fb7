from fractions import Fraction

import pytest

from comet_sim.program.instructions import Loop, Stream
from comet_sim.program.program import Draft, Thread
from tests.report.runs import DRAM, FAR, NEAR, hardware, move, run_bodies, run_draft, work

PRICED = hardware({"link_energy_pj": 29}, static_power_mw=31, frequency_ghz=2)


@pytest.mark.parametrize(
    ("source", "targets", "dram", "buffer", "hops"),
    [
        # A buffer's energies are for words of 2 bytes.
        (DRAM, [FAR], 2, 19 / 2, 1),
        (FAR, [DRAM], 3, 17 / 2, 1),
        (NEAR, [FAR], 0, (17 + 19) / 2, 1),
        (DRAM, [NEAR], 2, 19 / 2, 0),
        # A multicast is read once, and written into every receiver.
        (DRAM, [NEAR, FAR], 2, 2 * 19 / 2, 1),
    ],
)
def test_each_end_of_a_transfer_pays_for_its_own_role(source, targets, dram, buffer, hops):
    found = run_bodies([move(source, targets, 80)], arch=PRICED).to_dict()
    assert found["energy_by_level"]["DRAM"] == 80 * dram
    assert found["energy_by_level"]["Buf"] == 80 * buffer
    assert sum(found["energy_by_network"].values()) == pytest.approx(80 * hops * 29)


def test_a_computation_pays_for_its_streams_and_its_arithmetic():
    streams = Stream(NEAR, "A", False, 8 * 100), Stream(NEAR, "C", True, 8 * 10)
    task = work(40, streams=streams, work=(("PE", "gemm", 7),))
    found = run_bodies([task], arch=PRICED).to_dict()
    # 40 cycles at 2 GHz are 20 ns, and 31 mW for 20 ns are 620 pJ.
    assert found["energy_by_level"] == {"DRAM": 0, "Buf": 615, "PE": 7 * 23, "static": 620}
    assert found["energy_by_tensor"] == {
        "A": 100 * 11 / 2,
        "C": 10 * 13 / 2,
        "(arithmetic)": 7 * 23,
        "(static)": 620,
    }
    assert found["energy_by_operation"] == {"work": 615 + 161, "(static)": 620}
    assert found["energy_pj"] == 1396
    assert found["time_us"] == 0.02
    assert found["power_mw"] == pytest.approx(1396 / 20)
    assert found["traffic_bytes"]["Buf"] == {"read": 100, "write": 10}


def test_figures_that_rest_on_defaults_are_marked():
    body = [move(DRAM, [FAR], 80)]
    assert run_bodies(body, arch=PRICED).to_dict()["energy_defaults"] == {}
    result = run_bodies(body)
    found = result.to_dict()
    assert found["energy_defaults"] == {
        "Buf network links": "link_energy_pj 0.18",
        "static": "static_power_mw 0",
    }
    assert found["energy_by_level"]["Buf network links"] == pytest.approx(80 * 0.18)
    assert "*14.4 pJ" in str(result)


def test_elements_narrower_than_a_byte_are_not_rounded():
    half = move(DRAM, [NEAR], 0)._replace(bits=12)
    assert run_bodies([half]).to_dict()["traffic_bytes"]["DRAM"]["read"] == 1.5


def test_macs_are_exact_past_the_reach_of_a_float_and_leave_out_padding():
    each = 7 * (2**60 + 1)
    draft = Draft(useful={("", "work"): Fraction(5, 7)})
    body = (Loop(draft.loop("k"), 3, (work(10, macs=each),)),)
    draft.threads.append(Thread("core", body))
    assert run_draft(draft).macs == 3 * 5 * (2**60 + 1)
