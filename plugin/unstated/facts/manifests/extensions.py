"""This module reads what the build of a folder compiles, and with which tools, without running anything."""

from __future__ import annotations

import ast
import re
from enum import Enum
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from unstated.base.storage import read_text
from unstated.facts.machine.setup_script import always_run, called, parse_quietly, strings_in
from unstated.facts.machine.sources import COMPILES, COMPILING_BACKENDS
from unstated.facts.manifests.toml_file import toml_at

_MODULE = re.compile(r"[A-Za-z_]\w*([./][A-Za-z_]\w*)*")
_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|cu|pyx|h|hpp|rs|[fF](77|90|95)?)")
_LANGUAGES = {
    "c++": r"""["']c\+\+["']|\.(cpp|cc|cxx|cu)["']|CppExtension|CUDAExtension|Pybind11Extension|(?i:cmake)""",
    "fortran": r"""\.[fF](77|90|95)?["']""",
    "rust": r"RustExtension",
}
_PROGRAMS = ("cmake", "make", "ninja", "swig", "pkg-config")
_CUDA_CODE = re.compile(r"""CUDAExtension|\.cu["']|\bnvcc\b""")
_ABOUT_CUDA = re.compile(r"(?i)cuda|nvcc")
_NEGATIVE = re.compile(r"\bnot (?!None)|\bis None|== None")


class Cuda(Enum):
    """This enum says whether a build compiles CUDA code."""

    NONE = "none"
    OPTIONAL = "optional"  # with no GPU, it builds for the CPU or compiles nothing
    REQUIRED = "required"


class Extensions(NamedTuple):
    """This record holds what is evident of a folder's build. Code under a condition counts, except in `imports`."""

    compiles: bool = False
    modules: tuple[str, ...] = ()  # the dotted names of its extension modules, as far as they are spelled out
    languages: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # as the linker's -l takes them
    cuda: Cuda = Cuda.NONE
    cuda_modules: tuple[str, ...] = ()  # those of `modules` that have CUDA code
    programs: tuple[str, ...] = ()  # the build tools that its script starts
    imports: tuple[str, ...] = ()  # the top-level modules that its script always imports
    requires: tuple[str, ...] = ()  # the build requirements that it declares
    backend: str = ""
    names_cython: bool = False  # its script mentions Cython or a .pyx file

    @property
    def is_partly_for_the_cpu(self) -> bool:
        """Return whether the build insists on CUDA for some modules, and has others that need none."""
        return self.cuda is Cuda.REQUIRED and 0 < len(self.cuda_modules) < len(self.modules)


def read_extensions(folder: Path, script: str) -> Extensions:
    """Return what the build of a folder compiles. `script` is the name of its setup.py, which need not exist."""
    pyproject = toml_at(folder / "pyproject.toml")
    declared = pyproject.get("build-system", "requires").value
    backend = str(pyproject.get("build-system", "build-backend").value or "")
    requires = [str(each) for each in declared] if isinstance(declared, list) else []
    in_tables = pyproject.get("tool", "setuptools", "ext-modules").value is not None
    text = read_text(folder / script)
    compiles = bool(COMPILES.search(text)) or in_tables or backend in COMPILING_BACKENDS
    languages = [name for name, sign in _LANGUAGES.items() if re.search(sign, text)]
    found = Extensions(
        compiles=compiles,
        languages=("c", *languages) if compiles else (),
        requires=tuple(requires),
        backend=backend,
        names_cython=bool(re.search(r"(?i)cython|\.pyx", text)),
    )
    tree = parse_quietly(text)
    if isinstance(tree, SyntaxError):  # as a script for Python 2 is
        return found._replace(
            modules=tuple(re.findall(r"""Extension\(\s*(?:name *= *)?["']([\w.]+)["']""", text)),
            cuda=Cuda.REQUIRED if compiles and _CUDA_CODE.search(text) else Cuda.NONE,
            imports=tuple(dict.fromkeys(re.findall(r"(?m)^(?:import|from) +(\w+)", text))),
        )
    always = list(always_run(tree))
    modules = dict(_modules(tree))
    return found._replace(
        modules=tuple(modules),
        cuda_modules=tuple(name for name, call in modules.items() if _has_cuda_code(call, tree)),
        programs=tuple(filter(set(strings_in([tree])).__contains__, _PROGRAMS)) if compiles else (),
        libraries=tuple(dict.fromkeys(_libraries(tree))),
        cuda=_cuda_of(tree, always) if compiles and _CUDA_CODE.search(ast.unparse(tree)) else Cuda.NONE,
        imports=tuple(dict.fromkeys(_imports(always))),
        requires=(*requires, *_values_of(tree, "setup_requires")),
    )


