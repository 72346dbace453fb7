"""Time and memory of `comet-sim run` on the published TOSA models, fused and not.

Usage: python -m benchmarks.models [ARCH [PART_OF_A_FILE_NAME]]
"""

import json
import os
import subprocess
import sys

from benchmarks.common import reference

COMMAND = "import sys; from comet_sim.cli.main import main; sys.exit(main())"


def measured(*arguments):
    """The report of one run in a process of its own, its CPU seconds and its peak megabytes."""
    words = [sys.executable, "-c", COMMAND, "run", *map(str, arguments), "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    report = None if status else json.loads(output)
    return report, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(arch="cloud", part=""):
    print(
        f"{'model':28}{'groups':>7}{'MACs':>15}{'cycles':>12}{'unfused':>12}{'CPU s':>7}{'MB':>6}"
    )
    for path in sorted(reference("tosa").glob(f"*{part}*.mlir")):
        fused, seconds, megabytes = measured(path, "--arch", arch)
        if fused:
            unfused, _, _ = measured(path, "--arch", arch, "--no-fuse")
            print(
                f"{path.stem:28}{len(fused['groups']):7}{fused['macs']:15,}{fused['cycles']:12,}"
                f"{unfused['cycles']:12,}{seconds:7.1f}{megabytes:6.0f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
