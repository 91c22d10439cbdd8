"""A `pip install` that tells how many finishing processes it has started, and when."""

from kit.world import python_in

# Runs pip, and some code at the moment when pip is about to write its first package.
AT_THE_WRITE = """
import subprocess, sys
from pip._internal.cli.main import main
from pip._internal.req.req_install import InstallRequirement as Requirement
children, start, install = [], subprocess.Popen.__init__, Requirement.install
def note(self, argv, *args, **kwargs):
    start(self, argv, *args, **kwargs)
    if "after_pip" in str(argv):
        children.append(self)
def at_the_write(*args, **kwargs):
    Requirement.install = install
    print("running:", sum(child.poll() is None for child in children))
    {}
    return install(*args, **kwargs)
subprocess.Popen.__init__, Requirement.install = note, at_the_write
status = main(sys.argv[1:])
print("started:", len(children), "left:", sum(child.poll() is None for child in children))
sys.exit(status)
"""


def install(world, *arguments, code="pass", **options):
    return world.run(python_in(world.env), "-c", AT_THE_WRITE.format(code), "install", *arguments, **options)
