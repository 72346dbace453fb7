"""Mappings with remainders and deals, written by hand as real kernels tile their work."""

from pathlib import Path

import comet_sim

GPU = str(Path(__file__).parents[2] / "cases" / "gpu-like.yaml")
# For each machine: its levels from the root down, its matrix unit and its vector unit.
MACHINES = {
    GPU: (("HBM", "L2", "SMEM"), "TC", "CUDA"),
    "wormhole": (("DRAM", "L1"), "Matrix", "Vector"),
    "edge": (("DRAM", "GB", ["IB", "WB", "OB"]), "GEMMEngine", None),
}
GEMM = {"A": "MK", "B": "KN", "C": "MN"}
ROW, SCORES, OUT = "BGHM", "BGHMN", "BGHML"
ATTENTION = {"Q": "BGHMD", "K": "BGND", "V": "BGNL", "S": SCORES, "P": SCORES}
ATTENTION |= dict.fromkeys(("T", "Top", "Fade", "U", "Total", "Peak", "W", "Sum"), ROW)
ATTENTION |= dict.fromkeys(("Part", "Mix", "Out", "O"), OUT)
# Each operation is (name, type, output, inputs, formula).
ONLINE = [
    ("QK", "GEMM", "S", "Q K", "sum(Q * K / sqrt(D))"),
    ("ROWMAX", "rowmax", "T", "S", "max(S)"),
    ("FADE", "max+add+exp", "Fade", "Top T", "exp(Top - max(Top, T))"),
    ("TOP", "max", "Top", "Top T", "max(Top, T)"),
    ("SUBEXP", "add+exp", "P", "S Top", "exp(S - Top)"),
    ("ROWSUM", "rowsum", "U", "P", "sum(P)"),
    ("TOTAL", "mult+add", "Total", "Total Fade U", "Total * Fade + U"),
    ("PV", "GEMM", "Part", "P V", "sum(P * V)"),
    ("MIX", "mult+add", "Mix", "Mix Fade Part", "Mix * Fade + Part"),
]
NORMALIZE = ("NORMALIZE", "div", "O", "Mix Total", "Mix / Total")
# What the cores that split the keys do after their last block. A pair is a collective.
COMBINE = [
    ("PEAK", "max", "Peak", "Top", "max(Top, Top)"),
    ("allreduce", "Peak"),
    ("WEIGHT", "add+exp", "W", "Top Peak", "exp(Top - Peak)"),
    ("SUM", "mult", "Sum", "Total W", "Total * W"),
    ("OUT", "mult", "Out", "Mix W", "Mix * W"),
    ("reduction", "Sum"),
    ("reduction", "Out"),
    ("NORMALIZE", "div", "O", "Out Sum", "Out / Sum"),
]


def text(numbers):
    return " ".join(f"{dim}={number}" for dim, number in numbers.items())


def parts(size, part):
    return -(-size // part)


def tile(kind, target, child, tags, factors, *subtree, **keys):
    """`tags` has the operation of each tensor. The first of `factors` is the innermost loop."""
    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": list(tags),
        "tag": list(tags.values()),
        "target": target,
        "child": child,
        "precision": 16,
        "factors": text(factors or {"M": 1}),
        "permutation": list(factors or "M"),
        **keys,
        "subtree": list(subtree),
    }


def leaf(operation, level, unit, block, factors=None):
    name, kind, output, inputs, _ = operation
    tensors = dict.fromkeys((*inputs.split(), output), name)
    step = {"node_type": "Operation", "name": name, "type": kind, "TilePrimitive": text(block)}
    step["compute_attributes"] = {"reduction_dimensions": ["M"], "reduction_factors": [block["M"]]}
    step["TileSteps"] = dict.fromkeys(tensors, text(block))
    return tile("temporal", level, unit, tensors, factors, step)


def problem(sizes, operations, dims, inputs, causal=None):
    def stated(name, _, output, reads, formula):
        tensors = dict.fromkeys((*reads.split(), output))
        own = list(dict.fromkeys("".join(dims[tensor] for tensor in tensors)))
        found = {"name": name, "computes": formula, "ins": reads.split(), "out": output}
        found["dimensions"] = own
        found["tensors"] = [
            {"name": each, "projection": list(dims[each]), "read-write": each == output}
            for each in tensors
        ]
        if output in reads.split():
            found["carry"] = {"over": "N", "initial": "-inf" if output == "Top" else 0}
        return found | ({"causal": causal} if causal and "N" in own else {})

    return {
        "io": {"ins": inputs, "outs": operations[-1][2]},
        "dimensions": list(sizes),
        "instance": dict(sizes),
        "operations": [stated(*operation) for operation in operations],
    }


