from pathlib import Path

from kit.scenarios import play, scenarios


@scenarios(Path(__file__).with_name("scenarios.toml"))
def test_scenario(each_venv, scenario):
    each_venv.wheels(*scenario["packages"])
    play(each_venv, scenario, each_venv.pip, each_venv.pip_packages)
