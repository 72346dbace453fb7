"""GEMM mappings for the edge and cloud machines, written from their factors."""

from math import prod

import comet_sim

DIMS = {"A": "MK", "B": "KN", "C": "MN"}
BYTES = {"A": 1, "B": 1, "C": 2}
CORE_BUFFERS = ["IB", "WB", "OB"]
TILES = ("dram", "clusters", "gb", "cores", "leaf")


def problem(sizes):
    tensors = [
        {"name": name, "projection": [[[dim]] for dim in dims], "read-write": name == "C"}
        for name, dims in DIMS.items()
    ]
    gemm = {"name": "GEMM", "ins": "A,B", "out": "C", "dimensions": list("MNK"), "tensors": tensors}
    io = {"ins": "A,B", "outs": "C"}
    return {"io": io, "dimensions": list("MNK"), "instance": sizes, "operations": [gemm]}


def tile(kind, targets, children, factors, below):
    """`factors` lists the loops outermost first."""
    order = [*factors, *(dim for dim in "MNK" if dim not in factors)]
    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": list(DIMS),
        "tag": ["GEMM"] * 3,
        "target": targets,
        "child": children,
        "precision": [8 * size for size in BYTES.values()],
        "factors": [" ".join(f"{dim}={[factors.get(dim, 1)] * 3}" for dim in "MNK")],
        "permutation": "".join(reversed(order)),
        "subtree": [below],
    }


def gemm_documents(primitive=(16, 16, 16), **factors):
    step = dict(zip("MNK", primitive, strict=True))
    text = " ".join(f"{dim}={size}" for dim, size in step.items())
    node = {
        "node_type": "Operation",
        "name": "GEMM",
        "type": "GEMM",
        "tensors": list(DIMS),
        "TilePrimitive": text,
        "TileSteps": dict.fromkeys(DIMS, text),
        "compute_attributes": {
            "reduction_dimensions": ["M"],
            "reduction_factors": [step["M"]],
            "rmw": False,
            "specd": False,
        },
    }
    dram, gb = ["DRAM"] * 3, ["GB"] * 3
    for name, kind, targets, children in [
        ("leaf", "temporal", CORE_BUFFERS, ["GEMMEngine"] * 3),
        ("cores", "spatial", gb, CORE_BUFFERS),
        ("gb", "temporal", gb, CORE_BUFFERS),
        ("clusters", "spatial", dram, gb),
        ("dram", "temporal", dram, gb),
    ]:
        node = tile(kind, targets, children, factors.get(name, {}), node)
    sizes = {dim: step[dim] * prod(f.get(dim, 1) for f in factors.values()) for dim in "MNK"}
    return {"problem": problem(sizes), "mapping": node}


def gemm(primitive=(16, 16, 16), *, arch="edge", figures=None, also=(), **factors):
    """`figures` changes the hardware; the keywords are those of `TILES`."""
    documents = gemm_documents(primitive, **factors)
    return comet_sim.load(documents, *also, arch=arch, constants=figures or {})
