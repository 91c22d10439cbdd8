import os

from unstated.facts.index.files import File
from unstated.installers.conda_records import Record
from unstated.installers.rattler.driver import Request
from unstated.installers.rattler.messages import Line, Solution, Trial
from unstated.installers.rattler.recent import RecentSolutions


def test_a_solution_is_used_again_only_for_the_same_request_and_while_it_is_fresh(tmp_path):
    lines = [Line("a", "a 1 x", "a 1"), Line("b", "b 9")]
    request = Request((), lines=lines, trial=Trial("linux-64"))
    record = Record("a", "1", "0", File("a-1-0.conda", "file:///a-1-0.conda"), ("python >=3",))
    solution = Solution([record], 0, lines[:1], {}, [], [], {lines[1]: [record._replace(name="b")]})
    recent = RecentSolutions(tmp_path)
    recent.save(request, solution)
    assert recent.load(request) == solution
    assert recent.load(request._replace(trial=Trial("win-64"))) is None
    [path] = tmp_path.iterdir()
    os.utime(path, (0, 0))
    assert recent.load(request) is None
    path.write_text("[")
    assert recent.load(request) is None
