from pathlib import Path

from kit.scenarios import play, scenarios


@scenarios(Path(__file__).with_name("scenarios.toml"))
def test_scenario(each_solver, scenario):
    each_solver.channel.add_all(*scenario["packages"])
    play(each_solver, scenario, each_solver.conda, each_solver.conda_packages)
