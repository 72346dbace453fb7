"""The rates at which data enters and leaves a memory."""

import pytest

from comet_sim.errors import InputError
from comet_sim.machine.ports import stream_bytes_per_cycle
from tests.machine.hardware import hardware, machine, memory, mesh, named_route, rate


def pace(built, *ends, **options):
    """Of flows given as "source>target", when they run together."""
    return rate(built, *(named_route(built, *pair.split(">"), **options) for pair in ends))


@pytest.mark.parametrize(("bw", "ports", "expected"), [(1000, 1, 64), (40, 1, 40), (40, 2, 40)])
def test_a_port_moves_the_lesser_of_the_networks_rate_and_its_share(bw, ports, expected):
    assert pace(machine(mesh(2, 1), DRAM=memory(bw, ports=ports)), "DRAM>GB[0]") == expected


def test_more_ports_lift_the_networks_limit():
    fills = [f"DRAM>GB[{number}]" for number in range(4)]
    one, four = (machine(mesh(4, 1, link_bw=1000), DRAM=memory(ports=n)) for n in (1, 4))
    assert (pace(one, *fills), pace(four, *fills)) == (16, 64)


@pytest.mark.parametrize(("half_duplex", "each"), [(False, 40), (True, 20)])
def test_reads_compete_with_writes_at_half_duplex(half_duplex, each):
    built = machine(mesh(2, 1), DRAM=memory(40, half_duplex=half_duplex))
    assert pace(built, "DRAM>GB[0]", "GB[1]>DRAM") == each


@pytest.mark.parametrize(("shared", "each"), [(False, 40), (True, 20)])
def test_the_two_sides_of_a_buffer_may_share_its_ports(shared, each):
    buffer = memory(40, parent_child_ports_shared=shared)
    built = machine(mesh(1, 1), mesh(1, 1, "GB", "L1"), GB=buffer)
    assert pace(built, "GB>DRAM", "GB>L1") == each


def test_a_memorys_bandwidth_is_shared_by_the_networks_beneath_it():
    built = machine(mesh(1, 1, child="IB"), mesh(1, 1, child="WB"), DRAM=memory(100))
    assert (pace(built, "DRAM>IB"), pace(built, "DRAM>IB", "DRAM>WB")) == (64, 50)


@pytest.mark.parametrize(("link_bw", "expected"), [(8, 8), (0, 24)])
def test_a_collective_reads_at_the_link_bandwidth_or_else_the_parents(link_bw, expected):
    built = machine(mesh(2, 1), GB=memory(link_read_bw=link_bw, parent_read_bw=24))
    assert pace(built, "GB[0]>GB[1]", via="link") == expected


def test_operands_stream_at_the_lesser_of_memory_and_connection():
    built = hardware(mesh(1, 1), mesh(1, 1, "GB", "unit", bw=32), GB=memory(child_write_bw=8))
    assert [stream_bytes_per_cycle(built, "GB", "unit", written) for written in (0, 1)] == [32, 8]


def test_a_missing_bandwidth_is_named():
    with pytest.raises(InputError, match="into GB, which has no parent_write_bw"):
        pace(machine(mesh(1, 1), GB=memory(parent_write_bw=0)), "DRAM>GB")
