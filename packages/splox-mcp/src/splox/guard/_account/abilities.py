"""Describe what a plugin can do, in the one wording that every command and page shows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agent_plugins import AgentPluginError, LoadedPlugin

from .._access.plugin import Standing
from .._base.errors import Reason
from .._base.strict import is_strict
from .._lock.verify import SealCheck, verify_quickly
from .._permissions.components import KINDS, SHELL_HOOK_EVENTS, Component, Kind, read_components
from .._permissions.model import Permissions
from .._policy.settings import SETTINGS

_SHOWN = 8
_MAX_ITEM = 300
_SHOWN_FIELDS = ("kind", "name", "scope", "detail")

_IN_PROCESS = "with all of your rights and no sandbox"
_PYTHON_HOOKS = f"can read and change the whole conversation, {_IN_PROCESS}"
# For each kind: its noun, what the plugin does with it, and what that sees and may reach.
_WORDS: dict[Kind, tuple[str, str, str]] = {
    "local_server": ("local server", "run local servers", "They see the calls to their tools."),
    "remote_server": (
        "remote server",
        "use remote servers",
        "They get the calls to their tools, and Splox cannot limit what they do with them.",
    ),
    "skill": ("skill", "give skills to the agent", "Their text steers the agent, which acts with its own tools."),
    "script": (
        "script",
        "have the agent run scripts",
        "They run in its sandbox without a prompt, also in the clients that you export it to. So can code that the "
        "agent writes, but without the plugin's secrets.",
    ),
    "shell_hook": (
        "shell hook",
        "run shell hooks",
        "They start by themselves, can read the whole conversation, and can end a turn.",
    ),
    "python_hook": (
        "Python hook",
        "run Python hooks",
        f"They run only if you trust it (`splox guard trust`). Then they {_PYTHON_HOOKS}.",
    ),
    "program": (
        "program",
        "offer programs",
        f"They run when you start them. If you trust it (`splox guard trust`), that is {_IN_PROCESS}.",
    ),
    "capability": ("capability file", "define capabilities", f"They run {_IN_PROCESS}."),
    "agent": ("agent", "offer agents", "They use your models."),
}
_CALLERS_SCRIPTS = (
    "It declares no permissions, so they run like any other command: in Splox within the limits of the agent's "
    "shell, and in another client with whatever that client allows."
)
_WHEN_TRUSTED: dict[Kind, str] = {
    "python_hook": f"They are trusted: they {_PYTHON_HOOKS}.",
    "program": f"They are trusted: when you start or import one, it runs {_IN_PROCESS}.",
}


@dataclass(frozen=True)
class Section:
    """One thing that a plugin can do. `title` follows "It asks to" or "It may"."""

    title: str
    note: str = ""
    items: tuple[str, ...] = ()
    warning: bool = False
    """It reaches past the plugin's sandbox and its own tools."""


@dataclass(frozen=True)
class Abilities:
    """The parts of a plugin that run, what they may reach and, once it is installed, whether it is intact."""

    components: tuple[Component, ...] = ()
    permissions: Permissions | None = field(default_factory=Permissions)
    """None for the owner's package that declares none, and is therefore not confined."""
    unconfined: bool = False
    """It may run without a sandbox on a machine that has none."""
    python_trusted: bool = False
    own: bool = False
    status: str = ""
    """Either "installed" or, in a few words, what is wrong: "key revoked", "needs sync", "fails its seal", etc."""
    signature: str = ""
    """As `Standing.signature` has it; but "revoked" if its key is, and "unchecked" while it fails its seal."""
    publisher_key: str = ""
    problem: str = ""
    """Why it does not run, and what to do."""
    on_this_machine: bool = True
    """Also say where this machine's sandbox falls short. A registry cannot know that of its visitor's."""

    def has(self, *kinds: Kind) -> bool:
        return any(each.kind in kinds for each in self.components)

    def counts(self) -> dict[str, int]:
        return dict(Counter(each.kind for each in self.components))

    def sections(self, *, full: bool = False) -> list[Section]:
        """Unless `full`, a long list of parts is cut short. Grants, and each event that has a hook, always show."""
        sections = [*(self._section(kind, full) for kind in KINDS if self.has(kind)), *self._reach()]
        if sections or self.problem:  # with a problem, its files may be missing
            return sections
        return [Section("do nothing", "It has no servers, skills, hooks, programs or agents.")]

    def lines(self, *, full: bool = False) -> list[str]:
        """The sections as plain text, indented to follow a heading."""
        return [
            line
            for each in self.sections(full=full)
            for line in (f"  {each.title}. {each.note}".rstrip(), *(f"    {item}" for item in each.items))
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "components": [{key: getattr(each, key) for key in _SHOWN_FIELDS} for each in self.components],
            "sections": [asdict(each) | {"items": list(each.items)} for each in self.sections(full=True)],
        }

    def _section(self, kind: Kind, full: bool) -> Section:
        _, title, note = _WORDS[kind]
        parts = [each for each in self.components if each.kind == kind]
        is_trusted = self.python_trusted and kind in _WHEN_TRUSTED
        if kind == "program" and self.own and self.permissions is not None:
            note = f"When you start one, it runs in the sandbox; when you import one, {_IN_PROCESS}."
        elif kind == "script" and self.permissions is None:
            note = _CALLERS_SCRIPTS
        elif is_trusted:
            note = _WHEN_TRUSTED[kind]
        elif kind == "agent" and not self.own:
            note += " Their tools are this plugin's, and their shell stays within its grants."
        elif kind == "shell_hook" and any(each.name == "PreToolUse" for each in parts):
            asked = "You are not asked" if self.python_trusted else "You are asked"
            note += f" {asked} when one rewrites a call to a tool that is not this plugin's."
        warning = is_trusted or kind in ("shell_hook", "python_hook", "capability")
        warning = warning or (kind == "script" and self.permissions is None)
        return Section(title, note, _items(parts, full), warning)

    def _reach(self) -> Iterator[Section]:
        from .shortfall import shortfall

        confinable: list[Kind] = ["local_server", "shell_hook"]
        if not self.python_trusted or (self.own and self.permissions is not None):
            confinable.append("program")
        if not self.own:
            confinable.append("agent")
        if self.permissions is None:
            if self.has(*confinable):
                note = "It is your own and declares no permissions, so it has all of your rights."
                yield Section("run without a sandbox", note, warning=True)
            return
        confinable.insert(1, "script")
        if self.has(*confinable):
            kinds = filter(self.has, confinable)
            subjects = _joined(["agents' tools" if kind == "agent" else f"{_WORDS[kind][0]}s" for kind in kinds])
            note = f"There its {subjects} read its own folder and the system's programs, and write its own data."
            if not self.permissions:
                note += " They have no network, no secrets and none of your files."
            yield Section("work in a sandbox", note)
            if self.on_this_machine and (lack := shortfall(self.permissions, unconfined=self.unconfined)):
                yield Section(*lack, warning=True)
        if self.permissions:
            yield Section("use these grants", items=tuple(self.permissions.describe()))
        if self.unconfined:
            note = "On a machine that cannot confine it, it has all of your rights."
            yield Section("run without a sandbox", note, warning=True)


