"""The checks for failures in use find what a package's functions can't do with another's release, and nothing else."""

import zipfile
from contextlib import ExitStack
from textwrap import dedent

import pytest

from kit.packages import make_wheel
from unstated.checks.checker import Purpose
from unstated.checks.in_use.misfits import Misfits
from unstated.checks.modules import PERHAPS, Modules
from unstated.checks.registry import run_checks
from unstated.checks.survey import Survey
from unstated.checks.trees import UNREADABLE, Folder
from unstated.facts.distributions.archives import Wheel
from unstated.model.facts import Package
from unstated.model.target_python import TargetPython

DEP = """
from dep._core import Client, Base, Lenient, connect, get, option, renamed
__version__ = "2.3.1"
"""
CORE = """
import abc

class Store(abc.ABC):
    @abc.abstractmethod
    def load(self): pass
    @abc.abstractmethod
    def save(self): pass

def _refuse(name): raise RuntimeError(name)
def retired():
    'Deprecated.'
    _refuse('retired')
def discouraged(strict=False):
    'Deprecated.'
    if strict: _refuse('discouraged')

def accepts_old(function):
    return lambda *a, **k: function(*a, new=k.pop("old", None))

class Base:
    def __init__(self, *, timeout=None): self.timeout = timeout
    def label(self, context): pass
    def show(self): return self.label(self.timeout)

class Settable:
    def set(self, **options):
        for name, value in options.items(): setattr(self, name, value)

class Client(Base):
    def __init__(self, url=None, **options): super().__init__(**options)
    def send(self, data): pass

class Field:
    def __get__(self, instance, owner): pass
    def info(self): pass

class Lenient:
    def __getattr__(self, name): pass

def connect() -> "Client": pass
def get(url, *, timeout=None): pass

def option(kind=None, **options):
    if kind is None:
        kind = Base
    return lambda function: kind(**options)

@accepts_old
def renamed(new=None): pass
"""
LIBRARY = {"dep/__init__.py": DEP, "dep/_core.py": CORE, "dep/unloaded.py": ""}


@pytest.fixture
def survey_of(tmp_path, book_of):
    with ExitStack() as stack:

        def wheel(description, files, info=None):
            path = make_wheel(tmp_path / "wheels", description, {k: dedent(v) for k, v in files.items()}, info=info)
            package = Package(*description.partition(";")[0].split(), requested=True)
            return Wheel(package, stack.enter_context(zipfile.ZipFile(path)))

        def make(code, other=("dep 2.3.1", LIBRARY), app="app 1; dep", more=None, info=None, third=None):
            wheels = [wheel(*other), wheel(app, {"app/__init__.py": code, **(more or {})}, info)]
            if third:
                wheels.append(wheel(*third))
            return Survey.of_uninstalled(wheels, TargetPython("3.12.1", "linux-64"), book_of())

        yield make


def misfits_in(survey):
    return Misfits(survey, ["app"]).of(survey.owners.packages["app"], [*survey.owners.packages, "python"])


