"""This module hooks one `pip install`: its resolver, the builds that are put off, and the hand-off at the end."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, Callable, Sequence

from pip._internal.exceptions import InstallationError, PipError

from unstated.base.console import Console, stop_if_warned, without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.storage import stamp_of
from unstated.checks.change import DRY_RUN_NOTE, Change, is_worth_a_look
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import subdir_of
from unstated.facts.machine.installed import facts_of, on_another_platform
from unstated.model.facts import Facts, Package
from unstated.model.specs import canonical
from unstated.pip_hook.handoff import Handoff, before_install, is_new_request
from unstated.pip_hook.seams.building import Deferrals, journal_entry
from unstated.pip_hook.seams.check import patched
from unstated.pip_hook.seams.finding import Finder
from unstated.pip_hook.seams.options import passed_on
from unstated.pip_hook.seams.recovering import scheme_of
from unstated.pip_hook.seams.resolving import Resolving, obstacles_to
from unstated.pip_hook.seams.transcript import Transcript
from unstated.planner import wording
from unstated.planner.plan import Plan, has_steps
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Unresolvable
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.pip_hook.finisher import Finisher


def _wheels_in(requirement_set: Any) -> list[str] | None:
    """Identify each wheel of an install by its name and contents. Return None if any package is built from source."""
    links = [requirement.link for requirement in requirement_set.requirements.values()]
    if not all(link and link.is_wheel for link in links):
        return None
    return [f"{link.filename} {_contents_of(link)}" for link in links]


def _contents_of(link: Any) -> object:
    """Return a value that tells apart files of one name: the hash, else the stamp on disk, else the address."""
    if link.hash:
        return link.hash
    return stamp_of(link.file_path)[:2] if link.is_file else link.url_without_fragment


def _downloaded(requirements: Any, resolved: Resolved) -> dict[Package, str]:
    wheels = (each for each in requirements if each.is_wheel and each.local_file_path)
    return {resolved.packages[canonical(each.name)]: each.local_file_path for each in wheels}


class HookedInstall:
    """This class patches the resolver, the builds and the install of one pip command. Call `finish` if pip succeeds."""

    def __init__(
        self,
        command: Any,
        module: Any,
        options: Any,
        book: Rulebook,
        console: Console,
        patches: ExitStack,
        cleanup: ExitStack,
    ) -> None:
        """Patch pip. `patches` is closed when pip has installed, and `cleanup` only after `finish`."""
        self._cleanup = cleanup
        self._options = options
        self._book = book
        self._console = console
        self._patches = patches
        self._finisher: Finisher | None = None
        self._handoff: Handoff | None = None
        self._wheels: list[Any] = []  # pip's requirements, if all of them are wheels
        self._replaces = False
        self._deferred: list[Any] = []
        self._warned: list[str] = []  # the rules that hash mode keeps us from applying
        self._check_wheels: Callable[[], None] = lambda: None
        self._journal_entries: dict[str, dict[str, Any]] = {}  # the journal's entry for each deferred build
        self._take_over: Callable[[Any, str], bool] = lambda requirement, output: False
        make_resolver = command.make_resolver

        def make_hooked_resolver(*args: Any, **kwargs: Any) -> Any:
            resolver = make_resolver(*args, **kwargs)
            if hasattr(resolver, "factory"):
                plain = resolver.resolve
                resolver.resolve = lambda roots, *a, **k: self._resolve(resolver, roots, lambda r: plain(r, *a, **k))
            else:
                console.warn("the legacy resolver runs without our rules. Afterwards: unstated fix")
            return resolver

        command.make_resolver = make_hooked_resolver
        self._transcript = Transcript(patches)
        patches.enter_context(patched(module, "build", self._with_second_chances(module.build)))
        for name in ("build", "install_given_reqs"):
            patches.enter_context(patched(module, name, self._without_deferred(getattr(module, name))))

    def start_ahead(self, arguments: Sequence[str]) -> None:
        """Start the finishing process now, if the request is one that is likely to need it."""
        options = self._options
        request = [*arguments, *options.requirements]
        if not (options.dry_run or options.ignore_dependencies) and is_new_request(request, self._book):
            self._load_finisher().start()

    def _with_second_chances(self, build: Any) -> Any:
        """Wrap pip's `build`, so that a build that fails for a known reason is retried by the executor with a cure."""

        def call(requirements: Any, *args: Any, **kwargs: Any) -> Any:
            self._guarded(self._check_wheels)  # all is downloaded by now, and pip has yet to forbid imports
            self._guarded(self._read_ahead)
            built, failed = build(requirements, *args, **kwargs)
            return built, [r for r in failed if not self._take_over(r, self._transcript.of_wheel(r))]

        return call

    def _guarded(self, check: Callable[[], None]) -> None:
        """Run a check, and turn its refusal into pip's own error. A fault of our code is only a warning."""
        try:
            check()
        except UnstatedError as error:
            raise InstallationError(without_secrets(f"unstated: {error}")) from None
        except Exception as error:
            self._console.fault("did not look into the wheels", error)

    def _without_deferred(self, function: Any) -> Any:
        """Wrap one of pip's functions, so that it does not see the requirements whose builds are put off."""

        def call(requirements: Any, *args: Any, **kwargs: Any) -> Any:
            return function([r for r in requirements if not any(r is d for d in self._deferred)], *args, **kwargs)

        return call

    def _resolve(self, resolver: Any, roots: Any, plain: Any) -> Any:
        """Resolve with the rules, or as plain pip would if our own code fails."""
        with ExitStack() as patches:
            try:
                return self._resolve_with_rules(resolver, roots, plain, patches)
            except UnstatedError as error:
                raise InstallationError(without_secrets(f"unstated: {error}")) from None
            except (PipError, OSError):
                self._tell_of_obstacles(roots, resolver.factory._finder)
                raise
            except Exception as error:
                self._console.fault("pip runs without its rules", error)
        self._deferred = []
        self._handoff = None
        self._take_over = lambda requirement, output: False
        getattr(resolver.factory, "_link_candidate_cache", {}).clear()  # some may hold our stand-in metadata
        return plain(roots)

    def _tell_of_obstacles(self, roots: Any, finder: Any) -> None:
        """Tell the user what to install instead, for each requested name that is known not to be installable."""
        try:
            facts = self._facts(Environment.current(scheme_of(self._options)))
            self._console.tell(obstacles_to(roots, finder, facts, self._book))
        except Exception as error:  # pip's own error must still reach the user
            self._console.fault("did not look for known causes", error)

    def _resolve_with_rules(self, resolver: Any, roots: Any, plain: Any, patches: ExitStack) -> Any:
        """Resolve with the rules, tell the user what they have changed, and prepare the work after the install."""
        options = self._options
        factory = resolver.factory
        book = self._book
        runs_here = not (options.python_version or options.platforms or options.root_path)
        environment = Environment.current(scheme_of(options))
        book.enter(environment.state)
        resolution = Resolution(self._facts(environment), book)
        finder = Finder(factory._finder, resolution, book, self._console)
        patches.enter_context(patched(factory, "_finder", finder))
        deferrals = Deferrals(resolution, book, self._console, self._transcript, factory, patches, self._patches)
        deferrals.enabled = runs_here
        hashed = bool(factory.preparer.require_hashes)
        resolved = self._solve(resolution, Resolving(resolution, resolver, roots, plain), finder, hashed)
        plan = resolution.plan(resolved)
        account = list(resolution.account(resolved))
        if not options.ignore_dependencies:
            self._console.tell([*account, *map(wording.note, finder.origins(resolved.result.requirements.values()))])
            if runs_here and plan.actions:
                from unstated.pip_hook.review import refuse_missing_needs

                refuse_missing_needs(plan, resolved.arriving, environment, book)
        stop_if_warned(book.settings.strict, "nothing was changed")
        self._deferred = deferrals.in_order(resolver, resolved.result)

        def note_deferred(requirement: Any) -> None:
            name = canonical(requirement.name)
            self._journal_entries[name] = journal_entry(requirement, resolved.packages[name].version, options, hashed)
            if name in deferrals.failures:
                self._journal_entries[name]["failure"] = deferrals.failures[name]

        def take_over(requirement: Any, output: str) -> bool:
            taken = runs_here and deferrals.takes_over(canonical(requirement.name), requirement.link, output)
            if taken:
                self._deferred.append(requirement)
                note_deferred(requirement)
            return taken

        self._take_over = take_over
        for requirement in self._deferred:
            note_deferred(requirement)
        if runs_here and not options.dry_run:
            changed = resolved.arriving | resolution.roots.keys()
            change = self._change(resolution, resolved, hashed, ":all:" in finder.format_control.only_binary)
            excused = sorted({*self._warned, *(rule_id for rule_id, _ in resolution.excused)})
            settings = passed_on(options, finder)
            no_deps = options.ignore_dependencies
            handoff = Handoff(
                environment, changed, self._console.quiet, self._journal_entries, settings, no_deps, change, excused
            )
            self._hand_over(handoff, plan, resolved, resolution.before)
            has_passed_before = not self._handoff and is_worth_a_look(environment, book, change)
            if not (no_deps or options.target_dir or has_passed_before):
                from unstated.pip_hook.overwrites import refuse_overwrites

                wheels = resolved.result.requirements.values()
                self._check_wheels = lambda: refuse_overwrites(_downloaded(wheels, resolved), environment, book)
        elif options.dry_run and resolved.arriving and book.settings.infer and not options.ignore_dependencies:
            self._console.say(DRY_RUN_NOTE)
        elif not options.dry_run:
            self._warn_of_work_left(plan)
        return resolved.result

    def _hand_over(self, handoff: Handoff, plan: Plan, resolved: Resolved, before: Facts) -> None:
        """Prepare the finishing process, if work will be left. A source build may yet change what it is told."""
        files = _wheels_in(resolved.result)
        self._handoff = before_install(handoff, plan, files, self._book)
        if self._handoff:
            self._load_finisher()
        self._wheels = [*resolved.result.requirements.values()] if files else []
        self._replaces = not resolved.arriving.isdisjoint(before.packages)

    def _load_finisher(self) -> Finisher:
        """Return the finisher, which an install that has passed before does not even import."""
        from unstated.pip_hook.finisher import Finisher

        self._finisher = self._finisher or self._cleanup.enter_context(closing(Finisher()))
        return self._finisher

    def _read_ahead(self) -> None:
        if self._finisher:
            paths = [each.local_file_path for each in self._wheels if each.local_file_path]
            self._finisher.read_ahead(self._handoff, paths, replaces=self._replaces)

    def _warn_of_work_left(self, plan: Plan) -> None:
        """Warn if an install for another machine leaves steps or shims to be done there."""
        from unstated.planner.actions import RunStep, WriteShim

        if plan.has(RunStep, WriteShim):
            self._console.warn("some packages need more than their files; run `unstated fix` where they will be used")

    def _change(self, resolution: Resolution, resolved: Resolved, hashed: bool, only_binary: bool) -> Change:
        """Return what the install changes, for the checks that follow it."""
        options = self._options
        arrived = resolved.arriving
        if options.ignore_dependencies:
            return Change()
        named = {*resolution.roots, *(name for name in arrived if resolved.packages[name].requested)}
        uploads = (
            (each.name, getattr(each.link, "upload_time", None)) for each in resolved.result.requirements.values()
        )
        return Change(
            sorted(named),
            sorted(arrived),
            sorted(arrived & resolution.before.packages.keys()),
            pins=[pin.spec.name + pin.spec.versions for pin in resolution.pins],
            may_fix=not (hashed or options.target_dir or options.prefix_path),
            may_import=not (hashed or only_binary),
            dates={canonical(name): date.isoformat() for name, date in uploads if date},
        )

    def _facts(self, environment: Environment) -> Facts:
        """Return the environment's facts, for the Python and the platform that pip's options name."""
        options = self._options
        facts = facts_of(environment, self._book)
        facts = facts._replace(side_prefix=facts.side_prefix and not options.no_index)
        if options.python_version:
            facts = facts._replace(python=".".join(map(str, [*options.python_version, 0][:3])))
        platform = subdir_of(options.platforms[0]) if options.platforms else None
        if platform and platform != facts.platform:
            facts = on_another_platform(facts, platform, self._book)
        return facts

    def _solve(self, resolution: Resolution, resolving: Resolving, finder: Finder, hashed: bool) -> Resolved:
        """Return pip's solution under the rules. In hash mode and under --no-deps, nothing is added to it."""
        if self._options.ignore_dependencies or hashed:
            from unstated.pip_hook.seams.hashes import lines_to_add

            resolution.cuda_choices.is_enabled = False
            resolved = resolving.as_asked()
            broken = [] if self._options.ignore_dependencies else resolution.broken(resolved)
            broken = [action for action in broken if not action.match.rule.soft]
            if any(has_steps(action.match.package, self._book) for action in broken):
                raise UnstatedError(f"nothing was changed: {lines_to_add(broken, finder, self._book)}")
            if broken:
                self._console.warn(lines_to_add(broken, finder, self._book))
                self._warned = [action.match.rule.id for action in broken]
            return resolved
        try:
            return resolution.solve(resolving.with_rules)
        except Unresolvable as failure:
            if not failure.actions and resolving.pips_error:
                raise resolving.pips_error() from None
            detail = "\n".join(resolving.causes)
            raise UnstatedError(wording.conflict(failure.actions, resolution.pins, self._book, detail)) from None

    def has_work_left(self) -> bool:
        """Return whether `finish` will start a process. That is known once pip has resolved."""
        return self._handoff is not None

    def finish(self) -> int:
        """Hand the finished install to the executor and the checks, and return the exit status for pip."""
        return self._finisher.finish(self._handoff) if self._finisher and self._handoff else 0
