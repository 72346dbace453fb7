"""Small jobs for the tests of verify, search and sweep."""

import json

import yaml

import comet_sim
from comet_sim.cli.main import main


def built(workload="gemm-softmax", arch="edge", **constants):
    constants = {"M": 8, "N": 64, "K": 16} | constants if workload != "attention" else constants
    return comet_sim.load(arch=arch, workload=workload, constants=constants)


def run_cli(capsys, *words):
    """The exit status, the output (parsed, with --json) and the standard error."""
    status = main([str(word) for word in words])
    out, err = capsys.readouterr()
    return status, json.loads(out) if "--json" in words and out else out, err


def written(path, document):
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return path


def operation(name, computes, out, **tensors):
    """`tensors` gives the dimensions of each input and of `out`, as letters."""
    return {
        "name": name,
        **({"computes": computes} if computes else {}),
        "ins": ", ".join(tensor for tensor in tensors if tensor != out),
        "out": out,
        "dimensions": sorted(set("".join(tensors.values()))),
        "tensors": [
            {"name": tensor, "projection": [[[d]] for d in dims], "read-write": tensor == out}
            for tensor, dims in tensors.items()
        ],
    }


def problem(sizes, ins, outs, *operations):
    described = {"io": {"ins": ins, "outs": outs}, "dimensions": list(sizes), "instance": sizes}
    return {"problem": described | {"operations": list(operations)}}


def gemm_problem(m, n, k):
    gemm = operation("GEMM", "sum(A * B)", "C", A="MK", B="KN", C="MN")
    return problem({"M": m, "N": n, "K": k}, "A, B", "C", gemm)


def gemm_template(k):
    """For edge. M is open at three places, N at two, and so is the order of the loops at GB."""

    def tile(kind, target, child, factors, below, order="KNM"):
        return {
            "node_type": "DataMovement_Tile",
            "type": kind,
            "tensors": ["A", "B", "C"],
            "tag": "GEMM",
            "target": target,
            "child": child,
            "precision": [8, 8, 16],
            "factors": [factors],
            "permutation": order,
            "subtree": [below],
        }

    block, cores = f"M=M_pe N=N_pe K={k}", ["IB", "WB", "OB"]
    node = {"node_type": "Operation", "name": "GEMM", "type": "GEMM", "TilePrimitive": block}
    node["TileSteps"] = dict.fromkeys("ABC", block)
    node["compute_attributes"] = {"reduction_dimensions": ["M"], "reduction_factors": ["M_pe"]}
    node = tile("temporal", cores, "GEMMEngine", "M=1 N=1 K=1", node)
    node = tile("spatial", "GB", cores, "M=1 N=1 K=1", node)
    node = tile("temporal", "GB", cores, "M=M_GB N=N_GB", node, "ORDER")
    node = tile("spatial", "DRAM", "GB", "M=M_clusters N=1 K=1", node)
    return {"mapping": tile("temporal", "DRAM", "GB", "M=1 N=1 K=1", node)}
