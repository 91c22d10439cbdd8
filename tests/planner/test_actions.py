"""Each action describes itself, and says whether a plain file can express it."""

from unstated.model.facts import SOURCE, Facts, Package
from unstated.planner.plan import make_plan

RULE = """
requires = ["six"]
needs = ["g++"]
covers = ["lib-lite"]
build.requires = ["cython"]
download = { what = "its models", run = ["lib", "fetch"] }
shims = [{ before = "lib", preload = ["libx.so"] }]
steps = [{ run = ["lib", "prepare"] }]
"""


def test_only_what_we_do_after_an_install_is_beyond_any_file(world, book_of):
    world.rule("lib", RULE)
    packages = {"lib": Package("lib", "2", SOURCE), "lib-lite": Package("lib-lite", "2")}
    plan = make_plan(Facts("linux-64", "3.11.2", packages), book_of())
    assert [action.describe() for action in plan.beyond_any_file()] == [
        "fix the import of lib 2",
        "run `lib prepare` for lib 2",
        "put the files of lib 2 on top of those of lib-lite 2",
    ]
    assert [line for action in plan.actions if (line := action.announcement())] == [
        "will set up the build for lib 2: Because. [lib-rule]",
        "will run `lib prepare` for lib 2: Because. [lib-rule]",
        "lib 2 may need its models. Type: lib fetch [lib-rule]",
    ]
