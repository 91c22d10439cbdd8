"""Passes only if the on-device API makes its artifacts and trains a linear model on the CPU."""

import tempfile

import onnxruntime.training.onnxblock  # first on purpose: import order must not matter
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.training import artifacts
from onnxruntime.training.api import CheckpointState, Module, Optimizer

rng = np.random.default_rng(0)
graph = helper.make_graph(
    [helper.make_node("Gemm", ["x", "W", "b"], ["y"])],
    "linear",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 8])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 1])],
    [numpy_helper.from_array(rng.normal(size=(8, 1)).astype("f"), "W"), numpy_helper.from_array(np.zeros(1, "f"), "b")],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
x = rng.normal(size=(64, 8)).astype("f")
losses = []
with tempfile.TemporaryDirectory() as folder:
    artifacts.generate_artifacts(
        model,
        requires_grad=["W", "b"],
        frozen_params=[],
        loss=artifacts.LossType.MSELoss,
        optimizer=artifacts.OptimType.AdamW,
        artifact_directory=folder,
    )
    state = CheckpointState.load_checkpoint(f"{folder}/checkpoint")
    module = Module(f"{folder}/training_model.onnx", state, f"{folder}/eval_model.onnx")
    optimizer = Optimizer(f"{folder}/optimizer_model.onnx", module)
    optimizer.set_learning_rate(0.1)
    module.train()
    for _ in range(50):
        losses.append(float(np.ravel(module(x, x.sum(1, keepdims=True)))[0]))
        optimizer.step()
        module.lazy_reset_grad()
assert losses[-1] < losses[0] / 2, losses
print(f"on-device: loss {losses[0]:.3f} -> {losses[-1]:.3f}")
