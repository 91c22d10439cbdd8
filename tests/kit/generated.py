"""Seeded projects whose packages have namesakes, written in each tool's format and installed by that tool.

Every copy of a package says in its module where it came from, so two environments can be compared file by file.
"""

import random
import shutil
import sys
from typing import NamedTuple

import tomlkit

from kit.packages import PYTHON, make_wheel, source_files, write_files
from kit.tools import fetched, program
from unstated.base.storage import sha256_of

HOLDING = ("", "", f'sys_platform == "{sys.platform}"', f'python_version >= "{PYTHON}"')
FAILING = ('sys_platform == "win32"', f'python_version < "{PYTHON}"')
PYTHONS = ">=3.9,<4"


class Package(NamedTuple):
    name: str
    origin: str  # public, private, wheel, url, folder or git
    marker: str
    part: str  # main, dev, or the optional docs
    extra: str
    location: str

    def pep508(self, tail="==1.0"):
        return f"{self.name}{self.extra and f'[{self.extra}]'}{tail}{self.marker and f' ; {self.marker}'}"

    def row(self, index_key, folder_key="path"):
        """As Poetry and pipenv write it."""
        where = {
            "public": {"version": "==1.0"},
            "private": {"version": "==1.0", index_key: "private"},
            "url": {"url" if index_key == "source" else "file": self.location},
            "git": {"git": self.location},
        }.get(self.origin, {folder_key: self.location})
        return {**where, **({"extras": [self.extra]} if self.extra else {}), **self._markers()}

    def _markers(self):
        return {"markers": self.marker} if self.marker else {}


