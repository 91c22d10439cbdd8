"""This script imports one program's libraries, and then forks itself for each client that the broker passes on.

It is started with -S, so that each fork can read the .pth files of its client's environment as a new Python does.
"""

import sys

del sys.path[0]
STANDARD_PATH = list(sys.path)

import ast
import atexit
import builtins
import fcntl
import gc
import importlib.machinery
import marshal
import os
import pkgutil
import re
import runpy
import signal
import site
import socket
import sysconfig
import threading
import traceback
import types
from contextlib import suppress

# For each program: the modules whose imports show what it needs. A name that ends in a dot includes its submodules.
SEEDS = {
    "unstated": ["unstated."],
    "pip": ["pip._internal.cli.main", "pip._internal.commands.", "pip._internal.resolution."],
    "conda": [
        *("conda.cli.", "conda.plugins.", "conda.core.", "conda_libmamba_solver.solver", "conda_rattler_solver.solver"),
        *("conda_pypi.plugin", "conda_lockfiles.plugin", "conda_self.plugin", "unstated."),
        *("multiprocessing.spawn", "multiprocessing.popen_spawn_posix", "concurrent.futures.process"),
    ],
    "poetry": ["poetry.console.", "poetry.installation.", "poetry.puzzle.", "poetry.factory", "poetry.core."],
}
# These modules note the home folder, the prefix or sys.path when they are imported, or the hook waits for them.
# Each fork imports them anew, and with them every module that imports one.
FRESH = re.compile(
    r"(conda|pip\._internal|(pip\._vendor\.)?pkg_resources|setuptools|_?distutils\w*|poetry(?!\.core|$)"
    r"|virtualenv|menuinst|keyring|__main__|.*\.__main__)(\.|$)"
)


def import_with_submodules(seed):
    module = importlib.import_module(seed.rstrip("."))
    if seed.endswith("."):
        for found in pkgutil.iter_modules(module.__path__, seed):
            if not found.name.endswith("__main__"):
                with suppress(Exception):
                    import_with_submodules(found.name + "." * found.ispkg)


def scout(seeds):
    """Return the modules that the seeds import, and the patterns that they compile, as a throwaway fork finds them."""
    reading, writing = os.pipe()
    if not os.fork():
        try:
            compile_pattern, patterns = re._compile, {}
            re._compile = lambda *arguments: patterns.setdefault(arguments, compile_pattern(*arguments))
            for seed in seeds:
                with suppress(Exception):
                    import_with_submodules(seed)
            texts = [(text, int(flags)) for text, flags in patterns if type(text) is str]
            with open(writing, "wb") as file:
                marshal.dump(([*sys.modules], texts), file)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as file:
        found = marshal.loads(file.read())
    os.wait()
    return found


class Refused(BaseException):
    """This error stops the import of a module that needs a fresh one. No `except ImportError` can swallow it."""


