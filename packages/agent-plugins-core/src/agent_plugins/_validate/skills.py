"""Find skills that are too long, and their links to files that are missing or would not ship."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from .._errors import DocumentError, Finding
from .._paths import resolve_file
from .._read.cost import estimate_tokens
from .._read.skill import SKILL_FILE
from ..documents import Frontmatter, read_text
from .shipped import INCLUDE_FIX, ShippedFiles

_ADVISED_TOKENS = 5_000  # by the Agent Skills specification

_FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})")
_CODE_SPAN = re.compile(r"`[^`]*`")
_TARGET = r"(?:<([^<>]{1,500})>|((?:[^\s()<>]|\([^\s()]{0,100}\)){1,500}))"
_LINK = re.compile(
    rf"""\]\( ?{_TARGET}(?: +["'][^)]{{0,500}})? ?\)|^ {{0,3}}\[[^\]^]+\]: *{_TARGET}(?: +["'(].*)?\s*$"""
)
_NOT_A_PACKAGED_FILE = re.compile(r"^[A-Za-z][\w+.-]*:|^[/~]|[{}$*\0]|\.\.\.|^[^./]*$")  # URLs, and examples like (url)
_MENTION = re.compile(r"(?<![\w./-])[\w.-]+(?:/[\w.-]*\w)+")


def lint_skill(home: str, skill: Frontmatter, shipped: ShippedFiles) -> list[Finding]:
    """Check `SKILL.md`, and the skill's pages that it leads to. `home` is `skills/<name>/`, or "" for a bare skill."""
    first = home + SKILL_FILE
    if shipped.omits(first):
        return [Finding("warning", skill.path, None, "this skill would not ship", INCLUDE_FIX)]
    findings = []
    if (tokens := estimate_tokens(skill.body.strip())) > _ADVISED_TOKENS:
        message = f"this skill takes about {tokens:,} tokens when it loads, and {_ADVISED_TOKENS:,} is the advised most"
        fix = "Move details into files that it links to, which are read only when they are needed."
        findings.append(Finding("warning", skill.path, None, message, fix))
    pages, seen = [(first, skill.body, skill.body_line)], {first}
    for page, text, first_line in pages:
        for row, target, is_link in _references(text):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(page) if is_link else home, target))
            if is_link and not shipped.exists(path) and shipped.exists(home + target):
                path = posixpath.normpath(home + target)  # agents also try paths from the skill's folder
            if fault := _fault(target, path, is_link, shipped, "plugin" if home else "skill"):
                findings.append(Finding("warning", shipped.root / page, first_line + row, *fault))
            elif is_link and path.startswith(home) and path.endswith(".md") and path not in seen:
                seen.add(path)
                pages.append((path, _text(shipped.root, path), 1))
    return findings


def _fault(target: str, path: str, is_link: bool, shipped: ShippedFiles, whole: str) -> tuple[str, str] | None:
    if shipped.omits(path):
        return f"{target} would not ship", INCLUDE_FIX
    if is_link and path.partition("/")[0] == "..":
        return f"the link to {target} leads outside the {whole}, so it would not ship", "Copy the file into the skill."
    if is_link and not shipped.exists(path):
        return f"the link to {target} is broken: the file is missing", "Add the file, or correct the link."
    return None


def _references(markdown: str) -> Iterator[tuple[int, str, bool]]:
    """Yield the row and path of each link (True), and of each path that is only mentioned (False)."""
    fence = ""
    for row, line in enumerate(markdown.split("\n")):
        if marker := _FENCE.match(line):
            if not fence and "`" not in line[marker.end() :]:
                fence = marker[1]
            elif fence and marker[1].startswith(fence) and not line[marker.end() :].strip():
                fence = ""
        links = []
        if not fence and "]" in line:
            targets = ("".join(groups) for groups in _LINK.findall(_CODE_SPAN.sub("code", line)))
            links = [unquote(re.split("[#?]", target)[0]) for target in targets]
        links = [link for link in links if not _NOT_A_PACKAGED_FILE.search(link)]
        yield from ((row, link, True) for link in dict.fromkeys(links))
        if "/" in line and not links:
            yield from ((row, mention, False) for mention in dict.fromkeys(_MENTION.findall(line)))


def _text(root: Path, relative: str) -> str:
    try:
        return read_text(resolve_file(root / relative, inside=root))
    except DocumentError:
        return ""  # a reference file may be of any size and encoding
