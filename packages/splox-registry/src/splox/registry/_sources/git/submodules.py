"""The submodules that a commit names, and those that a folder lacks."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_plugins import AgentPluginError
from agent_plugins.documents import read_text
from splox.machine import InputError

from ..._base.download import http_client
from ..._base.urls import require_followed
from .address import parse_repository
from .checkout import Git, settings_in

_REFS = "/info/refs?service=git-upload-pack"


def submodule_commits(git: Git) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in git("ls-files", "--stage", "-z").split("\0"))
    return {path: about.split()[1] for about, _, path in entries if about.startswith("160000 ")}


def submodule_url(git: Git, path: str, parent: str) -> str:
    """Return where the submodule at `path` of the repository `parent` is. Raises `SploxError` if it is not followed."""
    settings = dict(settings_in(git, "--no-includes", "--blob=HEAD:.gitmodules"))
    keys = [key for key, value in settings.items() if key.endswith(".path") and value.rstrip("/") == path]
    url = settings.get(keys[0].removesuffix("path") + "url", "") if keys else ""
    if url.startswith(("./", "../")):
        url = _relative_to(parent, url)
    if (repository := parse_repository(Path(url).as_uri() if url.startswith("/") else url)) is None:
        raise InputError(".gitmodules has no git URL for it.")
    require_followed(repository.url, parent)
    return repository.url


def moved_to(url: str, parent: str) -> str:
    """Return where a repository's server redirects to, or `url`. Git itself would follow to any address."""
    import httpx2

    with suppress(httpx2.HTTPError, httpx2.InvalidURL), http_client(named_by=parent) as client:
        if url.startswith("http"):
            with client.stream("GET", url.rstrip("/") + _REFS) as response:
                return str(response.url).removesuffix(_REFS) if response.history else url
    return url


def _relative_to(parent: str, url: str) -> str:
    host = re.match(r"\w+://[^/]*/|[^:]*:", parent)
    assert host is not None
    return host[0] + os.path.normpath(f"/{parent[host.end() :].strip('/')}/{url}").lstrip("/")


def absent_submodules(folder: Path) -> Iterator[str]:
    """Warn of the submodules that a clone or a forge's archive left empty in `folder`."""
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
    with suppress(AgentPluginError, OSError):  # it has none
        for name in re.findall(r'^\s*path\s*=\s*"?(.+?)"?\s*$', read_text(top / ".gitmodules"), re.MULTILINE):
            if (path := top / name).is_relative_to(folder) and path.is_dir() and not any(path.iterdir()):
                yield (
                    f"The submodule {path.relative_to(folder)} is empty, so its files are missing. Install from the "
                    "repository's URL, or first run `git submodule update --init --recursive`."
                )
