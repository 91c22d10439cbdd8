"""Steps for generated rules."""

import json

_COUNT = "import os; open(os.environ['BUILD_COUNTER'], 'a').write('step\\n')"


def step(run, check=None, more=""):
    """A rule's step, of Python source. Each run of it is counted."""
    checking = f"check = {json.dumps(['python', '-c', check])}" if check else ""
    return f"[[rule.steps]]\nrun = {json.dumps(['python', '-c', f'{_COUNT}; {run}'])}\n{checking}\n{more}"


COUNTED_STEP = step("pass")
# Writes lib/built.py, which holds the version of `torch` that it saw.
COMPILE = step(
    "import lib, torch; open(lib.__path__[0] + '/built.py', 'w').write('FOR = %r' % torch.VERSION)",
    "import lib.built, torch; assert lib.built.FOR == torch.VERSION",
)
