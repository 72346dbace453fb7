from copy import deepcopy
from itertools import product
from random import Random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.analytic.cost_bounds import mapping_bound, problem_bound
from comet_sim.loading.loader import loader_of
from comet_sim.machine.build import build_machine
from comet_sim.mapper.search import climb
from comet_sim.studies.search import run
from comet_sim.studies.search.run import prepare
from comet_sim.views.plots.search import plot
from tests.reference import comet_cases, reference
from tests.small_jobs import built, gemm_problem, gemm_template, run_cli, written

PROBLEM, TEMPLATE = gemm_problem(8, 2, 2048), gemm_template(2048)
# Long enough never to end a search, whatever the load on the machine.
HERE = {"workers": 1, "seconds": 24}


@pytest.fixture(scope="module")
def jobs():
    """Every way to fill in the template, by brute force."""
    found = []
    for clusters, m, n, order in product((1, 2, 4), (1, 2, 4, 8), (1, 2), ("MN", "NM")):
        if clusters * m <= 8:
            constants = {"M_clusters": clusters, "M_pe": m, "M_GB": 8 // (clusters * m)}
            constants |= {"N_pe": n, "N_GB": 2 // n, "ORDER": order}
            found.append(comet_sim.load(PROBLEM, TEMPLATE, arch="edge", constants=constants))
    return found


@pytest.fixture(scope="module")
def everything(jobs):
    return [(result.cycles, result.energy_pj) for result in map(comet_sim.simulate, jobs)]


@pytest.fixture(scope="module")
def estimates(jobs):
    return [comet_sim.estimate(job) for job in jobs]


def filled(**options):
    job = comet_sim.load(PROBLEM, arch="edge")
    return comet_sim.search(job, template=TEMPLATE, **HERE | options)


def fixing(*constraints):
    keys = ("target", "type", "factors")
    return {"mapping_constraints": [dict(zip(keys, each, strict=True)) for each in constraints]}


@pytest.mark.parametrize(
    ("objective", "score"),
    [("latency", lambda c, e: c), ("energy", lambda c, e: e), ("edp", lambda c, e: c * e)],
)
def test_a_small_space_gives_its_true_best(everything, estimates, objective, score):
    found = filled(objective=objective)
    figures = found.to_dict()
    assert score(found.best.cycles, found.best.energy_pj) == min(score(*c) for c in everything)
    assert (figures["stopped"], figures["candidates"]) == ("exhausted", len(everything))
    assert figures["simulated"] < len(everything)
    assert figures["lower_bound_cycles"] <= min(cycles for cycles, _ in everything)
    assert figures["lower_bound_energy_pj"] <= min(energy for _, energy in everything)
    front = [(point["cycles"], point["energy_pj"]) for point in figures["front"]]
    assert set(front) <= set(everything)
    assert front == sorted(front) == sorted(front, key=lambda cost: -cost[1])
    pick = figures["comet_pick"]
    least_estimate = min(score(e.root_cycles, e.energy_pj) for e in estimates)
    assert score(pick["estimated_cycles"], pick["estimated_energy_pj"]) == least_estimate
    assert (pick["cycles"], pick["energy_pj"]) in everything


def test_caps_are_kept(everything):
    fastest = min(everything)
    cap = (fastest[1] + min(energy for _, energy in everything)) / 2
    assert cap < fastest[1]
    assert filled(max_energy_pj=cap).best.cycles == min(c for c, e in everything if e <= cap)
    # At 1 GHz a picojoule a cycle is a milliwatt.
    cap = 0.9 * fastest[1] / fastest[0]
    found = filled(max_power_mw=cap)
    assert found.best.cycles == min(c for c, e in everything if e / c <= cap)
    pick = found.to_dict()["comet_pick"]
    assert ("over the cap" in " ".join(str(found).split())) == (pick["power_mw"] > cap)


def test_the_cap_that_binds_is_named(everything):
    least = int(min(energy for _, energy in everything)) + 1
    with pytest.raises(comet_sim.InputError, match=f"(?s)cap on energy.*{least:,} pJ"):
        filled(max_energy_pj=1000, max_power_mw=1e9)
    with pytest.raises(comet_sim.InputError, match="cap on power"):
        filled(max_energy_pj=1e15, max_power_mw=1)


def test_constraints_fix_a_templates_factors():
    found = filled(constraints=fixing(("dram", "spatial", "m=2"), ("GB", "temporal", "M=4 ND=1")))
    constants = loader_of(found.job).constants
    assert [constants[name] for name in ("M_clusters", "M_GB", "M_pe")] == [2, 4, 1]
    with pytest.raises(comet_sim.InputError, match="constraint M=8 at GB temporal"):
        filled(constraints=fixing(("DRAM", "spatial", "M=2"), ("GB", "temporal", "N=1 M=8")))
    with pytest.raises(comet_sim.InputError, match="constraint K=2 at Core temporal"):
        filled(constraints=fixing(("Core", "temporal", "K=2")))


def test_a_template_that_never_fits_names_the_buffer():
    job = comet_sim.load(gemm_problem(2, 2, 2**16), arch="edge")
    with pytest.raises(comet_sim.InputError, match=r"none of the .* can run.* at [IW]B need"):
        comet_sim.search(job, template=gemm_template(2**16), **HERE)


def test_the_builders_space_gives_its_true_best_under_constraints():
    job = built("gemm", M=4, N=4, K=2)
    pins = fixing(("DRAM", "spatial", ["N=2", "N=2"]), ("DRAM", "temporal", "M=1 K=1"))
    found = comet_sim.search(job, constraints=pins, **HERE)
    assert "DRAM spatial N=4" in found.to_dict()["chosen"]["mapping"]
    space = prepare(
        loader_of(
            comet_sim.load(pins, arch="edge", workload="gemm", constants=loader_of(job).constants)
        )
    ).space
    cycles = [comet_sim.simulate(space.job(point)).cycles for point in space.listed(100)]
    assert found.best.cycles == min(cycles) < max(cycles)
    with pytest.raises(comet_sim.InputError, match="constraint N=8 at GB spatial"):
        comet_sim.search(job, constraints=fixing(("GB", "spatial", "M=1 N=8")), **HERE)


@pytest.mark.parametrize("kind", ["spatial", "temporal"])
def test_a_constraint_that_spreads_the_rows_of_a_softmax_rules_out_fusing_by_rows(kind):
    pins = fixing(("DRAM", kind, "N=2"))
    inputs = {"arch": "edge", "workload": "gemm-softmax", "constants": {"M": 1, "N": 64, "K": 2}}
    space = prepare(loader_of(comet_sim.load(pins, **inputs))).space
    for start in space.starts(Random(0)):
        assert comet_sim.verify(space.job(start))
    inputs["constants"]["dataflow"] = "rows"
    if kind == "temporal":
        # The product alone makes its rows in two pieces.
        space = prepare(loader_of(comet_sim.load(pins, **inputs))).space
        assert comet_sim.verify(space.job(space.firsts[0]))
        return
    with pytest.raises(comet_sim.InputError, match=f"constraint N=2 at DRAM {kind}"):
        comet_sim.search(comet_sim.load(pins, **inputs), **HERE)


def test_climbing_is_seeded_and_does_not_depend_on_the_workers(monkeypatch, everything):
    monkeypatch.setattr(climb, "ENUMERABLE", 0)
    alone, shared = (filled(workers=workers, seed=3).to_dict() for workers in (1, 2))
    assert alone == shared
    assert (alone["stopped"], alone["best"]["cycles"]) == ("converged", min(everything)[0])


def test_a_large_space_is_told_from_a_small_one_without_listing_it(monkeypatch):
    space = prepare(loader_of(built("gemm", M=8192, N=8192, K=8192)), seconds=0).space
    monkeypatch.setattr(type(space), "choices", lambda _: pytest.fail("it was listed"))
    assert space.listed(climb.ENUMERABLE) is None


@pytest.mark.parametrize(("n", "stopped"), [(2, "exhausted"), (5, "converged")])
def test_a_space_is_not_called_exhausted_while_padding_leads_out_of_it(n, stopped):
    assert comet_sim.search(built("gemm", M=1, N=n, K=1), **HERE).to_dict()["stopped"] == stopped


def test_it_says_why_comet_has_no_pick():
    template = deepcopy(TEMPLATE)
    node = template["mapping"]
    while "subtree" in node:
        (node,) = node["subtree"]
    del node["compute_attributes"]
    job = comet_sim.load(gemm_problem(2, 1, 2048), arch="edge")
    found = comet_sim.search(job, template=template, **HERE).to_dict()
    assert found["comet_pick"] is None
    assert "could price no candidate; in the best, the last reduction" in found["warnings"][0]


def test_comets_pick_is_simulated_even_if_the_last_round_gave_it_up(monkeypatch):
    """Here the rounds end at once, and all but their first mapping are given up."""
    monkeypatch.setattr(climb.Climb, "_deadline", lambda _: 0)
    monkeypatch.setattr(climb, "_FOR_GOAL", 100)
    found = filled().to_dict()
    assert (found["stopped"], found["simulated"]) == ("time", 2)
    assert found["comet_pick"]["cycles"] in [cycles for cycles, _ in found["points"]]


def test_with_no_time_the_builders_mapping_is_the_answer():
    job = built("gemm", M=64, N=96, K=80)
    found = comet_sim.search(job, workers=1, seconds=1e-3)
    assert found.best.cycles == comet_sim.simulate(job).cycles
    assert found.to_dict()["stopped"] == "time"


def test_with_no_time_only_the_starts_that_the_bound_needs_are_built(monkeypatch):
    job = built("attention", heads=1, tokens=16, head_size=8)
    whole = prepare(loader_of(job))
    monkeypatch.setattr(run, "_STARTS_SECONDS", 0)
    hurried = prepare(loader_of(job), seconds=1e-9).space.firsts
    assert sorted(start.dataflow == "flash" for start in hurried) == [False, True]
    assert (hurried[0], whole.skipped) == (whole.space.firsts[0], ())
    assert len(whole.space.firsts) > 2


def test_a_search_that_left_out_dataflows_does_not_claim_to_have_converged(monkeypatch):
    monkeypatch.setattr(run, "_STARTS_SECONDS", 0)
    monkeypatch.setattr(run, "_STARTS_SHARE", 0)
    monkeypatch.setattr(climb.Climb, "_ascend", lambda _: True)
    found = comet_sim.search(built("gemm", M=64, N=96, K=80), **HERE).to_dict()
    assert found["stopped"] == "time"
    assert "there was no time to try these dataflows: unfused, split-k" in found["warnings"]


def test_bounds_count_the_launch():
    plain, slow = (built("gemm", launch_cycles=cycles) for cycles in (0, 5000))
    machine = build_machine(slow.hardware)
    bound, before = mapping_bound(slow, machine), mapping_bound(plain, machine)
    assert before.cycles + 5000 == bound.cycles <= comet_sim.simulate(slow).cycles
    assert 5000 < problem_bound(slow.workloads[0], machine).cycles <= bound.cycles


def test_the_plot_counts_the_mappings_that_lie_off_it():
    best = {"cycles": 100, "energy_pj": 100}
    found = {"objective": "latency", "chosen": best, "front": [best], "comet_pick": None}
    found |= {"lower_bound_cycles": 90, "lower_bound_energy_pj": 90}
    figure = plot(found | {"points": [[100, 100], [101, 101], [900, 100], [100, 900]]})
    assert figure.legends[0].texts[0].get_text() == "simulated\n(2 off the chart)"


def test_dram_bound_softmax_comes_near_reading_the_weights_and_then_writing():
    found = comet_sim.search(built(M=1, N=1024, K=128), workers=1, seconds=1e-3)
    # 8-bit weights in and 16-bit results out, at edge's 25 bytes a cycle.
    floor = (128 * 1024 + 2 * 1024) / 25
    assert floor <= found.to_dict()["lower_bound_cycles"] <= found.best.cycles <= 1.15 * floor


@settings(max_examples=8)
@given(
    st.sampled_from(
        [("gemm", "split-k"), ("gemm-softmax", "distributed"), ("gemm-rmsnorm", "unfused")]
    ),
    st.tuples(st.integers(1, 12), st.integers(16, 300), st.integers(16, 100)),
    st.integers(0, 100),
)
def test_no_simulation_beats_a_bound(case, shape, seed):
    sizes = dict(zip("MNK", shape, strict=True))
    given = built(case[0], dataflow=case[1], static_power_mw=50, **sizes)
    space = prepare(loader_of(given), seconds=0).space
    random = Random(seed)
    start = random.choice(space.starts(random))
    job = space.job(random.choice([start, *space.neighbours(start)]))
    machine, result = build_machine(job.hardware), comet_sim.simulate(job)
    for bound in (mapping_bound(job, machine), problem_bound(job.workloads[0], machine)):
        assert 0 < bound.cycles <= result.cycles
        assert 0 < bound.energy_pj <= result.energy_pj * (1 + 1e-9)


def test_a_faster_mapping_that_is_wrong_is_passed_over():
    """This template lets a loop on N enclose the softmax, which then sees part of a row."""
    case = comet_cases()["q-binding-sequential"]
    arch, problem, mapping = case["files"]
    template = yaml.safe_load(mapping.read_text())
    root = template["mapping"]
    root["factors"] = [root["factors"][0].split(" N=")[0] + " N=N_DRAM_t K=1"]
    small = {name: 1 for name in case["const"] if name[:2] == "M_" or name.endswith(("_x", "_y"))}
    small |= {"M": 1, "N": 64, "K": 8, "N_core": 1, "K_core": 1, "N_vloop": 1}
    small |= {name: "MNK" for name in case["const"] if name.startswith("ORDER")}
    job = comet_sim.load(arch, problem, constants=small)
    found = comet_sim.search(job, template=template, **HERE)
    assert found.to_dict()["wrong"]
    assert loader_of(found.job).constants["N_DRAM_t"] == 1
    assert comet_sim.verify(found.job)


def test_comets_own_search_files(capsys):
    folder = reference("comet/inputs/upstream/iterative_mapper")
    files = [folder / f"{name}.yaml" for name in ("arch", "problem", "mapping", "constraints")]
    sizes = ["--set", "M=1", "--set", "N=32", "--set", "K=2"]
    status, found, error = run_cli(capsys, "search", *files, *sizes, "--workers", 1, "--json")
    assert (status, found["stopped"], found["verify"]["tensor"]) == (1, "exhausted", "F")
    assert "N_DRAM_spatial_X=2 N_DRAM_spatial_Y=2" in found["chosen"]["mapping"]
    assert "every mapping simulated fails" in error


def test_what_is_written_runs_again(capsys, tmp_path):
    inputs = ["--arch", "edge", "--workload", "gemm", "--set=M=1", "--set=N=2", "--set=K=1"]
    inputs += ["--tuned", tmp_path / "tuned.yaml", "--json"]
    status, found, _ = run_cli(capsys, "search", *inputs, "--out", tmp_path, "--workers", 1)
    assert status == 0
    assert found["lower_bound_cycles"] <= found["best"]["cycles"]
    _, tuned, _ = run_cli(capsys, "run", *inputs)
    _, again, _ = run_cli(capsys, "run", "--arch", "edge", tmp_path / "mapping.yaml", "--json")
    assert tuned["cycles"] == again["cycles"] == found["best"]["cycles"]
    assert "tuned.yaml" in str(tuned["notes"])
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")


def test_a_filled_template_runs_again(capsys, tmp_path):
    found = filled()
    (tmp_path / "best.yaml").write_text(found.mapping)
    job = comet_sim.load(tmp_path / "best.yaml", arch="edge")
    assert (comet_sim.simulate(job).cycles, job.warnings) == (found.best.cycles, ())
    # With every constant defined, all of the mapping's are searched again.
    status, text, _ = run_cli(
        capsys, "search", "--arch", "edge", tmp_path / "best.yaml", "--workers", 1
    )
    assert (status, f"{found.best.cycles:,} cycles" in text) == (0, True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--seconds", "0"], "time budget"),
        (["--max-power-mw", "nan"], "cap on power"),
        (["--workers", "0"], "workers must be"),
        (["--out", __file__], "is a file"),
        (["--tuned", "new.yaml"], "cannot hold a template's"),
    ],
)
def test_bad_options(capsys, tmp_path, words, said):
    path = written(tmp_path / "template.yaml", PROBLEM | TEMPLATE)
    status, _, error = run_cli(capsys, "search", "--arch", "edge", path, *words)
    assert (status, said in error) == (2, True)