def in_a_function(code):
    return "import dep\ndef run(x=None):\n" + "".join(f"    {line}\n" for line in code.split("\n"))


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("dep.gone", "uses dep.gone, which dep 2.3.1 does not have"),
        ("from dep import gone", "imports dep.gone, which"),
        ("import dep.gone.deeper", "imports dep.gone, which"),
        ("dep.unloaded", "uses dep.unloaded, which dep 2.3.1 does not import"),
        ("dep.get('a', proxies=1)", "passes proxies= to get()"),
        ("dep.get('a', 5)", "more positional arguments than the 1 that"),
        ("dep.get()", "calls get() without url"),
        ("dep.Client(proxies=1)", "passes proxies= to Base()"),
        ("dep._core.retired()", "calls retired(), which dep 2.3.1 has only so as to raise RuntimeError"),
        ("dep.option(proxies=1)", "passes proxies= to Base()"),
        ("x.setdefault('proxies', 1)\ndep.get('a', **x)", "passes proxies= to get()"),
        ("x = dict(proxies=1)\nx['timeout'] = 1\ndep.get('a', **x)", "passes proxies= to get()"),
        ("x = {}\nx.update(proxies=1)\nif run:\n    x2 = 1\ndep.get('a', **x)", "passes proxies= to get()"),
        ("dep.get('a', **{'proxies': 1})", "passes proxies= to get()"),
        ("dep._core.Settable().gone()", "uses Settable.gone"),
        ("client = dep.Client()\nclient.close()", "uses Client.close"),
        ("dep.connect().send(1, 2)", "passes Client.send() more positional"),
        ("try:\n    import absent\nexcept ImportError:\n    dep.gone", "uses dep.gone"),
        ("try:\n    dep.gone\nexcept KeyError:\n    pass", "uses dep.gone"),
        ("import collections\ncollections.Iterable", "uses collections.Iterable, which python 3.12 does"),
        ("import imp", "imports imp, which Python 3.12 removed"),
    ],
)
def test_a_use_that_the_release_lacks_is_found(survey_of, code, what):
    [misfit] = misfits_in(survey_of(in_a_function(code)))
    assert what in misfit.what


@pytest.mark.parametrize(
    "code",
    [
        "dep.get('a', timeout=1); dep.Client('a', timeout=1).send(1); dep.connect().timeout",
        "dep.get(*x); dep.get(**x); dep.Lenient().anything; dep.renamed(old=1)",
        "dep.option(timeout=1); dep.option(kind=x, proxies=1); dep._core.Settable().colour",
        "dep._core.discouraged(); dep._core._refuse('a')",
        "x = {'proxies': 1}\nx.pop('proxies')\ndep.get('a', **x)",
        "x = {'proxies': 1}\nx['timeout'] = x.pop('proxies')\ndep.get('a', **x)",
        "x = {'proxies': 1}\nif run:\n    del x['proxies']\ndep.get('a', **x)",
        "x = {'proxies': 1}\ntranslate(x)\ndep.get('a', **x)",
        "x = {}\nif OLD_DEP:\n    x['proxies'] = 1\ndep.get('a', **x)",
        "x = {'proxies': 1}\nx = other()\ndep.get('a', **x)",
        "import dep.unloaded\ndep.unloaded",
        "if hasattr(dep, 'gone'):\n    dep.gone",
        "if dep.__version__ > '2':\n    return\ndep.gone",
        "fits = hasattr(dep, 'other')\nif not fits:\n    dep.gone",
        "if OLD_DEP:\n    dep.gone",
        "try:\n    dep.gone\nexcept AttributeError:\n    pass",
        "try:\n    return dep.get('a')\nexcept TypeError:\n    pass\ndep.gone",
        "try:\n    dep.get('a')\nexcept TypeError:\n    dep.get('a', old=1)",
        "import sys\nif sys.platform == 'win32':\n    dep.gone",
        "dep.gone = 1\ndep.gone",
        "client = dep.Client()\nclient.mark = 1\nclient.mark",
        "client = dep.Client()\nif x:\n    client = x\nclient.close()",
        "[dep.gone for dep in x]; (lambda dep: dep.gone)",
    ],
)
def test_a_use_that_works_or_is_guarded_is_not(survey_of, code):
    assert misfits_in(survey_of(in_a_function(code))) == []


@pytest.mark.parametrize(
    ("body", "symbols"),
    [
        ("def __init__(self): super().__init__(retries=1)", ["Base(retries=)"]),
        ("def run(self): self._gone()", ["Base._gone"]),
        ("def label(self): pass", ["Base.label"]),
        ("def label(self, other_name, more=None): pass", []),
        ("def label(self): pass\n    def show(self): pass", []),
        ("log = Field()\n    def run(self): self.log.info(1)", []),
        ("part = Base\n    def run(self): self.part = self.part(); self.part.label(1)", []),
        ("def run(self): self.mine = self.timeout; self.mine; self.show()", []),
    ],
)
def test_a_subclass_is_held_to_its_base(survey_of, body, symbols):
    found = misfits_in(survey_of(f"from dep._core import Base, Field\nclass Mine(Base):\n    {body}\n"))
    assert [misfit.symbol for misfit in found] == symbols


