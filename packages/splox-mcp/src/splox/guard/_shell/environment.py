"""The variables of the agent's shell: those on an allowlist, those granted, and those that move its caches."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from .._base.redact import granted_variables
from .boundary import Boundary
from .grants import is_isolated
from .tool_settings import copy_settings, without_logins
from .toolchains import CERTIFICATES, toolchain_homes

_ALLOWED = (
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "CI", "TZ", "LANG", "LANGUAGE", "LC_*"),
    *("DEVELOPER_DIR", "SDKROOT", "SPLOX_MODEL", "*_GUARD_STRICT", *CERTIFICATES),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT"),
    *("PIP_DISABLE_PIP_VERSION_CHECK", "PIP_REQUIRE_VIRTUALENV", "UV_PYTHON", "UV_NATIVE_TLS", "UV_OFFLINE"),
    *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST"),
    *("NODE_ENV", "NODE_PATH", "NVM_BIN", "NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "GOPROXY", "GOFLAGS"),
    *("RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUST_BACKTRACE", "CARGO_REGISTRIES_*_INDEX"),
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_EVALUATION = "EVAL_*"  # what an evaluation's case sets
_CACHES = {
    "XDG_CACHE_HOME": "cache",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_STATE_HOME": "state",
    "CARGO_HOME": "cargo",
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn",
    "GOPATH": "go",
    "GRADLE_USER_HOME": "gradle",
}


def shell_environment(boundary: Boundary, *, confined: bool) -> dict[str, str]:
    """The whole environment of a command. This also makes the folders and settings that it names."""
    machine, environ = boundary.machine, boundary.machine.environ
    for folder in (boundary.folder.parent, boundary.folder, boundary.temporary, boundary.caches, boundary.settings):
        folder.mkdir(mode=0o700, exist_ok=True)
    boundary.skills.mkdir(mode=0o700, parents=True, exist_ok=True)  # a command may load a skill while it runs
    if boundary.grants.everything:
        # Behind a platform, the provider's keys are the platform's business.
        withheld = ("SPLOX_MACHINE_TOKEN", *(("_API_KEY", "_AUTH_TOKEN") if machine.api_url else ()))
        variables = {name: value for name, value in environ.items() if not name.endswith(withheld)}
    else:
        git_config = boundary.git("config", "--list", "--show-scope", "-z") or []
        variables = {
            **_allowed(environ, (*_ALLOWED, *(() if confined else _PROXIES))),  # a sandbox has a proxy of its own
            **{name: environ[name] for name in environ if is_isolated(machine) and fnmatchcase(name, _EVALUATION)},
            "npm_config_update_notifier": "false",  # or `npm test` would ask for the registry
            **toolchain_homes(environ, boundary.user_home),
            **{name: str(boundary.caches / folder) for name, folder in _CACHES.items()},
            **copy_settings(environ, boundary.user_home, git_config, boundary.settings, boundary.caches),
            **granted_variables(environ, boundary.grants.permissions.env),
        }
    variables |= machine.variables()
    if confined:  # under Landlock the real one's files would be there but unreadable, which is an error to a script
        (empty := boundary.settings / "home").mkdir(exist_ok=True)
        variables["SPLOX_HOME"] = str(empty)
    return {**variables, "PATH": machine.search_path, "TMPDIR": str(boundary.temporary)}


def _allowed(environ: Mapping[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    globs = [pattern for pattern in patterns if "*" in pattern]  # compiling all of them would delay each command
    names = (
        name for name in environ if name.upper() in patterns or any(fnmatchcase(name.upper(), one) for one in globs)
    )
    return {name: without_logins(environ[name], bare=name.upper() in _PROXIES) for name in names}
