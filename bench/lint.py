"""How long `unstated lint` takes as a whole process: `./dev python bench/lint.py`.

The files are exports in the usual shape, half conda and half pip, and begin with packages that have rules. The figures
are the median and the least wall time of 21 runs.
"""

from __future__ import annotations

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONDA = [
    "python=3.10.13=hd12c33a_0",
    "pip=24.0=pyhd8ed1ab_0",
    "pytorch=2.1.2=cuda118",
    "cudatoolkit=11.8.0=h4ba93d1_13",
]
PIP = ["flask==2.2.2", "onnxruntime-gpu==1.17.1", "transformers==4.30.0", "tensorboardX==2.5", "horovod", "scipy"]


def export(lines: int) -> str:
    conda = [*CONDA, *(f"library{number}=1.{number}.0=h{number}_0" for number in range(lines))][: lines // 2]
    pip = [*PIP, *(f"module{number}==2.{number}" for number in range(lines))][: lines // 2 - 2]
    return "\n".join(
        ["dependencies:", *(f"  - {spec}" for spec in conda), "  - pip:", *(f"    - {spec}" for spec in pip)]
    )


def seconds(path: Path) -> float:
    start = time.perf_counter()
    assert subprocess.run([sys.executable, "-m", "unstated", "lint", path], capture_output=True).returncode == 1
    return time.perf_counter() - start


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parents[1] / "plugin", quiet=1)  # as pip does on install
    with tempfile.TemporaryDirectory() as folder:
        file, times = Path(folder, "environment.yml"), []
        print("| Lines | Median | Fastest | Median against the first |\n|---|---|---|---|")
        for size in (400, 4000):
            file.write_text(export(size))
            runs = [seconds(file) * 1000 for _ in range(21)]
            times.append(statistics.median(runs))
            print(f"| {size:,} | {times[-1]:,.0f} ms | {min(runs):,.0f} ms | {times[-1] / times[0]:.1f} |")