def around(arch, tags, nodes, tiles, chips=None):
    """`nodes` beneath a temporal and a spatial tile for each level. Each of `tiles` is a pair of
    factors and keys, from the root down; `chips` are those of a tile over chips and one beneath.
    """
    levels = MACHINES[arch][0]
    for index, (factors, keys) in reversed(list(enumerate(tiles))):
        kind, ends = "spatial" if index % 2 else "temporal", levels[index // 2 :][:2]
        if chips and not index:
            nodes = [tile("temporal", *ends, tags, chips[1][0], *nodes, **chips[1][1])]
            nodes = [tile("spatial", "chips", ends[0], tags, chips[0][0], *nodes, **chips[0][1])]
        nodes = [tile(kind, *ends, tags, factors, *nodes, **keys)]
    return nodes[0]


def gemm(arch, sizes, block, tiles, chips=None, steps=None, after=()):
    levels, unit, _ = MACHINES[arch]
    operation = ("GEMM", "GEMM", "C", "A B", "sum(A * B)")
    nodes = joined([leaf(operation, levels[-1], unit, block, steps), *after], lambda _: False)
    mapping = around(arch, dict.fromkeys(GEMM, "GEMM"), nodes, tiles, chips)
    mapping["remainder"] = list(sizes)
    return {"problem": problem(sizes, [operation], GEMM, "A, B"), "mapping": mapping}


def gpu_gemm(sizes, cores=132, block=None, band=16):
    """Output tiles in waves. The sums stay in the cores, and steps of K go through L2."""
    block = block or {"M": 128, "N": 256, "K": 64}
    counts = {dim: parts(sizes[dim], block[dim] * (4 if dim == "K" else 1)) for dim in "KMN"}
    dealt = (counts, {"deal": ["M", "N"], "band": f"M={band}"})
    return gemm(GPU, sizes, block, [dealt, ({}, {}), ({"K": 4}, {}), ({}, {"instances": cores})])


def collective(kind, tensor, level, operation="add", dimension="M"):
    return {
        "node_type": "CollectiveOperation",
        "type": kind,
        "reduction_op": operation,
        "target": level,
        "child": level,
        "src": [level],
        "dest": [level],
        "dimension": dimension,
        "in_tensor": tensor,
        "out_tensor": tensor,
        "precision": 16,
    }


def joined(nodes, overlaps):
    """The nodes with bindings between them. `overlaps` says if node i may overlap the next."""
    found = []
    for index, node in enumerate(nodes[:-1]):
        binding = "pipeline" if overlaps(index) else "sequential"
        found += [{"node_type": "inter_tile_binding", "binding": binding}, node]
    return [*found, nodes[-1]]


def attention(
    arch, sizes, queries, keys, cores, *, causal=False, window=0, pair=False, splits=1,
    overlap=False, chips=1, deal=True,
):  # fmt: skip
    """FlashAttention. A tile has `queries` rows of each of the H heads that share their keys.

    With `splits`, that many cores share each tile's keys. With `overlap`, one block's softmax runs
    beside another's products.
    """
    levels, matrix, vector = MACHINES[arch]
    block = sizes | {"B": 1, "G": 1, "M": queries, "N": keys}
    steps = [*ONLINE, *(COMBINE if splits > 1 else [NORMALIZE])]
    operations = [step for step in steps if len(step) > 2]

    def node(step):
        if len(step) == 2:
            return collective(*step, levels[-1], "max" if step[1] == "Peak" else "add")
        own = "".join(ATTENTION[tensor] for tensor in (step[2], *step[3].split()))
        extents = {dim: extent for dim, extent in block.items() if dim in own}
        return leaf(step, levels[-1], matrix if step[1] == "GEMM" else vector, extents)

    nodes = joined(list(map(node, steps)), lambda index: overlap and index in (0, 6, 7))
    tiles = {"M": parts(sizes["M"], queries), "G": sizes["G"], "B": sizes["B"]}
    if window:
        # With the queries outermost, the light tiles at the start fill whole waves.
        tiles["M"] = tiles.pop("M")
    blocks = {"N": parts(sizes["N"], keys * splits)}
    dealing = ({"deal": list(tiles)} if deal else {}) | ({"pair": "M"} if pair else {})
    spread = ({"N": splits}, {"instances": cores})
    nest = [(tiles, dealing), ({}, {}), (blocks, {}), spread]
    if len(levels) == 2:
        nest = [(blocks | tiles, dealing), spread]
    tags = {"Q": "QK", "K": "QK", "V": "PV", "O": "NORMALIZE"}
    over_chips = None
    if chips > 1:
        nest[0], over_chips = (tiles, dealing), [({}, {"instances": chips}), ({}, {})]
        over_chips[1] = (blocks if len(levels) == 2 else {}, {})
    mapping = around(arch, tags, nodes, nest, over_chips) | {"remainder": ["M", "N"]}
    mask = {"query": "M", "key": "N"} | ({"window": window} if window else {})
    stated = problem(sizes, operations, ATTENTION, "Q, K, V", mask if causal or window else None)
    return {"problem": stated, "mapping": mapping}


def load(written, arch, chips=None, **figures):
    """A figure such as `SMEM__meshX=7` sets SMEM.meshX."""
    constants = {name.replace("__", "."): value for name, value in figures.items()}
    return comet_sim.load(written, arch=arch, constants=constants, chips=chips)
