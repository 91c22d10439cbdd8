#!/usr/bin/env python3
"""Stands in for cmake in Horovod's build, and has cmake call it in turn for the compiler and for Python.

Horovod fixes its C++ standard and its search for CUDA in its own CMake files, where no variable reaches.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

_PYTHON_OPTION = "-DPYTHON_EXECUTABLE:FILEPATH="


def configure(arguments: list[str]) -> list[str]:
    python = next(argument for argument in arguments if argument.startswith(_PYTHON_OPTION))[len(_PYTHON_OPTION) :]
    arguments += [f"-DCMAKE_CXX_COMPILER_LAUNCHER={python};-I;-S;{__file__};--compile", "-DCCACHE_PROGRAM=OFF"]
    if not os.environ.get("HOROVOD_WITH_MPI"):
        os.environ["HOROVOD_WITHOUT_MPI"] = "1"  # horovodrun prefers MPI once it is built in
    if os.environ.get("UNSTATED_HOROVOD_CUDA") and "CUDA_HOME" in os.environ:
        os.environ.setdefault("HOROVOD_CUDA_HOME", os.environ["CUDA_HOME"])
    elif not any(name.startswith(("HOROVOD_GPU", "HOROVOD_CUDA")) for name in os.environ):
        arguments += [f"{_PYTHON_OPTION}{python};{__file__};--python", "-DCMAKE_CUDA_COMPILER=NOTFOUND"]
        arguments += ["-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"]
    return arguments


def python_without_cuda(code: str) -> None:
    """Horovod builds CUDA code whenever torch can see any toolkit."""
    if "cpp_extension" in code:
        from torch.utils import cpp_extension

        cpp_extension.CUDA_HOME = None
    exec(code, {})


def standard_for_torch(command: list[str]) -> int:
    """What the `#error C++NN or later` in torch's headers demands. At least 17, which conda's abseil needs."""
    folders = [folder for flag, folder in zip(command, command[1:]) if flag in ("-I", "-isystem")]
    folders += [argument[2:] for argument in command if argument.startswith("-I")]
    headers = (Path(folder, "ATen", "ATen.h") for folder in folders)
    text = next((header.read_bytes() for header in headers if header.is_file()), b"")
    return max([17, *map(int, re.findall(rb"#\s*error\s+C\+\+(\d\d)", text))])


def compile_command(command: list[str]) -> list[str]:
    def mentions(text: str) -> bool:
        return any(text in argument for argument in command)

    if os.environ.get("HOROVOD_DEBUG") != "1":  # debug information nearly doubles the time
        command = [argument for argument in command if argument != "-g"]
    # Newer libstdc++ no longer brings these in by accident, and g++ 15 rejects an unused template in flatbuffers.
    command += ["-include", "cstdint", "-include", "stdexcept", "-include", "string", "-Wno-template-body"]
    standard = 0  # TensorFlow's ABI depends on its own
    if mentions("-DPYTORCH_VERSION="):
        standard = standard_for_torch(command)
    elif mentions("gloo.dir/") and os.environ.get("HOROVOD_WITH_PYTORCH"):
        standard = 17  # else its constexpr members clash with the extension's at link time
    if mentions("/common/message.cc") and subprocess.check_output([command[0], "-dumpversion"]).startswith(b"14"):
        command.append("-DFLATBUFFERS_USE_STD_SPAN")  # g++ 14 has no flag for that template; this leaves it out
        standard = max(standard, 20)
    return [*command, f"-std=c++{standard}"] if standard else command


def main(arguments: list[str]) -> None:
    if arguments[0] == "--python":
        python_without_cuda(arguments[2])
        return
    if arguments[0] == "--compile":
        command = compile_command(arguments[1:])
    else:
        command = ["cmake", *(arguments if arguments[0].startswith("--") else configure(arguments))]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
