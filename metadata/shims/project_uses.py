"""Tries each module and name in uses.json, and notes in results.txt how each ends. It runs on Python 3.6 and later.

A line is written before each try and after it, so the last line tells which import has ended the process.
"""

import faulthandler
import importlib
import json
import os
import sys
import traceback
from typing import Dict, NamedTuple

_CONFINED = sys.modules["__main__"]  # confined.py, which imports this
_HERE = os.path.dirname(os.path.abspath(__file__))
_NEXT = "unstated tries the next import"  # see setup/checks.py
_WANTS_ARGUMENTS = "it wants a command line, which it reads as it is imported"


class Result(NamedTuple):
    """A try has ended so. All is empty if it has passed."""

    error: str
    absent: str
    trace: str


_PASSED = Result("", "", "")
_imported: Dict[str, Result] = {}


def _describe(raised: BaseException) -> Result:
    """Returns the error with its causes and their frames, but none of their source."""
    if _CONFINED.wants_arguments(raised):
        return Result(_WANTS_ARGUMENTS, "", _WANTS_ARGUMENTS)
    lines, seen, each = [], set(), raised
    while id(each) not in seen:
        seen.add(id(each))
        lines += [
            f'File "{f.filename}", line {f.lineno}, in {f.name}' for f in traceback.extract_tb(each.__traceback__)
        ]
        lines += traceback.format_exception_only(type(each), each)
        each = each.__cause__ or each
    absent = raised.name if isinstance(raised, ModuleNotFoundError) else ""
    return Result(f"{type(raised).__name__}: {raised}", absent or "", "\n".join(lines))


def _import(module: str) -> Result:
    """Imports a module only once, since what is half imported gives another error the second time."""
    if module not in _imported:
        parent = _import(module.rpartition(".")[0]) if "." in module else _PASSED
        try:
            if not parent.error:
                importlib.import_module(module)
            _imported[module] = parent
        except BaseException as raised:
            _imported[module] = _describe(raised)
    return _imported[module]


def _take(module: str, name: str) -> Result:
    """Takes a name from a module as `from module import name` does."""
    try:
        if hasattr(importlib.import_module(module), name):
            return _PASSED
    except BaseException as raised:
        return _describe(raised)
    result = _import(f"{module}.{name}")
    return result._replace(error=f"{module} has no {name}") if result.absent == f"{module}.{name}" else result


def _compile(path: str) -> Result:
    """Compiles a file of the project, and runs none of it."""
    try:
        with open(path, "rb") as file:
            compile(file.read(), path, "exec", dont_inherit=True)
    except Exception as raised:
        return Result(f"Python {sys.version_info[0]}.{sys.version_info[1]} can't compile it: {raised}", "", "")
    return _PASSED


def _main() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    process = os.getpid()
    with open("uses.json") as given, open("results.txt", "w", buffering=1) as results, open("hang.txt", "w") as hang:
        request = json.load(given)

        def note(number: int, stage: str, result: Result = _PASSED) -> None:
            if os.getpid() != process:  # an import has forked
                os._exit(0)
            print(json.dumps([number, stage, *result]), file=results)

        for number, module, name, source in request["uses"]:
            os.write(1, f"\n{_NEXT}\n".encode())
            faulthandler.dump_traceback_later(request["seconds"], file=hang, exit=True)
            note(number, "module")
            _CONFINED.reset_arguments()
            result = _compile(source) if source else _import(module)
            if name and not source and not result.error:
                note(number, "name")
                result = _take(module, name)
            note(number, "ended", result)
        faulthandler.cancel_dump_traceback_later()


_main()
