"""Finding the cases of a suite, and checking all of them before anything runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from agent_plugins.documents import DocumentError, did_you_mean
from splox.machine import InputError

from .._grading.confined import Sandbox
from .._grading.forms import Findings, InvalidSuite
from .case import CASE_FILES, EVALS_FILE, QUERIES_FILE, Case, load_case
from .evals_json import load_evals
from .hidden import refuse_outside_links
from .mock_files import load_mocks
from .queries import as_queries, load_queries
from .skill_folders import Skills

MAX_DEPTH = 16

_SLIPS = {
    "case.yaml": ("case.yaml", "case.yml", "cases.yaml", "case.json", "case.yaml.txt"),
    "prompt.md": ("prompt.md", "prompts.md", "prompt.markdown", "prompt.md.txt"),
    "graders": ("graders", "grader"),
    "mocks": ("mocks", "mock"),
}
_MEANT = {slip: name for name, slips in _SLIPS.items() for slip in slips}


@dataclass(frozen=True)
class Suite:
    folder: Path
    cases: list[Case]
    warnings: list[str]

    @property
    def folders(self) -> list[Path]:
        """Those that its cases come from: its own, and those beside skills."""
        return sorted({self.folder if case.folder.is_relative_to(self.folder) else case.folder for case in self.cases})

    def select(self, globs: Sequence[str], tags: Sequence[str], below: Path | None = None) -> list[Case]:
        """The cases whose name or folder fits any glob, and that have any of the tags."""

        def fits(case: Case, glob: str) -> bool:
            return glob in (case.name, case.key) or fnmatchcase(case.name, glob) or fnmatchcase(case.key, glob)

        for glob in globs:
            if not any(fits(case, glob) for case in self.cases):
                names = [case.name for case in self.cases]
                fix = did_you_mean(glob, names) or "List the cases with --check."
                raise InputError(f"No case of {self.folder} is named like {glob!r}. {fix}")
        chosen = [case for case in self.cases if not globs or any(fits(case, glob) for glob in globs)]
        chosen = [case for case in chosen if not tags or set(tags) & set(case.settings.tags)]
        if below and not (chosen := [case for case in chosen if case.folder.is_relative_to(below)]):
            raise InputError(f"{below} holds none of the chosen cases of {self.folder}. Give the plugin's folder.")
        if not chosen:
            raise InputError(f"No case has the tag {' or '.join(map(repr, tags))}. List the cases with --check.")
        return chosen


def load_suite(
    folder: Path, skills: Skills | None = None, *, sandbox: Sandbox | None = None, running: bool = False
) -> Suite:
    """Read a suite, and those beside `skills`, or raise `InvalidSuite`.

    Its code is imported only if `running`, and without a `sandbox`.
    """
    cases: dict[str, Case] = {}
    with _reading(folder, skills, sandbox) as findings:
        mocks, load = load_mocks([folder / "mocks"], findings), running and sandbox is None
        places = _case_folders(folder, 0, findings, set()) if folder.is_dir() else ()
        found = [load_case(place, folder, mocks, findings, sandbox=sandbox, load=load) for place in places]
        for case in filter(None, [*found, *(_skills_cases(folder, skills, findings) if skills else ())]):
            if (first := cases.setdefault(case.name, case)) is not case:
                problem = f"{first.folder} is also named {case.name!r}"
                findings.fault(DocumentError(case.folder, None, problem, "Rename one."))
        if not cases and not findings.faults:
            fix = f"A case is a folder in it with prompt.md or case.yaml, or an entry of a skill's evals/{EVALS_FILE}"
            findings.fault(
                DocumentError(folder, None, "the suite has no cases", f"{fix}; `splox plugin eval init` drafts some.")
            )
            findings.faults += findings.warnings
    return Suite(folder, list(cases.values()), findings.warnings)


def load_triggers(
    folder: Path, skills: Skills, queries: Path | None, only: Path | None, *, sandbox: Sandbox | None
) -> Suite:
    """Read the file `queries`, or else the skills' own queries and what their cases expect. `only` may be a skill."""
    with _reading(folder, skills, sandbox) as findings:
        suites = skills.suites(folder)
        if queries:
            place = only / "evals" if only and only / "evals" in suites else folder
            files, found = {queries: place}, []
        else:
            files = {place / QUERIES_FILE: place for place in suites if (place / QUERIES_FILE).is_file()}
            found = list(_skills_cases(folder, skills, findings))
        for path, place in files.items():
            mocks = load_mocks([place / "mocks", folder / "mocks"], findings)
            found += load_queries(path, place, suites[place], skills, mocks, findings)
        if not (cases := as_queries(found, findings)) and not findings.faults:
            fix = f"Write evals/{QUERIES_FILE} beside a skill, or have `splox plugin eval init --draft` propose some."
            findings.fault(DocumentError(queries or skills.root, None, "there are no trigger queries", fix))
    return Suite(folder, cases, findings.warnings)


