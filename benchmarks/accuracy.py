"""Predicted against measured, for each set of measurements of a real chip."""

from argparse import ArgumentParser
from pathlib import Path
from statistics import mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, PercentFormatter

from benchmarks.accuracy_sets import SETS
from benchmarks.roofline import roofline_errors


def by_family(points):
    families = sorted({point.family for point in points})
    return {name: [point for point in points if point.family == name] for name in families}


def print_errors(name, points):
    print(f"{name:<28}{'cases':>6}{'bias':>9}{'mean':>9}{'worst':>9}")
    for family, members in (by_family(points) | {"all": points}).items():
        errors = [point.error for point in members]
        sizes = [abs(error) for error in errors]
        print(
            f"  {family:<26}{len(errors):>6}{mean(errors):>+9.1%}{mean(sizes):>9.1%}"
            f"{max(sizes):>9.1%}"
        )
    print(f"  worst: {max(points, key=lambda point: abs(point.error)).case}\n", flush=True)


def print_held_out(measurements, points):
    """The mean errors on the rows that `benchmarks.chip_fit` does not use, with those of rivals."""
    stride = measurements.fit_stride
    # Where the chip is fitted on none of a set's rows, the roofline still needs some.
    fitted = np.arange(len(points)) % (stride or 5) == 0
    unseen = ~fitted if stride else np.full(len(points), True)
    errors = {"comet-sim": np.array([point.error for point in points])}
    errors["roofline"] = roofline_errors(points, fitted, measurements.quantity)
    if all(point.peer_ns for point in points):
        errors["peer"] = np.array([point.peer_ns / point.measured_ns - 1 for point in points])
    means = ", ".join(f"{name} {abs(each[unseen]).mean():.1%}" for name, each in errors.items())
    print(f"  held out, {unseen.sum()} rows: {means}\n", flush=True)


def plot(name, points):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle(f"{SETS[name].chip}, {name}")
    times, errors = figure.subplots(1, 2, sharex=True)
    for (family, members), marker in zip(by_family(points).items(), "os^Dv<", strict=False):
        measured = [point.measured_ns / 1e3 for point in members]
        style = {"marker": marker, "markersize": 4, "fillstyle": "none", "linestyle": ""}
        times.loglog(measured, [point.predicted_ns / 1e3 for point in members], **style)
        errors.plot(measured, [point.error for point in members], label=family, **style)
    ends = [pick(point.measured_ns for point in points) / 1e3 for pick in (min, max)]
    line = {"color": "black", "linewidth": 0.7, "zorder": 0}
    times.plot(ends, ends, **line)
    for axis in (times.xaxis, times.yaxis):
        axis.set_minor_formatter(LogFormatter(minor_thresholds=(1.3, 0.4)))
    errors.axhline(0, **line)
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    unit = "µJ" if SETS[name].quantity == "energy" else "µs"
    for axes, label in ((times, f"predicted ({unit})"), (errors, "predicted / measured, less 1")):
        axes.set(xlabel=f"measured ({unit})", ylabel=label)
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main():
    parser = ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--only", action="append", choices=SETS, help="repeatable")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one row in N")
    parser.add_argument("--cases", action="store_true", help="print every case")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write accuracy-SET.png here")
    args = parser.parse_args()
    for name in args.only or SETS:
        points = SETS[name].points(sample=slice(None, None, max(args.every, 1)))
        for point in points if args.cases else ():
            print(
                f"{point.case:<80}{point.measured_ns:>14,.0f} ns{point.predicted_ns:>14,.0f} ns"
                f"{point.error:>+9.1%}"
            )
        print_errors(name, points)
        if points[0].terms:
            print_held_out(SETS[name], points)
        if args.plots:
            args.plots.mkdir(parents=True, exist_ok=True)
            plot(name, points).savefig(args.plots / f"accuracy-{name}.png", dpi=100)


if __name__ == "__main__":
    main()
