"""How long `unstated doctor` takes, and how much memory: `./dev python bench/doctor.py`.

One venv grows by the requests of tests/real/healthy.toml. Cold means with an empty cache of ours, but with the files in
the system's. Times are the median CPU time of three runs; it uses one core. No .pyc file is written, since the
doctor reads none.
"""

from __future__ import annotations

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from unstated._compat import parse_toml

ROOT = Path(__file__).parents[1]


def examine(env: Path, cache: Path, *, cold: bool) -> tuple[float, float]:
    """Seconds and megabytes."""
    if cold:
        shutil.rmtree(cache, ignore_errors=True)
    argv = [sys.executable, "-m", "unstated", "doctor", "-p", str(env)]
    variables = {**os.environ, "UNSTATED_CACHE_DIR": str(cache), "UNSTATED_VERIFY": "0"}
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, env=variables)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(folder: Path) -> None:
    requests = parse_toml((ROOT / "tests" / "real" / "healthy.toml").read_text())
    env, cache = folder / "env", folder / "cache"
    subprocess.run([sys.executable, "-m", "venv", env], check=True)
    print("| Requests | Distributions | Python source | Cold | Warm | Memory |\n" + "|---" * 6 + "|")
    for name in ("web", "jupyter", "data"):
        install = [str(env / "bin" / "pip"), "install", "--no-compile", *requests[name]]
        subprocess.run(install, check=True, capture_output=True)
        count = len([*env.glob("lib/*/site-packages/*.dist-info")])
        size = sum(path.stat().st_size for path in (env / "lib").rglob("*.py")) / 1e6
        runs = {cold: [examine(env, cache, cold=cold) for _ in range(3)] for cold in (True, False)}
        cold, warm = (statistics.median(seconds for seconds, _ in each) for each in runs.values())
        memory = max(megabytes for _, megabytes in runs[True])
        print(f"| + {name} | {count} | {size:.0f} MB | {cold:.1f} s | {warm:.2f} s | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "plugin", quiet=1)  # as pip does on install
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
