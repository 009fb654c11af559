"""Find the scripts of a plugin's skills, and tell what they declare, use and lack. No code of the plugin runs."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._carriers import project_provides, wheel_provides
from ._declarations import Declaration, requirement_name
from ._find import Language, Script, find_scripts, named_commands, read_script

if TYPE_CHECKING:
    from ._report import Need, ScriptReport, read_scripts
else:

    def __getattr__(name):  # most callers only list the scripts, and need no reader of their code
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("._report", __name__), name)


__all__ = [
    "Declaration",
    "Language",
    "Need",
    "Script",
    "ScriptReport",
    "find_scripts",
    "named_commands",
    "project_provides",
    "read_script",
    "read_scripts",
    "requirement_name",
    "wheel_provides",
]
