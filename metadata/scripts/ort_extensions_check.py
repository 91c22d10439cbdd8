"""Exits 0 if ORTModule itself, with no fallback to PyTorch, runs a backward pass through its compiled extensions."""

import os

os.environ["ORTMODULE_FALLBACK_POLICY"] = "FALLBACK_DISABLE"

import torch
from onnxruntime.training.ortmodule import ORTModule

# ORT hands Embedding back to torch through aten_op_executor.
model = ORTModule(torch.nn.Sequential(torch.nn.Embedding(4, 2), torch.nn.Linear(2, 1)))
result = model(torch.tensor([1, 2]))
result.sum().backward()
assert "ORTModule" in type(result.grad_fn).__name__
