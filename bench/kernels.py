"""Our reading of a library's GPU targets, beside cuobjdump's: `./dev python bench/kernels.py CUOBJDUMP LIBRARY`.

Each side is a process of its own, started in turns, with the file in the system's cache. Times are medians of five.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time

OURS = """
import pathlib, sys
from unstated.facts.machine.fatbin import read_fatbins, union
def bytes_read(): return int(pathlib.Path('/proc/self/io').read_text().split()[1])
before = bytes_read()
print(union(read_fatbins(pathlib.Path(sys.argv[1]))))
print(f'read {(bytes_read() - before) / 1e3:.0f} kB of {pathlib.Path(sys.argv[1]).stat().st_size / 1e6:.0f} MB')
"""


def measure(argv: list[str]) -> tuple[float, float]:
    """Seconds, and megabytes of memory."""
    start = time.perf_counter()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{argv[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(cuobjdump: str, library: str) -> None:
    """Prints each side's figures, and the ratio of the times."""
    sides = {"unstated": [sys.executable, "-c", OURS, library], "cuobjdump": [cuobjdump, "-lelf", "-lptx", library]}
    subprocess.run(sides["unstated"], check=True)
    runs = [{name: measure(argv) for name, argv in sides.items()} for _ in range(5)]
    seconds = {name: statistics.median(run[name][0] for run in runs) for name in sides}
    for name in sides:
        print(f"{name}: {seconds[name]:.2f} s, {max(run[name][1] for run in runs):.0f} MB")
    print(f"ratio: {seconds['unstated'] / seconds['cuobjdump']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
