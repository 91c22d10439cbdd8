"""Archives as real tools make them: deflated wheels, conda packages in both formats, and setuptools' sdists."""

import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import PurePath

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def deflate(wheel):
    """Compress the members of a wheel in place, and return its path."""
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return wheel


def tar_of(files, compression=""):
    """Return a tar archive's bytes. A file whose content is a path is a symbolic link."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, PurePath):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                archive.addfile(member)
            else:
                data = content.encode() if isinstance(content, str) else content
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return output.getvalue()


def make_conda_package(path, files, depends=()):
    """Write a .conda or a .tar.bz2 package, as the path's ending says, and return the path."""
    rows = []
    for name, content in files.items():
        row = {"_path": name, "path_type": "softlink" if isinstance(content, PurePath) else "hardlink"}
        if not isinstance(content, PurePath):
            data = content.encode() if isinstance(content, str) else content
            row.update(sha256=hashlib.sha256(data).hexdigest(), size_in_bytes=len(data))
        rows.append(row)
    info = {"info/index.json": json.dumps({"depends": list(depends)}), "info/paths.json": json.dumps({"paths": rows})}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".conda":
        path.write_bytes(tar_of({**info, **files}, "bz2"))
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"pkg-{path.stem}.tar.zst", zstd.compress(tar_of(files)))
        archive.writestr(f"info-{path.stem}.tar.zst", zstd.compress(tar_of(info)))
    return path


def make_source_archive(folder, stem, files):
    """Write an sdist that holds just these files, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}.tar.gz"
    path.write_bytes(tar_of({f"{stem}/{name}": content for name, content in files.items()}, "gz"))
    return path
