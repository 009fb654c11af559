"""The table of files that make other programs run code. A write grant on a folder does not cover them."""

# ruff: noqa: PTH118 (pathlib is slow to import)

import os

TYPE_CHECKING = False  # `typing` and `collections` are slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

# Each counts at any depth and in any letter case. A folder counts with all that is in it.
_TABLE = {
    "git's hook managers": ".husky .githooks .pre-commit-config.yaml .lefthook lefthook.yml .lefthook.yml "
    "lefthook-local.yml",
    "Claude Code": ".mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks .claude/agents "
    ".claude/commands .claude/skills .claude/plugins",
    "Codex": ".codex/config.toml .codex/hooks.json .codex/hooks .codex/rules .codex/plugins .agents/plugins",
    "Gemini CLI": ".gemini/settings.json .gemini/.env .gemini/hooks .gemini/commands .gemini/extensions "
    ".gemini/policies",
    "opencode": "opencode.json opencode.jsonc .opencode",
    "Cursor": ".cursor/mcp.json .cursor/hooks.json .cursor/hooks .cursor/cli.json .cursor/environment.json "
    ".cursor/plugins",
    "VS Code": ".vscode/settings.json .vscode/tasks.json .vscode/launch.json .vscode/mcp.json .github/hooks "
    ".devcontainer .devcontainer.json",
    "shells, on entering a folder": ".envrc .direnv mise.toml .mise.toml mise.local.toml .mise.local.toml",
}
_IN_HOME = (
    ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d .zshenv .zprofile .zshrc .zlogin "
    ".zlogout .cshrc .tcshrc .kshrc .xprofile .xinitrc .pam_environment .config/fish .config/direnv "
    ".config/environment.d .config/autostart .config/systemd Library/LaunchAgents .ssh .gitconfig .config/git "
    ".vimrc .config/nvim .tmux.conf .npmrc .config/pip .config/uv .cargo/config.toml .cargo/env .cargo/bin .local/bin "
    ".local/lib bin .claude.json .copilot .config/opencode .config/Code/User .config/Cursor/User .vscode/extensions"
)
_ON_MACOS = ("Claude/claude_desktop_config.json", "Code/User", "Cursor/User", "iTerm2/Scripts", "pip")
IN_HOME = (*_IN_HOME.split(), *(f"Library/Application Support/{name}" for name in _ON_MACOS))
# Packages ship their authors' editor settings by accident, and nobody opens a project there.
SKIPPED = ("node_modules", "site-packages", "__pycache__")
GIT_CONFIGS = ("config", "config.worktree")
GIT_PARTS = (*GIT_CONFIGS, "commondir", "hooks")

_PATTERNS = frozenset(name for names in _TABLE.values() for name in names.split())
_PARENTS = frozenset(name.partition("/")[0] for name in _PATTERNS if "/" in name)
LAST_NAMES = frozenset(name.rpartition("/")[2] for name in (*_PATTERNS, *GIT_PARTS, ".git"))
"""A file or folder with another name counts only if it is a link or a place, or if all beside it count."""
OF_CLIENTS = [name for name in _PATTERNS if name.startswith((".claude/", ".codex/", ".gemini/", ".cursor/"))]
"""Those that a client also has in the home folder."""


def inside(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def is_git_folder(folder: str, now_at: str | None = None) -> bool:
    """Git takes any folder with a HEAD for a repository: a bare one, a submodule's or a worktree's."""
    lower = folder.casefold()
    if "/.git/refs/" in lower + "/" or "/.git/logs/" in lower + "/":  # where a branch may be called `config`
        return False
    return lower.endswith("/.git") or os.path.lexists(os.path.join(now_at or folder, "HEAD"))


class CodeFiles:
    """Tells which paths in `folders` are such files. `places` are further paths that count. All paths are real."""

    def __init__(self, folders: list[str], places: list[str]) -> None:
        self.folders = sorted(folders, key=len, reverse=True)
        starts = tuple(folder.casefold().rstrip("/") + "/" for folder in folders)
        self._places = tuple(lower + "/" for lower in map(str.casefold, places) if lower.startswith(starts))

    def name(self, path: str, link: bool = False, is_git: "Callable[[str], bool]" = is_git_folder) -> str | None:
        """The end of `path` that makes it such a file, or None. A grant of that file itself opens it.

        A `link` also counts where a folder on the way to such a file belongs.
        """
        grant = next((folder for folder in self.folders if inside(path, folder)), path)
        if grant == path:
            return None
        lower = path.casefold()
        for place in self._places if link or (lower + "/").startswith(self._places) else ():
            if len(place) > len(grant) + 1 and (inside(lower, place) or (link and inside(place, lower))):
                return lower
        spelled, parts, first = path.split("/"), lower.split("/"), grant.rstrip("/").count("/") + 1
        for index in range(first, len(parts)):
            part = parts[index]
            if part in _PATTERNS:
                return "/".join(parts[index:])
            if f"{parts[index - 1]}/{part}" in _PATTERNS:
                return "/".join(parts[index - 1 :])
            if part in GIT_PARTS and is_git("/".join(spelled[:index])):
                is_sample = part == "hooks" and lower.endswith(".sample")
                return None if is_sample else "/".join([".git", *parts[index:]])
            if part in SKIPPED and ".git" not in parts[first:index]:
                return None
        holds_repositories = "/.git/modules/" in lower + "/" or "/.git/worktrees/" in lower + "/"
        if parts[-1] == ".git" or (link and (parts[-1] in _PARENTS or holds_repositories)):
            return parts[-1]
        return None
