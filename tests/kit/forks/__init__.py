"""This package starts unstated, pip, conda and Poetry by forking a Python that has already imported their libraries.

Most of a test's time would otherwise go into those imports. A process still starts as usual, and a .pth file then runs
`client.py` in it. The client sends its command line, variables, folder and open files to the broker, and waits. The
broker passes the connection to a template (`template.py`), whose fork runs the command. This works at any depth, so it
also covers the processes that the product starts.

A start stays an ordinary one wherever a fork could differ from it: on a terminal, with PYTHONPATH or a like variable,
in another namespace, on Python before 3.10, off Linux, under `World.start`, and in the whole run with `pytest --cold`.
"""

import marshal
import py_compile
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kit.forks.client import surroundings

VARIABLE = "KIT_FORKS"  # holds the broker's folder
PTH_LINE = (
    f"import os, sys; {VARIABLE!r} in os.environ and sys.version_info >= (3, 10) and"
    f" (sys.path.append(os.environ[{VARIABLE!r}]), __import__('_kit_fork_client').hand_over(sys.path.pop()))\n"
)
HERE = Path(__file__).parent


def attach(prefix=None):
    """Make the Python of a prefix, by default the running one, ask for forks whenever the variable is set."""
    sites = Path(prefix).glob("lib/python*/site-packages") if prefix else [Path(sysconfig.get_path("purelib"))]
    for site in sites:
        path = site / "zz-kit-forks.pth"  # the last, so that the other .pth files have completed sys.path
        if not path.exists() or path.read_text() != PTH_LINE:
            with tempfile.NamedTemporaryFile("w", dir=site, delete=False) as file:
                file.write(PTH_LINE)
            Path(file.name).chmod(0o644)
            Path(file.name).replace(path)


class Broker:
    """A broker listens for clients, and keeps one template for each program that they ask for."""

    def __init__(self, folder, lasting):
        self.folder = folder
        self.requests = []  # the program that each client was given a template of
        self._lasting = [path.resolve() for path in lasting]
        self._templates = {}

    def serve(self, listener):
        """Answer clients until the listening socket is shut down."""
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, suppress(OSError, EOFError):  # a client that is hung up on runs the command itself
                    self._pass_on(connection)

    def _pass_on(self, connection):
        key, theirs = marshal.loads(connection.recv(1 << 16))
        program, python, _, folders, variables = key
        # A template for one test's own copy of a program would cost more than it saves.
        if theirs != surroundings() or not all(map(self._outlasts_the_test, (python, *folders))):
            return
        if key not in self._templates:
            ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with its:
                process = subprocess.Popen(
                    [python, "-S", HERE / "template.py", str(its.fileno()), repr(key)],
                    env=dict(variables),
                    cwd=self.folder,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[its.fileno()],
                    start_new_session=True,
                )
            self._templates[key] = process, ours
        self.requests.append(program)
        socket.send_fds(self._templates[key][1], [b"."], [connection.fileno()])

    def _outlasts_the_test(self, path):
        return any(Path(path).resolve().is_relative_to(folder) for folder in self._lasting)

    def close(self):
        """End the templates, and fail if one of them has crashed."""
        for _, control in self._templates.values():
            control.close()
        endings = [(process.communicate()[1], process.returncode) for process, _ in self._templates.values()]
        assert not [said for said, status in endings if status]


@contextmanager
def broker(lasting):
    """Run a broker that makes templates only of programs in the `lasting` folders."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forks-")))  # a socket's path is short
        py_compile.compile(shutil.copy(HERE / "client.py", folder / "_kit_fork_client.py"), doraise=True)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(str(folder / "socket"))
        listener.listen(64)
        running = Broker(folder, lasting)
        stack.callback(running.close)
        thread = threading.Thread(target=running.serve, args=[listener], daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        yield running
