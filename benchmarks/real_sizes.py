"""The commands that `benchmarks.speed` times at real sizes, each with its budget in units."""

from typing import NamedTuple

from benchmarks import large_inputs, onnx_models
from benchmarks.common import ROOT

_MODEL_MEGABYTES = 500


class Row(NamedTuple):
    name: str
    # The command's words. An input that has to be written first is (its file's name, its contents).
    words: list
    budget_units: float | None = None
    # The name of the row that does a tenth of the work, in at least half the time.
    ten_times: str = ""

    @property
    def budget_megabytes(self):
        return _MODEL_MEGABYTES if self.name.startswith(("whole", "resnet")) else 400


def sets(**constants):
    return [f"--set={name}={value}" for name, value in constants.items()]


def layer(arch, *more, **changes):
    """One layer of Llama-3-8B, on 2,048 tokens."""
    sizes = {"heads": 32, "kv_heads": 8, "head_size": 128, "hidden": 14336, "tokens": 2048}
    return ["--workload", "transformer-layer", "--arch", arch, *sets(**sizes | changes), *more]


def rows():
    chips = sorted(path.stem for path in (ROOT / "hw_models").glob("*.yaml"))
    for arch in chips:
        yield Row(f"prefill/{arch}", ["run", *layer(arch)], 6)
        yield Row(f"decode/{arch}", ["run", *layer(arch, batch=32, tokens=1, context=2048)], 6)
    for arch in ("hbm", "wormhole"):
        eight = ("--chips", "1x8")
        yield Row(f"8-chips/{arch}", ["run", *layer(arch, *eight)], 8)
        yield Row(f"8-chips-wide/{arch}", ["run", *layer(arch, *eight, heads=64, hidden=28672)], 8)
    for arch in ("cloud", "hbm"):
        sizes = sets(heads=32, head_size=128, tokens=8192, causal="true")
        yield Row(f"attention/{arch}", ["run", "--workload=attention", "--arch", arch, *sizes], 3)
    shared = "--network=shared"
    mesh = ("mesh.yaml", large_inputs.random_transfers())
    yield Row("flows/transfers", ["run", mesh, shared], 8)
    yield Row("flows/ranks", ["run", "--workload=ring-allgather", "--arch=wormhole", shared], 10)
    reads = ("reads.json", large_inputs.reads_in_flight())
    yield Row("flows/replay", ["replay", reads, "--arch=wormhole", shared], 10)
    yield Row("flows/all-reduce", ["run", ("all-reduce.json", large_inputs.all_reduce()), shared])
    few, many = (("model.mlir", large_inputs.feed_forward_layers(n)) for n in (32, 320))
    yield Row("layers/32", ["run", few, "--arch=edge"], 3)
    yield Row("layers/320", ["run", many, "--arch=edge"], ten_times="layers/32")
    resnet = ("resnet50.onnx", onnx_models.resnet50().SerializeToString())
    for arch in ("h100", "edge"):
        yield Row(f"resnet-50/{arch}", ["run", resnet, "--arch", arch], 20)
    request = ("--arch=h100", *sets(batch=32, prompt=2048, generate=512))
    yield Row("whole/llama-3.1-8b", ["run", "--workload=llama-3.1-8b", *request], 16)
    for model, count in (("llama-3.1-70b", 8), ("llama-3.1-70b", 64), ("deepseek-v3", 64)):
        words = ["run", f"--workload={model}", f"--chips={count}", *request]
        yield Row(f"whole/{model}/{count}", words, 30)
    yield Row("tokens/20480", ["run", *layer("hbm", tokens=20480)], ten_times="prefill/hbm")
    # With 80 heads, so that both counts of chips divide the work evenly.
    wide = {"heads": 80, "kv_heads": 80, "hidden": 40960}
    yield Row("chips/8", ["run", *layer("hbm", "--chips=1x8", **wide)])
    yield Row("chips/80", ["run", *layer("hbm", "--chips=8x10", **wide)], ten_times="chips/8")
