"""Passes only if ORTModule itself, compiled extensions included, trains a small model on the CPU."""

import os

os.environ["ORTMODULE_FALLBACK_POLICY"] = "FALLBACK_DISABLE"

from onnxruntime.training.ortmodule import ORTModule  # first on purpose: import order must not matter
import torch

torch.manual_seed(0)
# ORT hands Embedding back to torch through the compiled aten_op_executor.
net = torch.nn.Sequential(torch.nn.Embedding(10, 8), torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
model = ORTModule(net)
x = torch.randint(0, 10, (64,))
y = x.float()[:, None] / 5
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for _ in range(30):
    optimizer.zero_grad()
    out = model(x)
    loss = torch.nn.functional.mse_loss(out, y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert "ORTModule" in type(out.grad_fn).__name__, "trained by the PyTorch fallback"
assert losses[-1] < losses[0] / 2, losses
print(f"ORTModule: loss {losses[0]:.3f} -> {losses[-1]:.3f}")
