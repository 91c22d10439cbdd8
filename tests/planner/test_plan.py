import subprocess
import sys

import pytest

from unstated.model.facts import CONDA, SOURCE, Facts, Gpu, Package
from unstated.planner.plan import make_plan


def facts(*packages, **changes):
    return Facts("linux-64", "3.11.2", {package.name: package for package in packages})._replace(**changes)


LIB = Package("lib", "1.5")


@pytest.mark.parametrize(
    ("condition", "holds", "fails"),
    [
        ('versions = ">=1.2,<2"', facts(LIB), facts(LIB._replace(version="2"))),
        ('when.origin = ["source"]', facts(LIB._replace(origin=SOURCE)), facts(LIB)),
        ('when.platform = ["linux", "osx-arm64"]', facts(LIB), facts(LIB, platform="osx-64")),
        ('when.python = ">=3.13"', facts(LIB, python="3.13.0"), facts(LIB, python=None)),
        ('when.present = ["torch>=2"]', facts(LIB, Package("torch", "2.1+cpu")), facts(LIB, Package("torch", "1"))),
        ('when.absent = ["torch"]', facts(LIB), facts(LIB, Package("torch", "1"))),
        ('when.host = ["mpirun"]', facts(LIB, host_has=lambda need: need.name == "mpirun"), facts(LIB)),
        ("when.in_conda = true", facts(LIB, in_conda=True), facts(LIB)),
        ("when.requested = true", facts(LIB._replace(requested=True)), facts(LIB)),
        ("when.gpu = true", facts(LIB, gpu=lambda: Gpu("12.4")), facts(LIB)),
    ],
)
def test_conditions(world, book_of, condition, holds, fails):
    world.rule("lib", condition)
    book = book_of()
    assert (len(make_plan(holds, book).matches), len(make_plan(fails, book).matches)) == (1, 0)


def test_a_sites_own_mpi_is_not_shadowed(world, book_of):
    world.rule("lib", 'needs = ["mpirun", "g++"]')
    package = LIB._replace(origin=CONDA)
    asked = [
        [str(d.spec) for d in make_plan(facts(package, host_has=lambda need, has=has: has), book_of()).unmet]
        for has in (True, False)
    ]
    assert asked == [["gxx_linux-64"], ["mpich", "gxx_linux-64"]]


def test_names_that_mean_another_project_under_conda(book_of):
    names = book_of().names
    assert [names.keys(name)[0] for name in ("pytorch", "python-graphviz", "graphviz", "a_b")] == [
        "torch",
        "graphviz",
        "conda:graphviz",
        "a-b",
    ]


@pytest.mark.parametrize(
    ("version", "compute", "bound"),
    [("2.5.1", "12.0", ">=2.8"), ("2.14.1", "6.1", ">=1.4,<2.8"), ("2.7.0", "8.0", None)],
)
def test_the_gpu_itself_bounds_torch(book_of, version, compute, bound):
    plan = make_plan(facts(Package("torch", version), gpu=lambda: Gpu("13", (compute,))), book_of())
    assert [action.spec.versions for action in plan.given_up] == [bound] * bool(bound)


def test_a_follower_that_does_not_declare_its_torch(book_of):
    plan = make_plan(facts(Package("torchvision", "0.18.1"), Package("torch", "2.4.0")), book_of())
    assert [str(action.spec) for action in plan.unmet] == ["torch==2.3.1"]


def test_the_planner_needs_neither_conda_nor_pip_nor_the_machine():
    code = "import sys, unstated.planner.resolution, unstated.planner.wording; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"conda", "pip", "unstated.facts.machine", "unstated.rulebook", "unstated.executor"} & set(loaded)
