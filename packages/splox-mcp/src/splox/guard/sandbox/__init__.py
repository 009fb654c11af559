"""Run a program so that the operating system holds it to a `Confinement`.

    with confine(command, env, cwd, Confinement(read=[folder], network=["example.com"])) as launch:
        status = launch.run()

Each operating system has a `Backend` in a folder of its own, `_linux` or `_nono`. `_select` chooses it, and trusts
it only as far as it has passed `_self_test` on this machine.
"""

from typing import TYPE_CHECKING

from splox.machine import import_lazily

if TYPE_CHECKING:
    from .._network.hosts import Blocked
    from ._denials import Denial, Denials
    from ._gaps import Gap, Leak
    from ._launch import Launch
    from ._select import confine, support
    from ._spec import CodeGuard, Confinement, SandboxUnavailable, Support

import_lazily(globals())

__all__ = [
    "Blocked",
    "CodeGuard",
    "Confinement",
    "Denial",
    "Denials",
    "Gap",
    "Launch",
    "Leak",
    "SandboxUnavailable",
    "Support",
    "confine",
    "support",
]
