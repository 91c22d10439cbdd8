"""Runs a setup.py without the extension modules that need CUDA: `python without_cuda.py MODULE,… SCRIPT ARGUMENT…`.

It runs in the project's Python, which may be 2.7.
"""

import os
import runpy
import shutil
import sys
import tempfile
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


def leave_out(modules):  # type: (list[str]) -> None
    """Make setup() drop the named extension modules just before it runs its commands."""
    import_module("setuptools")  # which supplies distutils from Python 3.12 on
    distribution = import_module("distutils.dist").Distribution
    run_commands = distribution.run_commands

    def run_without(self):  # type: (Any) -> None
        self.ext_modules = [each for each in self.ext_modules or () if each.name.replace("/", ".") not in modules]
        run_commands(self)

    distribution.run_commands = run_without


def name_an_empty_toolkit(folder):  # type: (str) -> None
    """Let a script find a toolkit, since it looks for one as it declares its modules."""
    for name in ("bin", "include", "lib64"):
        os.mkdir(os.path.join(folder, name))
    open(os.path.join(folder, "bin", "nvcc"), "w").close()
    os.environ.update(CUDA_HOME=folder, CUDAHOME=folder, CUDA_PATH=folder)
    os.environ["PATH"] += os.pathsep + os.path.join(folder, "bin")


def let_torch_declare_them():  # type: () -> None
    """Replace torch's helper, which a CPU build of torch refuses to run."""
    try:
        helpers = import_module("torch.utils.cpp_extension")
    except ImportError:
        return
    vars(helpers)["CUDAExtension"] = helpers.CppExtension


def main():  # type: () -> None
    modules = sys.argv[1].split(",")
    del sys.argv[:2]
    sys.path[0] = os.getcwd()
    leave_out(modules)
    let_torch_declare_them()
    toolkit = tempfile.mkdtemp()
    try:
        name_an_empty_toolkit(toolkit)
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        shutil.rmtree(toolkit)


if __name__ == "__main__":
    main()
