"""This module sorts a command's words into options and arguments, by the table of the program that gets them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator, Mapping, NamedTuple, Sequence


class OptionSpec(NamedTuple):
    """An option spec describes one option of a program, which may have several spellings."""

    name: str  # in its long form
    takes_value: bool = False


class Given(NamedTuple):
    """This class is one use of an option in a command."""

    name: str  # in its long form, if the table has it
    value: str
    position: int  # of the word that holds its value, or else of its own


@dataclass
class Arguments:
    """This class holds the words of one command, sorted into options and positional arguments."""

    options: list[Given] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # of the words that are no option, and no option's value
    unknown: list[Given] = field(default_factory=list)  # the options that the table lacks
    in_doubt: set[int] = field(default_factory=set)  # those of `positions` that may be an unknown option's value
    fault: str = ""  # why the program would reject them, whatever its release

    def has(self, *names: str) -> bool:
        """Return whether the command gives any of these options."""
        return bool(self.named(*names))

    def named(self, *names: str) -> list[Given]:
        """Return each use of these options, in the command's order."""
        return [option for option in self.options if option.name in names]


class OptionTable(NamedTuple):
    """An option table lists a program's options by each of their spellings."""

    spellings: Mapping[str, OptionSpec]
    takes_prefixes: bool = False  # as optparse and argparse do

    @classmethod
    def of(cls, *, with_value: str, flags: str) -> OptionTable:
        """Make a table from lists such as `-r --requirement, --pre`. An option's last spelling is its name."""
        groups = [(each.split(), True) for each in with_value.split(",")]
        groups += [(each.split(), False) for each in flags.split(",")]
        return cls({name: OptionSpec(names[-1], takes_value) for names, takes_value in groups for name in names})

    def parse(self, words: Sequence[str], *, until_argument: bool = False) -> Arguments:
        """Sort a command's words. With `until_argument`, stop at the first positional word, which is a subcommand."""
        found = Arguments()
        numbered = iter(enumerate(words))
        for position, word in numbered:
            if word == "--":
                found.positions += [position for position, _ in numbered]
            elif word == "-" or not word.startswith("-"):
                found.positions.append(position)
                if until_argument and position not in found.in_doubt:
                    break
            else:
                for spelling, spec, attached in self._options_in(word):
                    if spec is None:
                        found.unknown.append(Given(spelling, attached or "", position))
                        if attached is None:
                            found.in_doubt.add(position + 1)
                    elif spec.takes_value and attached is None:
                        following = next(numbered, None)
                        if following:
                            value_position, value = following
                            found.options.append(Given(spec.name, value, value_position))
                        else:
                            found.fault = f"{spelling} needs a value"
                    elif attached is not None and not spec.takes_value:
                        found.fault = f"{spelling} takes no value"
                    else:
                        found.options.append(Given(spec.name, attached or "", position))
        found.in_doubt.intersection_update(found.positions)
        return found

    def _options_in(self, word: str) -> Iterator[tuple[str, OptionSpec | None, str | None]]:
        """Yield each option in a word such as `-Uqr`, with its spec and any value that the word itself holds."""
        if word.startswith("--"):
            spelling, sign, value = word.partition("=")
            yield spelling, self._long(spelling), value if sign else None
            return
        for end, letter in enumerate(word[1:], 2):
            spec = self.spellings.get(f"-{letter}")
            if spec is None or spec.takes_value:
                yield f"-{letter}", spec, word[end:] or None
                return
            yield f"-{letter}", spec, None

    def _long(self, spelling: str) -> OptionSpec | None:
        if spelling in self.spellings or not self.takes_prefixes:
            return self.spellings.get(spelling)
        fitting = [spec for name, spec in self.spellings.items() if name.startswith(spelling)]
        return fitting[0] if len(fitting) == 1 else None
