"""Fetch a folder of a repository, with its submodules and large files."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import unquote

from splox.machine import InputError, Machine, SploxError, remove_folder

from ..._base.types import Fetched, Request
from .address import Repository, parse_repository, readings
from .checkout import COMMIT, check_out, git_in
from .credentials import has_same_owner, public_url, without_credentials
from .large_files import find_pointers, replace_pointers
from .submodules import moved_to, submodule_commits, submodule_url

MAX_SUBMODULES = 100

# Keys of a lock entry's `details`. Each lists the checkouts, by their paths, for which that was fetched.
_SUBMODULES, _LFS = "submodules", "lfs"
_NO_CREDENTIALS = (
    "Your credentials are not used for a submodule of another owner. If the plugin should have it, run "
    "`git clone --recurse-submodules`, and install that folder."
)


def fetch_repository(request: Request) -> Fetched | None:
    if not (possible := readings(request.source)):
        return None
    repository = _meant(possible, request)
    if request.revision and not COMMIT.fullmatch(request.revision):
        raise InputError(f"The revision {request.revision!r} of {repository} is not a commit. Install it again.")
    (top := request.scratch.resolve() / "checkout").mkdir()
    commit = check_out(repository.url, request.revision or repository.ref or "HEAD", top, request.machine)
    completion = _Completion(request, top, Path(os.path.realpath(top / repository.subfolder)))
    completion.complete(repository.url, top, request.machine)
    folder = Path(os.path.realpath(top / repository.subfolder))
    if not folder.is_dir() or not folder.is_relative_to(top) or ".git" in folder.relative_to(top).parts:
        raise InputError(f"{repository.url} has no folder {repository.subfolder!r} at {commit[:12]}.")
    name = re.split(r"[/:]", repository.subfolder or repository.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    warnings = tuple(completion.warnings)
    return Fetched(folder, str(repository), commit, unquote(name), details=completion.fetched, warnings=warnings)


def is_published(source: str, commit: str, request: Request) -> bool:
    """Whether a branch or tag leads to the commit. A forge also serves the commits of anybody's fork by hash."""
    if not COMMIT.fullmatch(commit) or (repository := parse_repository(source)) is None:
        return True
    git = git_in(Path(mkdtemp(dir=request.scratch)), request.machine, f"Cannot fetch the history of {repository.url}")
    git("clone", "--quiet", "--bare", "--template=", "--filter=tree:0", "--", repository.url, ".")
    return commit in git("--git-dir=.", "rev-list", "--branches", "--tags").split()


def _meant(possible: list[Repository], request: Request) -> Repository:
    """The reading with the longest ref that the repository has. Without one, the ref is a commit or a mistake."""
    if len(possible) == 1:
        return possible[0]
    git = git_in(request.scratch, request.machine, f"Cannot list the branches of {possible[0].url}")
    refs = set(git("ls-remote", "--", possible[0].url, *(each.ref for each in possible)).split())
    known = [each for each in possible if refs & {each.ref, f"refs/heads/{each.ref}", f"refs/tags/{each.ref}"}]
    return known[-1] if known else possible[0]


@dataclass
class _Completion:
    """Adds what a checkout only points to. For a locked revision that is just what the install got."""

    request: Request
    top: Path
    wanted: Path
    fetched: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _tried: int = 0

    def complete(self, url: str, checkout: Path, machine: Machine) -> None:
        """`machine` is the one that fetched `checkout`, with or without the person's credentials."""
        self._add_large_files(url, checkout, machine)  # first, so that it finds none of a submodule's
        git = git_in(checkout, machine, f"Cannot read the submodules of {url}")
        for path, commit in submodule_commits(git).items():
            folder = checkout / path
            if not (self._wanted_in(folder) and self._is_due(_SUBMODULES, folder)):
                continue
            if (tried := self._tried + 1) > MAX_SUBMODULES:
                raise InputError(f"{url} has over {MAX_SUBMODULES} submodules, which is the limit. Name a folder.")
            self._tried = tried
            # On a disk that ignores letter case, a link or a file of the commit may have taken its place.
            if Path(os.path.realpath(folder)) != folder or not folder.is_dir() or any(folder.iterdir()):
                raise InputError(f"The submodule {path} of {url} has the name of one of its files.")
            try:
                its_url, its_machine = self._add_submodule(submodule_url(git, path, url), commit, folder, url, machine)
            except SploxError as error:
                remove_folder(folder)
                cause = f"The submodule {self._name(folder)} was not fetched, so its files are missing. {error}"
                if self.request.revision or self.wanted.is_relative_to(folder):
                    raise SploxError(cause) from error
                self.warnings.append(cause)
            else:
                self.fetched.setdefault(_SUBMODULES, []).append(self._name(folder))
                self.complete(its_url, folder, its_machine)
                remove_folder(folder / ".git")

    def _add_submodule(self, url: str, commit: str, folder: Path, parent: str, machine: Machine) -> tuple[str, Machine]:
        """Only the parent's owner gets credentials, or a stranger could pull a private repository into their plugin.

        Returns the URL and the machine that served.
        """

        def fetched(url: str, machine: Machine) -> tuple[str, Machine]:
            remove_folder(folder)
            folder.mkdir()
            check_out(url, commit, folder, machine, "-c", "http.followRedirects=false")
            return url, machine

        failure = None
        if machine is self.request.machine and has_same_owner(url, parent):
            try:
                return fetched(url, machine)
            except SploxError as error:
                failure = error
        try:
            return fetched(url := public_url(url), self._anonymous)
        except SploxError as error:
            if (moved := moved_to(url, parent)) == url:
                raise failure or SploxError(f"{error}\n{_NO_CREDENTIALS}") from None
        try:
            return fetched(moved, self._anonymous)
        except SploxError as error:
            raise SploxError(f"{error}\n{_NO_CREDENTIALS}") from None

    @cached_property
    def _anonymous(self) -> Machine:
        return without_credentials(self.request.machine, self.request.scratch)

    def _add_large_files(self, url: str, checkout: Path, machine: Machine) -> None:
        folder = self._wanted_in(checkout)
        if not (folder and self._is_due(_LFS, checkout) and (pointers := find_pointers(folder))):
            return
        try:
            subfolder = "/".join(folder.relative_to(checkout).parts)
            replace_pointers(pointers, url, checkout, subfolder, machine, chosen=self.request.source)
        except SploxError as error:
            if self.request.revision:
                raise
            self.warnings.append(str(error))
        else:
            self.fetched.setdefault(_LFS, []).append(self._name(checkout))

    def _wanted_in(self, checkout: Path) -> Path | None:
        if self.wanted.is_relative_to(checkout):
            return self.wanted
        return checkout if checkout.is_relative_to(self.wanted) else None

    def _is_due(self, key: str, checkout: Path) -> bool:
        return not self.request.revision or self._name(checkout) in self.request.details.get(key, ())

    def _name(self, checkout: Path) -> str:
        return checkout.relative_to(self.top).as_posix()
