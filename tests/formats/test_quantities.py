"""Figures with units, a memory's `size`, and the warning of a capped bandwidth."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from tests.formats.samples import refusal


def chip(memory=(), network=(), **top):
    """A memory of 2,000 bytes a cycle at 2 GHz, over four cores behind a switch."""
    unit = {"name": "Array", "type": "SystolicArray", "attributes": {"bw": 64}}
    links = {"meshX": 4, "bw": "4TB/s", "topology": "switch", **dict(network)}
    cores = {"name": "SRAM", "type": "SRAM", "attributes": links, "connects": [unit]}
    hbm = {"width": 32, "size": "80GiB", "bw": "4TB/s", **dict(memory)}
    return {
        "frequency_ghz": "2GHz",
        "ComputeTiles": [{"name": "SystolicArray"}],
        "MemoryTypes": [
            {"name": "HBM", "attributes": hbm},
            {"name": "SRAM", "attributes": {"size": "228 KiB", "bw": 4096}},
        ],
        "Hierarchy": [{"name": "HBM", "type": "HBM", "connects": [cores]}],
        **top,
    }


def hbm(**memory):
    return comet_sim.load(chip(memory)).hardware.memory("HBM")


@pytest.mark.parametrize(
    "text", ["3.35TB/s", "3350 GB/s", "3.35TBps", "26.8Tb/s", "26.8 Tbit/s", "1675B/cycle", "1675"]
)
def test_a_rate_is_divided_by_the_clock(text):
    assert hbm(bw=text).child_read_bw == 1675


@pytest.mark.parametrize("text", ["2us", "2 µs", "2000NS", "2e-6s", "0.002ms", "4000 cycles"])
def test_a_time_is_multiplied_by_the_clock(text):
    assert hbm(access_latency=text).access_latency == 4000


@pytest.mark.parametrize(
    ("text", "size"),
    [("80GiB", 80 * 2**30), ("80G", 80 * 2**30), ("80gb", 80 * 10**9), ("1.5MiB", 3 * 2**19)],
)
def test_a_size_in_one_key(text, size):
    assert hbm(size=text).capacity_bytes == size


@pytest.mark.parametrize("text", ["4pJ/bit", "32 pJ/B", "1.024nJ", "1024"])
def test_the_energy_of_a_word_of_32_bytes(text):
    assert hbm(parent_read_energy=text).parent_read_energy_pj == 1024


def test_the_top_level_and_the_links_between_chips():
    top = {"frequency_ghz": "1830 MHz", "static_power_mw": "107W", "launch_cycles": "2us"}
    found = comet_sim.load(chip(Chips={"link_bw": "366GB/s"}, **top)).hardware
    assert (found.frequency_ghz, found.static_power_mw, found.launch_cycles) == (1.83, 107e3, 3660)
    assert found.chip_network.link_bw == 200


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(100, 5000))
def test_a_rate_in_seconds_stays_the_same_at_any_clock(megahertz):
    found = comet_sim.load(chip(), constants={"frequency_ghz": f"{megahertz}MHz"}).hardware
    assert found.memory("HBM").child_read_bw * megahertz * 1e6 == pytest.approx(4e12)


def test_a_setting_replaces_a_size_or_a_depth():
    edge = comet_sim.load(arch="edge", constants={"GB.size": "1MiB", "DRAM.bw": "50GB/s"}).hardware
    assert (edge.memory("GB").capacity_bytes, edge.memory("DRAM").child_read_bw) == (2**20, 50)
    assert comet_sim.load(chip(), constants={"HBM.depth": 10}).hardware.root_bytes == 320


@pytest.mark.parametrize(
    ("memory", "cause"),
    [
        ({"bw": "80GiB"}, "bw must be a bandwidth"),
        ({"bw": "400gb/s"}, "bits or bytes"),
        ({"bw": "3,350GB/s"}, "the comma"),
        ({"size": "2us"}, "size must be a size"),
        ({"access_latency": "2 weeks"}, "must be a time"),
        ({"bw": "0GB/s"}, "above 0"),
        ({"depth": 8}, "both a size and a depth"),
        ({"size": "8B"}, "at least 32"),
    ],
)
def test_a_wrong_figure_is_refused(memory, cause):
    assert cause in str(refusal(chip(memory)))


@pytest.mark.parametrize(
    ("memory", "network", "text"),
    [
        ({}, {"bw": "1TB/s"}, "ports of HBM carry only 500 B a cycle (1,000 GB/s) of its 2000"),
        ({"ports": 8}, {"bw": 300}, "ports of the SRAM beneath HBM carry only 1200 B"),
        ({}, {"link_bw": 100}, "links at the ports of HBM carry only 400 B"),
    ],
)
def test_a_capped_bandwidth_gets_a_warning(memory, network, text):
    (warning,) = comet_sim.load(chip(memory, network)).warnings
    assert text in warning


def test_a_bandwidth_that_the_network_carries_gets_none():
    assert comet_sim.load(chip({"ports": 4}, {"bw": "1TB/s"})).warnings == ()
