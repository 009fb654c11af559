"""The scripts of skills, and code that a model writes against their libraries, run through the gate.

`PluginCommand` runs one command. Models and other clients are given a copy of each plugin, `folder_for_models`, in
which every program is a launcher of that.
"""

from typing import TYPE_CHECKING

from splox.machine._lazy import import_lazily

if TYPE_CHECKING:
    from .._permissions.manifest import INLINE_COMMAND
    from ._answers import answers
    from ._command import Outcome, PluginCommand
    from ._copies import code_note, folder_for_models, refresh_copies, runs_code, set_strict, skill_note
    from ._placeholders import commands_note, filled, plugin_options
    from ._streams import Streams

import_lazily(globals())

__all__ = [
    "INLINE_COMMAND",
    "Outcome",
    "PluginCommand",
    "Streams",
    "answers",
    "code_note",
    "commands_note",
    "filled",
    "folder_for_models",
    "plugin_options",
    "refresh_copies",
    "runs_code",
    "set_strict",
    "skill_note",
]
