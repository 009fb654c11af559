"""Put each skill at `skills/<name>/`."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ...documents import DocumentError, Frontmatter
from .._draft import markdown
from .._draft.draft import Draft
from .._files.names import FIXTURES, is_below, is_skill_file, parents, skill_name, unused
from .._find.dialects import BARE, COMPONENT_KEYS
from .skill_fields import repaired_skill


def skill_files(paths: Iterable[str]) -> dict[str, str]:
    """Map each folder that has a SKILL.md, in any letter case, to the path of that file."""
    found: dict[str, str] = {}
    for path in sorted(paths):  # capitals sort first
        folder, _, name = path.rpartition("/")
        if is_skill_file(posixpath.basename(folder), name):
            found.setdefault(folder, path)
    return found


def convert_skills(draft: Draft) -> None:
    every = skill_files(draft.files)
    chosen = _choose(draft, every)
    draft.skill_folders = chosen
    content = _take_out(draft, every, chosen)
    taken = taken_names(draft)
    texts: dict[str, str] = {}
    for folder in sorted(chosen, key=_naming_order):
        path = every[folder]
        try:
            text, document = markdown.read(draft.on_disk(path))
        except DocumentError as error:
            draft.unreadable(path, "skill", error)
            continue
        wanted = _name(draft, folder, document)
        if wanted in texts and (_is_hidden(folder) or text == texts[wanted]):
            draft.leave(path, f"not converted: it is another copy of the skill {wanted!r}")
            draft.moved[folder] = f"skills/{wanted}"
            continue
        name = unused(wanted, taken, posixpath.basename(posixpath.dirname(folder)).replace("skills", ""))
        taken.add(name)
        texts[name] = text
        home = f"skills/{name}"
        if home != folder:
            draft.repaired(folder or ".", f"moved the skill to {home}, where clients look for it")
            if folder:
                draft.moved[folder] = home
        if not path.endswith("SKILL.md"):
            draft.repaired(path, "renamed the file to SKILL.md")
            draft.moved[path] = f"{home}/SKILL.md"
        for member in content[folder]:
            new = f"{home}/{'SKILL.md' if member == path else member[len(folder) :].lstrip('/')}"
            file = draft.source.files[member]
            draft.files[new] = file if folder else replace(file, origin=new)
            if not folder and member not in draft.files:
                draft.moved[member] = new
        skill = draft.files[f"{home}/SKILL.md"]
        draft.files[f"{home}/SKILL.md"] = replace(skill, content=repaired_skill(draft, path, name, text, document))


def _choose(draft: Draft, every: dict[str, str]) -> set[str]:
    """Choose the folders to treat as skills: the topmost ones in the places where the source's clients look."""
    places = [posixpath.dirname(path) if path in every.values() else path for path in draft.declared_paths("skills")]
    if not (draft.is_subset and any(declaration.is_entry for declaration in draft.declaring("skills"))):
        places.append("skills")
    if (draft.dialect == BARE or "" in every) and not draft.is_subset:
        places.append("")
    chosen = set()
    for place in places:
        for folder in every:
            if not is_below(folder, place) or folder == "skills":
                continue
            holders = [above for above in (*parents(folder), "") if above != folder and is_below(above, place)]
            is_nested = any(above in every and above != "skills" for above in holders)
            is_internal = not place and any(
                posixpath.basename(above) in FIXTURES | {"node_modules"} for above in holders
            )
            if not (is_nested or is_internal):
                chosen.add(folder)
    if "skills" in every and "skills" in places and not any(is_below(folder, "skills") for folder in chosen):
        chosen.add("skills")
    return chosen


def _take_out(draft: Draft, every: dict[str, str], chosen: set[str]) -> dict[str, list[str]]:
    """Remove the chosen skills' files from the draft, and return them by skill."""
    content: dict[str, list[str]] = defaultdict(list)
    keeps_root = draft.dialect != BARE and not _is_only_a_skill(draft)
    for path in list(draft.files):
        owners = [folder for folder in parents(path) if folder in chosen]
        if not owners and "" in chosen and not _belongs_to_plugin(path, keeps_root):
            owners = [""]
        for folder in owners:
            content[folder].append(path)
        if owners and (owners != [""] or not keeps_root or path == every[""]):
            del draft.files[path]
        elif draft.is_subset and not every.keys().isdisjoint(parents(path)):
            del draft.files[path]  # a skill of another entry
    return content


def _is_only_a_skill(draft: Draft) -> bool:
    """Whether a skill at the root can be moved. If not it is copied: servers or hooks may need its files."""
    declared = any(draft.declaring(key) for key in COMPONENT_KEYS if key != "skills")
    return not declared and not any(
        map(draft.exists, ("commands", "agents", "hooks", "hooks.json", ".mcp.json", "mcp.json"))
    )


def _belongs_to_plugin(path: str, keeps_root: bool) -> bool:
    top = path.partition("/")[0]
    return top in (".mcp.json", "mcp.json", "io.splox") or (keeps_root and top in ("commands", "hooks", "hooks.json"))


def _name(draft: Draft, folder: str, document: Frontmatter) -> str:
    """Name a skill after its folder rather than its frontmatter, since other files refer to it by its path."""
    from_folder = "" if folder == "skills" else skill_name(posixpath.basename(folder))
    return from_folder or skill_name(markdown.text_of(document, "name")) or skill_name(draft.name)


def taken_names(draft: Draft) -> set[str]:
    return {path.split("/")[1].lower() for path in draft.files if path.startswith("skills/")}


def _naming_order(folder: str) -> tuple[bool, bool, str]:
    """Sort skills that are already in place first, and the copies in clients' hidden folders last."""
    return folder != f"skills/{skill_name(posixpath.basename(folder))}", _is_hidden(folder), folder


def _is_hidden(folder: str) -> bool:
    return folder.startswith(".")
