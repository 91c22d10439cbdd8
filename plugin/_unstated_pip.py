"""Written by unstated: waits for pip, then hands it to the hook. Does nothing once unstated is uninstalled.

The .pth file imports this once pip shows up, which keeps it out of every other Python start. Its line is compiled at
each start, hence the bare function for a finder, and the code in a string. From Python 3.15 the .start file imports
this always, so it imports nothing itself. `unstated disable` takes it out.
"""

import os
import sys

_WATCHED = ("pip._internal.commands.install", "pip._internal.commands.uninstall", "pip._internal.cli.main_parser")
_STEM = os.path.splitext(os.path.abspath(__file__))[0]
TOOL_PYTHON = "UNSTATED_TOOL_PYTHON"


def _locate() -> "tuple[str, str] | None":
    """Return the folder that holds the unstated package and the Python that has its dependencies, if both exist."""
    here = os.path.dirname(_STEM)
    places = [(here, os.environ.get(TOOL_PYTHON) or sys.executable)]
    if os.path.exists(_STEM + ".json"):
        import json

        with open(_STEM + ".json", encoding="utf-8") as file:
            pointer = json.load(file)
        places.append((pointer["folder"], pointer["python"]))
    found = (
        p for p in places if os.path.exists(os.path.join(p[0], "unstated", "__init__.py")) and os.path.exists(p[1])
    )
    return next(found, None)


def _hook(module: "Any") -> None:
    """Import unstated and attach it to a module of pip's that has just been loaded, unless the hook is switched off."""
    if "PIP_BUILD_TRACKER" in os.environ or os.path.exists(_STEM + ".off"):  # the first: a build's own pip
        return
    if module.__name__.endswith("main_parser") and not (
        "PIP_PYTHON" in os.environ or any(a.startswith("--py") for a in sys.argv)
    ):
        return
    place = _locate()
    if not place:
        return
    import importlib.util

    os.environ[TOOL_PYTHON] = place[1]
    if "unstated" not in sys.modules:  # by its path: the rest of that folder is for another Python
        spec = importlib.util.spec_from_file_location("unstated", os.path.join(place[0], "unstated", "__init__.py"))
        assert spec and spec.loader
        sys.modules["unstated"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["unstated"])
    importlib.import_module("unstated.pip_hook.seams").attach(module)


class _Loader:
    """This loader hooks a module once the real loader has run it. It is a proxy, as a zipped pip shares one loader."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        self._loader.exec_module(module)
        try:
            _hook(module)
        except Exception as error:
            print(f"unstated: warning: pip runs without its rules: {error}", file=sys.stderr)


class _Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _WATCHED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def start() -> None:
    """Install the finder that watches for pip, in place of any other copy's, so that a pip is hooked only once."""
    others = [f for f in sys.meta_path if type(f).__module__ != __name__ and getattr(f, "_unstated", None) is not f]
    sys.meta_path = [_Finder(), *others]  # a new list: the import that has started us is going through the old one


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
