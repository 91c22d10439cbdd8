"""This module runs while a Python starts, and asks for a fork to run the command in its place.

It imports only what is built in or already loaded, since every Python of a test pays for it.
"""

import marshal
import os
import sys

_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG")
_SHARED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "PYTHONUNBUFFERED", "PYTHONIOENCODING", "PYTHONUTF8", "LD_PRELOAD")
_APPLIED_BY_THE_FORK = ("PYTHONDONTWRITEBYTECODE", "PYTHONNOUSERSITE", "PYTHONUSERBASE")
_PLAIN_OPTIONS = ("-B", "-E", "-I", "-P", "-s")


def surroundings():
    """Return what a fork inherits from its template and can't change: the user and the namespaces."""
    return (os.geteuid(), *(os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net", "user")))


def _holder_of(package):
    return next((folder for folder in sys.path if os.path.isdir(os.path.join(folder, package))), None)


def _pip_folder(script):
    """Return the folder of the pip that a script will run. The product's runner.py chooses it by two variables."""
    if script.endswith("runner.py"):
        spare = "" if _holder_of("pip") else os.environ.get("UNSTATED_SPARE_PIP", "")
        script = os.environ.get("UNSTATED_PIP") or spare
    return os.path.dirname(os.path.dirname(script)) if script else _holder_of("pip")


def _program(words):
    """Return the name of the program that a command line runs, and the folders that it is imported from."""
    first, second = [*words, "", ""][:2]
    if (first, second) == ("-m", "pip"):
        return "pip", (_pip_folder(""),)
    if first.endswith(("/__pip-runner__.py", "/seams/runner.py")):
        return "pip", (_pip_folder(first),)
    if first == "-m" and second in ("conda", "unstated"):
        name = second
    elif first == "-c" and "run_module('unstated." in second:
        name = "unstated"
    elif first == "-c" and second.startswith("from multiprocessing."):  # conda unpacks packages in such processes
        name = "conda"
    elif first.endswith("/poetry"):
        name = "poetry"
    else:
        return None, ()
    return name, tuple(sys.path) if _holder_of(name) else (None,)


def _variables_at_start():
    """Return the variables that Python or the loader read before any code ran, as they were then."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0")]
    return {name: value for name, value in pairs if name.startswith(_READ_AT_START)}


def _open_files():
    """Return the descriptors that this process has inherited. The listing's own is closed before it is looked at."""
    numbers = [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]
    return [number for number in numbers if os.get_inheritable(number)]


def hand_over(folder):
    """Have a fork run this process's command, and exit as the fork does. Return if no fork can stand in."""
    words = sys.orig_argv[1:]
    while words and words[0] in _PLAIN_OPTIONS:
        words = words[1:]
    program, folders = _program(words)
    if not program or None in folders or any(map(os.isatty, (0, 1, 2))):
        return
    variables = _variables_at_start()
    if not variables.keys() <= {*_SHARED, *_APPLIED_BY_THE_FORK}:
        return
    is_ignored = ("PYTHON",) if sys.flags.ignore_environment else ()
    shared = sorted(pair for pair in variables.items() if pair[0] in _SHARED and not pair[0].startswith(is_ignored))
    # pip's libraries are the same in every venv. The other programs' may depend on the prefix.
    prefix = None if program == "pip" else sys.prefix
    key = program, os.path.realpath(sys.executable), prefix, folders, tuple(shared)
    umask = os.umask(0)
    os.umask(umask)
    names = ("executable", "_base_executable", "argv", "orig_argv", "dont_write_bytecode")
    request = {
        "words": words,
        "sys": {name: getattr(sys, name) for name in names},
        "flags": {name: getattr(sys.flags, name) for name in sys.flags.__match_args__},
        "variables": dict(os.environ),
        "cwd": os.getcwd(),
        "umask": umask,
        "files": _open_files(),
    }
    _ask(folder, key, request)


def _ask(folder, key, request):
    import _signal
    import _socket

    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        connection.connect(os.path.join(folder, "socket"))
        connection.send(marshal.dumps((key, surroundings())))
        files = b"".join(number.to_bytes(4, sys.byteorder) for number in request["files"])
        connection.sendmsg([marshal.dumps(request)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, files)])
        answer = connection.recv(32)
    except OSError:
        answer = b""
    if not answer.startswith(b"started "):
        connection.close()
        return
    group = int(answer.split()[1])
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda number, _: os.killpg(group, number))
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGINT])  # the product starts one process with it blocked
    status = int(connection.recv(32))
    if status < 0:
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
