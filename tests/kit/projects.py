"""A small project of real uv, Poetry or pixi, whose one dependency lacks a package and a bound."""

import shutil

import tomlkit

from kit.packages import PYTHON
from kit.tools import fetched
from unstated.facts.machine.host import host_platform

CHECK = "import app, extra, dep; assert dep.VERSION == '1'"
HEAD = f'[project]\nname = "mine"\nversion = "0"\nrequires-python = ">={PYTHON}"\n'
DEPENDENCIES = 'dependencies = [\n  "app==1",  # ours\n]\n'
POETRYS = "\n[tool.poetry]\npackage-mode = false\n"
POETRYS += '\n[[tool.poetry.source]]\nname = "own"\nurl = "INDEX"\npriority = "primary"\n'
PIXIS = f'[workspace]\nchannels = ["CHANNEL"]\nplatforms = ["{host_platform()}"]\n'
FILES = {
    "uv": ("pyproject.toml", f'{HEAD}{DEPENDENCIES}\n[[tool.uv.index]]\nurl = "INDEX"\ndefault = true\n'),
    "poetry": ("pyproject.toml", f"{HEAD}{DEPENDENCIES}{POETRYS}"),
    "poetry-tables": (
        "pyproject.toml",
        f'{POETRYS}\n[tool.poetry.dependencies]\npython = "^{PYTHON}"\napp = "1"  # ours\n',
    ),
    "pixi": ("pixi.toml", f'{PIXIS}\n[dependencies]\napp = "==1"  # ours\n'),
}


class Subject:
    def __init__(self, world, kind, *, rule=True):
        self.world, self.tool = world, kind.partition("-")[0]
        packages = ("app 1; dep", "dep 1", "dep 2", "extra 1")
        world.wheels(*packages)
        world.channel.add_python()
        world.channel.add_all(*(f"{package}; python" for package in packages))
        if rule:
            world.rule("app", 'requires = ["extra"]\nconstrains = ["dep<2"]')
        if kind == "poetry-1":
            folder = fetched("poetry1.8", "conda", "create", "-qy", "poetry=1.8", f"python={PYTHON}", "-p")
            (world.folder / "bin/poetry").unlink()
            (world.folder / "bin/poetry").symlink_to(folder / "bin/poetry")
        name, text = FILES["poetry-tables" if kind == "poetry-1" else kind]
        self.file, self.lock = world.project / name, world.project / f"{self.tool}.lock"
        self.file.write_text(text.replace("INDEX", world.index_url).replace("CHANNEL", world.channel.folder.as_uri()))

    def require(self, name, group=None):
        document = tomlkit.parse(self.file.read_text())
        if not group and "project" in document:
            document["project"]["dependencies"].append(name)
        elif not group:
            document["tool"]["poetry"]["dependencies"][name] = "*"
        own = f'[tool.poetry.group.{group}.dependencies]\n{name} = "*"'
        more = f'[dependency-groups]\n{group} = ["{name}"]' if self.tool == "uv" else own
        self.file.write_text(tomlkit.dumps(document) + (f"\n{more}\n" if group else ""))

    def sync(self, *options):
        self.world.run(self.tool, "sync" if self.tool == "uv" else "install", *options)

    def installed(self, prefix=None):
        world = self.world
        if self.tool == "pixi":
            return world.conda_packages(world.project / ".pixi/envs/default")
        prefix = prefix or next(world.folder.glob("home/.cache/pypoetry/virtualenvs/*-py3*"), world.project / ".venv")
        return {name: version for name, version in world.pip_packages(world.site(prefix)).items() if name != "pip"}

    def locked(self):
        rows = tomlkit.parse(self.lock.read_text())["package"]
        return {row["name"]: row["version"] for row in rows if row["name"] != "mine"}

    def check(self, code=CHECK, status=0):
        self.world.run(self.tool, "run", "python", "-c", code, status=status)

    def texts(self):
        return self.file.read_bytes(), self.lock.read_bytes()

    def remove_environment(self):
        for folder in (
            self.world.project / ".venv",
            self.world.project / ".pixi",
            self.world.folder / "home/.cache/pypoetry",
        ):
            shutil.rmtree(folder, ignore_errors=True)