@pytest.mark.parametrize(
    ("code", "reach"),
    [
        ("dep.get('a', proxies=1)", ("IMPORT", "import app")),
        ("_open()", ("MAIN", "import app")),
        ("def _make(x=None): return x or _open()\ndef app(x=None): _make(x=x)", ("MAIN", "app()")),
        ("def _make(x=None): return x or _open()\ndef app(): _make(x=1)", ("BRANCH", "app()")),
        ("class App:\n    def __init__(self, x=None): self.x = x or _open()", ("MAIN", "App()")),
        ("def app():\n    def inner(): _open()\n    inner()", ("MAIN", "app()")),
        ("def app(x=None):\n    def inner(): _open()\n    if x: inner()", ("BRANCH", "app()")),
        ("def app():\n    def inner(): _open()\n    return lambda: inner()", ("BRANCH", "app()")),
        ("def helper(): _open()", ("PUBLIC", "helper()")),
        ("def app(x=None):\n    if x is not None: _open()", ("BRANCH", "app()")),
        ("def app():\n    try: _open()\n    except TypeError: pass", None),
        ("def _unused(): _open()", None),
        ("def test(): _open()", None),
    ],
)
def test_the_reach_is_that_of_the_nearest_public_caller(survey_of, code, reach):
    found = misfits_in(survey_of(f"import dep\ndef _open(): return dep.get('a', proxies=1)\n{code}\n"))
    assert [(each.reach.nearness.name, each.reach.entry) for each in found] == ([reach] if reach else [])


@pytest.mark.parametrize(
    ("scripts", "code", "reach"),
    [
        ("", "dep.get()", ("PART", "import app.cli")),
        ("app = app.cli:main", "dep.get()", ("IMPORT", "app")),
        ("app = app.cli:main", "def main(): dep.get()", ("MAIN", "app")),
        ("one = app.other:main\ntwo = app.cli:main", "dep.get()", ("PUBLIC", "two")),
        ("app = app.cli:main [cli]", "dep.get()", ("PART", "import app.cli")),
        ("app = app.cli:main", "import yaml\ndep.get()", ("PART", "import app.cli")),
    ],
)
def test_a_command_is_a_main_use_of_its_package(survey_of, scripts, code, reach):
    more = {"app/cli.py": f"import dep\n{code}\n", "app/other.py": ""}
    [misfit] = misfits_in(survey_of("", more=more, info={"entry_points.txt": f"[console_scripts]\n{scripts}\n"}))
    assert (misfit.reach.nearness.name, misfit.reach.entry) == reach


@pytest.mark.parametrize(("module", "nearness"), [("io", "PUBLIC"), ("dep_v1", "BRANCH"), ("dep1", "BRANCH")])
def test_a_module_for_some_releases_is_only_a_branch(survey_of, module, nearness):
    [misfit] = misfits_in(survey_of("", more={f"app/{module}.py": in_a_function("dep.gone")}))
    assert misfit.reach.nearness.name == nearness


@pytest.mark.parametrize(
    ("code", "reach"), [("from . import form", ("import app.web", True)), ("", ("import app.web.form", False))]
)
def test_a_module_that_its_subpackage_imports_stops_that_subpackage(survey_of, code, reach):
    [misfit] = misfits_in(survey_of("", more={"app/web/__init__.py": code, "app/web/form.py": "import imp"}))
    assert (misfit.reach.entry, misfit.reach.is_prominent) == reach


