"""One request that goes through every stage: a solve with rules, a build, a shim, a step, and an inferred bound."""

from kit import faulty
from kit.packages import SITE, make_sdist, write_files
from kit.steps import step
from kit.world import python_in

# Like make, it leaves alone what is there; and its check would pass on half a file.
_STEP = step(
    "import lib; p = lib.__path__[0] + '/built.py'; "
    "os.path.exists(p) or (open(p, 'w').write('A = 1\\n'), open(p, 'a').write('B = 2\\n'))",
    "import lib.built",
)
_WORKS = "import app, lib.built, torch; assert lib.built.B == 2 and lib.SHIMMED"


def _lib_rule(world):
    write_files(world.rules, {"shim.py": "module.SHIMMED = True"})
    world.rule("lib", f'requires = ["torch"]\nshims = [{{ after = "lib", file = "shim.py" }}]\n{_STEP}')


class ByPip:
    def __init__(self, world, pip):
        self.world, self._pip = world, pip
        faulty.publish(world)
        world.wheels("lib 1", "torch 1")
        make_sdist(world.index, "ext 1", "import torch; seen = torch.VERSION")
        world.rule("ext", 'requires = ["torch"]\nbuild = { against = ["torch"] }')
        _lib_rule(world)

    def make(self, env):
        self.world.venv(*self._pip, env=env)

    def argv(self, env):
        return [python_in(env), "-m", "pip", "install", "app", "lib", "ext"]

    def check(self, env):
        self.world.python(f"{_WORKS}; import ext; assert ext.SEEN == '1'", env=env)
        self.world.pip("check", env=env)
        assert self.world.pip_packages(self.world.site(env)).keys() == {"app", "dep", "lib", "torch", "ext"}


class ByConda:
    def __init__(self, world):
        self.world = world
        faulty.publish_to_channel(world)
        world.channel.add("lib 1; python")
        world.channel.add("pytorch 1", {f"{SITE}/torch.py": "VERSION = '1'"})
        _lib_rule(world)

    def make(self, env):
        self.world.conda("create", "python", env=env)

    def argv(self, env):
        return [*self.world.conda_argv, "install", "-y", "-p", env, "app", "lib"]

    def check(self, env):
        self.world.python(_WORKS, env=env)
        assert self.world.conda_packages(env).keys() == {"app", "dep", "lib", "pytorch"}
