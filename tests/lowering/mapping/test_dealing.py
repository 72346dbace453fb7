"""Remainders, deals, masks and split keys: on numbers, against arithmetic, and in closed form."""

from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.analytic.bound import lower_bound_cycles
from comet_sim.analytic.cost_bounds import mapping_bound
from comet_sim.analytic.traffic import traffic_bytes
from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.program.instructions import Compute, Loop
from comet_sim.program.program import flatten
from comet_sim.run.lowered import lower
from tests.lowering.mapping.dealt import (
    GPU,
    attention,
    collective,
    gemm,
    gpu_gemm,
    load,
    parts,
)


def heads(queries, keys=None, groups=2, packed=2, batch=1, size=8):
    sizes = {"B": batch, "G": groups, "H": packed, "M": queries, "N": keys or queries}
    return sizes | {"D": size, "L": size}


def program(job, merge="never"):
    return lower(job, build_machine(job.hardware), None, merge)


def assert_right(job, macs):
    """It computes the right numbers, and every way of counting agrees, merged or not."""
    verdict = comet_sim.verify(job)
    assert verdict, str(verdict)
    assert verdict.scope == "whole"
    machine = build_machine(job.hardware)
    exact = comet_sim.simulate(job, exact=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("comet_sim.lowering.mapping.lower.worth_merging", lambda *_: True)
        merged = comet_sim.simulate(job)
    algorithms = {pick.node: pick.algorithm for pick in exact.report.setting.picks}
    counted = traffic_bytes(machine, job.workloads[0], algorithms)
    for result in (exact, merged):
        assert result.to_dict()["traffic_bytes"] == counted
        assert result.to_dict()["macs"] == macs
        assert 0 < lower_bound_cycles(job) <= result.cycles
    assert mapping_bound(job, machine).energy_pj <= exact.to_dict()["energy_pj"] * (1 + 1e-9)


@st.composite
def gemms(draw):
    """A GEMM with random factors at every level, some of them dealt, that overshoot its sizes."""
    arch = draw(st.sampled_from([GPU, "wormhole", "edge"]))
    chips = draw(st.sampled_from([1, 1, 2, 3])) if arch == "wormhole" else 1
    # The children of each spatial tile, with a temporal tile above each.
    rooms = {GPU: [1, 13], "wormhole": [chips, 12] if chips > 1 else [12], "edge": [4, 4]}[arch]
    tiles, dealing = [], False
    for room in rooms:
        loops = {dim: draw(st.integers(1, 3)) for dim in draw(st.permutations("MNK"))}
        keys = {}
        if dealt := draw(st.sampled_from(["", "MN", "MN", "M", "N"])):
            dealing, keys = True, {"deal": list(dealt)}
            loops[dealt[0]] = draw(st.integers(1, 5))
            keys |= draw(st.sampled_from([{}, {"band": f"{dealt[0]}=2"}, {"pair": dealt[-1]}]))
        spread = {}
        for dim in draw(st.permutations("MN" if room == chips > 1 else "MNK")):
            spread[dim] = draw(st.integers(1, min(2, room)))
            room //= spread[dim]
        slots = {"instances": draw(st.integers(1, room))} if dealing else {}
        tiles += [(loops, keys), (spread, slots | {"multicast": draw(st.booleans())})]
    block = {dim: draw(st.integers(1, 4)) for dim in "MNK"}
    steps = {dim: draw(st.integers(1, 2)) for dim in draw(st.permutations("MNK"))}
    covered = {dim: block[dim] * steps[dim] for dim in "MNK"}
    for factors, keys in reversed(tiles):
        dim = draw(st.sampled_from(["", "", "M", "N", "K"]))
        if factors.get(dim, 1) > 1:
            covered[dim] = draw(st.integers(parts(covered[dim], 2), covered[dim]))
            keys["tile_size"] = f"{dim}={covered[dim]}"
        covered = {
            dim: extent * factors[dim] if dim in factors else extent
            for dim, extent in covered.items()
        }
    sizes = {dim: draw(st.integers(1, extent) | st.just(extent)) for dim, extent in covered.items()}
    after = []
    if arch != "edge" and tiles[-1][0]["K"] > 1 and draw(st.booleans()):
        kind = draw(st.sampled_from(["reduction", "allreduce"]))
        after = [collective(kind, "C", "SMEM" if arch == GPU else "L1")]
    over_chips = None
    if chips > 1:
        tiles, over_chips = [tiles[0], tiles[3]], tiles[1:3]
    written = gemm(arch, sizes, block, tiles, over_chips, steps, after)
    return load(written, arch, chips if chips > 1 else None), prod(sizes.values())


@settings(max_examples=20)
@given(gemms())
def test_any_gemm_with_remainders_and_deals_is_right(case):
    assert_right(*case)


@settings(max_examples=12)
@given(
    arch=st.sampled_from([GPU, "wormhole"]),
    queries=st.integers(1, 40),
    earlier=st.sampled_from([0, 0, 1, 9]),
    groups=st.integers(1, 3),
    tile=st.tuples(st.sampled_from([2, 3, 4, 8]), st.sampled_from([4, 5, 8])),
    cores=st.integers(1, 7),
    mask=st.sampled_from([{}, {"causal": True}, {"causal": True}])
    | st.fixed_dictionaries({"window": st.integers(1, 20)}),
    options=st.fixed_dictionaries(
        {
            "pair": st.booleans(),
            "overlap": st.booleans(),
            "splits": st.sampled_from([1, 1, 2, 3]),
            "chips": st.sampled_from([1, 1, 2]),
        }
    ),
)
def test_any_attention_is_right(arch, queries, earlier, groups, tile, cores, mask, options):
    sizes = heads(queries, queries + earlier, groups, size=4)
    written = attention(arch, sizes, *tile, cores, **mask, **options)
    visible = sum(
        not mask or 0 <= query + earlier - key < mask.get("window", 99)
        for query in range(queries)
        for key in range(queries + earlier)
    )
    job = load(written, arch, options["chips"] if options["chips"] > 1 else None)
    assert_right(job, groups * 2 * visible * (4 + 4))


def traffic(job):
    return comet_sim.simulate(job).to_dict()["traffic_bytes"]


def test_an_edge_tile_is_smaller_in_bytes_and_in_time():
    def run(rows):
        tiles = [({"M": 2}, {}), ({}, {})]
        block = {"M": 128, "N": 128, "K": 128}
        job = load(gemm("wormhole", block | {"M": rows}, block, tiles), "wormhole")
        tasks = [i for t in program(job).threads for i in flatten(t.body) if isinstance(i, Compute)]
        return traffic(job)["DRAM"], [task.active_cycles for task in tasks]

    moved, (full, edge) = run(128 + 32)
    assert moved == {"read": 2 * (160 * 128 + 128 * 128), "write": 2 * 160 * 128}
    assert edge == pytest.approx(full / 4, rel=0.1)


def test_a_tile_size_shares_rows_evenly_over_chips():
    tiles = [({}, {}), ({}, {})]
    chips = [({"M": 3}, {"tile_size": "M=334"}), ({"M": 3}, {})]
    block = {"M": 128, "N": 1, "K": 1}
    job = load(gemm("wormhole", block | {"M": 1000}, block, tiles, chips), "wormhole", 3)
    rows = [
        sum(
            loop.count * i.macs
            for loop in t.body
            if isinstance(loop, Loop)
            for i in loop.body
            if isinstance(i, Compute)
        )
        for t in program(job).threads
    ]
    assert [count for count in rows if count] == [334, 334, 332]


@pytest.mark.parametrize(("band", "rows_and_columns"), [(8, 8 + 2), (4, 4 + 4)])
def test_a_wave_brings_each_operand_through_l2_once(band, rows_and_columns):
    # 8 x 8 tiles of 16 x 16 on 16 cores make four waves.
    sizes, block = {"M": 128, "N": 128, "K": 512}, {"M": 16, "N": 16, "K": 16}
    found = traffic(load(gpu_gemm(sizes, 16, block, band), GPU))
    assert found["HBM"] == {"read": 4 * rows_and_columns * 16 * 512 * 2, "write": 128 * 128 * 2}


@pytest.mark.parametrize(("multicast", "copies"), [(True, 1), (False, 4)])
def test_without_multicast_every_core_fetches_its_own(multicast, copies):
    block = {"M": 32, "N": 32, "K": 32}
    tiles = [({}, {}), ({"M": 4, "N": 4}, {"multicast": multicast})]
    job = load(gemm("wormhole", {"M": 128, "N": 128, "K": 32}, block, tiles), "wormhole")
    assert traffic(job)["DRAM"]["read"] == copies * 2 * 128 * 32 * 2


@pytest.mark.parametrize("cores", [53, 131])
def test_a_gemm_takes_its_waves_on_a_prime_number_of_cores(cores):
    sizes, block = {"M": 4000, "N": 4096, "K": 8192}, {"M": 128, "N": 128, "K": 128}
    wide = {"MemoryTypes__L2__bw": 20_000, "L2__ports": 256}
    job = load(gpu_gemm(sizes, cores, block), GPU, SMEM__meshX=cores, **wide)
    alone = load(gpu_gemm(sizes | {"M": 128, "N": 128}, 1, block), GPU)
    waves = parts(32 * 32, cores)
    expected = waves * comet_sim.simulate(alone).cycles
    assert comet_sim.simulate(job).cycles == pytest.approx(expected, rel=0.05)


def size_of_program(written):
    return sum(len(list(flatten(t.body))) for t in program(load(written, GPU), "always").threads)


def test_the_program_does_not_grow_with_the_waves():
    def of_gemm(columns):
        return size_of_program(gpu_gemm({"M": 8192, "N": columns, "K": 4000}, 131))

    def of_attention(tokens, **mask):
        return size_of_program(attention(GPU, heads(tokens, groups=8, size=2), 64, 64, 131, **mask))

    assert of_gemm(400_000) <= 1.5 * of_gemm(40_000)
    for mask in ({"causal": True, "pair": True}, {"window": 1024, "pair": True}):
        assert of_attention(256_000, **mask) <= 1.5 * of_attention(64_000, **mask)


@pytest.mark.parametrize(
    ("mask", "blocks"), [({}, 64), ({"causal": True}, 8 * 9 // 2), ({"window": 33}, 1 + 7 * 2)]
)
def test_masked_blocks_of_keys_are_not_fetched(mask, blocks):
    written = attention("wormhole", heads(256, groups=1, packed=1), 32, 32, 3, **mask)
    block_bytes = 32 * 8 * 2
    assert traffic(load(written, "wormhole"))["DRAM"]["read"] == (8 + 2 * blocks) * block_bytes


@pytest.mark.parametrize(("cores", "chips"), [(8, 1), (4, 2)])
def test_pairs_balance_a_causal_mask(cores, chips):
    def cycles(**keys):
        sizes = heads(2048, groups=1, packed=1, size=64)
        written = attention(GPU, sizes, 128, 128, cores, chips=chips, **keys)
        return comet_sim.simulate(load(written, GPU, chips if chips > 1 else None)).cycles

    # Each core has two of the 16 query blocks. The busiest has 8 + 16 key blocks, or 17 if paired.
    unmasked = cycles()
    assert cycles(causal=True) == pytest.approx(unmasked * 24 / 32, rel=0.03)
    assert cycles(causal=True, pair=True) == pytest.approx(unmasked * 17 / 32, rel=0.05)


def test_a_softmax_runs_beside_the_next_products():
    def run(overlap):
        written = attention(GPU, heads(32, 8192, 1, 4, size=64), 32, 64, 1, overlap=overlap)
        return load(written, GPU)

    # In turn, the two units' times add up. Overlapped, the busier of them is all that counts.
    serial, overlapped = (comet_sim.simulate(run(overlap)).cycles for overlap in (False, True))
    assert overlapped < 0.75 * serial
    assert overlapped < 1.15 * lower_bound_cycles(run(True))


def test_split_keys_share_a_long_context_among_cores():
    def cycles(splits):
        written = attention(GPU, heads(1, 60_000, 1, 8, size=64), 1, 128, 1, splits=splits)
        return comet_sim.simulate(load(written, GPU)).cycles

    assert cycles(7) < cycles(1) / 4


@pytest.mark.parametrize(("tokens", "context"), [(48, 48), (8, 100), (1, 100)])
def test_the_shipped_attention_takes_a_window(tokens, context):
    constants = {"tokens": tokens, "context": context, "window": 20, "heads": 2, "head_size": 8}
    job = comet_sim.load(arch="edge", workload="attention", constants=constants)
    seen = sum(min(20, place + 1) for place in range(context - tokens, context))
    assert comet_sim.simulate(job).to_dict()["macs"] == 2 * seen * (8 + 8)
    assert comet_sim.verify(job)


def test_comets_model_says_that_it_prices_a_remainder_as_a_whole_tile():
    tiles = [({"M": 2}, {}), *[({}, {})] * 3]
    block = dict.fromkeys("MNK", 8)
    job = load(gemm("edge", block | {"M": 9}, block, tiles), "edge")
    whole = load(gemm("edge", block | {"M": 16}, block, tiles), "edge")
    assert comet_sim.estimate(job).root_cycles == comet_sim.estimate(whole).root_cycles
    assert "ignores that the last tiles of M" in " ".join(comet_sim.estimate(job).warnings)


@pytest.mark.parametrize(
    ("root", "cores", "message"),
    [
        ({"deal": ["K"]}, {}, "K cannot be dealt, since GEMM reduces over it"),
        ({}, {"instances": 2}, "no tile above it deals anything"),
        ({"deal": ["M"]}, {"instances": 65}, "spread over 65 instances"),
        ({"deal": ["M"], "pair": "N"}, {}, "`pair` names N, which this tile does not deal"),
        ({"instances": 2}, {}, "`instances` is a key of spatial tiles"),
        ({}, {"deal": ["M"]}, "`deal` is a key of temporal tiles"),
        ({"tile_size": "M=9"}, {}, "beneath it GEMM covers only 8"),
        ({"tile_size": "M=7"}, {}, "cover 14 of M, whose size is 16"),
        ({"pad": ["M"]}, {}, "M is under both `pad` and `remainder`"),
    ],
)
def test_refusals(root, cores, message):
    tiles = [(dict.fromkeys("MNK", 2), root), ({}, cores)]
    written = gemm("wormhole", dict.fromkeys("MNK", 16), dict.fromkeys("MNK", 8), tiles)
    with pytest.raises(InputError, match=message):
        comet_sim.simulate(load(written, "wormhole"))


def test_a_single_wave_beneath_a_loop_on_k_keeps_its_sums():
    sizes, block = {"M": 64, "N": 64, "K": 128}, dict.fromkeys("MNK", 32)
    dealt = ({"M": 2, "N": 2, "K": 4}, {"deal": ["M", "N"]})
    job = load(gemm("wormhole", sizes, block, [dealt, ({}, {"instances": 4})]), "wormhole")
    assert_right(job, 64 * 64 * 128)
    # C is written once, at 2 bytes an element, and not after each of the 4 steps of K.
    assert comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]["write"] == 64 * 64 * 2
