"""Plan the conversion of one plugin: its name, its files and the notes on them."""

import copy
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from .._errors import AgentPluginError
from .._format.faults import schema_url
from .._read.loader import LoadedPlugin, load
from ..documents import DocumentError
from ._draft.client_features import report_skill_losses
from ._draft.draft import SPLOX, Draft
from ._draft.variables import UserValues
from ._files.names import is_below, slug
from ._files.tree import Tree
from ._find.dialects import BARE, DRAFT, DRAFT_SCHEMAS, NATIVE, Declaration, Dialect, read_object
from ._find.search import Candidate
from ._parts import leftovers
from ._parts.agents import convert_agents
from ._parts.commands import convert_commands
from ._parts.hooks import convert_hooks
from ._parts.links import keep_needed_files, relink
from ._parts.manifest import merge_manifests
from ._parts.servers import convert_servers
from ._parts.skills import convert_skills
from ._parts.stray_skills import copy_stray_skills
from ._report import Note


@dataclass
class Identity:
    """A candidate with its manifests read. `names` holds all its names, the preferred one first."""

    candidate: Candidate
    declarations: list[Declaration]
    names: list[str]
    unreadable: list[Note] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(filter(None, (slug(name, dots=True) for name in self.names)), "plugin")

    @property
    def dialects(self) -> list[Dialect]:
        return list(dict.fromkeys(declaration.dialect for declaration in self.declarations)) or [BARE]


def identify(candidate: Candidate, folder_name: str) -> Identity:
    """Read a plugin's manifests. A broken one is only noted, if another can be read."""
    manifests: list[Declaration] = []
    errors: dict[str, DocumentError] = {}
    for path, dialect in candidate.manifests:
        try:
            data = read_object(candidate.root / path, candidate.boundary)
        except DocumentError as error:
            errors[path] = error
            continue
        schema = str(data.get("$schema"))
        if path != "plugin.json" or not schema.startswith("https://agent-plugins.org/"):
            manifests.append(Declaration(path, dialect, data))
        elif schema == schema_url("plugin"):
            manifests.insert(0, Declaration(path, NATIVE, data))
        elif schema == f"{DRAFT_SCHEMAS}plugin.schema.json":
            manifests.insert(0, Declaration(path, DRAFT, data))
        else:
            message = f"the plugin is for another version of Agent Plugins ({schema})"
            raise DocumentError(candidate.root / path, None, message, "Only 1.0.0 and 1.1.0 are supported.")
    if errors and not manifests:
        raise next(iter(errors.values()))
    declarations = [*candidate.entries, *manifests] if candidate.is_subset else [*manifests, *candidate.entries]
    named = candidate.entries if candidate.is_subset else declarations
    names = [name for declaration in named if isinstance(name := declaration.data.get("name"), str) and name]
    notes = [Note(path, f"manifest not converted: {error.message}") for path, error in errors.items()]
    return Identity(candidate, declarations, names if any(map(slug, names)) else [*names, folder_name], notes)


def draft_plugin(identity: Identity, name: str, source: Tree, given: UserValues, *, keep_personal: bool) -> Draft:
    candidate = identity.candidate
    declarations = copy.deepcopy(identity.declarations)
    draft = Draft(source, candidate.boundary, declarations, identity.dialects[0], name, candidate.is_subset, given)
    draft.left_behind += identity.unreadable
    draft.left_behind += [
        note for note in source.refused if not any(is_below(note.path, root) for root in candidate.nested)
    ]
    if plugin := _valid_plugin(identity, name):
        if not keep_personal:
            leftovers.drop_personal_files(draft)
        leftovers.report_foreign_components(draft)
        for skill in plugin.skills.values():
            report_skill_losses(draft, f"skills/{skill.path.name}/SKILL.md", skill.fields, skill.body)
    else:
        if identity.names[0] != name:
            reason = "another plugin of the source has" if name != identity.name else "the standard does not allow"
            draft.repaired(".", f"named the plugin {name!r}, since {reason} the name {identity.names[0]!r}")
        _convert(draft, candidate)
    leftovers.report_inert_files(draft)
    return draft


def _valid_plugin(identity: Identity, name: str) -> LoadedPlugin | None:
    if identity.dialects[0] != NATIVE:
        return None
    try:
        plugin = load(identity.candidate.root)
    except AgentPluginError:
        return None
    return plugin if plugin.name == name and all(finding.severity != "error" for finding in plugin.findings) else None


def _convert(draft: Draft, candidate: Candidate) -> None:
    manifest = merge_manifests(draft)
    leftovers.drop_declarations(draft)
    convert_skills(draft)
    if not candidate.is_one_skill:
        convert_commands(draft)
        copy_stray_skills(draft, candidate.nested)
        servers_of_agents = convert_agents(draft)
        convert_servers(draft, servers_of_agents)
        convert_hooks(draft)
        leftovers.set_rules_aside(draft)
    leftovers.drop_nested_plugins(draft, candidate.nested)
    relink(draft)
    leftovers.drop_unused(draft)
    keep_needed_files(draft)
    leftovers.drop_personal_files(draft)
    if candidate.is_one_skill or not draft.declarations:
        leftovers.drop_ignored_files(draft)
    reasons = "".join(f"; {note}" for note in draft.left_behind[:3])
    if candidate.is_one_skill and not any(fnmatchcase(path, "skills/*/SKILL.md") for path in draft.files):
        raise AgentPluginError(f"the skill cannot be converted{reasons}")
    if not draft.declarations and not any(
        path.startswith(("skills/", f"{SPLOX}/", "mcp.json")) for path in draft.files
    ):
        raise AgentPluginError(f"there is no manifest, and nothing that could be converted{reasons}")
    draft.add_json("plugin.json", manifest | ({"extensions": draft.extensions} if draft.extensions else {}))