@contextmanager
def _reading(folder: Path, skills: Skills | None, sandbox: Sandbox | None) -> Iterator[Findings]:
    findings = Findings()
    try:
        if skills and sandbox:
            refuse_outside_links(skills.root, *skills.suites(folder))
        yield findings
    except OSError as error:
        findings.fault(DocumentError(Path(error.filename or folder), None, f"cannot read this: {error.strerror}"))
    if findings.faults:
        raise InvalidSuite(findings.faults)


def _skills_cases(main: Path, skills: Skills, findings: Findings) -> Iterator[Case]:
    for folder, owner in skills.suites(main).items():
        if (folder / EVALS_FILE).is_file():
            mocks = load_mocks([folder / "mocks", main / "mocks"], findings)
            yield from load_evals(folder, "" if folder == main else f"{owner}/", owner, skills, mocks, findings)
        if folder != main and any(next(folder.glob(f"*/{name}"), None) for name in CASE_FILES):
            findings.warn(folder, f"its folders of cases are run only if you evaluate {folder.parent} itself")


def _case_folders(folder: Path, depth: int, findings: Findings, seen: set[Path]) -> Iterator[Path]:
    """Yield the cases' folders. One that looks like a case but would be skipped is a fault."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    names = {entry.name for entry in entries}
    is_case = not names.isdisjoint(CASE_FILES)
    is_skills_suite = EVALS_FILE in names  # authors keep notes such as prompts.md beside it
    slips = [
        (entry, meant)
        for entry in entries
        if (meant := _MEANT.get(entry.name.lower())) and meant not in names and (is_case or meant in CASE_FILES)
    ]
    for entry, meant in slips:
        if is_skills_suite:
            findings.warn(entry, "this is not read")
        else:
            findings.fault(DocumentError(entry, None, "this is not read under that name", f"Rename it to {meant}."))
    if is_case and depth:
        for entry in entries:
            if (entry / "case.yaml").is_file() or ((entry / "prompt.md").is_file() and (entry / "graders").is_dir()):
                findings.warn(entry, "this is not run, as cases do not nest")
        yield folder
    elif is_case:
        findings.fault(DocumentError(folder, None, "a case lies directly in the suite", "Give it a folder of its own."))
    elif depth and not slips and any((folder / "graders").glob("*.md")):
        findings.fault(DocumentError(folder, None, "these graders have no case", "Add prompt.md or case.yaml."))
    elif depth >= MAX_DEPTH:
        findings.warn(folder, f"cases are not looked for more than {MAX_DEPTH} folders deep")
    else:
        reserved = ("results", "mocks", *(["files", "fixtures"] if is_skills_suite else []))
        for entry in entries:
            if entry.is_dir() and (depth or entry.name not in reserved):
                yield from _case_folders(entry, depth + 1, findings, seen)
