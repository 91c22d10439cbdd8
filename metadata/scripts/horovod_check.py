"""Exits 0 if Horovod's extension for the named framework does an allreduce, on one rank."""

import importlib
import os
import sys

framework = sys.argv[1]
if not os.environ.get(f"HOROVOD_WITHOUT_{'PYTORCH' if framework == 'torch' else framework.upper()}"):
    horovod = importlib.import_module(f"horovod.{framework}")
    horovod.init()
    assert float(horovod.allreduce(importlib.import_module(framework).ones(1))[0]) == 1
    horovod.shutdown()