class Project:
    """The first package is private and always needed. The public index has a namesake of each, and a later release."""

    def __init__(self, world, seed):
        self.world, self.folder, self.random = world, world.folder / "cwd", random.Random(seed)
        self.public, self.private = f"{world.server.url}/simple", f"{world.server.url}/private"
        self.is_explicit = self.random.random() < 0.6  # whether the private index serves only what is tied to it
        origins = ["private", "public", *self.random.sample(["private", "public", "wheel", "url", "folder", "git"], 4)]
        self.packages = [self._package(f"acme-{'abcdef'[n]}", origin, n == 0) for n, origin in enumerate(origins)]
        write_files(self.folder, {"main.py": "import acme_a\n"})

    def of(self, part):
        return [package for package in self.packages if package.part == part]

    def publish(self, index, description, origin=None):
        module = description.split()[0].replace("-", "_")
        files = {f"{module}/__init__.py": f"SEEN = {f'{origin or index} {description.split()[1]}'!r}"}
        folder = self.folder / "vendor" if index == "wheel" else self.world.server.folder / index
        return make_wheel(folder, description, files, info=self._with_extra(description))

    def _with_extra(self, description):
        name, version = description.partition(";")[0].split()
        requires = "".join(f"Requires-Dist: {each.replace(' if ', ' ; ')}\n" for each in description.split("; ")[1:])
        return {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: x\n{requires}"}

    def _package(self, name, origin, is_first):
        choose = self.random.choice
        requires = [f"{name}-dep==1.0{choose(['', '', *(f' if {each}' for each in (*HOLDING[2:], *FAILING))])}"]
        is_built = origin in ("folder", "git")
        description = "; ".join([f"{name} 1.0", *requires, *([] if is_built else [f'{name}-x==1.0 if extra == "x"'])])
        for each in (description, f"{name} 9.0", f"{name}-dep 1.0", f"{name}-x 1.0"):
            self.publish("simple", each)
        location = ""
        if origin == "private":
            self.publish("private", description)
            if choose([True, False]):
                self.publish("private", f"{name}-dep 1.0")
        elif origin == "wheel":
            location = f"./vendor/{self.publish('wheel', description).name}"
        elif origin == "url":
            location = f"{self.world.server.url}/loose/{self.publish('loose', description).name}"
        elif is_built:
            location = self._source_tree(name, origin, requires[0].replace(" if ", " ; "))
        marker, part = choose([*HOLDING, choose(FAILING)]), choose(["main", "main", "main", "dev", "docs"])
        extra = "" if is_built else choose(["", "x"])
        return Package(name, origin, *(("", "main") if is_first else (marker, part)), extra, location)

    def _source_tree(self, name, origin, requirement):
        files = source_files(f"{name} 1.0; {requirement.partition(' ;')[0]}", f"seen = {origin!r}", static=False)
        project = {"name": name, "version": "1.0", "dependencies": [requirement.partition(" ;")[0]]}
        files["pyproject.toml"] += tomlkit.dumps({"project": project})
        if origin == "folder":
            write_files(self.folder / "vendor" / name, files)
            return f"./vendor/{name}"
        folder = write_files(self.world.folder / f"{name}.git", files)
        for command in ("init -q", "add -A", "-c user.name=n -c user.email=n@example.org commit -qm x"):
            self.world.run("git", "-C", folder, *command.split())
        return folder.as_uri()

    def write(self, name, document):
        write_files(self.folder, {name: tomlkit.dumps(document)})

    def direct(self, package, root=None):
        """Writes a requirement that holds its own location. `root` is the project's address, if a path won't do."""
        location = f"git+{package.location}" if package.origin == "git" else package.location
        location = root + location[1:] if root and location.startswith("./") else location
        if location.startswith("./"):
            return package._replace(name=location).pep508("")
        return package.pep508(f" @ {location}" if location else "==1.0")


def installed(prefix):
    """Returns what the module of each generated package says."""
    return {path.parent.name: path.read_text() for path in prefix.glob("lib/*/site-packages/acme_*/__init__.py")}


# Each of these writes a project's files, and returns the commands with which its tool locks it and installs it.


def requirements(project, *, hashed=False):
    options = f"--index-url {project.public}\n--extra-index-url {project.private}\n"
    lines = [project.direct(package) for package in project.packages]
    if hashed:
        served, lines = project.world.server.folder, []
        for package in (each for each in project.packages if not each.location):
            own = package._replace(extra="", name=f"{package.name}-dep")
            for each in (package._replace(extra=""), own):
                wheel = f"{each.name.replace('-', '_')}-1.0-py3-none-any.whl"
                path = next(path for path in (served / "private" / wheel, served / "simple" / wheel) if path.exists())
                lines.append(f"{each.pep508()} \\\n    --hash=sha256:{sha256_of(path)}")
    write_files(project.folder, {"requirements.txt": options + "\n".join(lines)})
    return [], [sys.executable, "-m", "pip", "--python", project.world.env, "install", "-r", "requirements.txt"]


def hashed_requirements(project):
    return requirements(project, hashed=True)


def _uv_table(project):
    keys = {"url": "url", "git": "git", "wheel": "path", "folder": "path"}
    sources = {each.name: {keys[each.origin]: each.location} for each in project.packages if each.location}
    if project.is_explicit:
        sources.update({each.name: {"index": "private"} for each in project.packages if each.origin == "private"})
    index = {"name": "private", "url": project.private, "explicit": project.is_explicit}
    return {"uv": {"index": [index], "sources": sources}}


def _standard_tables(project, spell):
    listed = {part: [*map(spell, project.of(part))] for part in ("main", "dev", "docs")}
    own = {"name": "app", "version": "1", "requires-python": PYTHONS, "dependencies": listed["main"]}
    return {
        "project": {**own, "optional-dependencies": {"docs": listed["docs"]}},
        "dependency-groups": {"dev": listed["dev"]},
    }


def uv(project):
    project.write("pyproject.toml", {**_standard_tables(project, Package.pep508), "tool": _uv_table(project)})
    return [program("uv"), "lock"], [program("uv"), "sync", "--frozen", "--active"]


def pylock(project):
    project.world.run(*uv(project)[0])
    project.world.run(program("uv"), "export", "-qo", "pylock.toml")
    for name in ("pyproject.toml", "uv.lock"):
        (project.folder / name).unlink()
    return [], [program("uv"), "pip", "sync", "pylock.toml"]


def script(project):
    listed = [each.pep508() for each in project.packages]
    text = tomlkit.dumps({"requires-python": PYTHONS, "dependencies": listed, "tool": _uv_table(project)})
    block = "".join(f"# {line}".strip() + "\n" for line in ("/// script", *text.splitlines(), "///"))
    write_files(project.folder, {"main.py": f"{block}import acme_a\n"})
    return [], [program("uv"), "sync", "--script", "main.py", "--active"]


def poetry(project):
    rows = {part: {each.name: each.row("source") for each in project.of(part)} for part in ("main", "dev", "docs")}
    priority = "explicit" if project.is_explicit else project.random.choice(["primary", "supplemental"])
    sources = [{"name": "mirror", "url": project.public}, {"name": "private", "url": project.private}]
    sources[1]["priority"] = priority
    project.random.shuffle(sources)
    groups = {part: {"optional": part == "docs", "dependencies": rows[part]} for part in ("dev", "docs")}
    table = {"package-mode": False, "source": sources, "dependencies": {"python": "^3.9", **rows["main"]}}
    project.write("pyproject.toml", {"tool": {"poetry": {**table, "group": groups}}})
    return [program("poetry"), "lock"], [program("poetry"), "install"]


def poetry_1(project):
    """Its lock has no groups, and has its markers on the edges. It gets no source tree, which it can't build here."""
    project.packages = [each for each in project.packages if each.origin not in ("git", "folder")]
    project.world.server.json = False
    poetry(project)
    older = fetched("poetry1.8", "conda", "create", "-qy", "poetry=1.8", f"python={PYTHON}", "-p") / "bin/poetry"
    return [older, "lock"], [older, "install"]


def pipenv(project):
    """pipenv locks a lone file with the hash of its namesake, which it never checks. `setup` refuses such a lock."""
    for package in (each for each in project.packages if each.origin in ("wheel", "url")):
        (project.world.index / package.location.rpartition("/")[2]).unlink()
    sources = [{"name": "mirror", "url": project.public}, {"name": "private", "url": project.private}]
    names = {"main": "packages", "dev": "dev-packages", "docs": "docs"}
    tables = {name: {each.name: each.row("index") for each in project.of(part)} for part, name in names.items()}
    project.write("Pipfile", {"source": [{**each, "verify_ssl": False} for each in sources], **tables})
    folder = fetched("pipenv-pypi", "pip", "install", "-q", "pipenv", "--target")  # conda-forge's is of 2020
    command = [shutil.which("env"), f"PYTHONPATH={folder}", sys.executable, "-m", "pipenv"]
    return [*command, "lock"], [*command, "sync"]


def pdm(project):
    """pdm takes the `file` of a local repository's address for the name of a host, so it is given none."""
    project.packages = [each for each in project.packages if each.origin != "git"]
    own = [each.name for each in project.packages if each.origin == "private"]
    private = {"name": "private", "url": project.private, "include_packages": own}
    private.update({"exclude_packages": ["*"]} if project.is_explicit else {})
    tables = _standard_tables(project, lambda package: project.direct(package, "file:///${PROJECT_ROOT}"))
    tool = {"distribution": False, "source": [{"name": "pypi", "url": project.public}, private]}
    project.write("pyproject.toml", {**tables, "tool": {"pdm": tool}})
    return [program("pdm"), "lock"], [program("pdm"), "sync"]