def read_abilities(plugin: LoadedPlugin, permissions: Permissions) -> Abilities:
    """Return what a plugin that is not installed could do with these permissions."""
    return Abilities(read_components(plugin), permissions)


def abilities_of(plugin: Standing, files: SealCheck | None = None) -> Abilities:
    """Return what a package of the tree can do here. `files` is the result of hashing it, if the caller has one."""
    name, entry = plugin.package.name, plugin.entry
    try:
        components, fault = read_components(plugin.package.plugin, own=not plugin.installed), ""
        permissions = plugin.permissions
    except AgentPluginError as error:
        components, fault, permissions = (), str(error), entry.permissions if entry else Permissions()
    is_unseen = plugin.machine.is_relayed and plugin.unaccepted  # an agent's shell hides what was accepted
    obstacle = None if is_unseen and plugin.obstacle and plugin.obstacle[1] == Reason.CONSENT else plugin.obstacle
    problem = obstacle[0] if obstacle else fault
    abilities = Abilities(components, permissions, plugin.consent.unconfined, problem=problem)
    if not plugin.installed:
        # The owner may have written a secret into a command, and this is sent to the platform.
        components = tuple(replace(each, detail="") for each in components)
        return replace(abilities, components=components, python_trusted=True, own=True)

    files = files or verify_quickly(plugin.machine, [name])[0]
    if not files.passes(strict=is_strict(plugin.machine)):
        problem = str(files)
    signature = "unchecked" if files.status in ("mismatch", "missing") else plugin.signature
    states = {
        "key revoked": plugin.revocation,
        "needs sync": files.absent,
        "fails its seal": files.status == "mismatch",
        "not in the lock": files.status == "missing",
        "denied by the policy": obstacle and obstacle[1] in SETTINGS,
        "awaits consent": obstacle,
        "cannot be read": fault,
    }
    return replace(
        abilities,
        python_trusted=entry is not None and plugin.consent.python == entry.digest != "",
        status=next((state for state, applies in states.items() if applies), "installed"),
        signature="revoked" if plugin.revocation else signature,
        publisher_key=entry.publisher_key if entry else "",
        problem=problem,
    )


def describe_counts(counts: Mapping[str, int]) -> str:
    """`Abilities.counts` in one line, for a list of plugins: "1 local server, 2 shell hooks"."""
    return ", ".join(f"{n:,} {_WORDS[kind][0]}{'s' * (n != 1)}" for kind in KINDS if (n := counts.get(kind)))


def describe_component(component: Component) -> str:
    """One part by itself, as in "the shell hook Stop (sees each answer; ...): ./check.sh"."""
    return f"the {_WORDS[component.kind][0]} {_item(component)}"


def _items(parts: Sequence[Component], full: bool) -> tuple[str, ...]:
    events = {each.name: each for each in reversed(parts) if each.kind == "shell_hook"}
    shown = [each for index, each in enumerate(parts) if full or index < _SHOWN or events.get(each.name) is each]
    more = [f"and {len(parts) - len(shown):,} more"] if len(shown) < len(parts) else []
    if parts[0].kind in ("skill", "agent", "program"):
        return (", ".join([*map(_item, shown), *more]),)
    return (*map(_item, shown), *more)


def _item(part: Component) -> str:
    text = part.name
    if part.kind == "shell_hook":  # our words come first, so that no text of the plugin's can push them out of sight
        text += f" ({SHELL_HOOK_EVENTS[part.name]})" + (f" for {part.scope}" if part.scope else "")
    text += f": {part.detail}" if part.detail else ""
    return text if len(text) <= _MAX_ITEM else f"{text[: _MAX_ITEM - 1]}…"


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
