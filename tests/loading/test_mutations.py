"""No input, however it is damaged, may give anything but a result or an `InputError`."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.machine.build import build_machine
from comet_sim.plan.build import plan
from tests.formats.samples import FILES, GONE, changed

ODD_VALUES = (
    *(GONE, None, "", [], {}, [[]], [None], [{}], {"name": []}, True),
    *(0, -1, 1, 3, 0.5, 1e-300, 1e300, 2**53, "nan", "\x1b[2J", "x" * 300),
    *("M", "A", "C", "GB", "OB", "SE", "DRAM", "chips", "EXP", "spatial", "temporal", "M=2"),
    *("Operation", "CollectiveOperation", "gather", "scatter", ["M", "M"], ["GB", "chips"]),
)


def paths(data, above=""):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield f"{above}{key}"
        if isinstance(value, dict | list):
            yield from paths(value, f"{above}{key}.")


def attempt(*sources, **options):
    with suppress(comet_sim.InputError):
        job = comet_sim.load(*sources, **options)
        build_machine(job.hardware)
        for workload in job.workloads:
            plan(job.hardware, workload)


@settings(max_examples=300)
@given(st.sampled_from(list(paths(changed()))), st.sampled_from(ODD_VALUES))
def test_any_value_anywhere(path, value):
    attempt(changed({path: value}))


LEVELS = ("DRAM", "GB", "SE", "VSIMD", "Hierarchy", "MemoryTypes", "chips", "scenario", "network")
WORDS = st.sampled_from((*LEVELS, "bw", "name", "attributes", "mesh", "op_cycles", "links", "0"))


@settings(max_examples=150)
@given(st.lists(WORDS | st.just(""), min_size=1, max_size=4), st.sampled_from(ODD_VALUES[1:]))
def test_any_setting(words, value):
    attempt(*FILES, constants={".".join(words): value})


@settings(max_examples=150)
@given(
    st.integers(0, 2), st.randoms(use_true_random=False), st.text("[]{}:,-#&*'\"\n\t =", max_size=2)
)
def test_any_slip_of_the_hand(tmp_path_factory, index, random, typed):
    text = FILES[index].read_text()
    at = random.randrange(len(text))
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(text[:at] + typed + text[at + random.choice((0, 1, 5, 10_000)) :])
    attempt(path, *FILES[:index], *FILES[index + 1 :])
