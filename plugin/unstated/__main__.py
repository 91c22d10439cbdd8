"""This module runs the command as `python -m unstated`."""

import sys

from unstated.commands import main

sys.exit(main())
