"""Tidy up after the other parts: drop the files that were converted, and report those that have no effect."""

import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from ..._plan.ignore import PERSONAL_FILES, Ignores
from .._draft.draft import SPLOX, Draft
from .._files.names import is_below, parents
from .._find.dialects import CURSOR, GEMINI, MARKETPLACES
from .agents import AGENTS
from .hooks import DEFAULT_FILES, HOOKS
from .links import mentioned_names
from .skills import skill_files

_WITHOUT_COUNTERPART = {
    ".app.json": "hosted connectors",
    ".lsp.json": "language servers",
    "output-styles": "output styles",
    "monitors/monitors.json": "monitors",
    "settings.json": "client settings",
    "themes": "themes",
}
_OF_GEMINI = {"GEMINI.md": "context files", "policies": "rules that deny tools"}
PERSONAL_FILE = re.compile(f"(.*/)?({'|'.join(map(re.escape, PERSONAL_FILES))})")
_OF_A_PROJECT = re.compile(r"(\.[\w-]+/(?:commands|agents))/.+\.(?:md|toml)")
_LEGAL = re.compile(r"licen[cs]e|copying|notice|third.party", re.IGNORECASE)


def drop_declarations(draft: Draft) -> None:
    for path in [*(declaration.path for declaration in draft.declarations), *MARKETPLACES]:
        draft.files.pop(path, None)


def set_rules_aside(draft: Draft) -> None:
    places = ["rules", *draft.declared_paths("rules")]
    for path in list(draft.files):
        if path.endswith(".mdc") and any(is_below(path, place) for place in places):
            draft.leave(path, f"the standard has no rules; the file is now {draft.set_aside(path, CURSOR)}")


def drop_nested_plugins(draft: Draft, nested: Collection[str]) -> None:
    roots = frozenset(nested)
    for path in list(draft.files):
        if not path.startswith("skills/") and not roots.isdisjoint(parents(path)):
            del draft.files[path]


def drop_unused(draft: Draft) -> None:
    """Drop converted commands and agents. Of a shared folder or a project, keep only what the plugin refers to."""
    from_project = not draft.declarations and draft.moved and all(old.startswith(".") for old in draft.moved)
    runs_code = HOOKS in draft.files or "mcp.json" in draft.files  # which may need any file
    is_selection = not runs_code and (draft.is_subset or (from_project and not draft.exists("skills")))
    mentioned = mentioned_names(draft) if draft.converted or is_selection else set()
    for path in draft.converted:
        if posixpath.basename(path) not in mentioned:
            draft.files.pop(path, None)
    if not is_selection:
        return
    tops = {path.partition("/")[0] for path in draft.files}
    unused = {top for top in tops - mentioned - {"skills", SPLOX, *draft.extensions} if not _LEGAL.match(top)}
    draft.files = {path: file for path, file in draft.files.items() if path.partition("/")[0] not in unused}
    if unused:
        draft.leave(".", f"not copied, since nothing in this plugin refers to them: {', '.join(sorted(unused))}")


def drop_personal_files(draft: Draft) -> None:
    for path in list(filter(PERSONAL_FILE.fullmatch, draft.files)):
        draft.leave(draft.files.pop(path).origin, "not copied: it holds one person's settings")


def drop_ignored_files(draft: Draft) -> None:
    """A project without a manifest was never meant to be handed on, and what git ignores in it is often private.

    What a server or a hook may start from, such as a built `dist/`, stays. So do the skills' own files.
    """
    root = draft.boundary
    ignores = Ignores.of_root(root, root, ())
    starts = " ".join(draft.files[path].text() for path in ("mcp.json", HOOKS, "package.json") if path in draft.files)
    ignored: dict[str, list[str]] = {}
    for path, file in draft.files.items():
        if isinstance(file.content, Path) and not path.startswith("skills/"):
            place, reason = next(ignores.reasons(root, file.content), ("", None))
            if reason and reason.kind == "git":
                ignored.setdefault(place, []).append(path)
    for place, paths in ignored.items():
        if re.search(rf"(?<![\w.-]){re.escape(place)}(?![\w.-])", starts):
            draft.repaired(place, "copied though git ignores it, since a server, a hook or package.json names it")
        else:
            draft.leave(place, "not copied: git ignores it")
            for path in paths:
                del draft.files[path]


def report_inert_files(draft: Draft) -> None:
    for path, what in (_WITHOUT_COUNTERPART | (_OF_GEMINI if draft.dialect == GEMINI else {})).items():
        if draft.exists(path):
            draft.leave(path, f"no effect: the standard has no {what}")
    in_source = skill_files(draft.source.files)
    originals = {draft.new_place(in_source[folder]) for folder in draft.copied.values()}
    for folder, path in skill_files(draft.files).items():
        is_loaded = path in originals or re.fullmatch(r"skills/[^/]+/SKILL\.md", path)
        if not is_loaded and "node_modules" not in folder.split("/"):
            draft.leave(
                draft.files[path].origin, "copied as a file, not as a skill: clients load only skills/<name>/SKILL.md"
            )
    for path in draft.files:
        if (
            path.startswith(("commands/", "agents/"))
            and path.endswith((".toml", ".txt"))
            and path not in draft.converted
        ):
            draft.leave(path, "not converted: it is copied as a file")
        elif not draft.declarations and (own := _OF_A_PROJECT.fullmatch(path)):
            draft.leave(own[1], "not converted: a project's commands and agents are copied as files")
        elif nested := re.fullmatch(r"(.+)/\.[\w-]+-plugin/plugin\.json", path):
            draft.leave(
                nested[1], "a plugin inside this one is copied as files; give its folder as the source to convert it"
            )


def report_foreign_components(draft: Draft) -> None:
    """Report other clients' components in a valid plugin, which is copied without conversion."""
    counterparts = {"agents": AGENTS, "commands": None, ".mcp.json": "mcp.json", **dict.fromkeys(DEFAULT_FILES, HOOKS)}
    for theirs, ours in counterparts.items():
        if draft.exists(theirs) and not (ours and draft.exists(ours)):
            draft.leave(theirs, "not converted: the plugin is valid already, and is copied as it is")
