"""Pick one skill out of a source, as a plugin of its own."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...documents import DocumentError, read_frontmatter
from .._files.names import FIXTURES, is_internal, is_skill_file, skill_name
from .dialects import BARE, Declaration
from .folders import Folder
from .search import Candidate, Found

_RUNS = (".mcp.json", "mcp.json", "io.splox")


@dataclass(frozen=True)
class FoundSkill:
    path: Path
    place: str  # from the top of the source
    names: tuple[str, ...]  # its folder's and its frontmatter's, since people know it by either


def skills_of(found: Found) -> list[FoundSkill]:
    return [skill for skill in _skills(found.top, found.top.path) if skill.names]


def skills_named(name: str, skills: list[FoundSkill]) -> list[FoundSkill]:
    """Find by place or by name. Copies in clients' hidden folders, and samples, count only if there is no other."""
    if placed := [skill for skill in skills if skill.place == name.removeprefix("./").rstrip("/")]:
        return placed
    named = [skill for skill in skills if skill_name(name) in skill.names]
    return [skill for skill in named if not is_internal(skill.place)] or named


def as_candidate(skill: FoundSkill, found: Found, skip: Collection[Path]) -> Candidate:
    """Make it a subset of the plugin that holds it, so that it keeps the files there that it refers to."""
    holders = [each for each in found.candidates if skill.path.is_relative_to(each.root)]
    holder = max(holders, key=lambda each: len(each.root.parts), default=Candidate(skill.path, skill.path))
    fields = {"name": skill.names[0], "skills": skill.path.relative_to(holder.root).as_posix()}
    return Candidate(
        holder.root,
        holder.boundary,
        entries=[Declaration(".", BARE, fields, is_entry=True)],
        is_subset=True,
        is_one_skill=True,
        skip=frozenset([*skip, *(holder.root / name for name in _RUNS)]),
        nested=holder.nested,
    )


def _skills(folder: Folder, top: Path) -> Iterator[FoundSkill]:
    if folder.is_skill:
        names = [] if folder.path == top else [folder.path.name]
        file = folder.path / min(name for name in folder.names if is_skill_file(folder.path.name, name))
        if file not in folder.links:
            with suppress(DocumentError):
                names.append(str(read_frontmatter(file).fields.get("name") or ""))
        yield FoundSkill(folder.path, folder.path.relative_to(top).as_posix(), (*filter(None, map(skill_name, names)),))
    for child in folder.children:
        if child.is_skill or child.path.name not in FIXTURES:
            yield from _skills(child, top)
