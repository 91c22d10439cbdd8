"""This module hooks the second pip that `pip --python` starts in the target, which may not have the hook itself."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any


def reach_other_python(main_parser: Any) -> None:
    """Make `pip --python` start the second pip through runner.py, so that it is hooked too."""
    runnable_pip = main_parser.get_runnable_pip

    def through_runner() -> str:
        os.environ["UNSTATED_PIP"] = runnable_pip()
        return str(Path(__file__).with_name("runner.py"))

    main_parser.get_runnable_pip = through_runner
