"""Bytes moved, against a walk through every iteration of every loop."""

from collections import Counter
from itertools import pairwise, product
from math import prod

from hypothesis import given

import comet_sim
from benchmarks.gemms import BYTES, CORE_BUFFERS, DIMS, gemm, gemm_documents
from tests.lowering.mapping.factors import loops, spreads
from tests.sim.checks import simulated

PRIMITIVE = {"M": 4, "N": 2, "K": 8}


def points(factors):
    return [dict(zip(factors, at, strict=True)) for at in product(*map(range, factors.values()))]


def walked(tensor, core_buffer, dram, clusters, gb, cores, leaf):
    """A tile moves when it differs from the one before; a partial sum seen before comes back."""
    dims, moved = DIMS[tensor], Counter()

    def name(*indices):
        return tuple(index.get(dim, 0) for index in indices for dim in dims)

    def size(*tiles):
        return BYTES[tensor] * prod(PRIMITIVE[d] * prod(t.get(d, 1) for t in tiles) for d in dims)

    def visits(tiles):
        """Each change of tile, and whether that tile has been there before."""
        seen, last = set(), None
        for tile in tiles:
            if tile != last:
                yield tile, tile in seen
            seen.add(tile)
            last = tile

    def between(parent, child, tiles, children, tile_bytes, has_sum):
        for tile, again in visits(tiles):
            for copies in Counter(map(name, children)).values():
                if tensor != "C":  # one multicast
                    moved[parent, "read"] += tile_bytes
                    moved[child, "write"] += copies * tile_bytes
                    continue
                moved[child, "read"] += copies * tile_bytes
                moved[parent, "write"] += copies * tile_bytes
                # All children but the first fetch the running sum; that one does if there is one.
                fetches = copies - 1 + has_sum(tile, again)
                moved[parent, "read"] += fetches * tile_bytes
                moved[child, "write"] += fetches * tile_bytes

    outer = [name(i) for i in points(dram)]
    between("DRAM", "GB", outer, points(clusters), size(gb, cores, leaf), lambda _, again: again)
    for cluster in points(clusters):
        # A cluster that does not lead in K starts each stay of a tile from nothing.
        stays = [sum(a != b for a, b in pairwise(outer[: n + 1])) for n in range(len(outer))]
        fresh = tensor == "C" and cluster.get("K", 0) > 0
        inner = [
            (stay * fresh, name(i, j))
            for stay, i in zip(stays, points(dram), strict=True)
            for j in points(gb)
        ]
        between("GB", core_buffer, inner, points(cores), size(leaf), lambda _, again: again)
        for core in points(cores):
            seen, last = set(), None
            for tile in inner:
                if tile != last and core.get("K", 0):
                    seen.clear()
                last = tile
                for piece, again in visits(map(name, points(leaf))):
                    moved[core_buffer, "write" if tensor == "C" else "read"] += size()
                    if tensor == "C" and (again or (tile, piece) in seen):
                        moved[core_buffer, "read"] += size()
                    seen.add((tile, piece))
    return moved


@given(loops(1, 1, 2, 3), spreads, loops(1, 2, 3), spreads, loops(1, 2))
def test_traffic_equals_a_walk_of_the_loops(dram, clusters, gb, cores, leaf):
    factors = {"dram": dram, "clusters": clusters, "gb": gb, "cores": cores, "leaf": leaf}
    job = gemm(tuple(PRIMITIVE.values()), **factors)
    report = comet_sim.simulate(job).to_dict()
    expected = Counter()
    for tensor, core_buffer in zip(DIMS, CORE_BUFFERS, strict=True):
        expected += walked(tensor, core_buffer, **factors)
    counted = {
        (level, way): moved[way]
        for level, moved in report["traffic_bytes"].items()
        for way in ("read", "write")
    }
    assert counted == dict(expected)
    assert report["macs"] == prod(job.workloads[0].problem.sizes.values())


def test_a_result_takes_the_room_of_the_precision_in_which_it_is_written():
    documents = gemm_documents()
    cores = documents["mapping"]["subtree"][0]["subtree"][0]["subtree"][0]
    cores["precision"] = [8, 8, 8]
    _, machine, trace = simulated(comet_sim.load(documents, arch="edge"))
    # The leaf writes 16 x 16 elements of 16 bits, though they leave in 8.
    assert trace.totals.peak_bits[machine.first["OB"]] == 16 * 16 * 16


@given(loops(1, 2), spreads, loops(1, 2), spreads)
def test_every_product_is_summed_once(dram, clusters, gb, cores):
    job = gemm((2, 2, 2), dram=dram, clusters=clusters, gb=gb, cores=cores)
    assert comet_sim.verify(job).passed
