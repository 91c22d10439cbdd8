"""This module keeps how a list of imports has ended, for the next environment that is made of the very same files."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from unstated.base.storage import digest, read_text, write_if_possible
from unstated.checks.import_process import Ending, Probe, Result
from unstated.checks.stamps import contents_of, host_stamp, python_stamp
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.rulebook import Rulebook

_FORMAT = 1
_PREFIX = "\0prefix\0"


class Verdicts:
    """Verdicts are the saved results of imports. They hold only for an environment that nobody has edited by hand."""

    def __init__(self, folder: Path, prefix: Path, contents: object) -> None:
        self._folder = folder
        self._prefix = str(prefix)
        self._contents = contents

    @classmethod
    def of(cls, environment: Environment, book: Rulebook) -> Verdicts | None:
        """Return the verdicts for a new environment, or None if it runs code from a folder, which may have changed."""
        records = []
        for _, folder in distributions(environment).values():
            if '"dir_info"' in read_text(folder / "direct_url.json"):
                return None
            records.append(digest(_lasting_rows(folder / "RECORD")))
        if any(environment.site.glob("*.egg-link")):
            return None
        _, _, conda_packages, tops, journal = contents_of(environment)
        contents = [python_stamp(environment), records, conda_packages, tops, journal, host_stamp(book)]
        return cls(book.settings.cache_dir / "imports", environment.prefix, contents)

    def load(self, probes: Sequence[Probe]) -> list[Result] | None:
        """Return the results that these probes have had in this order, or None."""
        with suppress(OSError, ValueError, TypeError):
            rows = json.loads(self._path(probes).read_bytes())
            return [
                Result(Ending(ending), *(text.replace(_PREFIX, self._prefix) for text in texts))
                for ending, *texts in rows
            ]
        return None

    def save(self, probes: Sequence[Probe], results: Sequence[Result]) -> None:
        """Keep the results if each is a pass or an absent module, since any other failure may lie with the machine."""
        if all(each.ending is Ending.PASSED or (each.absent and not each.is_excused) for each in results):
            rows = [[each.ending.value, *self._texts_of(each)] for each in results]
            write_if_possible(self._path(probes), json.dumps(rows))

    def _texts_of(self, result: Result) -> list[str]:
        if result.ending is Ending.PASSED:
            return []
        texts = result.error, result.absent, result.trace, result.output
        return [text.replace(self._prefix, _PREFIX) for text in texts]

    def _path(self, probes: Sequence[Probe]) -> Path:
        asked = [(probe.module, probe.name, probe.source and read_text(Path(probe.source))) for probe in probes]
        return self._folder / f"{digest([_FORMAT, self._contents, asked])}.json"


def _lasting_rows(record: Path) -> list[str]:
    """Return the rows of a RECORD, less those of scripts and of the installer's own notes, which differ each time."""
    rows = read_text(record).splitlines()
    return [row for row in rows if not row.startswith("../") and ".dist-info/" not in row]
