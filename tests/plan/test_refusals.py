import pytest

import comet_sim
from benchmarks.gemms import gemm, gemm_documents


def test_tiles_that_do_not_fit():
    # 256 x 256 bytes of A, in an input buffer of 32 KiB.
    with pytest.raises(comet_sim.InputError, match=r"at IB need 64\.0 KiB, but one IB holds 32\.0"):
        comet_sim.simulate(gemm((256, 16, 256)))


def test_a_buffer_may_be_exactly_full():
    assert comet_sim.simulate(gemm((128, 16, 256))).to_dict()["macs"] == 128 * 16 * 256


def test_more_instances_than_the_machine_has():
    with pytest.raises(comet_sim.InputError, match=r"6 instances \(M=2 x N=3\), but each GB has 4"):
        comet_sim.simulate(gemm(cores={"M": 2, "N": 3}))


@pytest.mark.parametrize("size", [40, 20])
def test_factors_that_do_not_cover_the_operation(size):
    documents = gemm_documents(dram={"M": 2})
    documents["problem"]["instance"]["M"] = size
    with pytest.raises(comet_sim.InputError, match=f"cover 32 of M, whose size is {size}"):
        comet_sim.simulate(comet_sim.load(documents, arch="edge"))


def test_padding_takes_time_but_adds_no_macs():
    documents = gemm_documents(dram={"M": 2})
    whole = comet_sim.simulate(comet_sim.load(documents, arch="edge"))
    documents["problem"]["instance"]["M"] = 19
    documents["mapping"]["pad"] = ["M"]
    padded = comet_sim.simulate(comet_sim.load(documents, arch="edge"))
    assert (padded.cycles, padded.to_dict()["macs"]) == (whole.cycles, 19 * 16 * 16)


def test_a_tensor_that_nothing_brings_in():
    documents = gemm_documents()
    clusters = documents["mapping"]["subtree"][0]
    for key in ("tensors", "tag", "target", "child", "precision"):
        clusters[key] = clusters[key][1:]
    clusters["factors"] = ["M=[1,1] N=[1,1] K=[1,1]"]
    with pytest.raises(comet_sim.InputError, match="GEMM needs A in GB, but it is not there"):
        comet_sim.simulate(comet_sim.load(documents, arch="edge"))


def test_an_output_that_reaches_dram_only_in_part_gets_a_warning():
    documents = gemm_documents(cores={"K": 4}, dram={"M": 2})
    assert not comet_sim.simulate(comet_sim.load(documents, arch="edge")).warnings
    cores = documents["mapping"]["subtree"][0]["subtree"][0]["subtree"][0]
    scatter = {"node_type": "CollectiveOperation", "type": "reducescatter", "reduction_op": "add"}
    scatter |= {"target": "OB", "child": "OB", "src": ["OB"], "dest": ["OB"], "dimension": "N"}
    scatter |= {"in_tensor": "C", "out_tensor": "C", "precision": 16}
    binding = {"node_type": "inter_tile_binding", "binding": "sequential"}
    cores["subtree"] = [binding, *cores["subtree"], scatter]
    # Each of four cores is left with a quarter, and only the first writes.
    (warning,) = comet_sim.simulate(comet_sim.load(documents, arch="edge")).warnings
    assert "only 128 of the 512 elements of C reach DRAM" in warning
