"""Environments that are filled by unpacking wheels, as uv would, for tests that need no installer."""

import zipfile

from kit.packages import make_wheel
from unstated.base.console import Console
from unstated.facts.machine.environment import Environment
from unstated.installers.session import Session


def unpack(world, description, files=None, **options):
    with zipfile.ZipFile(make_wheel(world.folder / "unpacked", description, files, **options)) as wheel:
        wheel.extractall(world.site())


def session_of(world, book):
    return Session(Environment.at(world.env), book, Console(), dry_run=True)
