"""This script is the import check's child process: it imports modules with no network, on Python 2.7 or later.

`confined.py MODULE...` imports the modules, and ends with the traceback of the first import that fails.
`confined.py --probes` tries all that probes.json lists, and notes in results.txt how each try ends. A line is written
before each try and after it, so the last line tells which import has ended the process. See checks/import_process.py.
"""

import gc
import json
import os
import re
import signal
import sys
import traceback

if sys.version_info[0] > 2:
    import faulthandler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

del sys.path[0]  # this folder

_NEW_NETWORK = 0x40000000
_NEW_USER = 0x10000000
_SET_FLAGS = 0x8914
_UP = 0x41
_LOCAL_HOSTS = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", os.uname()[1] if hasattr(os, "uname") else "")
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork")
_NEXT = "unstated tries import number"
_refused_hosts = []  # type: list[object]


class _Arguments(list):  # type: ignore[type-arg]
    """This list stands in for `sys.argv`, and notes when it is asked for more than the program's name."""

    was_read = False

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        _Arguments.was_read |= index != 0
        return list.__getitem__(self, index)

    def __len__(self):
        # type: () -> int
        _Arguments.was_read = True
        return list.__len__(self)

    def __reduce_ex__(self, protocol):
        # type: (object) -> tuple[object, ...]
        return list, (list(iter(self)),)  # multiprocessing sends it to a process that lacks this class


class _Result:
    """A result says how one try has ended. `ending` is a value of `Ending` in checks/import_process.py."""

    def __init__(self, ending="passed", error="", absent="", trace=""):
        # type: (str, str, str, str) -> None
        self.ending = ending
        self.error = error
        self.absent = absent
        self.trace = trace


class _Tracer:
    """This finder finds nothing. It stands first, and so hears of every module and distribution that is looked for."""

    def __init__(self):
        # type: () -> None
        self._path = os.path.abspath("footprint.json")
        self._at_start = set(sys.modules)
        self._modules = set()  # type: set[str]
        self._projects = set()  # type: set[str]
        self._has_searched = False
        self._opened = set()  # type: set[str]

    def start(self):
        # type: () -> None
        """Begin to listen. Before Python 3.8, the files that are opened go unnoticed."""
        sys.meta_path.insert(0, self)
        _listeners.update(dict.fromkeys(_STARTS_A_PROCESS, self._note_a_process), open=self._note_a_file)

    def _note_a_file(self, event, arguments):
        # type: (str, tuple[object, ...]) -> None
        if isinstance(arguments[0], (str, os.PathLike)):
            self._opened.add(str(arguments[0]))

    def _note_a_process(self, event, arguments):
        # type: (str, tuple[object, ...]) -> None
        self._has_searched = True  # it may look at anything

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        self._modules.add(name.partition(".")[0])

    def find_module(self, name, path=None):
        # type: (str, object) -> None
        self.find_spec(name)

    def find_distributions(self, context=None):
        # type: (object) -> list[object]
        name = getattr(context, "name", None)
        self._projects.update([name] if name else [])
        self._has_searched |= not name
        return []

    def iter_modules(self, prefix=""):
        # type: (str) -> list[object]
        self._has_searched = True
        return []

    def write(self):
        # type: () -> None
        """Write the footprint. Its fields are those of `Footprint` in checks/import_process.py."""
        folders = [os.path.dirname(os.__file__)] + [each for each in sys.path if each.endswith(("-dynload", "DLLs"))]
        standard = tuple(folder + os.sep for folder in folders)
        loaded = dict(sys.modules)
        files = [_file_of(module) for name, module in loaded.items() if name not in self._at_start]
        data = [each for each in sorted(self._opened) if "__pycache__" not in each]
        libraries = None
        if os.path.exists("/proc/self/maps"):
            with open("/proc/self/maps") as maps:
                libraries = sorted(set(re.findall(r" (/.*)", maps.read())))
        fields = {
            "modules": sorted(self._modules.union(name.partition(".")[0] for name in loaded)),
            "projects": sorted(self._projects),
            # pkg_resources reads every distribution's metadata by itself.
            "has_searched": self._has_searched or "pkg_resources" in loaded or self not in sys.meta_path,
            "sources": [each for each in files if each and ("-packages" in each or not each.startswith(standard))],
            "libraries": libraries,
            "data": [os.path.normpath(each) for each in data if os.path.isfile(each)],
        }
        with open(self._path, "w") as file:
            json.dump(fields, file)


