"""The commands of the gate, and the options and prompts that the installer's commands share with them."""

from typing import TYPE_CHECKING

from splox.machine import import_lazily

if TYPE_CHECKING:
    from ._audit import audit
    from ._auth import auth
    from ._consent import confirm_abilities, permission_options, yes_option
    from ._doctor import doctor
    from ._guard import guard
    from ._lock import lock
    from ._login import login
    from ._policy import print_verdict

import_lazily(globals())

__all__ = [
    "audit",
    "auth",
    "confirm_abilities",
    "doctor",
    "guard",
    "lock",
    "login",
    "permission_options",
    "print_verdict",
    "yes_option",
]
