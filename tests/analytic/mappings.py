"""Small mappings of a GEMM on the edge machine, written out for the tests."""

from math import prod

import comet_sim

DIMS = "MNK"
GEMM = {
    "name": "GEMM",
    "ins": "A, B",
    "out": "C",
    "dimensions": list(DIMS),
    "tensors": [
        {"name": "A", "projection": [[["M"]], [["K"]]]},
        {"name": "B", "projection": [[["K"]], [["N"]]]},
        {"name": "C", "projection": [[["M"]], [["N"]]], "read-write": True},
    ],
}
BUFFERS = ["IB", "WB", "OB"]
LEVELS = ("dram", "clusters", "gb", "cores", "leaf")


def text(extents):
    return " ".join(f"{dim}={extents.get(dim, 1)}" for dim in DIMS)


def tile(kind, target, child, factors, *subtree):
    """The first key of `factors` is the innermost loop."""
    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": ["A", "B", "C"],
        "tag": "GEMM",
        "target": target,
        "child": child,
        "precision": [8, 8, 16],
        "factors": [text(factors)],
        "permutation": "".join(dict.fromkeys([*factors, *DIMS])),
        "subtree": list(subtree),
    }


def collective(kind, level, **keys):
    return {
        "node_type": "CollectiveOperation",
        "type": kind,
        "reduction_op": "add",
        "target": level,
        "child": level,
        "dimension": "N",
        "in_tensor": "C",
        "out_tensor": "C",
        "precision": 16,
        "src": [level],
        "dest": [level],
        "wb_output": False,
    } | keys


def document(primitive=(64, 64, 64), steps=None, after=None, binding="sequential", **factors):
    """`factors` are by the names in LEVELS. `after` is a collective that follows the GEMM."""
    dram, clusters, gb, cores, leaf = (factors.get(level, {}) for level in LEVELS)
    block = dict(zip(DIMS, steps or primitive, strict=True))
    operation = {
        "node_type": "Operation",
        "name": "GEMM",
        "type": "GEMM",
        "tensors": ["A", "B", "C"],
        "TilePrimitive": text(dict(zip(DIMS, primitive, strict=True))),
        "TileSteps": dict.fromkeys("ABC", text(block)),
        "compute_attributes": {
            "reduction_dimensions": ["M"],
            "reduction_factors": [primitive[0]],
            "rmw": False,
            "specd": False,
        },
    }

    def followed(node, level):
        if after and after["target"] == level:
            return {"node_type": "inter_tile_binding", "binding": binding}, node, after
        return (node,)

    node = tile("temporal", BUFFERS, "GEMMEngine", leaf, operation)
    node = tile("spatial", "GB", BUFFERS, cores, *followed(node, "OB"))
    node = tile("temporal", "GB", BUFFERS, gb, *followed(node, "GB"))
    node = tile("temporal", "DRAM", "GB", dram, tile("spatial", "DRAM", "GB", clusters, node))
    sizes = {dim: block[dim] * prod(f.get(dim, 1) for f in factors.values()) for dim in DIMS}
    problem = {
        "io": {"ins": "A, B", "outs": "C"},
        "dimensions": list(DIMS),
        "instance": sizes,
        "operations": [dict(GEMM)],
    }
    return {"problem": problem, "mapping": node}


def load(written, arch="edge", **figures):
    """A figure such as `GB__meshX=4` sets GB.meshX."""
    constants = {name.replace("__", "."): value for name, value in figures.items()}
    return comet_sim.load(written, arch=arch, constants=constants)


def load_case(case):
    return comet_sim.load(*case["files"], constants=case["const"])


# COMET's worked example: 1024 x 512 x 128 on all 16 cores.
WORKED = {
    "dram": {"M": 2},
    "clusters": {"M": 4},
    "gb": {"N": 2, "M": 2},
    "cores": {"N": 4},
    "leaf": {"K": 2},
}
# 8 MiB of A pass through one core of each cluster, with little to do for each byte.
READ_BOUND = {"primitive": (64, 16, 512), "dram": {"M": 64}, "clusters": {"M": 4}}
