"""Generated wheels, source trees and conda packages. One is described as "name version; requirement; ..."."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

from kit.forks import PTH_LINE
from unstated.facts.machine.host import host_platform

PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"
ON_WINDOWS = sys.platform == "win32"
SITE = "Lib/site-packages" if ON_WINDOWS else f"lib/python{PYTHON}/site-packages"


def parse(description):
    head, *requirements = (part.strip() for part in description.split(";"))
    return (*head.split(), requirements)


def module_of(name, version):
    return {f"{name.replace('-', '_')}/__init__.py": f"VERSION = {version!r}\n"}


def metadata_of(name, version, requires):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {r}\n" for r in requires
    )


def make_wheel(folder, description, files=None, tag="py3-none-any", info=None):
    name, version, requires = parse(description)
    stem = f"{name.replace('-', '_')}-{version}"
    info = {
        "METADATA": metadata_of(name, version, [requirement.replace(" if ", " ; ") for requirement in requires]),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(info or {}),
    }
    files = {
        **(module_of(name, version) if files is None else files),
        **{f"{stem}.dist-info/{k}": v for k, v in info.items()},
    }
    files = {path: _bytes(content) for path, content in files.items()}
    rows = [
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for path, data in files.items()
    ]
    files[f"{stem}.dist-info/RECORD"] = "".join([*rows, f"{stem}.dist-info/RECORD,,\n"])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, data in files.items():
            wheel.writestr(zipfile.ZipInfo(member), data)
    return path


_BACKEND = """
import os, pathlib, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    built = {{}}
    exec({code!r}, globals(), built)
    with open(os.environ["BUILD_COUNTER"], "a") as counter:
        counter.write("{name}\\n")
    info = "{stem}.dist-info"
    with zipfile.ZipFile(pathlib.Path(folder, "{stem}-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("{module}/__init__.py", "SEEN = %r" % (built.get("seen"),))
        for name, data in built.get("files", {{}}).items():
            wheel.writestr(name, data)
        wheel.writestr(info + "/METADATA", {metadata!r})
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "/RECORD", "".join(name + ",,\\n" for name in [*wheel.namelist(), info + "/RECORD"]))
    return "{stem}-py3-none-any.whl"
build_editable = build_wheel
"""


def source_files(description, code, build_requires=(), *, static=True):
    """The build runs `code` and keeps its `seen` as the module's SEEN. Unless `static`, only it knows the name."""
    name, version, requires = parse(description)
    module = name.replace("-", "_")
    metadata = metadata_of(name, version, requires)
    backend = _BACKEND.format(code=code, name=name, module=module, stem=f"{module}-{version}", metadata=metadata)
    system = (
        f'[build-system]\nrequires = {json.dumps(build_requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    return {"backend.py": backend, "pyproject.toml": system, **({"PKG-INFO": metadata} if static else {})}


def make_sdist(folder, description, code, build_requires=(), more=None):
    name, version, _ = parse(description)
    stem = f"{name.replace('-', '_')}-{version}"
    files = {**source_files(description, code, build_requires), **(more or {})}
    return _tar(folder / f"{stem}.tar.gz", {f"{stem}/{path}": text for path, text in files.items()})


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))
        if _bytes(content).startswith(b"#!"):
            (folder / name).chmod(0o755)
    return folder


class Channel:
    def __init__(self, folder):
        self.folder, self.records = folder, {}
        self._write()

    def add(self, description, files=None, build="0", **fields):
        name, version, depends = parse(description)
        if files is None:
            files = {f"{SITE}/{path}": text for path, text in module_of(name, version).items()}
        index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": depends, **fields}
        index["subdir"] = host_platform()
        info = {"info/index.json": json.dumps(index), "info/files": "\n".join(files)}
        path = _tar(self.folder / host_platform() / f"{name}-{version}-{build}.tar.bz2", {**info, **files})
        data = path.read_bytes()
        self.records[path.name] = {
            **index,
            "size": len(data),
            "md5": hashlib.md5(data).hexdigest(),
            "sha256": hashlib.sha256(data).hexdigest(),
        }
        self._write()

    def add_all(self, *descriptions):
        for description in descriptions:
            self.add(description)

    def add_python(self, version=f"{PYTHON}.0", pip=None):
        """A venv over the tests' own Python, which costs nothing to install. `pip` is a folder that holds pip."""
        real = Path(sys.executable).resolve()
        if ON_WINDOWS:
            return self.add(f"python {version}", _borrowing_python(real.parent, pip))
        files = {
            "bin/python": real,
            f"bin/python{PYTHON}": real,
            "pyvenv.cfg": f"home = {real.parent}\ninclude-system-site-packages = false\n",
        }
        return self.add(f"python {version}", {**files, f"{SITE}/pip.pth": f"{pip or ''}\n{PTH_LINE}"})

    def _write(self):
        for subdir, packages in (("noarch", {}), (host_platform(), self.records)):
            write_files(
                self.folder, {f"{subdir}/repodata.json": json.dumps({"info": {"subdir": subdir}, "packages": packages})}
            )


def _borrowing_python(real, pip):
    """The files of a Windows Python that uses another's standard library. A venv's can't stand in its prefix."""
    programs = [real / "python.exe", *real.glob("python3*.dll"), *real.glob("vcruntime140.dll"), real / "zlib.dll"]
    libraries = f"import os; os._libraries = os.add_dll_directory({str(real / 'Library/bin')!a})"
    return {
        **{path.name: path.read_bytes() for path in programs},
        "python._pth": f"{real / 'Lib'}\n{real / 'DLLs'}\nimport site\n",
        f"{SITE}/pip.pth": f"{pip or ''}\n{libraries}\n",
    }


def _tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{path.suffix[1:]}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mtime = 1_600_000_000
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                archive.addfile(member)
            else:
                data = _bytes(content)
                member.size, member.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
                archive.addfile(member, io.BytesIO(data))
    return path


def _bytes(content):
    return content.encode() if isinstance(content, str) else content