def _file_of(module):
    # type: (object) -> str
    """Return the file of a module, without waking one that loads at the first look at an attribute."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return file if isinstance(file, str) and file != __file__ and os.path.isabs(file) and os.path.isfile(file) else ""


_imported = {}  # type: dict[str, _Result]


def _begin():
    # type: () -> None
    """Give the next try an empty command line that nothing has read, and forget the hosts that were refused."""
    sys.argv = _Arguments([__file__])
    _Arguments.was_read = False
    del _refused_hosts[:]


def _wants_arguments(error):
    # type: (BaseException) -> bool
    """Return whether an import has ended for want of a command line."""
    if isinstance(error, SystemExit):
        return _Arguments.was_read
    trace = _traceback_of(error)
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and trace.tb_frame.f_code is _Arguments.__getitem__.__code__


def _ending_of(error):
    # type: (BaseException) -> str
    if _wants_arguments(error):
        return "wants arguments"
    if isinstance(error, SystemExit):
        return "gave up" if error.code else "exited"
    if _refused_hosts and not isinstance(error, (ImportError, AttributeError)):
        return "offline"
    return "raised"


def _result_of(error):
    # type: (BaseException) -> _Result
    """Return the result of a try that has raised. The trace has the causes and their frames, but no source lines."""
    lines = []
    seen = set()
    each = error
    while id(each) not in seen:
        seen.add(id(each))
        for frame in traceback.extract_tb(_traceback_of(each)):
            lines.append('File "{0}", line {1}, in {2}'.format(*frame))
        lines += traceback.format_exception_only(type(each), each)
        each = getattr(each, "__cause__", None) or getattr(each, "__context__", None) or each
    message = type(error).__name__ + ": " + _text(error)
    return _Result(_ending_of(error), message, _absent(error), "\n".join(map(_text, lines)))


def _traceback_of(error):
    # type: (BaseException) -> Any
    """Return an error's traceback. Python 2 keeps only that of the error which is being handled."""
    return error.__traceback__ if hasattr(error, "__traceback__") else sys.exc_info()[2]


def _text(value):
    # type: (object) -> str
    """Return a value as text. In Python 2 that may be bytes of any encoding, and JSON takes only some."""
    if sys.version_info[0] > 2:
        return str(value)
    try:
        return str(value).decode("ascii", "replace").encode("ascii", "replace")
    except UnicodeError:
        return repr(value)


