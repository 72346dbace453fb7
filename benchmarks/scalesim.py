"""The command that runs one GEMM in SCALE-Sim 3.0.0, which needs an environment of its own."""

import configparser

_SETTINGS = {
    "general": {"run_name": "gemm"},
    "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
    "architecture_presets": {
        "ArrayHeight": 32,
        "ArrayWidth": 32,
        "Dataflow": "ws",
        **{f"{name}SramSzkB": 1024 for name in ("Ifmap", "Filter", "Ofmap")},
        **{f"{name}Offset": n * 10**7 for n, name in enumerate(("Ifmap", "Filter", "Ofmap"))},
        **{f"{name}RequestBuffer": 32 for name in ("Read", "Write")},
    },
    "layout": {
        f"{name}{key}": value
        for name in ("Ifmap", "Filter")
        for key, value in [
            ("CustomLayout", False),
            ("SRAMBankBandwidth", 10),
            ("SRAMBankNum", 10),
            ("SRAMBankPort", 2),
        ]
    },
    "sparsity": {"SparsitySupport": False},
}
# Its own command line always writes the memory traces, which this leaves out.
_PROGRAM = """
import sys
from scalesim.scale_sim import scalesim
config, topology, layout, out = sys.argv[1:]
scalesim(True, False, config, topology, layout, True).run_scale(top_path=out)
"""


def command(python, folder, m, n, k):
    """Writes its input files into `folder`."""
    config, topology, layout = (folder / name for name in ("scale.cfg", "gemm.csv", "layout.csv"))
    settings = configparser.ConfigParser()
    settings.read_dict(_SETTINGS)
    with config.open("w") as file:
        settings.write(file)
    topology.write_text(f"Layer,M,N,K,\ngemm,{m},{n},{k},\n")
    layout.write_text("Layer,\n")
    return [python, "-c", _PROGRAM, config, topology, layout, folder]
