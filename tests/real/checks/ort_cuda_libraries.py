"""Passes only if, after a plain import, the loader has every library that ORT's CUDA provider names. Needs no GPU.

The provider itself is not loaded: with no driver that kills the process.
"""

import ctypes
import pathlib
import re
import subprocess

import onnxruntime

provider = pathlib.Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
dynamic = subprocess.run(["readelf", "-dW", provider], capture_output=True, text=True, check=True).stdout
needed = [name for name in re.findall(r"NEEDED.*\[(lib(?:cu|nv).*)\]", dynamic) if name != "libcuda.so.1"]
assert needed
for name in needed:
    ctypes.CDLL(name, mode=4)  # RTLD_NOLOAD: the provider's RUNPATH hides the environment's lib folder from it
print("loaded:", *needed)
