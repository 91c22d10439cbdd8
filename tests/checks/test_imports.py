"""What inspection says of an import, against what Python does."""

import ast
import sys
import sysconfig
from pathlib import Path

import pytest

from kit.sites import session_of, unpack
from unstated._compat import parse_toml
from unstated.checks.conditions import Conditions
from unstated.checks.outline import IMPORT, TRY, exact_outline, quick_outline
from unstated.model.target_python import TargetPython

CASES = parse_toml(Path(__file__).with_name("imports.toml").read_text())


@pytest.fixture
def site(world):
    world.venv(sys.executable, None, enabled=False)
    return world


def findings(world, book_of):
    return session_of(world, book_of()).snapshot.survey().findings(["app"], with_unsure=True)


@pytest.mark.parametrize("name", CASES)
def test_a_sure_finding_means_that_the_import_fails(site, book_of, name):
    case = CASES[name]
    files = {"app/__init__.py": case["app"], "dep/__init__.py": case.get("dep", "new = 1"), **case.get("files", {})}
    unpack(site, "app 1; dep", {path: text for path, text in files.items() if path.startswith("app/")})
    for top in {path.partition("/")[0] for path in files} - {"app"}:
        unpack(site, f"{top} 2", {path: text for path, text in files.items() if path.startswith(f"{top}/")})
    site.python("import app", status=int("finds" in case or "missed" in case))
    for found in (findings(site, book_of), findings(site, book_of)):  # the second from the cache
        sure = [finding for finding in found if finding.sure]
        assert [(each.code, each.place.line) for each in sure] == (
            [(case["finds"], case["line"])] if "finds" in case else []
        )
        assert [finding.code for finding in found if not finding.sure] == case.get("notes", [])
        if "requires" in case:
            assert [str(spec) for each in sure if each.rule for spec in each.rule.requires] == case["requires"]


def test_a_name_behind_getattr_is_known_from_the_table(site, book_of):
    unpack(site, "numpy 1.26.4", {"numpy/__init__.py": "def __getattr__(name): return {}[name]"})
    unpack(site, "app 1", {"app.py": "import numpy as np\nT = np.float"})
    [finding] = findings(site, book_of)
    assert finding.sure and [*map(str, finding.rule.constrains)] == ["numpy<1.24"]


@pytest.mark.parametrize(("protobuf", "fixed"), [("5.1", False), ("3.20.3", False), ("5.1", True)])
def test_old_generated_code(site, book_of, protobuf, fixed):
    unpack(site, f"protobuf {protobuf}", {"google/protobuf/__init__.py": ""})
    setting = "import os; os.environ['PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION'] = 'python'\n" * fixed
    files = {"app/__init__.py": f"{setting}from . import a_pb2", "app/a_pb2.py": "\nA = _descriptor.FieldDescriptor()"}
    unpack(site, "app 1", files)
    expected = [("old-protobuf-code", 2)] * (protobuf == "5.1" and not fixed)
    assert [(finding.code, finding.place.line) for finding in findings(site, book_of)] == expected


def test_an_editable_install_is_followed(site, book_of):
    (site.folder / "src/app").mkdir(parents=True)
    (site.folder / "src/app/__init__.py").write_text("import yaml")
    unpack(site, "app 1", {"_app.pth": f"{site.folder / 'src'}\n"})
    assert [(f.package.name, f.code) for f in findings(site, book_of)] == [("app", "undeclared-import")]


def test_the_quick_outline_has_the_imports_of_the_exact_one():
    def imports(steps):
        nested = (part for s in steps if s[0] == TRY for part in (s[1], *(h[1] for h in s[2]), s[3]))
        return sorted(
            [*(s[1:3] for s in steps if s[0] == IMPORT), *(each for part in nested for each in imports(part))]
        )

    conditions, files = (
        Conditions(TargetPython("3.12", "linux-64")),
        sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")),
    )
    assert len(files) > 100
    for text in (path.read_text(encoding="utf-8") for path in files):
        quick, exact = quick_outline(text, conditions, bool), exact_outline(ast.parse(text), conditions)
        assert imports(quick.steps) == imports(exact.steps)
        assert set(quick.names) <= set(exact.names)


def test_a_package_that_imports_nothing_is_judged_by_most_of_its_parts(site, book_of):
    parts = {"app/__init__.py": "", "app/a.py": "import yaml", "app/b/__init__.py": "import app.a", "app/c.py": ""}
    unpack(site, "app 1", parts)
    assert [(finding.code, finding.sure) for finding in findings(site, book_of)] == [("undeclared-import", True)]
