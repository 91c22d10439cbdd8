"""This module knows the standard library of each Python on each platform, with no such Python at hand."""

from __future__ import annotations

from unstated.model.module_table import ModuleTable
from unstated.model.target_python import TargetPython
from unstated.model.versions import parse_version

# These are `sys.stdlib_module_names` of Python 3.10 and later, together. metadata/modules.toml says which are removed.
_NAMES = """
    __future__ _abc _aix_support _android_support _apple_support _ast _ast_unparse _asyncio _bisect _blake2
    _bootsubprocess _bz2 _codecs _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw _collections
    _collections_abc _colorize _compat_pickle _compression _contextvars _crypt _csv _ctypes _curses _curses_panel
    _datetime _dbm _decimal _elementtree _frozen_importlib _frozen_importlib_external _functools _gdbm _hashlib
    _heapq _hmac _imp _interpchannels _interpqueues _interpreters _io _ios_support _json _locale _lsprof _lzma
    _markupbase _md5 _msi _multibytecodec _multiprocessing _opcode _opcode_metadata _operator _osx_support
    _overlapped _pickle _posixshmem _posixsubprocess _py_abc _py_warnings _pydatetime _pydecimal _pyio _pylong
    _pyrepl _queue _random _remote_debugging _scproxy _sha1 _sha2 _sha256 _sha3 _sha512 _signal _sitebuiltins
    _socket _sqlite3 _sre _ssl _stat _statistics _string _strptime _struct _suggestions _symtable _sysconfig _thread
    _threading_local _tkinter _tokenize _tracemalloc _types _typing _uuid _warnings _weakref _weakrefset _winapi
    _wmi _xxsubinterpreters _zoneinfo _zstd abc aifc annotationlib antigravity argparse array ast asynchat asyncio
    asyncore atexit audioop base64 bdb binascii binhex bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath
    cmd code codecs codeop collections colorsys compileall compression concurrent configparser contextlib
    contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm decimal difflib dis distutils doctest
    email encodings ensurepip enum errno faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc
    genericpath getopt getpass gettext glob graphlib grp gzip hashlib heapq hmac html http idlelib imaplib imghdr
    imp importlib inspect io ipaddress itertools json keyword lib2to3 linecache locale logging lzma mailbox mailcap
    marshal math mimetypes mmap modulefinder msilib msvcrt multiprocessing netrc nis nntplib nt ntpath nturl2path
    numbers opcode operator optparse os ossaudiodev pathlib pdb pickle pickletools pipes pkgutil platform plistlib
    poplib posix posixpath pprint profile profiling pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue
    quopri random re readline reprlib resource rlcompleter runpy sched secrets select selectors shelve shlex shutil
    signal site smtpd smtplib sndhdr socket socketserver spwd sqlite3 sre_compile sre_constants sre_parse ssl stat
    statistics string stringprep struct subprocess sunau symtable sys sysconfig syslog tabnanny tarfile telnetlib
    tempfile termios textwrap this threading time timeit tkinter token tokenize tomllib trace traceback tracemalloc
    tty turtle turtledemo types typing unicodedata unittest urllib uu uuid venv warnings wave weakref webbrowser
    winreg winsound wsgiref xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo
"""
_MODULES = frozenset(_NAMES.split())
# The first Python that has each module. A module of Python 3.6 has no row.
ADDED_IN = {
    "contextvars": "3.7",
    "dataclasses": "3.7",
    "graphlib": "3.9",
    "zoneinfo": "3.9",
    "tomllib": "3.11",
    "annotationlib": "3.14",
    "compression": "3.14",
    "profiling": "3.15",
}
ONLY_ON_WINDOWS = frozenset({"_msi", "_overlapped", "_winapi", "_wmi", "msvcrt", "nt", "winreg", "winsound"})
_NOT_ON_WINDOWS = frozenset({"fcntl", "grp", "posix", "pwd", "readline", "resource", "syslog", "termios"})


def is_standard(module: str) -> bool:
    """Return whether a module is in the standard library of Python 3.10 or of any later Python, on any platform."""
    return module.partition(".")[0] in _MODULES


def standard_modules(target: TargetPython, table: ModuleTable) -> frozenset[str]:
    """Return the top-level modules of a target's standard library. `table` says which Python removed a module."""
    version = parse_version(target.version).release[:2]
    names = {*_MODULES, "__main__"}
    for row in filter(None, map(table.row, table.names)):
        if not row.removed or "." in row.module:
            continue
        if version < parse_version(row.removed).release:
            names.add(row.module)
        else:
            names.discard(row.module)
    names -= {name for name, added in ADDED_IN.items() if version < parse_version(added).release}
    of_other_systems = _NOT_ON_WINDOWS if target.system == "win" else ONLY_ON_WINDOWS
    return frozenset(names - of_other_systems)
