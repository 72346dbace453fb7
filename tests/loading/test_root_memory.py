"""Work is refused exactly where what must be held at once exceeds the root memory."""

import pytest

import comet_sim
from comet_sim.errors import InputError
from tests.reference import ROOT

# 8-bit operands and a 16-bit result.
GEMM = {"M": 64, "N": 128, "K": 256}
A, B, C = 64 * 256, 256 * 128, 2 * 64 * 128


def needs(size_bytes, *sources, constants=None, **options):
    def load(depth):
        figures = {"DRAM.width": 1, "DRAM.depth": depth}
        return comet_sim.load(
            *sources, arch="edge", constants=(constants or {}) | figures, **options
        )

    load(size_bytes)
    with pytest.raises(InputError, match=f"needs {size_bytes} B .* holds {size_bytes - 1} B"):
        load(size_bytes - 1)


def test_a_cache_of_64_gib_does_not_run_in_32():
    layer = {"heads": 32, "kv_heads": 8, "head_size": 128, "hidden": 14336, "input_bits": 16}
    layer |= {"tokens": 1, "context": 131072, "batch": 128}
    arch = ROOT / "tests" / "cases" / "tpu-like.yaml"
    with pytest.raises(InputError, match=r"needs 6[45]\.\d GiB of HBM .* holds 32.0 GiB"):
        comet_sim.load(arch=arch, workload="transformer-layer", constants=layer)


def test_a_root_without_a_depth_has_no_limit():
    assert comet_sim.load(arch="edge", workload="gemm", constants={"M": 2**24}).workloads


def test_a_product_holds_its_operands_and_result():
    needs(A + B + C, workload="gemm", constants=GEMM)


# Of the two splits that need no sum between chips, that by columns repeats the smaller operand.
@pytest.mark.parametrize(
    ("parallel", "size_bytes"), [("data", A + (B + C) // 4), ("tensor", (A + B) // 4 + C)]
)
def test_each_chip_holds_its_shard_and_whatever_is_repeated(parallel, size_bytes):
    needs(size_bytes, workload="gemm", constants=GEMM | {"parallel": parallel}, chips=4)


def test_only_what_passes_through_the_root_counts_and_only_while_it_is_needed():
    # (A B) D, where D is 128 x 8 and the result 64 x 8.
    d, sizes = 128 * 8, GEMM | {"L": 8}
    needs(A + B + d + C, workload="gemm-gemm", constants=sizes | {"dataflow": "unfused"})
    fused = sizes | {"dataflow": "rows", "DRAM.width": 1, "DRAM.depth": A + B + d + 2 * 64 * 8}
    assert comet_sim.load(arch="edge", workload="gemm-gemm", constants=fused).workloads


def test_decoding_that_fits_only_fused_is_fused():
    # Room for 16-bit keys, values, queries and outputs, but none for the scores.
    sizes = {"batch": 8, "heads": 32, "kv_heads": 8, "head_size": 128, "tokens": 1, "context": 8192}
    room = 2 * 8 * (2 * 8 * 8192 * 128 + 2 * 32 * 128)
    job = comet_sim.load(
        arch=ROOT / "tests" / "cases" / "tpu-like.yaml",
        workload="attention",
        constants=sizes | {"input_bits": 16, "HBM.width": 1, "HBM.depth": room},
    )
    assert job.root_bytes == room


def test_tenants_add_up_unless_they_take_turns():
    a, b, c = ({"name": name, "workload": "gemm", "const": GEMM} for name in "abc")
    apart = [a | {"clusters": [0]}, b | {"clusters": [1]}, c | {"after": ["a", "b"]}]
    needs(2 * (A + B + C), {"scenario": {"workloads": apart}})


def test_a_model_keeps_its_weights_and_frees_its_activations(tmp_path):
    x, w = "tensor<1x512x32xf16>", "tensor<1x32x32xf16>"
    layers = [f"%x{n + 1} = tosa.matmul %x{n}, %w{n} : ({x}, {w}) -> {x}\n" for n in range(3)]
    path = tmp_path / "chain.mlir"
    head = f"func.func @f(%x0: {x}, %w0: {w}, %w1: {w}, %w2: {w}) -> {x} {{\n"
    path.write_text(f"{head}{''.join(layers)}return %x3 : {x}\n}}\n")
    # In the first layer: all three weights, and two of the four activations.
    needs(2 * (3 * 32 * 32 + 2 * 512 * 32), path)


def test_a_convolution_holds_its_image_and_not_its_windows(tmp_path):
    image, kernel, out = "tensor<1x18x18x8xf32>", "tensor<3x3x8x4xf32>", "tensor<1x16x16x4xf32>"
    path = tmp_path / "conv.mlir"
    path.write_text(
        f"func.func @f(%x: {image}, %k: {kernel}) -> {out} {{\n"
        f"%e = tensor.empty() : {out}\n"
        f"%y = linalg.conv_2d_nhwc_hwcf ins(%x, %k : {image}, {kernel}) outs(%e : {out}) -> {out}\n"
        f"return %y : {out}\n}}\n"
    )
    needs(4 * (18 * 18 * 8 + 3 * 3 * 8 * 4 + 16 * 16 * 4), path)


def test_the_multicast_product_is_held_to_the_size_too():
    # Three matrices of 2**32 two-byte values.
    sizes = dict.fromkeys("MNK", 2**16) | {"dtype": "bfloat16"}
    with pytest.raises(InputError, match=r"needs 24.0 GiB of DRAM .* holds 12.0 GiB"):
        comet_sim.load(arch="wormhole", workload="multicast-matmul", constants=sizes)
