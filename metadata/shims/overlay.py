"""This script starts a trial of `unstated fix -- COMMAND`, as its sitecustomize.

The packages that are being tried are on PYTHONPATH already.
"""

import atexit
import json
import os
import site
import sys
from contextlib import suppress

_TRIAL = json.loads(os.environ.get("UNSTATED_TRIAL", "{}"))
_SOUGHT: "dict[str, str]" = {}  # each module that no finder had, with the file that asked for it


class _LastFinder:
    """This finder finds nothing. It stands last, and so sees each import that is about to fail, even under `try`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        _SOUGHT.pop(name, None)
        _SOUGHT[name] = frame.f_code.co_filename


def _note_what_was_imported() -> None:
    files = {vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys)}
    with suppress(OSError), open(_TRIAL["imported"], "a", encoding="utf-8", errors="replace") as notes:
        notes.writelines(f"{file}\n" for file in files if isinstance(file, str))
    with suppress(OSError), open(_TRIAL["missed"], "a", encoding="utf-8", errors="replace") as notes:
        notes.writelines(f"{name}\t{file}\n" for name, file in list(_SOUGHT.items()) if name not in sys.modules)


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if _TRIAL and "{}.{}".format(*sys.version_info) == _TRIAL["python"]:
    for _folder in _TRIAL["before"]:
        site.addsitedir(_folder)  # for its .pth files
    sys.path += _TRIAL["behind"]
    sys.meta_path.append(_LastFinder)
    atexit.register(_note_what_was_imported)
elif _TRIAL:
    sys.path[:] = [entry for entry in sys.path if entry not in _TRIAL["before"]]

_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _ours
