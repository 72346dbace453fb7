"""How many executions each row stands for, once skipped spans are counted."""

import numpy as np

from comet_sim.trace.model import Column, Repeats


def row_weights(threads: Column, repeats: Repeats) -> Column:
    """The number of executions that each row stands for. `threads` has the thread of each row."""
    if not len(repeats.thread):
        return np.ones(len(threads), np.int64)
    copies = repeats.times * repeat_weights(repeats)
    order, first, last = _ranges(threads, repeats.thread, repeats.first_row, repeats.last_row)
    change = np.zeros(len(threads) + 1, np.int64)
    np.add.at(change, first, copies)
    np.add.at(change, last, -copies)
    weights = np.empty(len(threads), np.int64)
    weights[order] = 1 + np.cumsum(change[:-1])
    return weights


def repeat_weights(repeats: Repeats) -> Column:
    """How often each entry occurs: once, and again in every copy that a later entry makes of it."""
    threads = repeats.thread
    order, first, last = _ranges(threads, threads, repeats.first_repeat, repeats.last_repeat)
    entries = zip(*(column[order].tolist() for column in (repeats.times, first, last)), strict=True)
    change, weights, weight = [0] * (len(threads) + 1), [], 1
    for at, (times, low, high) in reversed(list(enumerate(entries))):
        weight += change[at + 1]
        weights.append(weight)
        change[high] += times * weight
        change[low] -= times * weight
    found = np.empty(len(threads), np.int64)
    found[order] = weights[::-1]
    return found


def _ranges(
    threads: Column, thread: Column, first: Column, last: Column
) -> tuple[Column, Column, Column]:
    """Sorts items by their `threads`, and finds there each range of one `thread`'s items."""
    order, size = np.argsort(threads, kind="stable"), len(threads) + 1
    keys = threads[order] * size + order
    low, high = (
        np.searchsorted(keys, thread * size + np.minimum(n, size - 1)) for n in (first, last)
    )
    return order, low, high
