"""unstated has written this package, which works without unstated. It fixes other packages as they are imported.

`unstated` rewrites this folder whenever it reconciles the environment. Python 3.8 or later, standard library only.
"""

import os
import sys

FORMAT = 2
HERE = os.path.dirname(os.path.abspath(__file__))
# For each module, a list of (moment, action, argument). Paths are relative to this folder, or absolute on the host.
SHIMS = {}  # type: dict[str, list[tuple[str, str, str]]]
KERNEL_MODULE = "/proc/driver/nvidia/version"
DEVICES = ("/dev/nvidiactl", "/dev/nvhost-ctrl-gpu", "/usr/lib/wsl/lib/libcuda.so.1")  # the usual, Jetson's and WSL's
MAKES_DEVICES = "/usr/bin/nvidia-modprobe"  # on first use, on a host that has no display
_libraries = []  # type: list[object]


def _has_driver() -> bool:
    """Return whether the process can use an NVIDIA driver. A container that was given no GPU sees no devices.

    With CUDA's libraries loaded and no driver, asking for CUDA kills the process. Without them, a package falls back.
    """
    told = os.environ.get("UNSTATED_CUDA") or os.environ.get("CONDA_OVERRIDE_CUDA")
    if told and (told.lower() == "none" or not os.path.exists(KERNEL_MODULE)):
        return told.lower() != "none"
    if any(map(os.path.exists, DEVICES)):
        return True
    return os.path.exists(KERNEL_MODULE) and os.path.exists(MAKES_DEVICES)


def _answer_for(path: str) -> None:
    """Make `ctypes.util.find_library`, which knows only the system's folders, find a library. cffi uses it too."""
    import ctypes.util

    plain = ctypes.util.find_library
    file = os.path.basename(path)

    def find_library(name: str) -> "Any":
        return path if f"{file}.".startswith((f"lib{name}.", f"{name}.")) else plain(name)

    ctypes.util.find_library = find_library


def _apply(name: str, moment: str, module: object) -> None:
    for when, action, argument in SHIMS[name]:
        if when != moment:
            continue
        path = os.path.normpath(os.path.join(HERE, argument))
        try:
            if action == "preload" or (action == "preload-cuda" and _has_driver()):
                import ctypes
                import glob

                folder, pattern = os.path.split(path)
                matching = glob.glob(os.path.join(glob.escape(folder), pattern)) if "*" in pattern else [path]
                _libraries.extend(map(ctypes.CDLL, matching))
            elif action == "name":
                _answer_for(path)
            elif action == "path" and path not in os.get_exec_path():
                os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), path])
            elif action == "run":
                with open(path, "rb") as file:
                    namespace = {"__name__": "_unstated_shim", "__file__": path, "module": module}
                    exec(compile(file.read(), path, "exec"), namespace)
        except Exception as error:  # the import may well work without the fix
            print(f"unstated: warning: a shim for {name} failed: {error}. Run `unstated fix`.", file=sys.stderr)


class _Loader:
    """This loader stands in for a module's own until the module has run, and applies the shims around that run."""

    def __init__(self, spec: "Any") -> None:
        self._spec = spec
        self._loader = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: "Any") -> object:
        _apply(spec.name, "before", None)  # an extension module's library is loaded by the next line
        return self._loader.create_module(spec)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _apply(self._spec.name, "after", module)


class _Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in SHIMS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.loader:
                spec.loader = _Loader(spec)  # type: ignore[assignment]
            elif spec:  # a namespace package has no code to wait for
                _apply(name, "before", None)
            if spec:
                return spec
        return None


def start() -> None:
    """Install the import hook, once. A .pth file calls this function as Python starts."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


TYPE_CHECKING = False  # importing typing would cost every Python start ten times what the rest does
if TYPE_CHECKING:
    from typing import Any
