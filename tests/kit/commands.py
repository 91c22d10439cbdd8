"""The commands that the parser knows."""

from argparse import _SubParsersAction

from unstated.commands.parser import make_parser


def commands_of(parser=None, words=()):
    """Lists each command's words, with the name of the function that runs it."""
    parser = parser or make_parser("unstated")
    groups = [action.choices for action in parser._actions if isinstance(action, _SubParsersAction)]
    if not groups:
        return [(words, parser.get_default("run"))]
    return [each for name, inner in groups[0].items() for each in commands_of(inner, (*words, name))]
