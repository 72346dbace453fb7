"""A set of measurements of a real chip, and one prediction beside its measurement."""

import csv
from collections.abc import Callable
from typing import NamedTuple

import comet_sim
from benchmarks.common import reference


class Point(NamedTuple):
    family: str
    # Cases that are nearly alike, and so are held out of a fit together.
    group: str
    case: str
    # In a set of energies, these two are in nanojoules.
    measured_ns: float
    predicted_ns: float
    # The terms of the roofline that is fitted for comparison, such as products and bytes.
    terms: tuple[float, ...] = ()
    # Another simulator's prediction; 0 for none.
    peer_ns: float = 0
    # What each nanosecond of the harness's overhead adds to the prediction.
    overhead_weight: float = 1

    @property
    def error(self):
        return self.predicted_ns / self.measured_ns - 1

    def with_overhead(self, overhead_ns):
        return self._replace(predicted_ns=self.predicted_ns + overhead_ns * self.overhead_weight)


class MeasurementSet(NamedTuple):
    chip: str
    # The CSV file, within the reference data.
    path: str
    # Takes rows and `--set` values, and yields a `Point` for each row.
    predict: Callable
    # Whether a row of the file belongs to this set.
    includes: Callable = lambda row: True
    # The fixed cost of the harness that measured it, which is added to each prediction.
    overhead_ns: float = 0
    # `benchmarks.chip_fit` uses one row in so many, and the others are held out. 0 for no row.
    fit_stride: int = 0
    # "time", or "energy".
    quantity: str = "time"

    def rows(self):
        lines = reference(self.path).read_text(encoding="utf-8-sig").splitlines()
        return list(filter(self.includes, csv.DictReader(lines)))

    def points(self, settings=None, sample=slice(None)):
        """The predictions for all rows, or for the slice `sample` of them."""
        found = self.predict(self.rows()[sample], settings or {})
        return [point.with_overhead(self.overhead_ns) for point in found]


def time_ns(job):
    return comet_sim.simulate(job).cycles / job.hardware.frequency_ghz


def elementwise_problem(formula, elements):
    """One operation on so many elements of each of X, Z and W that the formula names."""
    inputs = [name for name in "XZW" if name in formula]
    tensors = [{"name": name, "projection": [[["M"]]]} for name in (*inputs, "Y")]
    tensors[-1]["read-write"] = True
    operation = {"name": "OP", "computes": formula, "ins": ", ".join(inputs), "out": "Y"}
    problem = {
        "io": {"ins": ", ".join(inputs), "outs": "Y"},
        "dimensions": ["M"],
        "instance": {"M": elements},
        "operations": [operation | {"dimensions": ["M"], "tensors": tensors}],
    }
    return {"problem": problem}
