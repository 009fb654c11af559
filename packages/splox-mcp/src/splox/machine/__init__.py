"""The machine that this process acts on: where its things are, and which plugins it has."""

import sys
from typing import TYPE_CHECKING

from ._lazy import import_lazily

if TYPE_CHECKING:
    from ._containment import Containment
    from ._errors import InputError, SploxError, refuse_newer, sole_cause, warn_once
    from ._extras import not_installed, require_extra
    from ._http_server import http_server, listener_url, open_listener
    from ._imports import importing
    from ._installer import Installer, find_installer, has_installer
    from ._locks import file_lock
    from ._machine import RELAY, Machine, bind, current
    from ._output import KeptOutput
    from ._package import NAMESPACE, BuiltEnvironment, Package, package_folders
    from ._parents import parent_command, parent_folders
    from ._process import in_thread, open_process
    from ._proxy import require_usable_proxy
    from ._stamps import read_cached, stamp
    from ._storage import database_error, describe_os_error, storage_fault
    from ._temp import remove_folder, socket_folder, temporary_folder

if sys.platform == "win32":  # all of Splox stands on this package, so no other module need ask
    raise ImportError("Splox needs Linux or macOS. On Windows, install and run it in WSL 2.")

import_lazily(globals())

__all__ = [
    "NAMESPACE",
    "RELAY",
    "BuiltEnvironment",
    "Containment",
    "InputError",
    "Installer",
    "KeptOutput",
    "Machine",
    "Package",
    "SploxError",
    "bind",
    "current",
    "database_error",
    "describe_os_error",
    "file_lock",
    "find_installer",
    "has_installer",
    "http_server",
    "import_lazily",
    "importing",
    "in_thread",
    "listener_url",
    "not_installed",
    "open_listener",
    "open_process",
    "package_folders",
    "parent_command",
    "parent_folders",
    "read_cached",
    "refuse_newer",
    "remove_folder",
    "require_extra",
    "require_usable_proxy",
    "socket_folder",
    "sole_cause",
    "stamp",
    "storage_fault",
    "temporary_folder",
    "warn_once",
]
