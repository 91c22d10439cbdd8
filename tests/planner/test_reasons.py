"""The line that announces an action names a rule only if `unstated explain` can show that rule."""

from unstated.model.facts import THE_COMMAND, Package
from unstated.model.versions import NEWEST
from unstated.planner.actions import Match
from unstated.rulebook.learned import inferred_rule


def reason_for(package):
    return Match(inferred_rule(package, "dep", "Fails with dep 2."), package).reason()


def test_the_users_own_code_has_no_rule_to_name():
    assert reason_for(Package(THE_COMMAND, NEWEST)) == "for the command: Fails with dep 2."
    assert reason_for(Package("app", "1")) == "for app 1: Fails with dep 2. [inferred-app-1-dep]"
