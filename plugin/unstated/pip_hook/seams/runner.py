"""This script runs pip with the hook, as `python runner.py install ...`, in a Python that needs neither us nor pip."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    spec = importlib.util.spec_from_file_location("_unstated_pip", Path(__file__).parents[3] / "_unstated_pip.py")
    assert spec and spec.loader
    boot = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(boot)
    boot.start()
    pip = os.environ.get("UNSTATED_PIP")
    if not pip and not importlib.util.find_spec("pip"):
        pip = os.environ["UNSTATED_SPARE_PIP"]
    if pip:
        runpy.run_path(pip, run_name="__main__")
    else:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
