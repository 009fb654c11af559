"""Tell a change to git's config that can make git run a program from one that cannot."""

import re
from collections.abc import Callable, Iterator

# A `*` stands for the subsection.
_HARMLESS = {
    "core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol "
    "safecrlf quotepath sparsecheckout sparsecheckoutcone",
    "extensions": "objectformat refstorage worktreeconfig relativeworktrees",
    "index": "sparse",
    "user": "name email",
    "init": "defaultbranch",
    "pull": "rebase ff",
    "push": "default autosetupremote",
    "fetch": "prune",
    "commit": "gpgsign",
    "tag": "gpgsign",
    "merge": "conflictstyle ff",
    "rebase": "autosquash autostash updaterefs",
    "rerere": "enabled autoupdate",
    "diff": "algorithm renames",
    "color": "ui",
    "gc": "auto",
    "lfs": "repositoryformatversion",
    "remote.*": "fetch tagopt prune mirror promisor partialclonefilter gh-resolved",
    "branch.*": "merge rebase description vscode-merge-base gh-merge-base",
    "submodule": "active",
    "submodule.*": "active branch",
}
_URLS = ("remote.*.url", "remote.*.pushurl", "submodule.*.url", "core.worktree")
_REMOTES = ("branch.*.remote", "branch.*.pushremote", "remote.pushdefault")  # each may also hold a URL
_SECTION = re.compile(r'\[([A-Za-z0-9-]+)( "[^"\\]*")?\]')
_SETTING = re.compile(r"([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=[ \t]*(.*))?")
# Not `ext::` or another helper's scheme, and no host that ssh would take for an option.
_NETWORK_URL = re.compile(r"(?:https?|ssh|git)://\w[\w.:@%+~/-]*|(?:\w[\w.-]*@)?\w[\w.-]*:(?!//)[\w~/][\w.+~/-]*")


def settings(config: bytes) -> Iterator[tuple[str, str, str]]:
    """Each line's key, subsection and value. From a line that git might read otherwise, the rest has the key ""."""
    section = subsection = ""
    lines = config.decode(errors="surrogateescape").replace("\r\n", "\n").split("\n")
    for index, line in enumerate(line.strip(" \t") for line in lines):
        plain = line.replace("\t", " ").isprintable() and not line.endswith("\\")
        if plain and (header := _SECTION.fullmatch(line)):
            section, subsection = header[1].lower() + (".*" if header[2] else ""), header[2] or ""
        elif plain and (setting := _SETTING.fullmatch(line)):
            yield f"{section}.{setting[1].lower()}", subsection, setting[2] or ""
        elif line and line[0] not in "#;":
            yield "", section + subsection, "\n".join(lines[index:])
            return


def is_network_url(url: str) -> bool:
    return bool(_NETWORK_URL.fullmatch(url))


def is_harmless(old: bytes, new: bytes, may_add: Callable[[str], bool]) -> bool:
    """Whether the two differ only in settings that run nothing. `may_add` judges each new URL or path."""
    known = {setting for setting in settings(old) if setting[0] in _URLS}

    def others(config: bytes) -> Iterator[tuple[str, str, str]]:
        for setting in settings(config):
            key, _, value = setting
            section, _, name = key.rpartition(".")
            if key in _URLS:
                is_usual = key != "core.worktree" or value.startswith("../")  # as a submodule's is
                harmless = setting in known or (is_usual and may_add(value))
            elif key in _REMOTES:
                harmless = bool(re.fullmatch(r"\.|\w[\w.-]*", value))
            else:
                harmless = name in _HARMLESS.get(section, "").split()
            if not harmless:
                yield setting

    return list(others(old)) == list(others(new))