class Refuser:
    """This finder and loader lets the template look for a fresh module, and keeps it from importing one."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if FRESH.match(name) else None
        if spec:
            spec.loader = cls
        return spec

    @staticmethod
    def create_module(spec):
        raise Refused

    exec_module = create_module


def forget_orphans():
    """Forget the submodules of a package whose import has failed, since its next import would not bind them."""
    for name in sorted(sys.modules):
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:
            del sys.modules[name]


def preload(modules):
    """Import the modules that forks may share, and return the names of the variables that the imports have read."""
    read, kind = set(), type(os.environ)
    get = kind.__getitem__

    def noting(variables, name):
        if name in ("HOME", "PATH"):  # each test has its own
            raise Refused
        read.add(name)
        return get(variables, name)

    kind.__getitem__ = noting
    sys.meta_path.insert(0, Refuser)
    for name in modules:
        try:
            importlib.import_module(name)
        except (Exception, Refused):
            forget_orphans()
    sys.meta_path.remove(Refuser)
    kind.__getitem__ = get
    return read


class Template:
    """A template holds what a fork needs in order to tell whether it can stand in for a client."""

    def __init__(self, program, prefix, folders):
        own_prefixes = sys.prefix, sys.exec_prefix
        if prefix:
            sys.prefix = sys.exec_prefix = prefix
        sys.path += [folder for folder in folders if folder not in sys.path]
        self.folders = {os.path.realpath(folder) for folder in sys.path}
        modules, patterns = scout(SEEDS[program])
        earlier_path = list(sys.path)
        self.variables = {name: os.environ.get(name) for name in preload(modules)}
        self.vendored = [folder for folder in sys.path if folder not in earlier_path]  # as poetry.core adds one
        re._MAXCACHE += len(patterns)
        for text, flags in patterns:
            re.compile(text, flags)
        self.names = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        sys.prefix, sys.exec_prefix = own_prefixes
        gc.collect()
        gc.freeze()

    def would_differ(self):
        """Return whether a new Python would import something else here than the template has."""
        if any(os.environ.get(name) != value for name, value in self.variables.items()):
            return True
        for folder in sys.path:
            if os.path.isdir(folder or ".") and os.path.realpath(folder) not in self.folders:
                for entry in os.listdir(folder or "."):
                    is_module = entry.endswith((".py", ".so")) or os.path.exists(
                        os.path.join(folder, entry, "__init__.py")
                    )
                    if is_module and entry.partition(".")[0] in self.names:
                        return True
        return False


class Flags(tuple):
    """These flags stand in for the read-only `sys.flags`."""

    def __new__(cls, values):
        flags = super().__new__(cls, values.values())
        vars(flags).update(values)
        return flags


def take_on(request, files):
    """Give this process the client's files, variables, folder and environment, as a new Python would have them."""
    top = max([*request["files"], *files]) + 1
    moved = [fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, top) for number in files]
    for number in (*files, 0, 1, 2):
        os.close(number)
    for number, wanted in zip(moved, request["files"]):
        os.dup2(number, wanted)
        os.close(number)
    os.environ.clear()
    os.environ.update(request["variables"])
    os.chdir(request["cwd"])
    os.umask(request["umask"])
    if "time" in sys.modules:
        sys.modules["time"].tzset()
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None
    vars(sys).update(request["sys"], flags=Flags(request["flags"]))
    sys.path[:] = STANDARD_PATH
    sys.path_importer_cache.clear()
    sys.modules["_kit_fork_client"] = types.SimpleNamespace(hand_over=lambda folder: None)  # the .pth file runs again
    site.main()
    importlib.reload(sysconfig)  # it notes the prefix
    first = request["words"][0]
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path.insert(0, {"-m": os.getcwd(), "-c": ""}.get(first, os.path.dirname(os.path.realpath(first))))


def run(words):
    """Run a command line's module, code or script as `__main__`."""
    main = types.ModuleType("__main__")
    main.__builtins__ = builtins
    sys.modules["__template__"], sys.modules["__main__"] = sys.modules["__main__"], main
    if words[0] == "-m":
        runpy._run_module_as_main(words[1])
    elif words[0] == "-c":
        for name in re.findall(r"run_module\('([\w.]+)'", words[1]):
            sys.modules.pop(name, None)  # runpy warns of a module that has been imported
        exec(compile(words[1], "<string>", "exec", dont_inherit=True), vars(main))
    else:
        main.__file__ = os.path.abspath(words[0])
        with open(main.__file__, "rb") as file:
            code = compile(file.read(), main.__file__, "exec", dont_inherit=True)
        exec(code, vars(main))


def run_to_the_end(words):
    """Run the command, and exit as Python does. Only the freeing of every object is left out."""
    status = 0
    try:
        run(words)
    except SystemExit as leaving:
        status = leaving.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream and not stream.closed:
                stream.flush()
        except OSError:
            status = 120
    if status == -signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    os._exit(status & 0xFF)


def serve(template, descriptor):
    """Fork the process that runs a client's command, and send the client its exit status."""
    with socket.socket(fileno=fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 200)) as connection:
        os.close(descriptor)
        message, files, _, _ = socket.recv_fds(connection, 1 << 18, 64)
        request = marshal.loads(message)
        worker = os.fork()
        if not worker:
            os.setsid()
            take_on(request, files)
            if template.would_differ():
                os._exit(0)  # the client takes any answer but the next as a refusal
            sys.path[:0] = template.vendored
            connection.send(b"started %d" % os.getpid())
            connection.close()
            run_to_the_end(request["words"])
        for number in (*files, 0, 1, 2):
            os.close(number)
        has_ended = threading.Event()
        threading.Thread(target=end_with_the_client, args=[connection, worker, has_ended], daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        has_ended.set()
        connection.send(b"%d" % status)


def end_with_the_client(connection, worker, has_ended):
    """Kill the fork's process group if the client is killed, since a signal to the client's group misses it."""
    with suppress(OSError):
        connection.recv(1)
    if not has_ended.is_set():
        with suppress(OSError):
            os.killpg(worker, signal.SIGKILL)


def main():
    control = socket.socket(fileno=int(sys.argv[1]))
    program, _, prefix, folders, _ = ast.literal_eval(sys.argv[2])
    template = Template(program, prefix, folders)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if not os.fork():
            try:
                control.close()
                serve(template, descriptors[0])
            except OSError:  # the client has gone
                pass
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(descriptors[0])
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    os._exit(0)


if __name__ == "__main__":
    main()
