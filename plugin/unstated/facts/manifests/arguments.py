"""This module sorts a command's words into options and arguments, by the table of the program that gets them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator, Mapping, NamedTuple, Sequence


class OptionSpec(NamedTuple):
    """A program has this option, under one spelling or several."""

    name: str  # in its long form
    takes_value: bool = False


class Given(NamedTuple):
    """A command gives this option."""

    name: str  # in its long form, if the table has it
    value: str
    position: int  # of the word that holds its value, or else of its own


@dataclass
class Arguments:
    """These are the words of one command, sorted."""

    options: list[Given] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # of the words that are no option, and no option's value
    unknown: list[Given] = field(default_factory=list)  # the options that the table lacks
    in_doubt: set[int] = field(default_factory=set)  # those of `positions` that may be an unknown option's value
    fault: str = ""  # why the program would reject them, whatever its release

    def has(self, *names: str) -> bool:
        """Tells whether one of these options is given."""
        return bool(self.named(*names))

    def named(self, *names: str) -> list[Given]:
        """Lists each use of these options, in order."""
        return [option for option in self.options if option.name in names]


class OptionTable(NamedTuple):
    """A program's options are listed here by each of their spellings."""

    spellings: Mapping[str, OptionSpec]
    takes_prefixes: bool = False  # as optparse and argparse do

    @classmethod
    def of(cls, *, with_value: str, flags: str) -> OptionTable:
        """Makes a table from lists such as `-r --requirement, --pre`. An option's last spelling is its name."""
        groups = [(each.split(), True) for each in with_value.split(",")]
        groups += [(each.split(), False) for each in flags.split(",")]
        return cls({name: OptionSpec(names[-1], takes_value) for names, takes_value in groups for name in names})

    def parse(self, words: Sequence[str], *, until_argument: bool = False) -> Arguments:
        """Sorts the words. With `until_argument` it stops at the first that is no option, which is a subcommand."""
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
                        found.in_doubt.update([position + 1] if attached is None else [])
                    elif spec.takes_value and attached is None:
                        following = next(numbered, None)
                        if following:
                            found.options.append(Given(spec.name, following[1], following[0]))
                        else:
                            found.fault = f"{spelling} needs a value"
                    elif attached is not None and not spec.takes_value:
                        found.fault = f"{spelling} takes no value"
                    else:
                        found.options.append(Given(spec.name, attached or "", position))
        found.in_doubt.intersection_update(found.positions)
        return found

    def _options_in(self, word: str) -> Iterator[tuple[str, OptionSpec | None, str | None]]:
        """Yields each option of a word such as `-Uqr`, with the value that the word itself holds for it."""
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
