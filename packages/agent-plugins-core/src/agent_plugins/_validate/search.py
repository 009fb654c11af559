"""Find what a path asks to have checked: plugins, or else skills that are in none."""

import os
from pathlib import Path

from .._errors import DocumentError
from .._limits import MAX_FILES, MAX_FOLDER_DEPTH
from .._paths import entries, is_junk
from .._read.plugin import DIALECT_FOLDERS
from .._read.skill import SKILL_FILE


def find_targets(path: Path) -> tuple[list[Path], list[Path]]:
    """Return plugins and bare skills. With neither, `path` counts as a plugin, whose finding says what it lacks."""
    path = _whole(path)
    plugins, skills = _search(path) if path.is_dir() else ([], [])
    if plugins or not skills or (path / "mcp.json").exists():  # servers are of no use without a manifest
        return sorted(plugins) or [path], []
    return [], sorted(skills)


def _whole(path: Path) -> Path:
    """Return the plugin or the bare skill that `path` is a part of, or else `path`."""
    if path.is_file() and path.name.casefold() == SKILL_FILE.casefold():
        path = path.parent
    above = [folder.parent for folder in (path, path.parent) if folder.name == "skills"]
    roots = path.parents[:3] if path.is_file() else [path, *above]
    return next((root for root in roots if (root / "plugin.json").is_file()), path)


def _search(top: Path) -> tuple[list[Path], list[Path]]:
    """List the plugins at or below `top`, including those of other clients, and the skills."""
    plugins, skills, pending, visited = [], [], [top], 0
    while pending:
        folder = pending.pop()
        if (visited := visited + 1) > MAX_FILES or len(folder.parts) - len(top.parts) > MAX_FOLDER_DEPTH:
            message = f"the search for plugins is limited to {MAX_FILES:,} folders, {MAX_FOLDER_DEPTH} levels deep"
            raise DocumentError(top, None, message, "Name a folder closer to them.")
        listing = entries(folder)
        folded = set(map(str.casefold, listing))
        if "plugin.json" in folded:
            plugins.append(folder)
            continue
        if any(name in listing and (folder / name / "plugin.json").is_file() for name in DIALECT_FOLDERS):
            plugins.append(folder)
        elif SKILL_FILE in listing or ("skill.md" in folded and (folder == top or folder.parent.name == "skills")):
            skills.append(folder)  # elsewhere, `skill.md` is just a page
            continue
        for name, entry in listing.items():
            if is_junk(name) or name in DIALECT_FOLDERS:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(folder / name)
            elif entry.is_symlink() and os.path.lexists(folder / name / "plugin.json"):
                plugins.append(folder / name)
            elif entry.is_symlink() and os.path.lexists(folder / name / SKILL_FILE):
                skills.append(folder / name)
    return plugins, skills