def _absent(error):
    # type: (BaseException) -> str
    """Return the module that an error says is not there. Python 2 names only the part from the first missing name."""
    if sys.version_info >= (3, 6):
        return (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    found = re.match(r"No module named (?:'([\w.]+)'|(\w+))", _text(error)) if isinstance(error, ImportError) else None
    return (found.group(1) or found.group(2)) if found else ""


def _print_traceback(error):
    # type: (BaseException) -> None
    """Print an error to the process's own standard error, whatever an import has done to `sys.stderr`."""
    text = "".join(traceback.format_exception(type(error), error, _traceback_of(error)))
    os.write(2, _text(text).encode("utf-8", "replace"))


def _import(module):
    # type: (str) -> _Result
    """Import a module only once, since a module that is half imported gives another error the second time."""
    if module not in _imported:
        result = _import(module.rpartition(".")[0]) if "." in module else _Result()
        if not result.error:
            try:
                __import__(module)
            except BaseException as error:
                result = _result_of(error)
                _print_traceback(error)
                if sys.version_info[0] == 2 and result.absent == module.rpartition(".")[2]:
                    result.absent = module
        _imported[module] = result
    return _imported[module]


def _take(module, name):
    # type: (str, str) -> _Result
    """Take a name from a module that has been imported, as `from module import name` does."""
    try:
        if hasattr(sys.modules[module], name):
            return _Result()
    except BaseException as error:
        return _result_of(error)
    result = _import(module + "." + name)
    if result.absent == module + "." + name:
        return _Result(result.ending, module + " has no " + name, result.absent, result.trace)
    return result


def _compile(path):
    # type: (str) -> _Result
    """Compile a file of the user's project, and run none of its code."""
    try:
        with open(path, "rb") as file:
            compile(file.read(), path, "exec", 0, True)
    except Exception as error:
        return _Result("raised", "Python {0}.{1} can't compile it: ".format(*sys.version_info) + _text(error))
    return _Result()


def _end_after(seconds, hang):
    # type: (float, Any) -> None
    """Have the process end after some seconds, with a line in the file `hang`. Zero seconds call that off."""
    if sys.version_info[0] > 2:
        if seconds:
            faulthandler.dump_traceback_later(seconds, file=hang, exit=True)
        else:
            faulthandler.cancel_dump_traceback_later()
    elif hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, lambda *_: (os.write(hang.fileno(), b"hangs"), os._exit(1)))
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _try_probes():
    # type: () -> None
    """Try each probe in probes.json, and note in results.txt how far each has got."""
    process = os.getpid()
    with open("probes.json") as given, open("results.txt", "w", buffering=1) as results, open("hang.txt", "w") as hang:
        request = json.load(given)

        def note(number, stage, result):
            # type: (int, str, _Result) -> None
            if os.getpid() != process:  # an import has forked
                os._exit(0)
            results.write(json.dumps(dict(vars(result), number=number, stage=stage)) + "\n")

        tracer = _Tracer()
        if request["is_traced"]:
            tracer.start()
        for probe in request["probes"]:
            number = probe[0]
            module, name, source = [each if isinstance(each, str) else each.encode("utf-8") for each in probe[1:]]
            os.write(1, "\n{0} {1}\n".format(_NEXT, number).encode())
            _end_after(request["seconds"], hang)
            note(number, "module", _Result())
            _begin()
            result = _compile(source) if source else _import(module)
            if name and not source and not result.error:
                note(number, "name", result)
                result = _take(module, name)
            note(number, "ended", result)
        _end_after(0, hang)
    if request["is_traced"]:
        tracer.write()


def _import_or_exit(modules):
    # type: (list[str]) -> None
    """Import the modules, and exit as Python does if one fails. A module that only wants arguments has not failed."""
    for module in modules:
        _begin()
        if _import(module).ending not in ("passed", "exited", "wants arguments"):
            sys.exit(1)


def _leave_the_network():
    # type: () -> None
    """Move this process into a network namespace with only loopback. If the system refuses, `_refuse` alone is left."""
    import contextlib
    import ctypes
    import fcntl
    import socket
    import struct

    maps = [
        ("setgroups", "deny"),
        ("uid_map", "{0} {0} 1".format(os.getuid())),
        ("gid_map", "{0} {0} 1".format(os.getgid())),
    ]
    unshare = ctypes.CDLL(None).unshare
    if unshare(_NEW_NETWORK):
        if unshare(_NEW_USER | _NEW_NETWORK):
            return
        for name, text in maps:
            with open("/proc/self/" + name, "w") as file:
                file.write(text)
    with contextlib.closing(socket.socket()) as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))


def _refuse(event, arguments):
    # type: (str, tuple[object, ...]) -> None
    """Raise OSError when Python is about to reach another host."""
    place = arguments[1] if event == "socket.connect" else arguments
    host = place[0] if isinstance(place, tuple) else None
    if host not in _LOCAL_HOSTS:
        _refused_hosts.append(host)
        raise OSError("unstated's import check has no network")


_listeners = dict.fromkeys(["socket.getaddrinfo", "socket.gethostbyname", "socket.connect"], _refuse)


def _hear(event, arguments):
    # type: (str, tuple[object, ...]) -> None
    """Pass an event on to its listener. There is one audit hook, since each is called even for every `id()`."""
    if event in _listeners:
        _listeners[event](event, arguments)


if sys.platform == "linux":
    try:
        _leave_the_network()
    except (ImportError, EnvironmentError):
        pass
if hasattr(sys, "addaudithook"):
    sys.addaudithook(_hear)
if sys.argv[1:] == ["--probes"]:
    _try_probes()
else:
    _import_or_exit(sys.argv[1:])
os._exit(0)  # a thread that a package has started is not waited for
