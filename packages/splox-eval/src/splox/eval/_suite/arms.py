"""Set each case up: the machine that each arm sees, its mocks, and which graders count."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splox import guard
from splox.agents import list_agents
from splox.agents.tool_names import names_of
from splox.machine import Containment, Machine, Package, bind, current

from .._grading.graders import Ablated
from .._results.design import Arm
from .._results.plan import Options, recorded_runs
from .case import Case
from .dependencies import with_dependencies
from .hidden import eval_material
from .target import Target, mount, paths_to_hide
from .untrusted import own_tree


@dataclass(frozen=True)
class Setup:
    case: Case
    runs: int
    machines: dict[str, Machine]
    """By the name of each arm that the case runs in."""
    mocked: dict[str, str]
    """The name of the mock that answers at each address."""
    indicators: frozenset[str]
    """The graders that are reported but not scored."""


class CasePlanner:
    """Sets cases up. `private` are the folders, besides the suite, that no run may see."""

    def __init__(
        self,
        target: Target,
        versions: Mapping[str, Target],
        options: Options,
        scratch: Path,
        private: Sequence[Path],
        *,
        running: bool,
    ) -> None:
        self.warnings: dict[str, None] = {}
        self._target, self._options, self._scratch, self._running = target, options, scratch, running
        targets: dict[str | None, Target] = {None: target, **dict(versions.items())}
        self._machines = {
            version: _common_machine(
                one, [*private, *_files_of(other for other in targets.values() if other is not one)], target.rivals
            )
            for version, one in targets.items()
        }
        mounted = self._machines[None].mounted
        self._known = {path.resolve() for path in (target.root, *(package.path for package in mounted))}
        self._brought: dict[Path, Package] = {}

    def set_up(self, case: Case, arms: Sequence[Arm]) -> Setup:
        if case.context.scaffold_script and self._options.scaffold is False:
            self._warn("With --no-scaffold, the workspaces of some cases start empty.")
        brought, subject = self._plugins_of(case), self._target.subject
        having = {version: self._for_case(common, case, brought) for version, common in self._machines.items()}
        mocks = () if self._options.mocks == "off" else case.mocks
        mocked = {address: name for name in mocks for address in self._addresses(name, having[None])}
        machines = {arm.name: having[arm.against] for arm in arms if arm.variant != "without"}
        indicators: frozenset[str] = frozenset()
        if subject and (lacking := [arm for arm in arms if arm.variant == "without"]):
            # All comparisons share the arm with the plugin, so all count the same graders.
            gone = [] if all(arm.skill for arm in lacking) else [subject, *brought]
            ablated = _ablated(having[None], gone, mocked)
            indicators = frozenset(grader.name for grader in case.graders if grader.is_indicator(ablated))
            if len(indicators) == len(case.graders):
                indicators = frozenset()
                self._warn(f"No grader of {case.name} counts without the plugin, so it has one arm and no delta.")
            elif case.history and self._options.ablation is None:
                indicators = frozenset()
                self._warn(f"{case.name} goes on from a history, so it has one arm. --ablation can give it two.")
            else:
                without = {
                    skill: self._without(having[None], subject, skill, gone) for skill in {arm.skill for arm in lacking}
                }
                machines |= {arm.name: without[arm.skill] for arm in lacking}
        recorded = recorded_runs(self._options.replay, case.key) if self._options.replay else 0
        in_order = {arm.name: machines[arm.name] for arm in arms if arm.name in machines}
        return Setup(case, self._options.runs or recorded or case.settings.runs, in_order, mocked, indicators)

    def _for_case(self, common: Machine, case: Case, brought: Sequence[Package]) -> Machine:
        return common.replace(
            mounted=(*common.mounted, *brought),
            environ={**common.environ, **case.settings.env},
            hidden=(*common.hidden, *(path for package in brought for path in eval_material(package.path))),
            containment=Containment(self._options.allow_effects, case.settings.env, self._scratch / "downloads"),
        )

    def _without(self, machine: Machine, subject: Package, name: str | None, gone: Sequence[Package]) -> Machine:
        """Take away the skill `name`, or else all that is `gone`. A converted plugin lies in two places."""
        if name:
            skill = subject.plugin.skills[name].path
            refused, hidden = {f"{subject.name}/{name}"}, [skill, self._target.root / skill.relative_to(subject.path)]
        else:
            folders = {self._target.root, *self._brought, *(package.path for package in gone)}
            refused = {package.name for package in gone}
            hidden = [path for one in folders for path in paths_to_hide(one)]
        return machine.replace(refused=frozenset(refused), hidden=(*machine.hidden, *hidden))

    def _plugins_of(self, case: Case) -> list[Package]:
        named = [(case.folder / name).resolve() for name in case.settings.plugins]
        folders = [folder for folder in named if folder not in self._known]
        for folder in set(folders) - self._brought.keys():
            package, machine = mount(folder, self._scratch), own_tree(self._target.machine, self._scratch)
            self._brought[folder] = with_dependencies(package, machine) if self._running else package
        return [self._brought[folder] for folder in folders]

    def _addresses(self, mock: str, machine: Machine) -> list[str]:
        declared = [
            f"{package.name}/{server}"
            for package in machine.mounted
            for server in package.plugin.servers
            if mock in (server, f"plugin_{package.name}_{server}")
        ]
        if not declared:
            self._warn(f"No plugin declares a server {mock!r}, so its mock is a server of its own, in every arm.")
        return declared or [f"system:{mock}"]

    def _warn(self, message: str) -> None:
        self.warnings[message] = None


def _files_of(targets: Iterable[Target]) -> Iterator[Path]:
    for target in targets:
        for place in {target.wheel or target.root, target.suite, *([target.subject.path] if target.subject else [])}:
            yield from paths_to_hide(place)


def _common_machine(target: Target, private: Iterable[Path], rivals: Sequence[Package]) -> Machine:
    """Return the machine that the arms start from: without keys, with the suite hidden and the packages read once."""
    machine, subject = target.machine, target.subject
    packages = (*machine.packages().values(), *rivals)
    guard.remember_variables(machine.environ)
    declared = json.dumps([package.settings for package in packages])
    environ = {
        name: value
        for name, value in machine.environ.items()
        if not guard.is_secret_variable(name) or (target.trusted and name.startswith("EVAL_")) or name in declared
    }
    hidden = {*paths_to_hide(target.suite), *private, *eval_material(subject.path if subject else target.root)}
    hidden.update(path for rival in rivals for path in eval_material(rival.path))
    if subject:
        if subject.path != target.root and not target.wheel:  # the run has a copy
            hidden.update(paths_to_hide(target.root))
        namesakes = (current().tree / kind / subject.name for kind in ("packages", "plugins"))
        hidden |= {copy for copy in namesakes if copy.resolve() != target.root.resolve()}
    return machine.replace(mounted=packages, environ=environ, hidden=tuple(sorted(hidden)), chat_id=None)


def _ablated(machine: Machine, gone: Sequence[Package], mocked: Iterable[str]) -> Ablated:
    def agents() -> list[str]:
        with bind(machine):
            return [file.address for file in list_agents() if file.package.name in names]

    names = {package.name for package in gone}
    patterns = [pattern for package in gone for pattern in _tool_patterns(package)]
    owners = {address.partition("/")[0] for address in mocked}
    all_mocks = bool(owners) and owners <= names
    return Ablated(lambda tool: any(fnmatchcase(tool, pattern) for pattern in patterns), agents, all_mocks)


def _tool_patterns(package: Package) -> Iterator[str]:
    own_name = f"{package.name.replace('.', '_')}__*"
    yield own_name
    for server in package.plugin.servers:
        yield from names_of(own_name, {"plugin": package.name, "server": server, "tool": "*"})
