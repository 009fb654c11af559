"""Keep the paths in skills and scripts working after files have moved."""

import posixpath
import re
from dataclasses import replace
from urllib.parse import quote, unquote

from .._draft.draft import SPLOX, Draft
from .._files.names import inside, is_below

# The target of a Markdown link, or any path in the text that starts by climbing.
_REFERENCE = re.compile(r"(?<=\]\()[^\s()#?<>:]+(?=[)#?\s])|(?<![\w./}-])(?:\.\./)+[\w./@+%-]*[\w/]")
_FROM_THE_ROOT = re.compile(r'PLUGIN_ROOT\}?"?/([\w./@+-]*\w)')
_INLINE_SERVERS = re.compile(r'"mcpServers"\s*:\s*[\[{]')
_CODE = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".json")


def relink(draft: Draft) -> None:
    for path, file in list(draft.files.items()):
        may_be_stale = _is_prose(path) and (draft.moved or file.origin != path)
        if may_be_stale and (text := file.text()) and (new := _relinked(draft, text, file.origin, path)) != text:
            draft.files[path] = replace(file, content=new)
            draft.repaired(file.origin, "updated the paths of files that moved")


def keep_needed_files(draft: Draft) -> None:
    """Put back each file that the conversion took away, if a script or a skill still names it from the root."""
    gone = draft.source.files.keys() - draft.files.keys()
    gone = {path for path in gone if not re.fullmatch(r"(?i)skills/[^/]+/SKILL\.md", path)}  # it would be a skill
    for path, file in list(draft.files.items()):
        if gone and (_is_prose(path) or path.endswith(_CODE)) and "node_modules/" not in path:
            for needed in sorted(gone.intersection(_FROM_THE_ROOT.findall(file.text()))):
                if needed.endswith("mcp.json") or _INLINE_SERVERS.search(draft.source.files[needed].text()):
                    draft.leave(needed, f"not copied, though {path} names it: its servers' entries may hold secrets")
                else:
                    draft.files[needed] = draft.source.files[needed]
                    draft.repaired(needed, f"kept the file where it was, since {path} names it")


def mentioned_names(draft: Draft) -> set[str]:
    """Collect every part of every path that the skills, agents and hooks mention."""
    words: set[str] = set()
    for path, file in draft.files.items():
        if _is_prose(path) or path.startswith(f"{SPLOX}/"):
            words.update(re.findall(r"[\w./@+-]+", file.text()))
    paths = (word.rstrip(".") for word in words)
    return {name for path in paths if "/" in path or "." in path for name in path.split("/")}


def _is_prose(path: str) -> bool:
    return path.startswith("skills/") and path.lower().endswith(".md")


def _relinked(draft: Draft, text: str, old: str, new: str) -> str:
    home = "/".join(new.split("/")[:2])
    original = draft.copied.get(home)

    def update(found: re.Match[str]) -> str:
        written = found[0]
        target = inside(posixpath.join(posixpath.dirname(old), unquote(written)))
        if not target or not draft.exists(target):
            return written
        place = draft.new_place(target)
        if original and is_below(target, original):
            copy = home + target[len(original) :]
            place = copy if copy in draft.files or target in draft.source_folders else place
        if inside(posixpath.join(posixpath.dirname(new), unquote(written))) == place:
            return written
        relative = posixpath.relpath(f"/{place}", f"/{posixpath.dirname(new)}") + "/" * written.endswith("/")
        return quote(relative) if "%" in written or " " in relative else relative

    return draft.follow_moves(_REFERENCE.sub(update, text))
