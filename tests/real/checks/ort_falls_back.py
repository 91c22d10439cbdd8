"""Passes only if asking for CUDA on a machine with no driver gives a working session on the CPU."""

import numpy as np
import onnxruntime
from onnxruntime.datasets import get_example

session = onnxruntime.InferenceSession(
    get_example("mul_1.onnx"), providers=["CUDAExecutionProvider", "CPUExecutionProvider"]
)
assert session.get_providers() == ["CPUExecutionProvider"]
assert session.runner.run(None, {"X": np.ones((3, 2), "f")})[0].sum() == 21
