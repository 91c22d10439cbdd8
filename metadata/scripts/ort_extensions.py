"""Compiles ORTModule's torch extensions, as `python -m torch_ort.configure` would, with three differences.

- The work is done in a scratch folder: upstream leaves build/ in the package and edits a source file there.
- Each extension is one translation unit, and they are built side by side. Nearly all the time goes into torch's
  headers, which are then read twice, not six times.
- The CUDA extensions are built only on request. Upstream tries whenever torch is a CUDA build, with or without an nvcc.
"""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def merge_sources(folder: Path) -> None:
    main = folder / f"{folder.name}.cc"
    others = [path for path in sorted(folder.glob("*.cc")) if path != main]
    if main.exists() and others:
        main.write_text("\n".join(path.read_text() for path in [*others, main]))
        for path in others:
            path.write_text("")


def build(source: Path, destination: Path, variables: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(source, Path(scratch, source.name))
        merge_sources(folder)
        print(f"compiling {source.name}", flush=True)
        if subprocess.run([sys.executable, folder / "setup.py", "build"], cwd=folder, env=variables).returncode:
            return False
        for library in folder.glob("build/lib.*/*.so"):
            (destination / library.name).unlink(missing_ok=True)
            shutil.copy(library, destination)
    return True


def main(jobs: str) -> int:
    spec = importlib.util.find_spec("onnxruntime")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    root = package / "training" / "ortmodule" / "torch_cpp_extensions"
    cuda = re.search(r"cuda_version = '(.*)'", (package / "capi" / "build_and_package_info.py").read_text())
    variables = {
        **os.environ,
        "ONNXRUNTIME_CUDA_VERSION": cuda.group(1) if cuda else "",
        "ONNXRUNTIME_ROCM_VERSION": "",
        "ONNXRUNTIME_CUDA_NVCC_EXTRA_ARGS": "-lineinfo,-O3,--use_fast_math",
        **{name: f"{os.environ.get(name, '')} -g0" for name in ("CFLAGS", "CPPFLAGS")},
    }
    required = sorted(path.parent for path in root.glob("cpu/*/setup.py"))
    if cuda and os.environ.get("ORT_EXTENSIONS_WITH_CUDA"):
        required += sorted(path.parent for path in root.glob("cuda/*/setup.py"))
    with ThreadPoolExecutor(int(jobs)) as pool:
        return 0 if all(list(pool.map(lambda source: build(source, root, variables), required))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
