"""Makes conda-forge's conda for Windows run under Wine, and runs its Python with this script's arguments.

usage: wine.py FOLDER PYTHON ARGS...
"""

import fcntl
import hashlib
import os
import shutil
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ["python=3.13", "pip", "conda>=25.5"]
# py-rattler links for the platform that it is told, and conda for the one that it runs on.
CREATE = """
import asyncio, os, sys, rattler
async def create(prefix, *specs):
    windows = rattler.GenericVirtualPackage(rattler.PackageName("__win"), rattler.Version("10"), "0")
    records = await rattler.solve(["conda-forge"], specs, platforms=["win-64", "noarch"], virtual_packages=[windows])
    subdir = getattr(rattler, "Subdir", None) or rattler.Platform
    await rattler.install(records, prefix, platform=subdir("win-64"), show_progress=False)
asyncio.run(create(*sys.argv[1:]))
os._exit(0)  # py-rattler's threads can abort a Python that is shutting down
"""
# conda-forge ships Microsoft's C runtime. Wine's own lacks functions that libmamba and NumPy call.
MICROSOFTS = ["ucrtbase"]
OVERRIDES = r"HKCU\Software\Wine\DllOverrides"
LINUX_ONLY = ("CONDA", "_CE_", "MAMBA", "XDG_", "PYTHON", "VIRTUAL_ENV", "SSL_CERT_DIR", "PIP_FIND_LINKS", "DISPLAY")


def forwarding_dll(name, function, target):
    """Return a DLL with no code, whose one function is another DLL's."""
    start = 0x1000
    strings = [f"{each}\0".encode() for each in (name, function, target)]
    name_at, function_at, target_at = (start + 50 + len(b"".join(strings[:count])) for count in range(3))
    exports = struct.pack("<12x7I", name_at, 1, 1, 1, start + 40, start + 44, start + 48)
    exports += struct.pack("<IIH", target_at, function_at, 0) + b"".join(strings)
    head = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", 0x8664, 1, 240, 0x2022)
    head += struct.pack("<H22xQIIH6xH6xII4xHH", 0x20B, 0x180000000, start, 512, 6, 6, 2 * start, 512, 3, 0x160)
    head += struct.pack("<4Q4x3I120x", *[start] * 4, 16, start, len(exports))
    head += struct.pack("<8s4I12xI", b".edata", len(exports), start, 512, 512, 0x40000040)
    return head.ljust(512, b"\0") + exports.ljust(512, b"\0")


def spare_wine(prefix):
    """Keep a Python from two functions that Wine 8 aborts in. It then does as every Python did until 3.11."""
    (prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # it calls VariantToString
    module = prefix / "Lib/shutil.py"
    source = module.read_bytes().replace(b'hasattr(_winapi, "CopyFile2")', b"False")
    module.unlink()  # it is a hard link into the package cache
    module.write_bytes(source)


def install_wine():
    if shutil.which("wine"):
        return
    commands = [["apt-get", "update"], ["apt-get", "install", "-y", "--no-install-recommends", "wine", "wine64"]]
    if os.geteuid() or not shutil.which("apt-get"):
        sys.exit(f"dev: --windows needs 64-bit Wine 8 or later. On Debian or Ubuntu: sudo {' '.join(commands[1])}")
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def on_drive_z(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, folder):
        self.conda, self.prefix = folder / "conda", folder / "wine"
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith(LINUX_ONLY)},
            "LC_ALL": "C.UTF-8",  # for the names of files; Windows programs see code pages 1252 and 437
            "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
            "WINEDLLOVERRIDES": "winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d",  # each would wait for a click
            "WINEPREFIX": str(self.prefix),
        }
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
            if name in self.variables:
                self.variables[name] = on_drive_z(self.variables[name])

    def quietly(self, *argv, check=True):
        """Run a command with no pipe of ours, which Wine's services would hold open."""
        nothing = subprocess.DEVNULL
        subprocess.run(argv, env=self.variables, stdin=nothing, stdout=nothing, stderr=nothing, check=check)

    @contextmanager
    def running(self):
        """Keep this prefix's services running during the block, and then end them unless another run needs them."""
        self.prefix.mkdir(parents=True, exist_ok=True)
        users = os.open(self.prefix, os.O_RDONLY)
        fcntl.flock(users, fcntl.LOCK_SH)
        self.quietly("wineserver", "--persistent", check=False)
        try:
            self.quietly("wine", "wineboot")
            random = self.prefix / "drive_c/windows/system32/bcryptprimitives.dll"
            if not random.exists():  # every Rust program needs it, so uv and py-rattler do
                self.quietly("wine", "winecfg", "-v", "win10")
                for name in MICROSOFTS:
                    self.quietly("wine", "reg", "add", OVERRIDES, "/f", "/v", name, "/d", "native,builtin")
                random.write_bytes(forwarding_dll(random.name, "ProcessPrng", "advapi32.SystemFunction036"))
            yield
        finally:
            with suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.quietly("wineserver", "--kill", check=False)
            os.close(users)

    def python(self, *arguments, **variables):
        """Run the Windows Python, and return its status. Its output must be a pipe: it can't use a Unix file."""
        argv = ["wine", self.conda / "python.exe", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(argv, cwd=ROOT, env={**self.variables, **variables}, **pipes) as process:
            for data in iter(process.stdout.read1, b""):
                os.write(1, data)
        return process.returncode

    def create_conda(self):
        if (self.conda / ".condarc").exists():
            return
        print(f"Making a conda for Windows in {self.conda} (once)", file=sys.stderr)
        shutil.rmtree(self.conda, ignore_errors=True)
        subprocess.run([sys.executable, "-c", CREATE, self.conda, *PACKAGES], check=True)
        spare_wine(self.conda)
        (self.conda / "conda-meta/history").touch()
        (self.conda / ".condarc").write_text("channels: [conda-forge]\nnotify_outdated_conda: false\n")

    def install_checkout(self):
        stamp, digest = self.conda / ".installed", hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
        if stamp.exists() and stamp.read_text() == digest:
            return
        install = ["-m", "pip", "install", "-q", "--no-warn-script-location", "hypothesis", "jsonschema", "pytest"]
        if self.python(*install, "pytest-xdist", "-e", ".", UNSTATED_OFF="1"):
            sys.exit("dev: set-up failed under Wine. Run the command again to retry.")
        self.python("-m", "compileall", "-qq", "-x", "tests?[/\\\\]", on_drive_z(self.conda / "Lib"))
        stamp.write_text(digest)


def main(folder, *arguments):
    install_wine()
    wine = Wine(Path(folder))
    wine.create_conda()
    with wine.running():
        wine.install_checkout()
        return wine.python(*arguments, PYTHONIOENCODING="utf-8")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
