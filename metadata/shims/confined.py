"""The import check: imports the modules that it is given, with no network. It runs in any Python 3.

It exits with 75 if an import fails after it has tried to reach another host, since that failure may be our doing.
A module that parses its command line as it is imported, and exits for want of one, has not failed.
"""

import os
import sys

del sys.path[0]  # this folder
_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 0x41
_tried: "list[object]" = []


class _Arguments(list):  # type: ignore[type-arg]
    """This is `sys.argv`, and notes when it is asked for more than the program's name."""

    was_read = False

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        _Arguments.was_read |= index != 0
        return super().__getitem__(index)

    def __len__(self) -> int:
        _Arguments.was_read = True
        return super().__len__()

    def __reduce_ex__(self, protocol: object) -> "tuple[object, ...]":
        return list, (list(iter(self)),)  # multiprocessing sends it to a process that lacks this class


def reset_arguments() -> None:
    """Gives the next import an empty command line, which nothing has read."""
    sys.argv = _Arguments([__file__])
    _Arguments.was_read = False


def wants_arguments(error: BaseException) -> bool:
    """Tells whether an import has ended for want of a command line."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    is_ours = trace is not None and trace.tb_frame.f_code is _Arguments.__getitem__.__code__
    return _Arguments.was_read if isinstance(error, SystemExit) else is_ours


def _import(module: str) -> None:
    reset_arguments()
    try:
        __import__(module)
    except (SystemExit, IndexError) as error:
        if getattr(error, "code", 1) and not wants_arguments(error):
            raise


def _leave_the_network() -> None:
    """Into a namespace with nothing but loopback. Where the system refuses, only `_refuse` is left."""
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
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))


def _refuse(event: str, arguments: "tuple[object, ...]") -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        place = arguments[1] if event == "socket.connect" else arguments
        host = place[0] if isinstance(place, tuple) else None
        if host not in (
            None,
            "",
            "localhost",
            "127.0.0.1",
            "::1",
            "0.0.0.0",
            os.uname()[1] if hasattr(os, "uname") else "",
        ):
            _tried.append(host)
            raise OSError("unstated's import check has no network")


if sys.platform == "linux":
    try:
        _leave_the_network()
    except (ImportError, OSError):
        pass
if hasattr(sys, "addaudithook"):
    sys.addaudithook(_refuse)
try:
    for _module in sys.argv[1:]:
        _import(_module)
except Exception as error:
    if not _tried or isinstance(error, (ImportError, AttributeError)):
        raise
    sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(75)
os._exit(0)  # a thread that the package has started is not waited for