def _has_cuda_code(call: ast.Call, tree: ast.Module) -> bool:
    sources = (text for argument in _without_options(call).args[1:] for text in _strings_of(argument, tree))
    named = (text for each in _without_options(call).keywords for text in _strings_of(each.value, tree))
    return bool(_ABOUT_CUDA.search(called(call))) or any(text.endswith(".cu") for text in (*sources, *named))


def _modules(tree: ast.Module) -> Iterator[tuple[str, ast.Call]]:
    """Yield each call that declares an extension, also through a helper such as `make_cuda_ext`, after its name."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        given = {each.arg: each.value for each in call.keywords}
        name = given.get("name") or next(iter(call.args), None)
        if "sources" in given or re.search(r"(?i)extension$|_ext$", called(call)):
            text = next(_strings_of(name, tree), "") if isinstance(name, (ast.Constant, ast.Name)) else ""
            if _MODULE.fullmatch(text) and not _SOURCE.fullmatch(text):
                package = getattr(given.get("module"), "value", "")
                yield f"{package}.{text}" if package and isinstance(package, str) else text.replace("/", "."), call


def _libraries(tree: ast.Module) -> Iterator[str]:
    yield from _values_of(tree, "libraries")
    yield from (text[2:] for text in strings_in([tree]) if re.fullmatch(r"-l[\w+-]+", text))


def _values_of(tree: ast.Module, key: str) -> Iterator[str]:
    """Yield the strings that a script gives for a keyword argument, or for a dictionary's key of that name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == key:
            yield from _strings_of(node.value, tree)
        elif isinstance(node, ast.Dict):
            for name, value in zip(node.keys, node.values):
                if getattr(name, "value", None) == key:
                    yield from _strings_of(value, tree)


def _strings_of(value: ast.expr, tree: ast.Module) -> Iterator[str]:
    """Yield the string literals of an expression, and those that are assigned to the variables in it."""
    yield from strings_in([value])
    names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    if names:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and any(getattr(each, "id", "") in names for each in node.targets):
                yield from strings_in([node.value])


def _imports(always: Sequence[ast.AST]) -> Iterator[str]:
    for node in always:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _cuda_of(tree: ast.Module, always: Sequence[ast.AST]) -> Cuda:
    """Return whether a script that has CUDA code insists on compiling that code."""
    calls = [node for node in always if isinstance(node, ast.Call)]
    declaring = [call for call in calls if called(call).endswith("Extension")]
    if any(_CUDA_CODE.search(ast.unparse(_without_options(call))) for call in declaring):
        return Cuda.REQUIRED
    names = set(map(called, calls))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in names]
    statements = [*tree.body, *(statement for function in functions for statement in function.body)]
    has_a_test = any(_tests_for_cuda(node) for node in ast.walk(tree))
    return Cuda.REQUIRED if any(map(_refuses_without_cuda, statements)) or not has_a_test else Cuda.OPTIONAL


def _without_options(call: ast.Call) -> ast.Call:
    """Return a call with only its sources, since an extension for the CPU may list options for nvcc too."""
    return ast.Call(call.func, call.args, [each for each in call.keywords if each.arg == "sources"])


def _tests_for_cuda(node: ast.AST) -> bool:
    if isinstance(node, (ast.If, ast.IfExp)):
        return bool(re.search(r"(?i)cuda|nvcc|gpu", ast.unparse(node.test)))
    return isinstance(node, ast.Try) and bool(_ABOUT_CUDA.search(ast.unparse(node)))


def _refuses_without_cuda(statement: ast.stmt) -> bool:
    """Return whether a statement asserts that CUDA is there, or raises on the branch that is taken without CUDA."""
    if not isinstance(statement, (ast.If, ast.Assert)) or not _ABOUT_CUDA.search(ast.unparse(statement.test)):
        return False
    if isinstance(statement, ast.Assert):
        return True
    without = statement.body if _NEGATIVE.search(ast.unparse(statement.test)) else statement.orelse
    return _always_raises(without)


def _always_raises(block: Sequence[ast.stmt]) -> bool:
    branching = (each for each in block if isinstance(each, ast.If))
    raises_either_way = any(_always_raises(each.body) and _always_raises(each.orelse) for each in branching)
    return raises_either_way or any(isinstance(each, ast.Raise) for each in block)