@pytest.mark.parametrize("module", ["front", "front.packages.dep._core"])
def test_a_name_is_followed_through_a_package_that_hands_it_on(survey_of, module):
    front = {
        "front/__init__.py": "from dep import Client\nfrom . import packages",
        "front/packages.py": "import sys\nfor name in ['dep']: sys.modules[f'{__name__}.{name}'] = __import__(name)",
    }
    survey = survey_of(f"from {module} import Client\ndef run(): Client(proxies=1)", third=("front 1; dep", front))
    misfits = Misfits(survey, ["app"])
    app = survey.owners.packages["app"]
    assert "dep" in misfits.imported_by(app)
    assert [each.symbol for each in misfits.of(app, ["dep"])] == ["Base(proxies=)"]


@pytest.mark.parametrize(
    ("code", "found"),
    [("pandas.DataFrame().append(1)", [True]), ("x.append(1, ignore_index=True)", [False]), ("x.append(1)", [])],
)
def test_a_tabled_member_with_a_common_name_needs_its_class_or_a_keyword(survey_of, code, found):
    pandas = ("pandas 2.0", {"pandas/__init__.py": "class DataFrame:\n    def __getattr__(self, name): pass"})
    assert [each.is_firm for each in misfits_in(survey_of(f"import pandas\ndef run(x): {code}", pandas))] == found


@pytest.mark.parametrize(
    ("rest", "symbols"),
    [
        ("    def __init__(self): pass", ["Store.save"]),
        ("def make(): Mine()", ["Store.save"]),
        ("    def __init__(self): pass\n    def save(self): pass", []),
        ("    def __init__(self): pass\nclass Whole(Mine):\n    save = print", []),
    ],
)
def test_a_class_must_have_the_methods_that_its_base_makes_abstract(survey_of, rest, symbols):
    code = f"from dep._core import Store\nclass Mine(Store):\n    def load(self): pass\n{rest}\n"
    assert [each.symbol for each in misfits_in(survey_of(code))] == symbols


def test_a_compiled_module_is_judged_by_its_stub_and_its_strings(survey_of):
    files = {"dep/__init__.py": "", "dep/fast.so": "kept undeclared", "dep/fast.pyi": "def kept(a): ..."}
    code = "from dep import fast\ndef run(): fast.kept(1); fast.undeclared(); fast.gone()"
    assert [each.symbol for each in misfits_in(survey_of(code, ("dep 2", files)))] == ["gone"]


@pytest.mark.parametrize(
    ("version", "more", "count"), [("3.11.0", "", 1), ("3.10.0", "", 0), ("3.11.0", "def plot_date(): 0", 0)]
)
def test_a_tabled_member_is_matched_by_its_name(survey_of, version, more, count):
    code = f"import matplotlib\ndef draw(axes): axes.plot_date(1)\n{more}"
    found = misfits_in(survey_of(code, (f"matplotlib {version}", {"matplotlib/__init__.py": ""})))
    assert [(each.bound, each.is_firm) for each in found] == [("<3.11", False)] * count


@pytest.mark.parametrize(("code", "count"), [("font.getsize(1)", 1), ("font.font.getsize(1)", 0)])
def test_a_tabled_member_is_not_matched_where_its_row_says_so(survey_of, code, count):
    survey = survey_of(f"import PIL\ndef width(font): {code}", ("pillow 10", {"PIL/__init__.py": ""}))
    assert len(misfits_in(survey)) == count


def test_a_plugin_is_held_to_its_hosts_hooks(survey_of):
    host = {
        "pytest/__init__.py": "",
        "_pytest/__init__.py": "class Item: pass",
        "_pytest/hookspec.py": "from _pytest import Item\ndef pytest_a(file_path): 0\ndef pytest_b(item: Item): 0",
    }
    plugin = {"app/plugin.py": "import pytest\ndef pytest_a(path): pass\ndef pytest_b(item): item.gone"}
    info = {"entry_points.txt": "[pytest11]\napp = app.plugin\n"}
    found = misfits_in(survey_of("", ("pytest 9", host), more=plugin, info=info))
    assert {(each.symbol, each.reach.nearness.name) for each in found} == {
        ("pytest_a(path=)", "MAIN"),
        ("Item.gone", "MAIN"),
    }


