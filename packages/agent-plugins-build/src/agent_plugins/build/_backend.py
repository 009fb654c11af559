"""The hooks of PEP 517 and PEP 660, around those of another backend."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_plugins import AgentPluginError
from agent_plugins.documents import printable
from agent_plugins.packaging import Selection

from ._checks import checked_project
from ._sdist import finish_sdist
from ._wheel.attach import finish_editable, finish_wheel

_Settings = dict[str, object] | None


@dataclass(frozen=True, slots=True)
class BuildBackend:
    """A build backend that lets `module` build, then adds the plugin of the project in the current folder.

    `module` is what `build-backend` would otherwise say, such as `poetry.core.masonry.api`. There is no
    `prepare_metadata_for_build_*` hook, so a frontend builds the wheel to read its metadata.
    """

    module: str

    def build_wheel(
        self, wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
    ) -> str:
        return self._build("build_wheel", finish_wheel, wheel_directory, config_settings, metadata_directory)

    def build_sdist(self, sdist_directory: str, config_settings: _Settings = None) -> str:
        return self._build("build_sdist", finish_sdist, sdist_directory, config_settings)

    def build_editable(
        self, wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
    ) -> str:
        return self._build("build_editable", finish_editable, wheel_directory, config_settings, metadata_directory)

    def get_requires_for_build_wheel(self, config_settings: _Settings = None) -> list[str]:
        return self._requirements("wheel", config_settings)

    def get_requires_for_build_sdist(self, config_settings: _Settings = None) -> list[str]:
        return self._requirements("sdist", config_settings)

    def get_requires_for_build_editable(self, config_settings: _Settings = None) -> list[str]:
        return self._requirements("editable", config_settings)

    def _build(self, hook: str, finish: Callable[[Path, Selection], None], directory: str, *arguments: object) -> str:
        with without_traceback():
            selection = checked_project(Path.cwd())
        filename: str = getattr(self._delegate(), hook)(directory, *arguments)
        with without_traceback():
            finish(Path(directory, filename), selection)
        return filename

    def _requirements(self, kind: str, config_settings: _Settings) -> list[str]:
        hook = getattr(self._delegate(), f"get_requires_for_build_{kind}", None)  # a backend may leave these out
        return list(hook(config_settings)) if hook else []

    def _delegate(self) -> Any:
        return pkgutil.resolve_name(self.module if ":" in self.module else f"{self.module}:")


class _BuildFailed(AgentPluginError, SystemExit):
    """An AgentPluginError that, left uncaught as by pip and uv, ends the process with only its message."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = f"agent-plugins: error: {printable(message, multiline=True)}"


@contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except AgentPluginError as error:
        raise _BuildFailed(str(error)) from error
