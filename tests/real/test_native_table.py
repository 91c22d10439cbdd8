"""The wheels that metadata/native.toml names do hold its DLLs. Only their lists of files are fetched."""

import posixpath

import pytest

from unstated.base.settings import load_settings
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.client import Index
from unstated.facts.index.files import releases
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.rulebook import Rulebook

pytestmark = pytest.mark.real


def test_the_newest_wheel_in_each_range_has_the_dlls(tmp_path):
    book = Rulebook(load_settings())
    wanted = [(Spec.parse(row.wheel + row.versions), name) for name, row in book.native.providers.items() if row.wheel]
    for name, soname in book.native.cuda.items():
        wanted += [(row.wheel, name) for row in book.cuda.libraries if soname in row.sonames]
    index = Index(tmp_path)
    absent = []
    with Fetcher(index) as fetcher:
        for spec, name in wanted:
            wheels = [file for file in index.files(spec.name) if file.is_wheel]
            newest = releases(wheels, "win-64", "3.11", spec.versions)[0]
            files = fetcher.open(Package(spec.name, newest.version), newest).files
            if name not in {posixpath.basename(path).lower() for path in files}:
                absent.append((newest.filename, name))
    assert absent == []