@pytest.mark.parametrize(
    ("code", "bound"),
    [
        ("if Version(dep.__version__) >= Version('2.2'):\n    raise ImportError", "<2.2"),
        ("TOP = '2.3'\nhas = digits_of_version(dep.__version__)\nassert (1,) <= has < digits_of_version(TOP)", "<2.3"),
        ("if tuple(map(int, dep.__version__.split('.')[:2])) > (2, 1):\n    raise RuntimeError", "<2.2"),
        ("def _check():\n    if parse(version('dep')) < parse('3'):\n        raise ImportError\n_check()", ">=3"),
        ("require_version('dep>=3')", ">=3"),
        ("if Version(dep.__version__) < Version('2'):\n    raise ImportError", None),
        ("if int(dep.__version__.split('.')[0]) > 1:\n    raise ImportError", "<2"),
        ("if version_number(dep.__version__) < 210:\n    raise ImportError", None),
        ("if get_cuda_version(dep) < (11, 8):\n    raise ImportError", None),
        ("if dep.__version__ < '10':\n    raise ImportError", None),
        ("if get_version(dep) > (2, 3):\n    raise ImportError", None),
        ("if Version(dep.__version__).minor < 5:\n    raise ImportError", None),
        ("if strict and Version(dep.__version__) < Version('3'):\n    raise ImportError", None),
        ("try:\n    assert Version(dep.__version__) > Version('3')\nexcept Exception:\n    pass", None),
    ],
)
def test_a_refused_version_is_an_error_with_the_bound_that_passes(survey_of, code, bound):
    found = run_checks(survey_of(f"import dep\n{code}\n"), Purpose.USE)
    said = [(each.code, each.severity, each.rule.constrains[0].versions) for each in found]
    assert said == ([("refused-version", "error", bound)] if bound else [])


@pytest.mark.parametrize(
    ("asked", "extra", "count"), [(">=3", "io", 1), ("==2.1", "io", 0), (">=2", "io", 0), (">=3", "test", 0)]
)
def test_a_companion_is_held_to_the_extras_for_users(survey_of, asked, extra, count):
    survey = survey_of("def save():\n    import dep", app=f"app 1; dep{asked} if extra == '{extra}'")
    assert [(each.code, each.severity) for each in run_checks(survey, Purpose.USE)] == [
        ("outside-extra", "note")
    ] * count


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("from dep.gone import Scope", 1),
        ("from dep import Feature", 0),
        ("import dep\n    try:\n        from dep import Feature\n    except ImportError:\n        pass", 0),
    ],
)
def test_an_optional_import_of_a_listed_package_must_work(survey_of, statement, count):
    survey = survey_of(f"try:\n    {statement}\nexcept ImportError:\n    pass\n", app="app 1")
    assert [each.is_optional for each in misfits_in(survey)] == [True] * count


def test_an_install_does_not_run_these_checks(survey_of):
    survey = survey_of(in_a_function("dep.get('a', 5)"))
    assert [(each.code, each.severity) for each in run_checks(survey, Purpose.USE)] == [("fails-in-use", "note")]
    assert run_checks(survey, Purpose.REPAIR) == run_checks(survey, Purpose.WARN) == []


@pytest.mark.parametrize("text", [UNREADABLE, b"from .lazy import set_old_aliases\nset_old_aliases({'name': 'a.b'})"])
def test_a_module_that_is_unread_or_sets_aliases_may_have_a_name(tmp_path, text):
    (tmp_path / "dep.py").write_bytes(text)
    modules = Modules([Folder(str(tmp_path))], "3.12.1")
    assert modules.defines(modules.find("dep"), "name") == PERHAPS
