"""ONNX Runtime calls NVTX wherever torch has the names. A CPU build of torch has them, and they raise."""

import sys

import torch


def _skip(*arguments: object) -> None:
    pass


if torch.version.cuda is None and torch.version.hip is None:
    _profiling = sys.modules["onnxruntime.training.utils.torch_profile_utils"]
    vars(_profiling).update(torch_nvtx_range_push=_skip, torch_nvtx_range_pop=_skip)
