import json

import pytest

from comet_sim.cli.main import main

RING = "scenario: {network: {topology: ring, nodes: 4, link_bw: 64, hop_latency: 10}}"


@pytest.fixture
def ring(tmp_path):
    path = tmp_path / "ring.yaml"
    path.write_text(RING)
    return str(path)


def found(capsys, *words):
    assert main(["collective", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_time_and_bandwidths(capsys, ring):
    words = "--algorithm", "ring", "--bytes", "25600", "--bytes", "1K"
    large, small = found(capsys, "all_reduce", ring, *words)["rows"]
    # Six steps, each a quarter of the tensor at 64 bytes a cycle and one hop.
    assert (large["cycles"], small["cycles"]) == (6 * (100 + 10), 6 * (4 + 10))
    assert (large["bytes"], large["algorithm"], large["time_us"]) == (25600, "ring", 0.66)
    assert large["algorithm_gb_per_s"] == pytest.approx(25600 / 660)
    assert large["bus_gb_per_s"] == pytest.approx(1.5 * 25600 / 660)


def test_all_algorithms_are_tabled_and_plotted(capsys, ring, tmp_path):
    words = ["--algorithm", "all,auto", "--bytes", "1K,1M", "--out", str(tmp_path / "out")]
    assert main(["collective", "allgather", ring, *words]) == 0
    assert "(auto)" in capsys.readouterr().out
    assert (tmp_path / "out" / "collective.png").read_bytes().startswith(b"\x89PNG")
    rows = json.loads((tmp_path / "out" / "collective.json").read_text())["rows"]
    assert len(rows) == 2 * 8
    for size in (1 << 10, 1 << 20):
        times = {row["requested"]: row["cycles"] for row in rows if row["bytes"] == size}
        assert times["auto"] <= 1.03 * min(times.values())


def test_a_ring_of_chips_has_twice_the_bandwidth_of_a_line(capsys):
    words = "allgather", "--arch", "cloud", "--chips", "1x8", "--bytes", "64M", "--topology"
    line, ring = (found(capsys, *words, kind)["rows"][0] for kind in ("line", "ring"))
    assert line["bus_gb_per_s"] == pytest.approx(12.5, rel=0.02)
    assert ring["bus_gb_per_s"] == pytest.approx(25, rel=0.02)


def test_along_an_axis_of_a_mesh_of_chips(capsys):
    words = "allgather", "--arch", "edge", "--chips", "2x4", "--topology", "mesh", "--bytes", "1M"
    rows, columns = (found(capsys, *words, "--axis", axis) for axis in "xy")
    assert (rows["participants"], rows["groups"]) == (4, 2)
    assert (columns["participants"], columns["groups"]) == (2, 4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--bytes", "lots"], "--bytes must be a whole number"),
        (["--algorithm", "row-column"], "cannot use the algorithm row-column"),
        (["--nodes", "0,9"], "unknown node '9'"),
        (["--axis", "y"], "along the axis y"),
    ],
)
def test_bad_arguments(capsys, ring, words, message):
    assert main(["collective", "allreduce", ring, *words]) == 2
    assert message in capsys.readouterr().err


def test_on_one_chip_the_topology_is_that_of_the_participants(capsys, ring):
    words = "broadcast", "--algorithm", "direct", "--nodes", "0,3", "--bytes", "6400"
    # The ends of a line of four are three hops apart, at 10 cycles here and 5 on edge.
    for hardware, cycles in (([ring], 100 + 3 * 10), (["--arch", "edge"], 200 + 3 * 5)):
        (row,) = found(capsys, *words, *hardware, "--topology", "line")["rows"]
        assert row["cycles"] == cycles
