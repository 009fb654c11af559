"""Validate a whole plugin, or a skill that is in none."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .._errors import AgentPluginError, DocumentError, Finding, ValidationError
from .._format.manifest import Manifest
from .._paths import StrPath, entries, is_junk, resolve_file, resolve_folder, walk
from .._plan.plan import shipped_files
from .._plan.settings import find_project
from .._read.components import ComponentReader
from .._read.loader import LoadedPlugin
from .._read.plugin import require_manifest
from .._read.skill import SKILL_FILE
from ..documents import read_json
from ..scripts import project_provides
from .scripts import lint_scripts
from .servers import lint_mcp
from .shipped import INCLUDE_FIX, ShippedFiles
from .skills import lint_skill


def validate(
    path: StrPath, *, files: Collection[str] | None = None, provided: Collection[str] | None = None
) -> tuple[Finding, ...]:
    """Check the plugin in the folder `path`, and return the findings by file and line. A bad plugin raises nothing.

    Args:
        files: Check only these, as POSIX paths from the root. A build passes the files that it ships.
        provided: The modules and requirements of the wheel that carries the plugin, which its scripts may import.
            By default, those of the project that ships it.
    """
    try:
        root = resolve_folder(path)
        top = entries(root)
        require_manifest(root, top)
    except DocumentError as error:
        return (error.finding,)
    manifest = Manifest(root / "plugin.json")
    try:
        findings = list(manifest._content().ignored.findings)
        secrets = manifest.extensions.get("io.splox", {}).get("secrets")
    except ValidationError as error:
        findings, secrets = list(error.findings), None
    reader = ComponentReader(root, top, None if files is None else frozenset(files))
    skills = reader.skills()
    mcp, servers = reader.servers(manifest)
    findings += reader.findings

    is_packaged, names, refusals = _would_ship(root) if files is None else (True, files, [])
    findings += refusals
    shipped = ShippedFiles(root, names)
    for name, skill in reader.skill_files.items():
        findings += lint_skill(f"skills/{name}/", skill, shipped)
    if provided is None:
        with suppress(AgentPluginError, OSError):  # reported as a plugin that cannot be packaged
            provided = project_provides(project) if (project := find_project(root)) else None
    findings += lint_scripts(LoadedPlugin(root, manifest, skills, servers, mcp, ()), shipped, provided or ())
    if "mcp.json" in (top if files is None else files):
        with suppress(DocumentError):  # the reader has reported it
            document = read_json(resolve_file(root / "mcp.json", inside=root), on_duplicate=lambda *_: None)
            findings += lint_mcp(document, servers, secrets, shipped, "error" if is_packaged else "warning")
    if is_packaged and shipped.omits("io.splox"):
        findings.append(Finding("warning", root / "io.splox", None, "its agents and hooks would not ship", INCLUDE_FIX))
    findings += _misplaced(root, top, names or ())
    return _in_order(findings)


def validate_skill(folder: Path) -> tuple[tuple[Finding, ...], LoadedPlugin | None]:
    """Check a skill that is in no plugin. If it loads, also return it as a plugin whose root is the skill's folder."""
    root, plugin = folder.resolve(), None
    reader, shipped = ComponentReader(root, {}), ShippedFiles(root, None)
    findings = reader.findings
    try:
        skill = reader.skill(folder.name, root)
        findings += lint_skill("", reader.skill_files[folder.name], shipped)
        walk(root, inside=root, on_refusal=lambda refusal: findings.append(refusal.finding), skip=is_junk)
        if skill:
            plugin = LoadedPlugin(root, Manifest(root / SKILL_FILE), {skill.name: skill}, {}, None, ())  # never read
            findings += lint_scripts(plugin, shipped, ())
    except DocumentError as error:
        findings.append(error.finding)
    return _in_order(findings), plugin


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: (finding.path, finding.line or 0)))


def _would_ship(root: Path) -> tuple[bool, Collection[str] | None, list[Finding]]:
    """Return whether a project packages the plugin, the files that would ship, and any errors in listing them."""
    is_packaged = True
    try:
        is_packaged = find_project(root) is not None
        return is_packaged, shipped_files(root), []
    except (AgentPluginError, OSError) as error:
        cause = str(error)
    # The plan stops at its first fault. Where links are to blame, name them all.
    refusals: list[DocumentError] = []
    try:
        walk(root, inside=root, on_refusal=refusals.append, skip=is_junk)
    except DocumentError as error:
        refusals.append(error)
    unplanned = Finding("error" if is_packaged else "warning", root, None, "it cannot be packaged as it is", cause)
    return is_packaged, None, [refusal.finding for refusal in refusals] or [unplanned]


def _misplaced(root: Path, top: Mapping[str, object], files: Collection[str]) -> Iterator[Finding]:
    """Report components that lie where no client looks for them."""
    if ".mcp.json" in top and "mcp.json" not in top and ".mcp.json" in files:
        fix = "If its servers belong to the plugin, `agent-plugins convert` moves them to mcp.json."
        yield Finding("warning", root / ".mcp.json", None, "servers are read only from mcp.json", fix)
    skill_files = {name for name in files if name.startswith("skills/") and name.endswith(f"/{SKILL_FILE}")}
    for name in skill_files:
        parts = name.split("/")
        if len(parts) > 3 and f"skills/{parts[1]}/{SKILL_FILE}" not in skill_files:
            message = "this skill lies too deep to be found"
            yield Finding("warning", root / name, None, message, f"Move its folder to skills/{parts[-2]}.")
