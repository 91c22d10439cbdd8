"""These checks find single lines that an installer rejects, or that do not do what they say."""

from __future__ import annotations

import re
from typing import Iterator

from unstated.facts.manifests.entries import COPIED, DOCKER, INDEX_OPTIONS, PIP, PIPFILE, POETRY, Entry
from unstated.facts.manifests.requirements import pip_entry, split_options
from unstated.model.findings import ERROR, NOTE, WARNING, Code, Finding, fix
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes import edits

INVALID_LINE = Code(
    "U110",
    "invalid-line",
    """The installer rejects this line, and with it the whole file. pip 24.1 stopped taking loose versions such as
    `==13.7.` and `>=1.2.*`; conda's `name=1.2` was never pip's; pip's extras and markers were never conda's. Where
    there is only one thing that the line can mean, the fix is safe.""",
)
IGNORED_OPTION = Code(
    "U111",
    "ignored-option",
    """pip heeds `-f`, `-i` and `--extra-index-url` only on a line of their own. After a requirement they are dropped
    in silence, and the package is looked for, or built, without them. The fix moves them to their own line. It is
    unsafe for `-i`, which then replaces the index for the whole file.""",
)
DEAD_LOCATION = Code(
    "U112",
    "dead-location",
    """`pip freeze` in a conda environment writes the folder where each package was built (`name @
    file:///home/conda/...`), which exists on no other machine. The fix, which is unsafe since the version is lost,
    leaves the bare name. GitHub has also shut off `git://`; changing that to `https://` is safe.""",
)
MISSING_HASH = Code(
    "U113",
    "missing-hash",
    """One `--hash` puts pip into hash mode, where every requirement must have one.""",
)
UNQUOTED_RANGE = Code(
    "U114",
    "unquoted-range",
    """To a shell, `<` and `>` are redirections. `pip install numpy<2` fails, since there is no file `2`. `pip install
    numpy>=2` installs any numpy and writes pip's output to a file `=2`, which is a note. The fix, which is safe, adds
    quotes.""",
)


def check(context: LintContext) -> Iterator[Finding]:
    """Yield findings for invalid lines, ignored options, dead locations and missing hashes."""
    manifest = context.manifest
    for entry in [*manifest.conda, *manifest.pip]:
        if entry.redirects and not entry.fault:
            yield UNQUOTED_RANGE.at(
                entry.place,
                f"the shell takes the {entry.redirects} in {entry.text} for a redirection",
                ERROR if entry.redirects == "<" else NOTE,
                advice="put it in quotes",
                fix=fix(edits.replace(entry, entry.text), safe=True),
            )
        if entry.fault:
            yield _invalid(entry, context)
        elif entry.installer == PIP:
            yield from _ignored_options(entry)
            yield from _dead_location(entry, context)
    hashing = {e.step for e in manifest.pip for option in e.options if option.name in ("--hash", "--require-hashes")}
    for entry in (entry for entry in context.pip_entries if entry.step in hashing - {COPIED}):
        if all(option.name != "--hash" for option in entry.options) and "#sha256=" not in entry.location:
            error = "Hashes are required in --require-hashes mode"
            yield MISSING_HASH.at(entry.place, f"{entry.name} has no hash, and others have", error=error)
    yield from _unlisted_in_hash_mode(hashing - {COPIED}, context)


def _unlisted_in_hash_mode(steps: set[int], context: LintContext) -> Iterator[Finding]:
    """Yield a finding for each package that a command with hashes needs and does not list.

    A lock's own tool does not mind, and another Python than a guessed one may not need the package.
    """
    manifest = context.manifest
    if manifest.is_lock or manifest.has_unseen:
        return
    for key, pin in context.expected.pins.items():
        is_pips = pin.entry.installer == PIP and pin.entry.step in steps and pin.entry.hashes
        if is_pips and pin.parent and key not in context.listed and context.is_resolved(key):
            may_be_there = key in ("pip", *context.book.assumptions.seeded_with(context.python))
            yield MISSING_HASH.at(
                pin.entry.place,
                f"{context.shown(pin.parent)} needs {pin.package}, which the file does not list with a hash",
                ERROR if context.is_python_named and not may_be_there else NOTE,
                error="In --require-hashes mode, all requirements must have their versions pinned with ==",
                advice=f"compile the file again for Python {context.python} on {context.platform}",
            )


def _invalid(entry: Entry, context: LintContext) -> Finding:
    if entry.installer == DOCKER:
        return INVALID_LINE.at(entry.place, entry.fault, error="unknown instruction")
    if entry.installer != PIP:
        return INVALID_LINE.at(entry.place, f"conda can't install `{entry.text}`: {entry.fault}")
    if not entry.name and not entry.location and entry.text.startswith("-"):  # an option, or a file that is not there
        return INVALID_LINE.at(entry.place, f"pip rejects `{entry.text}`: {entry.fault}")
    loose = re.sub(r"([<>]=?[\d.]+?)\.?\*", r"\1", re.sub(r"(\d)\.(?=\s*(,|;|$))", r"\1", entry.text))
    loose = re.sub(r"(\d)(?=[<>])", r"\1,", loose)
    guesses = [loose, re.sub(r"^([\w.\[\]-]+)\s*=\s*([\d][\w.*+]*)(=\S+)?$", r"\1==\2", entry.text)]
    meant = next((text for text in guesses if not pip_entry(text, entry.place, entry.layout).fault), None)
    is_older = not context.pip_may_be(">=24.1") or entry.layout in (POETRY, PIPFILE)  # or not pip at all
    old_pip = meant == loose and is_older
    return INVALID_LINE.at(
        entry.place,
        f"{'pip 24.1 and later reject' if meant == loose else 'pip rejects'} `{entry.text}`",
        NOTE if old_pip else ERROR,
        error=f"Invalid requirement: {entry.fault}",
        advice=f"write `{meant}`" if meant else "",
        fix=fix(edits.replace(entry, meant), safe=meant == loose) if meant else None,
    )


def _ignored_options(entry: Entry) -> Iterator[Finding]:
    ignored = [option for option in entry.options if option.name in INDEX_OPTIONS]
    requirement, options = split_options(entry.text)
    if requirement and ignored:
        move = None
        if len(ignored) == len(entry.options):
            is_safe = all(option.name not in ("--index-url", "--no-index") for option in ignored)
            move = fix(edits.replace(entry, requirement), edits.add_after(entry, options), safe=is_safe)
        yield IGNORED_OPTION.at(
            entry.place,
            f"pip ignores {ignored[0].name} after a requirement",
            WARNING,
            advice="put the option on its own line",
            fix=move,
        )


def _dead_location(entry: Entry, context: LintContext) -> Iterator[Finding]:
    if re.search(r"git://github\.com|git\+git@", entry.location):
        text = re.sub(
            r"git\+git@([\w.-]+):",
            r"git+ssh://git@\1/",
            re.sub(r"(git\+)?git://github", "git+https://github", entry.text),
        )
        message = "GitHub no longer serves git://" if "git://" in entry.location else "pip no longer takes git+git@"
        yield DEAD_LOCATION.at(
            entry.place, message, advice=f"write `{text}`", fix=fix(edits.replace(entry, text), safe=True)
        )
    elif entry.name and context.book.assumptions.is_build_folder(entry.location):
        yield DEAD_LOCATION.at(
            entry.place,
            f"this is the folder where {entry.name} was built for conda, which no other machine has",
            error="OSError: [Errno 2] No such file or directory",
            advice="name a version; `pip list --format=freeze` writes them",
            fix=fix(edits.replace(entry, entry.name + entry.versions), safe=False),
        )
