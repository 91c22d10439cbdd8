"""This module runs the command as `python -m unstated`."""

import os
import sys

# Python has put the working folder first on the path, where a project's json.py would be run in place of the real one.
if sys.path and sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(os.path.abspath(__file__))):
    del sys.path[0]

from unstated.commands import main

sys.exit(main())
