"""Tell which statements ask for a skill or its files. They cannot hold without the skill, so they are no gain."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from .skill_folders import Skills

_OWN_FOLDERS = ("scripts", "references", "tools")
_USED = r"(?:load|read|use|using|invok|activat|trigger|consult|call|open|select|run)(?:e?[sd]|e|ing)?"
_IS_USED = rf"(?:is|was|gets|be) {_USED}"
_ABOUT_USE = re.compile(rf"(?i)\b({_USED} (the|this|its|a|any) skill|skill ({_IS_USED}|triggers|activates))\b(?!')")
_TASK_ABOUT_SKILLS = re.compile(r"(?i)SKILL\.md|\b(build|create|fix|improve|make|review|write) ([\w-]+ ){1,3}skill\b")
_CLAUSE_END = re.compile(r"(?i)[;:.] | and | but ")
_NEGATION = re.compile(
    rf"(?i)(?:^|,)[^,]*?(?:\bnot|n't|\bnever) (?:be )?{_USED}\b"  # with its subject, as in "x.py is not run"
    r"|n't|\bno(?= (?:\w+ ){0,3}skill)|(?<![\w-])(?:not|never|without|avoids?|skips?|instead of|rather than)(?![\w-])"
)


@dataclass(frozen=True)
class Mentions:
    """Of the skills, in the statements of one case."""

    skills: Skills
    owner: str | None
    prompt: str
    given: Iterable[str]
    """The paths of the case's files. They and the paths in the prompt belong to the task, and both arms have them."""

    def needs_the_skill(self, statement: str, *, forbidden: bool = False) -> bool:
        """What it rules out does not count, since only the arm with the skill can fail that."""
        clauses = map(_NEGATION.split, _CLAUSE_END.split(statement))
        asked = " ; ".join(part for parts in clauses for part in parts[forbidden::2])
        return self._names_a_skill(asked) or self._names_a_file(asked)

    def _names_a_skill(self, text: str) -> bool:
        if _ABOUT_USE.search(text) or ("skill.md" in text.lower() and not _TASK_ABOUT_SKILLS.search(self.prompt)):
            return True
        words, hyphenated = _words(text), "-".join(re.findall(r"\w+", text.lower()))  # as in "the Refund Desk skill"
        for name in self.skills.names:
            if re.search(r"(?ai)\bskill\b", text) and (name in words or f"-{name}-skill" in f"-{hyphenated}"):
                return True
            used = rf"(?i)\b{_USED} `?{re.escape(name)}(?![\w-])|{re.escape(name)}`? {_IS_USED}"
            if (
                "-" in name and name in words and re.search(used, text)
            ):  # a single word, such as docx, may mean anything
                return True
        return False

    def _names_a_file(self, text: str) -> bool:
        given = {PurePosixPath(path).name for path in self.given}
        words = _words(text) - given
        paths = {path.rstrip(".") for path in re.findall(r"(?a)\w[\w.-]*(?:/[\w.-]+)+\.\w+", text)}
        paths = {path for path in paths if PurePosixPath(path).name not in given and path not in self.prompt}
        # Elsewhere in the skill, a name alone may as well be that of a file to make, such as README.md.
        return any(
            any(os.path.lexists(folder / path) for path in paths)
            or any(path.name in words for part in _OWN_FOLDERS for path in (folder / part).rglob("*.*"))
            for name, folder in self.skills.folders.items()
            if self.owner in (None, name)
        )


def _words(text: str) -> set[str]:
    """Chinese and Japanese put no spaces around a Latin name."""
    return {word.rstrip(".") for flags in (0, re.ASCII) for word in re.findall(r"[\w.-]+", text, flags)}
