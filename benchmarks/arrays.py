"""The systolic array against SCALE-Sim and against the RTL of Gemmini."""

import csv
import re
from math import ceil, prod
from statistics import mean

from benchmarks.common import reference
from comet_sim.machine.leaf import block_cost
from comet_sim.machine.units.systolic_array import SystolicArray
from comet_sim.spec.mapping import Step
from comet_sim.spec.problem import Operation, Tensor

TENSORS = {
    name: Tensor(name, tuple(dims)) for name, dims in {"A": "MK", "B": "KN", "C": "MN"}.items()
}
GEMM = Operation("GEMM", ("A", "B"), "C", ("M", "N", "K"), TENSORS)


def array_cycles(rows, cols, dataflow, m, n, k, overlap_loads=False):
    """A whole GEMM as one task of one primitive."""
    unit = SystolicArray(
        array_rows=rows, array_cols=cols, dataflow=dataflow, overlap_loads=overlap_loads
    )
    block = {"M": m, "N": n, "K": k}
    return block_cost(unit, Step(0, "GEMM", "gemm", block, {}), GEMM, block)[
        0
    ] + unit.overhead_cycles(1)


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def scalesim_differences(rows):
    return [
        array_cycles(int(r["rows"]), int(r["cols"]), r["dataflow"], *(int(r[d]) for d in "MNK"))
        - int(r["cycles"])
        for r in rows
    ]


def gemmini_errors(row, overlap_loads=True):
    """With all the rows streamed in one pass, and with a pass for each of Gemmini's tiles."""
    m, n, k = (int(row[f"gemm_{dim}"]) for dim in "mnk")
    tile = dict(re.findall(r"([A-Z])(\d+)", row["mapping"].split("[I]")[1]))
    tiles = ceil(m / prod(int(tile.get(dim, 1)) for dim in "NPQ"))
    whole = array_cycles(8, 8, "ws", m, n, k, overlap_loads)
    tiled = tiles * array_cycles(8, 8, "ws", ceil(m / tiles), n, k, overlap_loads)
    return [cycles / int(row["rtl_cycles"]) - 1 for cycles in (whole, tiled)]


def main():
    differences = scalesim_differences(read(reference("scalesim") / "cycles.csv"))
    print(f"SCALE-Sim, {len(differences)} rows: ours minus theirs is {sorted(set(differences))}")
    rows = read(reference("gemmini-rtl") / "gemmini_8x8_ws.csv")
    errors = [gemmini_errors(row) for row in rows]
    print(f"\n{'Gemmini RTL':32}{'one pass':>10}{'its tiles':>10}")
    for row, (whole, tiled) in zip(rows, errors, strict=True):
        print(f"{row['name']:32}{whole:+10.1%}{tiled:+10.1%}")
    for name, summary in (("mean", mean), ("worst", max)):
        whole, tiled = (summary(map(abs, column)) for column in zip(*errors, strict=True))
        print(f"{name:32}{whole:10.1%}{tiled:10.1%}")


if __name__ == "__main__":
    main()
