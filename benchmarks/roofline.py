"""The simplest rival of a simulator: a roofline with three constants, fitted on a set's rows."""

import numpy as np

from benchmarks.accuracy_fit import least_mean_error

_STEP = 0.01


def _time(constants, terms):
    """A fixed time, and the longer of two that are in proportion to the terms."""
    return constants[0] + (terms * constants[1:]).max(axis=1)


def _energy(constants, terms):
    return terms @ constants


def roofline_errors(points, fitted, quantity):
    """The error at each point, of the formula that is fitted where `fitted` is true."""
    terms = np.array([point.terms for point in points])
    measured = np.array([point.measured_ns for point in points])
    # Each constant starts as the largest with which its term alone exceeds no measurement.
    logs = -np.log(np.maximum((terms / measured[:, None]).max(axis=0), 1e-30))
    formula = _energy if quantity == "energy" else _time
    if formula is _time:
        logs = np.append(np.log(measured.min()), logs)

    def misses(logs):
        return np.log(formula(np.exp(logs), terms) / measured)

    for _ in range(30):
        miss = misses(logs)
        slope = np.column_stack([misses(logs + _STEP * axis) - miss for axis in np.eye(len(logs))])
        logs += least_mean_error(slope[fitted] / _STEP, miss[fitted], 1).clip(-0.3, 0.3) / 2
    return np.expm1(misses(logs))
