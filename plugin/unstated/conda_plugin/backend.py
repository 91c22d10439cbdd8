"""This module makes the subclass that takes the place of each of conda's solvers."""

from __future__ import annotations

import inspect
from contextvars import ContextVar
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

# This is set while we solve, so that the solvers which we start for our own passes apply no rules themselves.
_solving = ContextVar("solving", default=False)


@lru_cache(maxsize=None)
def with_rules(backend: Any) -> type:
    """Return a subclass of one of conda's solvers that keeps the rules.

    The subclass has no __init__, since conda reads the backend's signature to decide whether to use sharded repodata.
    """

    class Solver(backend):  # type: ignore[misc]
        _unstated_request: Any = None

        def solve_final_state(self, *args: Any, **kwargs: Any) -> Any:
            plain = partial(super().solve_final_state, *args, **kwargs)
            without_rules = lru_cache(maxsize=1)(plain)
            from unstated.conda_plugin.command import current, doing_no_harm
            from unstated.conda_plugin.seams import moved_seam

            if _solving.get() or not current:
                return plain()
            if moved := moved_seam(self):
                current.console.warn(
                    f"conda has changed {moved}, so it solves without our rules. Afterwards: unstated fix"
                )
                return plain()
            token = _solving.set(True)
            try:
                with doing_no_harm(current.console, instead=without_rules):
                    from unstated.conda_plugin.request import Request
                    from unstated.conda_plugin.state import RequestState

                    options = inspect.signature(super().solve_final_state).bind(*args, **kwargs).arguments
                    current.prefix = Path(self.prefix)
                    self._unstated_request = RequestState(current, self, options, plain)
                    return Request(self._unstated_request, plain).solve()
                self._unstated_request = None
                return without_rules()
            finally:
                _solving.reset(token)

        def solve_for_transaction(self, *args: Any, **kwargs: Any) -> Any:
            transaction = super().solve_for_transaction(*args, **kwargs)
            if self._unstated_request:
                from unstated.conda_plugin.transaction import accompany

                accompany(transaction, self._unstated_request)
            return transaction

    Solver.__name__ = Solver.__qualname__ = backend.__name__
    return Solver
