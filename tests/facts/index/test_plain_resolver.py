"""The plain resolver takes the very files that a current pip takes."""

import json
import sys
from importlib.metadata import version
from urllib.parse import unquote

import pytest

from kit.packages import make_wheel, write_files
from unstated.facts.index.client import Index
from unstated.facts.index.offers import Interpreter
from unstated.facts.index.plain_resolver import Conflict, PipCommand, Wanted, resolve
from unstated.facts.index.repositories import Repository
from unstated.facts.index.shelf import Search, Shelf, Stock
from unstated.facts.machine.host import host_platform

WHEELS = [
    *("a 1; c", "a 2; c<2", "b 1; c", "b 2; c>=2", "c 1", "c 2", "c 3rc1"),
    *("early 1a1",),
    *("sloppy 1", "sloppy 2; c>=1.*", "local 1", "local 1+cpu"),
]
# A request's order decides which of two packages gives way, and a cap goes before that order.
REQUESTS = [
    [Wanted("a"), Wanted("b")],
    [Wanted("b"), Wanted("a")],
    [Wanted("a"), Wanted("b", "<3")],
    [Wanted("web", extras=("fast-path",)), Wanted("b"), Wanted("early"), Wanted("local", "==1")],
    [Wanted("c", ">=1rc1"), Wanted("sloppy"), Wanted("future"), Wanted("tagged")],
    [Wanted("a", "==2"), Wanted("b", "==2")],
]


class Folder:
    def __init__(self, shelf, folder):
        self.shelf, self.search = shelf, Search((Stock(Repository(str(folder), "", "links")),))

    def offer(self, name):
        return self.shelf.offer(name, self.search)

    def declared(self, candidate):
        return self.shelf.declared(candidate.file)

    def read_ahead(self, name, choose, then):
        pass


@pytest.mark.skipif(int(version("pip").split(".")[0]) < 26, reason="an older pip backtracks in another order")
@pytest.mark.parametrize("roots", REQUESTS, ids=lambda roots: " ".join(map(str, roots)))
def test_against_pip(world, roots):
    world.wheels(*WHEELS, "future 1", "tagged 1")
    make_wheel(world.index, "tagged 1", tag=f"py3{sys.version_info[1]}-none-any")
    head = "Metadata-Version: 2.1\nName: {}\nVersion: {}\n"
    make_wheel(world.index, "future 2", info={"METADATA": head.format("future", 2) + "Requires-Python: >=4\n"})
    fast = "Provides-Extra: fast_path\nRequires-Dist: c<2; extra == 'fast_path'\nRequires-Dist: no; os_name == 'java'\n"
    make_wheel(world.index, "web 1", info={"METADATA": head.format("web", 1) + fast})
    write_files(world.folder / "cwd", {"requirements.txt": "\n".join(map(str, roots))})
    options = ["--quiet", "--dry-run", "--ignore-installed", "--report=-", "--no-index", f"--find-links={world.index}"]
    pips = world.outcome(sys.executable, "-m", "pip", "install", *options, "-r", "requirements.txt", UNSTATED_OFF="1")
    command = PipCommand(Interpreter(host_platform(), ".".join(map(str, sys.version_info[:3]))), roots)
    with Shelf(Index(world.folder / "cache")) as shelf:
        if pips.returncode:
            assert "ResolutionImpossible" in pips.text
            with pytest.raises(Conflict):
                resolve(command, Folder(shelf, world.index))
            return
        chosen = resolve(command, Folder(shelf, world.index))
    urls = [each["download_info"]["url"] for each in json.loads(pips.stdout)["install"]]
    assert {each.candidate.file.filename for each in chosen.values()} == {unquote(url).split("/")[-1] for url in urls}
